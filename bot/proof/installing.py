"""Decides whether and how to install the base. A way to install counts only once the suite has run on it.

Each project has methods, from `bot.languages`. The next one is tried while its tests still lack something.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from bot.languages.installer import InstallMethod, Missing
from bot.languages.installs import Install, find_installs
from bot.proof.builds import Builds
from bot.proof.executor import TestExecutor
from bot.proof.judge import too_many_failures
from bot.proof.roles import is_empty
from bot.proof.setup import SetupFailed
from bot.suites import EVERYTHING, Case, Status, SuiteRun

# Tests that lack their dependencies fail at once. A suite that is still running after this long has them.
PATIENCE_SECONDS = 60
_MOST_FAILURES = 3  # For one project. With the registry out of reach, every method fails.
_STALE_LOCK = re.compile(r"lock[ .-]?file|\.lock|-lock\.", re.IGNORECASE)


Suspects = Mapping[Install, Missing]  # The projects that may lack something, and what their probes say.


def install_dependencies(
    executor: TestExecutor, patience: float | None = PATIENCE_SECONDS, suspects: Suspects | None = None
) -> None:
    """Do what `setup` asks for, unless that is a command. Raises `SetupFailed` if the tests cannot do without it."""
    builds, is_asked = executor.builds, executor.settings.setup == "auto"
    if not (is_asked or executor.settings.setup is None) or is_empty(executor.workspace.paths(executor.base)):
        return
    wanted, run = (find_installs(executor.runner), None) if is_asked else _lacking(executor, patience, suspects)
    untried = {each: iter(each.methods) for each in wanted}
    while wanted:
        before = builds.installed
        if not [each for each in wanted if _install_next(builds, each, untried[each])]:
            break
        executor.forget_base()
        builds.report("Running the tests")
        if not (builds.failed or (run and _passing(run)) or any(len(each.methods) > 1 for each in wanted)):
            return  # There is no choice left to make, so the base run need not be waited for.
        earlier, run = run, _base_run(executor, patience)
        if earlier and run and _is_no_better(run, earlier, must_gain=bool(before.methods)):
            builds.report("That helped no test, so it is not used")
            builds.installed, run = before, earlier
            executor.forget_base()
            break
        wanted = [each for each in wanted if run and lacks_something(each, run)]
    for install, failure in builds.failed.items():
        is_needed = (is_asked or lacks_something(install, run)) and not _mostly_passes(run) if run else False
        if is_needed or not (run or builds.installed.methods):
            raise failure


def find_suspects(executor: TestExecutor) -> Suspects:
    """Probe the projects, if it is left to Miracle whether to install them. Most need no more than that."""
    if executor.settings.setup is not None or is_empty(executor.workspace.paths(executor.base)):
        return {}
    probed = {each: _probe(executor, each) for each in find_installs(executor.runner)}
    return {each: missing for each, missing in probed.items() if missing is not Missing.NOTHING}


def shown_to_lack(suspects: Suspects, run: SuiteRun) -> list[Install]:
    """The projects of which this base run shows that they are not installed."""
    return [
        each
        for each, missing in suspects.items()
        if missing is Missing.RUNTIME
        or (missing is Missing.FOR_TESTS and any(_cases(each, run, (Status.FAILED,))))
        or lacks_something(each, run, (Status.FAILED, Status.SKIPPED))
    ]


def _lacking(
    executor: TestExecutor, patience: float | None, suspects: Suspects | None
) -> tuple[list[Install], SuiteRun | None]:
    """The projects that are not installed, and the run that shows it."""
    suspects = find_suspects(executor) if suspects is None else suspects
    if not (suspects and (run := _base_run(executor, patience))):
        return [], None
    if lacking := shown_to_lack(suspects, run):
        executor.builds.report("The project's dependencies are missing")
    return lacking, run


def _probe(executor: TestExecutor, install: Install) -> Missing:
    probe, sandbox = install.installer.probe(install.project), executor.sandbox
    if isinstance(probe, Missing):
        return probe
    code = executor.workspace.on_fresh(
        executor.base,
        executor.builds.base_environment,
        lambda dirs: sandbox.run(probe, dirs, timeout=PATIENCE_SECONDS, directory=install.directory).exit_code,
        sandbox.enters,
    )
    return next((each for each in Missing if each == code), Missing.UNKNOWN)


def _base_run(executor: TestExecutor, patience: float | None) -> SuiteRun | None:
    """None if it takes long. With `test.scope: all` the proof needs this run anyway, so it goes on."""
    if executor.settings.test.scope != "all":
        run = executor.run(executor.base, EVERYTHING, limit=patience)
        return None if run.timed_out else run
    with suppress(TimeoutError):
        if (base := executor.start(executor.base).result(patience)).listed and not base.run.timed_out:
            base = executor.start(executor.base, again=True).result(patience)
        run = base.run
        return None if run.timed_out else run
    return None


def _install_next(builds: Builds, install: Install, methods: Iterator[InstallMethod]) -> bool:
    """Install by the next method that works. If none ever has, record the first failure."""
    failures: list[SetupFailed] = []
    for method in _with_relocking(methods, failures):
        try:
            builds.install(install, method)
            return True
        except SetupFailed as failure:
            failures.append(failure)
            if failure.is_final or len(failures) >= _MOST_FAILURES:
                break
    if failures and install not in builds.installed.methods:
        builds.failed[install] = failures[0]
    return False


def _with_relocking(methods: Iterator[InstallMethod], failures: Sequence[SetupFailed]) -> Iterator[InstallMethod]:
    """Follow a method that failed for a stale lock file by its form that updates the lock, in the copy."""
    for method in methods:
        yield method
        if method.relocking not in ("", method.command) and _STALE_LOCK.search(failures[-1].output):
            yield replace(method, command=method.relocking)


def _is_no_better(run: SuiteRun, earlier: SuiteRun, *, must_gain: bool) -> bool:
    """A test that no longer passes would guard nothing, so a set-up that worked is not traded for one that loses it."""
    was, now = _passing(earlier), _passing(run)
    if was - now and _mostly_passes(earlier):
        return True
    return len(now) <= len(was) if must_gain else len(now) < len(was)


def lacks_something(install: Install, run: SuiteRun, statuses: Collection[Status] = (Status.FAILED,)) -> bool:
    is_silent = bool(run.problem) or any(suite.title in run.unusable for suite in install.suites)
    pattern = install.installer.missing_dependency
    return is_silent or any(re.search(pattern, case.message) for case in _cases(install, run, statuses))


def _cases(install: Install, run: SuiteRun, statuses: Collection[Status]) -> Iterator[Case]:
    titles = {"", *(suite.title for suite in install.suites)}
    return (case for case in run.cases.values() if case.suite in titles and case.status in statuses)


def _passing(run: SuiteRun) -> set[str]:
    return set() if run.problem else {name for name, case in run.cases.items() if case.status is Status.PASSED}


def _mostly_passes(run: SuiteRun) -> bool:
    failed = sum(case.status is Status.FAILED for case in run.cases.values())
    return len(_passing(run)) > failed and not too_many_failures(failed, len(run.cases))
