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
}
_JEST_WRAPPERS = ("react-scripts", "craco", "react-app-rewired")
_MANAGERS = ("npm", "yarn", "pnpm")
_SEQUENCERS = ("run-s", "run-p", "npm-run-all")
_BUILDERS = ("tsc", "babel", "rollup", "esbuild", "tsup", "swc", "webpack", "unbuild", "tshy", "coffee")
_DEPTH = 5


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


def manifest(read: Reader, path: str = "package.json") -> dict[str, object]:
    """Read a package.json. Return an empty table if it is malformed."""
    try:
        data = json.loads(read(path))
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def find_call(package: dict[str, object], command: str = "npm test") -> RunnerCall | None:
    builds: list[str] = []
    for words in _expand(package, command, _DEPTH):
        if found := _call_in(words):
            return replace(found, builds=tuple(builds))
        if any(shell.program(word) in _BUILDERS for word in words) and "--noEmit" not in words:
            builds.append(" ".join(words))
    return None


def runner_call(read: Reader, command: str | None = None) -> RunnerCall | None:
    """The call in the command, or else in the test script. If that script has none, the dependencies decide."""
    package = manifest(read)
    if (found := find_call(package, command or "npm test")) or command:
        return found
    for runner in ("vitest", "jest", "mocha"):
        if runner in package or dig(package, "devDependencies", runner) or dig(package, "dependencies", runner):
            return RunnerCall(runner, (runner,))
    script = dig(package, "scripts", "test")
    return NODE_TEST if not script or "no test specified" in str(script) else None


def _call_in(words: Sequence[str]) -> RunnerCall | None:
    names = [shell.program(word) for word in words]
    for index, name in enumerate(names):
        if name in ("echo", "eslint", "install"):
            return None
        rest = names[index + 1 :]
        if name in _PROGRAMS:
            return RunnerCall(_PROGRAMS[name], tuple(words[: index + 1]), tuple(words[index + 1 :]))
        if name in _JEST_WRAPPERS and rest[:1] == ["test"]:
            return RunnerCall("jest", tuple(words[: index + 2]), tuple(words[index + 2 :]))
        if name in ("node", "tsx") and "--test" in rest:
            return RunnerCall("node", tuple(words[: index + 1]), tuple(words[index + 1 :]))
    return None


def _expand(package: dict[str, object], command: str, depth: int) -> Iterator[list[str]]:
    """Yield each step, with calls to other scripts replaced by their steps."""
    for words in shell.steps(command):
        start = next((i for i, word in enumerate(words) if word != "cross-env" and not shell.ASSIGNMENT.match(word)), 0)
        variables = [word for word in words[:start] if word != "cross-env"]
        names, extra = _scripts_called(words[start:])
        names = [name for name in names if isinstance(dig(package, "scripts", name), str)]
        if not names or not depth:
            yield words
            continue
        for name in names:
            script = " ".join([str(dig(package, "scripts", name)), *extra])
            before = dig(package, "scripts", f"pre{name}") or ""
            yield from ([*variables, *step] for step in _expand(package, f"{before}\n{script}", depth - 1))


def _scripts_called(words: list[str]) -> tuple[list[str], list[str]]:
    """Return the names of the scripts that this step runs, and the arguments that it passes to them."""
    if words[0] in _SEQUENCERS:
        return [shell.unquoted(word) for word in words[1:]], []
    if words[0] not in _MANAGERS and words[:2] != ["node", "--run"]:
        return [], []
    rest = [word for word in words[1:] if not re.fullmatch(r"run|run-script|--run|-s|--silent", word)]
    extra = rest[rest.index("--") + 1 :] if "--" in rest else [] if words[0] == "npm" else rest[1:]
    return [shell.unquoted(word) for word in rest[:1]], extra
