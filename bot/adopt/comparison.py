"""Runs the tests without the sandbox too, and finds the cause of each difference by trying one thing at a time."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, cast

from bot.adopt.checks import Check, Health
from bot.adopt.variables import MIRACLES_OWN
from bot.config.settings import Settings
from bot.core.sandbox_dirs import SandboxDirs
from bot.core.secrets import Secrets
from bot.core.text import counted, one_line
from bot.github.git import ask_git
from bot.languages.detection import detect_runner
from bot.sandbox import Finished, Sandbox, open_sandbox
from bot.suites import EVERYTHING, Case, Selection, Status, SuiteRun
from bot.suites.call import walk
from bot.workspace import Environment, Tree, Workspace, read_inside, write_inside
from bot.workspace.names import is_credential

SHOWN_TESTS = 50
_MOST_SELECTED = 200
_LARGEST_FILE = 10_000_000
# The sandbox gives these values that fit its own folders.
_PLACES = ("PATH", "HOME", "PWD", "OLDPWD", "TMPDIR", "VIRTUAL_ENV", "PYTHONPATH", "_")
_PATH = re.compile(r"(?<![\w:/.])/[\w.@+-]+(?:/[\w.@+-]+)+")

Tests = dict[str, Case | None]  # What each one gives without the sandbox. None if it does not appear.


@dataclass(frozen=True)
class Rig:
    """One way to run the tests: in a sandbox, with these things let in."""

    workspace: Workspace
    tree: Tree
    environment: Environment
    settings: Settings
    sandbox: Sandbox
    env: Mapping[str, str] = field(default_factory=dict)
    files: Sequence[str] = ()
    network: bool = False

    def run(self, selection: Selection = EVERYTHING) -> SuiteRun:
        runner = detect_runner(self.workspace, self.tree, self.settings.test, cast(Sandbox, _Opened(self)))
        with self.workspace.fresh(self.tree, self.environment) as dirs:
            for path in self.files:
                write_inside(dirs.tree, path, read_inside(self.workspace.checkout, path, _LARGEST_FILE) or b"")
            return runner.run(dirs, selection)

    def agreeing(self, tests: Tests) -> Tests:
        """Those of the tests that give their plain result here."""
        cases = [case for case in tests.values() if case]
        run = self.run(Selection(cases=cases) if len(tests) == len(cases) <= _MOST_SELECTED else EVERYTHING)
        return {name: case for name, case in tests.items() if _result(run.cases.get(name)) == _result(case)}


class _Opened:
    """A rig's sandbox, with its variables and its network for every command."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig

    def __getattr__(self, name: str) -> Any:
        return getattr(self._rig.sandbox, name)

    def run(self, command: str, dirs: SandboxDirs, *, env: Mapping[str, str] | None = None, **options: Any) -> Finished:
        rig = self._rig
        return rig.sandbox.run(command, dirs, env={**rig.env, **(env or {})}, network=rig.network, **options)


def compare(rig: Rig, confined: SuiteRun) -> Iterator[Check]:
    checkout = rig.workspace.checkout
    variables = {k: v for k, v in os.environ.items() if k not in _PLACES and not MIRACLES_OWN.fullmatch(k)}
    variables = {k: v for k, v in variables.items() if not any(e.startswith(f"{k}=") for e in rig.settings.sandbox.env)}
    tracked = set(rig.workspace.paths(rig.tree))
    files = [p for p in walk(checkout) if p not in tracked and is_credential(PurePosixPath(p).name, folder=False)]
    home = {} if rig.settings.setup else {"HOME": str(Path.home())}  # `setup` may have installed into the other.
    with open_sandbox(rig.settings.sandbox.model_copy(update={"kind": "none"}), checkout) as unconfined:
        plain_rig = replace(rig, sandbox=unconfined, env=variables | home, files=files)
        plain = plain_rig.run()
        if plain.problem:
            yield Check("compare", Health.NOTE, f"Without the sandbox there is nothing to compare: {plain.problem}")
            return
        names = dict.fromkeys([*plain.cases, *confined.cases])
        tests = {n: plain.cases.get(n) for n in names if _result(plain.cases.get(n)) != _result(confined.cases.get(n))}
        if not tests:
            yield Check(
                "compare", Health.OK, f"{counted(len(names), 'test')}: each gives the same without the sandbox."
            )
            return
        steady = _without(plain_rig.agreeing(tests), rig.agreeing(tests))
    causes = dict.fromkeys(tests, "It changes from run to run, or with the tests that run before it.")
    lost = {name: case for name, case in steady.items() if _result(confined.cases.get(name)) != Status.PASSED}
    suspect = (
        "your being root, which has no privileges in the sandbox"
        if os.geteuid() == 0
        else "a variable or file of yours"
    )
    causes |= dict.fromkeys(_without(steady, lost), f"Miracle loses nothing by that. The likely cause is {suspect}.")
    causes |= _causes(rig, lost, confined, variables, files)
    lines = [f"{len(tests):,} of {counted(len(names), 'test')} {'differs' if len(tests) == 1 else 'differ'}."]
    for name in list(tests)[:SHOWN_TESTS]:
        results = f"{_result(tests[name])} without the sandbox, {_result(confined.cases.get(name))} in it"
        lines += [f"  {one_line(name)}: {results}.", f"    {causes[name]}"]
    lines += [f"  and {len(tests) - SHOWN_TESTS:,} more"] if len(tests) > SHOWN_TESTS else []
    yield Check("compare", Health.WRONG if lost else Health.NOTE, "\n".join(lines))


def gist(message: str) -> str:
    """The line of a failure that names the error."""
    message = Secrets.from_environment(os.environ).redact(message)  # Before it is cut, perhaps through a secret.
    lines = [line.removeprefix("E ").strip() for line in message.splitlines() if line.strip()]
    errors = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)]
    return one_line((errors[-1:] or lines or ["no message"])[0], 160)


def _causes(
    rig: Rig, tests: Tests, run: SuiteRun, variables: Mapping[str, str], files: Sequence[str]
) -> dict[str, str]:
    causes: dict[str, str] = {}
    patterns = [word for name in variables for word in ("-e", name)]
    mentioned = set((ask_git(rig.workspace.checkout, "grep", "-IohwF", *patterns or ["-e", "_"]) or "").split())
    for names in (sorted(mentioned & variables.keys()), sorted(variables)):
        for name, needed in _narrow(rig, _without(tests, causes), names, variables).items():
            causes[name] = f"It needs {_listed(needed)} from your environment. Add that to `sandbox.env`."
    for name, needed in _narrow(rig, _without(tests, causes), files, {}).items():
        causes[name] = f"It needs {_listed(needed)}, left out as it may hold credentials. Add that to `sandbox.mounts`."
    if left := _without(tests, causes):
        for name in replace(rig, network=True).agreeing(left):
            causes[name] = "It needs the network. For a service on this machine, add its port to `sandbox.ports`."
    return causes | {name: _guess(run.cases.get(name), rig.workspace.checkout) for name in _without(tests, causes)}


def _narrow(rig: Rig, tests: Tests, names: Sequence[str], variables: Mapping[str, str]) -> dict[str, Sequence[str]]:
    """For each test that these variables (or else files) cure, a part of them that does, by halving."""
    if not tests or not names:
        return {}
    opened = replace(rig, env={name: variables[name] for name in names}) if variables else replace(rig, files=names)
    cured = opened.agreeing(tests)
    found: dict[str, Sequence[str]] = {}
    for half in (names[: len(names) // 2], names[len(names) // 2 :]) if len(names) > 1 else ():
        found |= _narrow(rig, _without(cured, found), half, variables)
    return {name: found.get(name, names) for name in cured}


def _guess(case: Case | None, checkout: Path) -> str:
    message = case.message if case else ""
    paths = (Path(path) for path in _PATH.findall(gist(message)))
    if outside := [path for path in paths if os.path.lexists(path) and not path.is_relative_to(checkout)]:
        return f"It may need {outside[0]}, which the sandbox hides or shows read-only. Try it in `sandbox.mounts`."
    said = f" It says: {gist(message)}" if message else ""
    return (
        f"No variable, left-out file or network cures it. It may need a path in `sandbox.mounts`, or a privilege.{said}"
    )


def _listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"two or more of {one_line(', '.join(names))}"


def _without(tests: Tests, others: Mapping[str, object]) -> Tests:
    return {name: case for name, case in tests.items() if name not in others}


def _result(case: Case | None) -> str:
    return case.status if case else "absent"
