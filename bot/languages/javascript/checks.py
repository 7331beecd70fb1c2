"""The checks that a package's scripts name."""

import re
from collections.abc import Iterator

from bot.core import shell
from bot.languages.ecosystem import CheckKind, ProjectCheck
from bot.languages.javascript.scripts import call_in, is_build, manifest, only_delegates, script_steps
from bot.suites.project import Project, dig

CHECKERS: dict[str, CheckKind] = {
    r"(tsc|vue-tsc|tsgo|tsd|svelte-check|flow check)( .*)?": "types",
    r"(eslint|xo|standard|oxlint|biome (check|lint|ci))( .*)?": "lint",
    r"prettier .*(?<= )(--check|-c|--list-different|-l)( .*)?|dprint check": "format",
}
_SCRIPT_KINDS: dict[str, CheckKind] = {
    r"((test|check|lint)[:-])?(types?|type-?check|typescript|tsc)([:-]check)?": "types",
    r"((test|check)[:-])?(lint|format|fmt|prettier)([:-]check)?|check": "lint",
}
# Steps that hand the tests to other packages. Their suites are found and run by themselves.
_DELEGATES = re.compile(r"(npm|pnpm|yarn|bun|turbo|lerna|nx)\b.* test\b")
_NO_CHECK = re.compile(r"(cd|echo|exit|rm|rimraf|export|true|nyc|c8|codecov|coveralls)\b|.* --(fix|write|watch)\b")


def script_checks(project: Project, ci: str) -> Iterator[ProjectCheck]:
    package, folder = manifest(project.read), project.settings.directory
    scripts = dig(package, "scripts")
    if not isinstance(scripts, dict):
        return
    yield from (ProjectCheck(command, "step", folder) for command in _other_steps(package))
    for name in scripts:
        kind = next((kind for pattern, kind in _SCRIPT_KINDS.items() if re.fullmatch(pattern, name)), None)
        is_in_ci = re.search(rf"\b(npm|pnpm|yarn|bun)( run)? {re.escape(name)}(?!\S)", ci)
        if name == "build":
            yield ProjectCheck(f"{_manager_in(str(scripts[name]))} run build", "build", folder)
        elif name != "test" and (kind or is_in_ci):
            for command in _commands(package, f"npm run {name}"):
                if kind or any(re.fullmatch(pattern, command) for pattern in CHECKERS):
                    yield ProjectCheck(command, kind or "lint", folder)


def _manager_in(script: str) -> str:
    """The package manager that a script calls, or else npm. They differ in which `pre` and `post` scripts they add."""
    return next((words[0] for words in shell.steps(script) if words[0] in ("pnpm", "yarn", "bun")), "npm")


def _other_steps(package: dict[str, object]) -> Iterator[str]:
    """The steps of the `test` script besides its runners, each after the builds that come before it."""
    if not (any(map(call_in, script_steps(package, "npm test"))) or only_delegates(package)):
        return
    builds: list[str] = []
    for command in _commands(
        package, "npm test\nnpm run posttest" if dig(package, "scripts", "posttest") else "npm test"
    ):
        yield " && ".join([*builds, command])
        builds += [command] if is_build(shell.tokens(command)) else []


def _commands(package: dict[str, object], script: str) -> Iterator[str]:
    commands = (" ".join(words) for words in script_steps(package, script) if not call_in(words))
    return (command for command in commands if not (_DELEGATES.match(command) or _NO_CHECK.match(command)))
