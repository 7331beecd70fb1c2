"""Finds the call to the test runner in package.json. `npm test` itself would swallow the flags that we add."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bot.core import shell
from bot.suites.project import Reader, dig

_PROGRAMS = {
    **dict.fromkeys(("jest", "jest.js"), "jest"),
    **dict.fromkeys(("vitest", "vitest.mjs"), "vitest"),
    **dict.fromkeys(("mocha", "_mocha", "mocha.js", "ts-mocha"), "mocha"),
    "ava": "ava",
    "tape": "tape",
    **dict.fromkeys(("tap", "pta", "zora", "qunit", "brittle", "babel-tape-runner", "blue-tape", "tape-run"), "tap"),
}
_JEST_WRAPPERS = ("react-scripts", "craco", "react-app-rewired")
_MANAGERS = ("npm", "yarn", "pnpm", "bun")
_SEQUENCERS = ("run-s", "run-p", "npm-run-all")
_BUILDERS = ("tsc", "babel", "rollup", "esbuild", "tsup", "swc", "webpack", "unbuild", "tshy", "coffee")
_CONFIG_STEMS = {"vitest": "vitest.config", "jest": "jest.config", "mocha": ".mocharc", "ava": "ava.config"}
_CONFIG_ENDINGS = (".js", ".mjs", ".cjs", ".ts", ".mts", ".json", ".yml")
_DEPTH = 5
_INTERPRETERS = ("node", "tsx", "ts-node", "babel-node")
# A step that runs a script in other packages of the workspace.
_IN_MEMBERS = re.compile(
    r"((\w+=\S*|cross-env|npx|bunx|pnpm|yarn|exec|run) )*?((turbo|lerna|wsrun) |yarn workspaces? "
    r"|(npm|pnpm|bun) ((?!-- )\S+ )*(-r|--recursive|recursive|-F|--filter|-ws?|--workspaces?)([ =]|$))"
)


@dataclass(frozen=True)
class RunnerCall:
    """The step of a script that starts the test runner. Its words are as written, with their quotes."""

    runner: str
    program: tuple[str, ...]  # With its variables and wrappers.
    arguments: tuple[str, ...] = ()
    builds: tuple[str, ...] = ()  # What the script compiles first. Without it the tests would run old code.

    def __str__(self) -> str:
        return " && ".join([*self.builds, " ".join([*self.program, *self.arguments])])

    def has(self, *flags: str) -> bool:
        return any(word.partition("=")[0] in flags for word in self.arguments)

    def without(self, *flags: str, valued: Sequence[str] = ()) -> "RunnerCall":
        """Remove these flags. The `valued` ones are removed together with their value."""
        kept, words = [], iter(self.arguments)
        for word in words:
            if word in valued:
                next(words, None)
            elif word.partition("=")[0] not in (*flags, *valued):
                kept.append(word)
        return replace(self, arguments=tuple(kept))


NODE_TEST = RunnerCall("node", ("node",), ("--test",))
_BUN_TEST = RunnerCall("bun", ("bun", "test"))


def manifest(read: Reader, path: str = "package.json") -> dict[str, object]:
    """Read a package.json. Return an empty table if it is malformed."""
    try:
        data = json.loads(read(path))
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def find_calls(package: dict[str, object], command: str = "npm test") -> list[RunnerCall]:
    """Each call of a runner, with the builds that come between it and the call before."""
    calls: list[RunnerCall] = []
    builds: list[str] = []
    for words in script_steps(package, command):
        if found := call_in(words):
            calls.append(replace(found, builds=tuple(builds)))
            builds = []
        elif is_build(words):
            builds.append(" ".join(words))
    return list(dict.fromkeys(calls))


def only_delegates(package: dict[str, object]) -> bool:
    """Whether the test script leaves the tests to the members of its workspace."""
    return any(map(_runs_in_members, script_steps(package, "npm test"))) and not find_calls(package)


def _runs_in_members(words: Sequence[str]) -> bool:
    return bool(_IN_MEMBERS.match(" ".join(words)))


def is_build(words: Sequence[str]) -> bool:
    return any(shell.program(word) in _BUILDERS for word in words) and "--noEmit" not in words


def configured_runner(read: Reader) -> str | None:
    """The runner that has a configuration file in this folder."""
    return next(
        (runner for runner, stem in _CONFIG_STEMS.items() if any(read(stem + end) for end in _CONFIG_ENDINGS)), None
    )


def runner_calls(read: Reader, command: str | None = None) -> list[RunnerCall]:
    """The calls in the command, or else in the test script. If that script has none, the dependencies decide."""
    package = manifest(read)
    if (found := find_calls(package, command or "npm test")) or command or only_delegates(package):
        return found
    for runner in ("vitest", "jest", "mocha", "ava"):
        if _uses(package, runner):
            return [RunnerCall(runner, (runner,))]
    if configured := configured_runner(read):
        return [RunnerCall(configured, (configured,))]
    script = dig(package, "scripts", "test")
    if not script or "no test specified" in str(script):
        return [_BUN_TEST if read("bun.lock") or read("bun.lockb") else NODE_TEST]
    return _own_programs(package)


def _uses(package: dict[str, object], runner: str) -> bool:
    return bool(runner in package or dig(package, "devDependencies", runner) or dig(package, "dependencies", runner))


def _own_programs(package: dict[str, object]) -> list[RunnerCall]:
    """A script with no known runner may print TAP. With tape, it may be as plain as `node test.js`."""
    steps = list(script_steps(package, "npm test"))
    started = [index for index, word in enumerate(steps[0]) if word in _INTERPRETERS] if len(steps) == 1 else []
    if started and _uses(package, "tape"):
        return [RunnerCall("tape", tuple(steps[0][: started[0] + 1]), tuple(steps[0][started[0] + 1 :]))]
    if any(word in _INTERPRETERS or re.search(r"(?i)\btap\b", word) for words in steps for word in words):
        return [RunnerCall("tap", ("npm", "test"))]
    return []


def call_in(words: Sequence[str]) -> RunnerCall | None:
    names = [] if _runs_in_members(words) else [shell.program(word) for word in words]
    for index, name in enumerate(names):
        if name in ("echo", "eslint", "install"):
            return None
        rest = names[index + 1 :]
        if name in _PROGRAMS:
            return RunnerCall(_PROGRAMS[name], tuple(words[: index + 1]), tuple(words[index + 1 :]))
        if name in _JEST_WRAPPERS and rest[:1] == ["test"]:
            return RunnerCall("jest", tuple(words[: index + 2]), tuple(words[index + 2 :]))
        if name == "bun" and (end := _end_of_bun_test(words[index:])):
            return RunnerCall("bun", tuple(words[: index + end]), tuple(words[index + end :]))
        if name in ("node", "tsx") and "--test" in rest:
            return RunnerCall("node", tuple(words[: index + 1]), tuple(words[index + 1 :]))
    return None


def _end_of_bun_test(words: Sequence[str]) -> int:
    """How many words make up `bun test`, or 0. Unlike `npm test`, it does not run the script of that name."""
    command = next((index for index, word in enumerate(words) if index and not word.startswith("-")), 0)
    return command + 1 if words[0] == "bun" and words[command] == "test" else 0


def script_steps(package: dict[str, object], command: str, depth: int = _DEPTH) -> Iterator[list[str]]:
    """Yield each step, with calls to other scripts replaced by their steps."""
    for words in shell.steps(command):
        start = next((i for i, word in enumerate(words) if word != "cross-env" and not shell.ASSIGNMENT.match(word)), 0)
        variables = [word for word in words[:start] if word != "cross-env"]
        names, extra = _scripts_called(words[start:])
        names = [name for pattern in names for name in _scripts_matching(package, pattern)]
        if not names or not depth:
            yield words
            continue
        for name in names:
            script = " ".join([str(dig(package, "scripts", name)), *extra])
            before = dig(package, "scripts", f"pre{name}") or ""
            yield from ([*variables, *step] for step in script_steps(package, f"{before}\n{script}", depth - 1))


def _scripts_matching(package: dict[str, object], pattern: str) -> list[str]:
    """`run-s` takes patterns such as `test:*`, and pnpm takes `/^test:.*/`."""
    scripts = dig(package, "scripts")
    names = [name for name, script in scripts.items() if isinstance(script, str)] if isinstance(scripts, dict) else []
    if prefix := re.fullmatch(r"/\^?([\w:-]+)(\.[*+])?\$?/|([\w:-]+)\*\*?", pattern):
        return [name for name in names if name.startswith(prefix[1] or prefix[3])]
    return [name for name in names if name == pattern]


def _scripts_called(words: list[str]) -> tuple[list[str], list[str]]:
    """Return the names of the scripts that this step runs, and the arguments that it passes to them."""
    if words[0] in _SEQUENCERS:
        return [shell.unquoted(word) for word in words[1:]], []
    is_manager = words[0] in _MANAGERS or words[:2] == ["node", "--run"]
    if not is_manager or _runs_in_members(words) or _end_of_bun_test(words):
        return [], []
    rest = [word for word in words[1:] if not re.fullmatch(r"run|run-script|--run|-s|--silent|--bun", word)]
    extra = rest[rest.index("--") + 1 :] if "--" in rest else [] if words[0] == "npm" else rest[1:]
    return [shell.unquoted(word) for word in rest[:1]], extra
