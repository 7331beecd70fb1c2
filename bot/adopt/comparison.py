"""`miracle doctor --compare` runs the tests without the sandbox too, and finds the cause of each difference."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from bot.adopt.checks import NOTE, OK, WRONG, Check
from bot.adopt.variables import MIRACLES_OWN
from bot.config.settings import Settings
from bot.core.sandbox_dirs import SandboxDirs
from bot.core.secrets import Secrets
from bot.core.text import counted, one_line
from bot.git import ask_git
from bot.languages.discovery import project_runner
from bot.languages.manifests import ECOSYSTEMS
from bot.sandbox import Finished, Sandbox, open_sandbox
from bot.suites import EVERYTHING, Case, Selection, Status, SuiteRun
from bot.suites.execution import walk
from bot.workspace import Environment, Tree, Workspace, read_inside, write_inside
from bot.workspace.names import is_credential

_SHOWN_TESTS = 50
_MOST_SELECTED = 200
_LARGEST_FILE = 10_000_000
# The sandbox gives these values that fit its own folders.
_PATH_VARIABLES = {"PATH", "HOME", "PWD", "OLDPWD", "TMPDIR", "_"}.union(*(each.path_variables for each in ECOSYSTEMS))
_PATH = re.compile(r"(?<![\w:/.])/[\w.@+-]+(?:/[\w.@+-]+)+")

Tests = dict[str, Case | None]  # Each test's result without the sandbox, or None if it is absent there.


@dataclass(frozen=True)
class TestSetup:
    """One way to run the tests: a sandbox, and the variables, files and network that are let in."""

    workspace: Workspace
    tree: Tree
    environment: Environment
    settings: Settings
    sandbox: Sandbox
    env: Mapping[str, str] = field(default_factory=dict)
    files: Sequence[str] = ()
    network: bool = False

    def run(self, selection: Selection = EVERYTHING) -> SuiteRun:
        runner = project_runner(self.workspace, self.tree, self.settings, _WidenedSandbox(self))
        with self.workspace.fresh(self.tree, self.environment) as dirs:
            for path in self.files:
                write_inside(dirs.tree, path, read_inside(self.workspace.checkout, path, _LARGEST_FILE) or b"")
            return runner.run(dirs, selection)

    def agreeing(self, tests: Tests) -> Tests:
        """The tests whose result here is the same as without the sandbox."""
        cases = [case for case in tests.values() if case]
        run = self.run(Selection(cases=cases) if len(tests) == len(cases) <= _MOST_SELECTED else EVERYTHING)
        return {name: case for name, case in tests.items() if _result(run.cases.get(name)) == _result(case)}


class _WidenedSandbox:
    """A sandbox that gives every command the setup's variables and network."""

    def __init__(self, setup: TestSetup) -> None:
        self._setup = setup
        self.kind, self.fingerprint = setup.sandbox.kind, setup.sandbox.fingerprint
        self.isolates_commands, self.scratch = False, setup.sandbox.scratch
        self.inside, self.enters, self.stop = setup.sandbox.inside, setup.sandbox.enters, setup.sandbox.stop

    def run(self, command: str, dirs: SandboxDirs, **options: Any) -> Finished:
        options["env"] = {**self._setup.env, **(options.get("env") or {})}
        options["network"] = options.get("network") or self._setup.network
        return self._setup.sandbox.run(command, dirs, **options)


def compare(setup: TestSetup, confined: SuiteRun) -> Check:
    checkout = setup.workspace.checkout
    fixed = _PATH_VARIABLES | {entry.partition("=")[0] for entry in setup.settings.sandbox.env if "=" in entry}
    variables = {name: os.environ[name] for name in os.environ if not (name in fixed or MIRACLES_OWN.fullmatch(name))}
    tracked = set(setup.workspace.paths(setup.tree))
    files = [p for p in walk(checkout) if p not in tracked and is_credential(PurePosixPath(p).name, folder=False)]
    # Use the person's own home, unless `setup` installed into the sandbox's.
    home = {} if setup.environment.home.entries else {"HOME": str(Path.home())}
    with open_sandbox(setup.settings.sandbox.model_copy(update={"kind": "none"}), checkout) as unconfined:
        plain_setup = replace(setup, sandbox=unconfined, env=variables | home, files=files)
        plain = plain_setup.run()
        if plain.problem:
            return Check("compare", NOTE, f"Without the sandbox there is nothing to compare: {plain.problem}")
        names = dict.fromkeys([*plain.cases, *confined.cases])
        tests = {n: plain.cases.get(n) for n in names if _result(plain.cases.get(n)) != _result(confined.cases.get(n))}
        if not tests:
            return Check("compare", OK, f"{counted(len(names), 'test')}: each gives the same without the sandbox.")
        steady = _without(plain_setup.agreeing(tests), setup.agreeing(tests))
    causes = dict.fromkeys(tests, "It changes from run to run, or with the tests that run before it.")
    lost = {name: case for name, case in steady.items() if _result(confined.cases.get(name)) != Status.PASSED}
    is_root = os.geteuid() == 0
    suspect = "your being root, which has no privileges in the sandbox" if is_root else "a variable or file of yours"
    causes |= dict.fromkeys(_without(steady, lost), f"Miracle loses nothing by that. The likely cause is {suspect}.")
    causes |= _causes(setup, lost, confined, variables, files)
    lines = [f"{len(tests):,} of {counted(len(names), 'test')} {'differs' if len(tests) == 1 else 'differ'}."]
    for name in list(tests)[:_SHOWN_TESTS]:
        results = f"{_result(tests[name])} without the sandbox, {_result(confined.cases.get(name))} in it"
        lines += [f"  {one_line(name)}: {results}.", f"    {causes[name]}"]
    lines += [f"  and {len(tests) - _SHOWN_TESTS:,} more"] if len(tests) > _SHOWN_TESTS else []
    return Check("compare", WRONG if lost else NOTE, "\n".join(lines))


def error_line(message: str) -> str:
    """The line of a failure that names the error."""
    message = Secrets.from_environment(os.environ).redact(message)  # Before it is cut, perhaps through a secret.
    lines = [line.removeprefix("E ").strip() for line in message.splitlines() if line.strip()]
    errors = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)]
    return one_line((errors[-1:] or lines or ["no message"])[0], 160)


def _causes(
    setup: TestSetup, tests: Tests, run: SuiteRun, variables: Mapping[str, str], files: Sequence[str]
) -> dict[str, str]:
    causes: dict[str, str] = {}
    patterns = [word for name in variables for word in ("-e", name)]
    mentioned = set((ask_git(setup.workspace.checkout, "grep", "-IohwF", *patterns or ["-e", "_"]) or "").split())
    for names in (sorted(mentioned & variables.keys()), sorted(variables)):
        for name, needed in _narrow(setup, _without(tests, causes), names, variables).items():
            causes[name] = f"It needs {_listed(needed)} from your environment. Add that to `sandbox.env`."
    for name, needed in _narrow(setup, _without(tests, causes), files, {}).items():
        causes[name] = f"It needs {_listed(needed)}, left out as it may hold credentials. Add that to `sandbox.mounts`."
    if left := _without(tests, causes):
        for name in replace(setup, network=True).agreeing(left):
            causes[name] = "It needs the network. For a service on this machine, add its port to `sandbox.ports`."
    return causes | {name: _guess(run.cases.get(name), setup.workspace.checkout) for name in _without(tests, causes)}


def _narrow(
    setup: TestSetup, tests: Tests, names: Sequence[str], variables: Mapping[str, str]
) -> dict[str, Sequence[str]]:
    """Find which of `names` each test needs, by bisection. They are files if `variables` is empty."""
    if not tests or not names:
        return {}
    opened = replace(setup, env={name: variables[name] for name in names}) if variables else replace(setup, files=names)
    agreeing = opened.agreeing(tests)
    found: dict[str, Sequence[str]] = {}
    for half in (names[: len(names) // 2], names[len(names) // 2 :]) if len(names) > 1 else ():
        found |= _narrow(setup, _without(agreeing, found), half, variables)
    return {name: found.get(name, names) for name in agreeing}


def _guess(case: Case | None, checkout: Path) -> str:
    message = case.message if case else ""
    paths = (Path(path) for path in _PATH.findall(error_line(message)))
    if outside := [path for path in paths if os.path.lexists(path) and not path.is_relative_to(checkout)]:
        return f"It may need {outside[0]}, which the sandbox hides or shows read-only. Try it in `sandbox.mounts`."
    guess = "No variable, left-out file or network cures it. It may need a path in `sandbox.mounts`, or a privilege."
    return f"{guess} It says: {error_line(message)}" if message else guess


def _listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"two or more of {one_line(', '.join(names))}"


def _without(tests: Tests, others: Mapping[str, object]) -> Tests:
    return {name: case for name, case in tests.items() if name not in others}


def _result(case: Case | None) -> str:
    return case.status if case else "absent"
