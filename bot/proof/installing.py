"""Decides whether and how to install the base. A way to install counts only once the suite has run on it.

Each project has methods, from `bot.languages`. The next one is tried while its tests still lack something.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from bot.languages.installer import INSTALLED, UNKNOWN, InstallMethod
from bot.languages.installs import Install, find_installs
from bot.proof.builds import Builds
from bot.proof.executor import TestExecutor
from bot.proof.judge import too_many_failures
from bot.proof.roles import is_empty
from bot.proof.setup import SetupFailed
from bot.suites import EVERYTHING, Status, SuiteRun

# Tests that lack their dependencies fail at once. A suite that is still running after this long has them.
PATIENCE_SECONDS = 60
_MOST_FAILURES = 3  # For one project. With the registry out of reach, every method fails.


def install_dependencies(executor: TestExecutor, patience: float | None = PATIENCE_SECONDS) -> None:
    """Do what `setup` asks for, unless that is a command. Raises `SetupFailed` if the tests cannot do without it."""
    builds, setup = executor.builds, executor.settings.setup
    if setup not in (None, "auto") or is_empty(executor.workspace.paths(executor.base)):
        return
    wanted, run = find_installs(executor.runner), None
    if setup is None:
        wanted = [each for each in wanted if not _passes_probe(executor, each)]
        run = _base_run(executor, patience) if wanted else None
        wanted = [each for each in wanted if run and lacks_something(each, run, (Status.FAILED, Status.SKIPPED))]
        if wanted:
            builds.report("The project's dependencies are missing")
    untried = {each: iter(each.methods) for each in wanted}
    while wanted:
        before = builds.installed
        if not [each for each in wanted if _install_next(builds, each, untried[each])]:
            break
        executor.forget_base()
        builds.report("Running the tests")
        if not (builds.failed or any(len(each.methods) > 1 for each in wanted)):
            return  # There is no choice left to make, so the base run need not be waited for.
        earlier, run = run, _base_run(executor, patience)
        if before.methods and earlier and run and _passed(run) <= _passed(earlier):
            builds.installed, run = before, earlier
            executor.forget_base()
            break
        wanted = [each for each in wanted if run and lacks_something(each, run)]
    if builds.failed and not (_mostly_passes(run) if run else builds.installed.methods):
        raise next(iter(builds.failed.values()))


def _passes_probe(executor: TestExecutor, install: Install) -> bool:
    probe, sandbox = install.installer.probe(install.project), executor.sandbox
    if probe in (INSTALLED, UNKNOWN):
        return probe == INSTALLED
    return not executor.workspace.on_fresh(
        executor.base,
        executor.builds.base_environment,
        lambda dirs: sandbox.run(probe, dirs, timeout=PATIENCE_SECONDS, directory=install.directory).exit_code,
        sandbox.enters,
    )


def _base_run(executor: TestExecutor, patience: float | None) -> SuiteRun | None:
    """None if it takes long. With `test.scope: all` the proof needs this run anyway, so it goes on."""
    if executor.settings.test.scope != "all":
        run = executor.run(executor.base, EVERYTHING, limit=patience)
        return None if run.timed_out else run
    with suppress(TimeoutError):
        run = executor.start(executor.base).result(patience).run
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
        if method.relocking not in ("", method.command) and re.search(
            r"(?i)lock[ .-]?file|\.lock|-lock\.", failures[-1].output
        ):
            yield replace(method, command=method.relocking)


def lacks_something(install: Install, run: SuiteRun, statuses: Collection[Status] = (Status.FAILED,)) -> bool:
    titles = {"", *(suite.title for suite in install.suites)}
    messages = (case.message for case in run.cases.values() if case.suite in titles and case.status in statuses)
    is_silent = bool(run.problem) or not titles.isdisjoint(run.unusable)
    return is_silent or any(re.search(install.installer.missing_dependency, message) for message in messages)


def _passed(run: SuiteRun) -> int:
    return 0 if run.problem else sum(case.status is Status.PASSED for case in run.cases.values())


def _mostly_passes(run: SuiteRun) -> bool:
    failed = sum(case.status is Status.FAILED for case in run.cases.values())
    return _passed(run) > failed and not too_many_failures(failed, len(run.cases))
