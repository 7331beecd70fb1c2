"""Tries a way to set the project up: it installs a fresh clone in the sandbox, and runs the suites."""

import re
import socket
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from shlex import quote

from bot.adopt.ci import Entry
from bot.adopt.context import WORKSPACE
from bot.adopt.steps import title_of
from bot.config.settings import Settings
from bot.core.sandbox_dirs import SandboxDirs
from bot.languages import is_code
from bot.languages.discovery import project_runner
from bot.languages.installer import in_folder
from bot.languages.installs import Install, find_installs
from bot.proof.builds import Builds
from bot.proof.executor import TestExecutor
from bot.proof.installing import install_dependencies, lacks_something
from bot.proof.judge import too_many_failures
from bot.proof.roles import may_hold_tests
from bot.proof.setup import SetupFailed, SetupShell
from bot.proof.suite import Suite
from bot.sandbox import open_sandbox
from bot.suites import Status, SuiteRun
from bot.workspace import Environment, Tree, Workspace

_NEEDS_THE_RUNNER = re.compile(r"\b(sudo|apt-get|apt|docker|systemctl|rustup)\b|GITHUB_(ENV|PATH)")


@dataclass(frozen=True)
class SetupTrial:
    environment: Environment
    run: SuiteRun = field(default_factory=lambda: SuiteRun({}, 0, "", "", 0))
    failure: SetupFailed | None = None
    commands: Sequence[str] = ()  # Those that Miracle chose.
    partial_failures: Sequence[SetupFailed] = ()  # Of the installs that only some tests need.
    has_tests: bool = True
    lacks_dependencies: bool = False

    @property
    def counts(self) -> Counter[Status]:
        return Counter(case.status for case in self.run.cases.values())

    @property
    def tally(self) -> str:
        counted = ", ".join(f"{self.counts[status]:,} {status}" for status in Status if self.counts[status])
        return f"`{self.run.command}`: {counted or 'no tests'}, in {self.run.seconds:.1f} s."

    @property
    def reports(self) -> bool:
        return not (self.failure or self.run.problem or self.run.stale) and bool(self.counts[Status.PASSED])

    @property
    def works(self) -> bool:
        """Whether a patch could be proven on it."""
        few_fail = not too_many_failures(self.counts[Status.FAILED], len(self.run.cases))
        return (self.reports and few_fail) or not (self.has_tests or self.failure)


@dataclass(frozen=True)
class Trials:
    workspace: Workspace
    tree: Tree
    report: Callable[[str], None]

    @classmethod
    def of_clone(cls, workspace: Workspace, report: Callable[[str], None]) -> "Trials":
        """A clone has the tracked files. Before the first commit, take those that would be added."""
        return cls(workspace, workspace.tracked_tree() if workspace.head else workspace.working_tree(), report)

    def installs(self, settings: Settings) -> list[Install]:
        """What there is to install. This runs nothing, so it needs no sandbox that works."""
        with open_sandbox(settings.sandbox.model_copy(update={"kind": "none"}), self.workspace.checkout) as unused:
            return find_installs(project_runner(self.workspace, self.tree, settings, unused))

    def from_clone(
        self, settings: Settings, steps: Sequence[Entry] = (), env: Mapping[str, str] = {}, *, trusted: bool = True
    ) -> SetupTrial:
        """As a job with these steps and variables would. Its machine has none of this one's packages."""
        values = {name: value.replace(WORKSPACE, str(self.workspace.checkout)) for name, value in env.items()}
        entries = tuple(f"{name}={values[name]}" if name in values else name for name in settings.sandbox.env)
        scripts = [{**step, "env": values | step.get("env", {})} for step in steps if can_be_tried(step)]
        changes = {"setup": settings.setup or (None if scripts else "auto")}
        settings = settings.model_copy(
            update={**changes, "sandbox": settings.sandbox.model_copy(update={"env": entries})}
        )
        return self.attempt(settings, self.workspace.environment(self.tree, fresh_clone=True), scripts, trusted)

    def attempt(
        self, settings: Settings, found: Environment, scripts: Sequence[Entry] = (), trusted: bool = True
    ) -> SetupTrial:
        """Run the scripts on what is found, then Miracle's own set-up, and then the suites."""
        workspace, tree = self.workspace, self.tree
        with open_sandbox(settings.sandbox, workspace.checkout) as sandbox:
            runner = project_runner(workspace, tree, settings, sandbox)
            settings = settings.model_copy(update={"test": settings.for_all_suites.model_copy(update={"scope": "all"})})
            try:
                if scripts:
                    shell = SetupShell(sandbox, settings, workspace.checkout)
                    found = workspace.set_up(tree, found, partial(self._run_steps, shell, scripts))
                builds = Builds(workspace, sandbox, settings, tree, self.report, found, gives_logins=trusted)
                with closing(TestExecutor(builds, runner, None)) as executor:
                    install_dependencies(executor, patience=None)
                    return self._outcome(executor)
            except SetupFailed as failure:
                return SetupTrial(found, failure=failure)

    def _outcome(self, executor: TestExecutor) -> SetupTrial:
        builds, suite = executor.builds, Suite.of_base(executor)
        methods = builds.installed.methods
        trial = SetupTrial(
            builds.base_environment,
            commands=[in_folder(install.directory, str(method)) for install, method in methods.items()],
            partial_failures=list(builds.failed.values()),
        )
        if not suite.runs_on_base or (executor.runner.name == "none" and suite.base_has_no_tests()):
            return replace(trial, has_tests=False)
        run = executor.start(self.tree).result().run
        if run.timed_out and not run.problem:
            run = replace(
                run, problem="The tests did not finish within `test.timeout`. One may hang; if not, raise it."
            )
        lacks = any(lacks_something(install, run) for install in find_installs(executor.runner))
        has_tests = (
            suite.roles.tests or run.cases or run.problem or may_hold_tests(filter(_is_foreign, suite.roles.paths))
        )
        return replace(trial, run=run, has_tests=bool(has_tests), lacks_dependencies=lacks)

    def _run_steps(self, shell: SetupShell, steps: Sequence[Entry], dirs: SandboxDirs) -> None:
        inside = str(shell.sandbox.inside(dirs).tree)
        for step in steps:
            self.report(f"Running the step `{title_of(step)}`")
            env = {"GITHUB_WORKSPACE": inside, "RUNNER_TEMP": "/tmp"} | step["env"]
            exports = "".join(f"export {quote(f'{name}={value}')}\n" for name, value in env.items())
            script = f"set -e\n{exports}cd {quote(step.get('working-directory', '.'))}\n{step['run']}"
            if (finished := shell.run(script.replace(WORKSPACE, inside), dirs, trusted=True)).exit_code:
                raise shell.failure(f"The step `{title_of(step)}`", finished, "Make it work in a fresh clone.")


def _is_foreign(path: str) -> bool:
    """Whether this file is in no language that Miracle knows, so that no detected runner would find tests in it."""
    return not is_code(path)


def can_be_tried(step: Entry) -> bool:
    """Actions, and scripts that change the machine, run only on a runner."""
    return "run" in step and step.get("shell", "bash") in ("bash", "sh") and not _NEEDS_THE_RUNNER.search(step["run"])


def silent_ports(ports: Iterable[int]) -> list[int]:
    """Those on which no service of this machine listens."""
    silent = []
    for port in ports:
        with socket.socket() as probe:
            probe.settimeout(2)
            silent += [port] if probe.connect_ex(("127.0.0.1", port)) else []
    return silent
