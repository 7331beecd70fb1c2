"""Runs the project's own checks with and without a patch, and says what is new."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property, partial

from bot.config.settings import SuiteSettings
from bot.core.errors import OutOfTime, SetupError
from bot.core.evidence import CheckResult, CheckState, Finding, NotRun
from bot.core.scripts import remembering_failure
from bot.core.text import one_line
from bot.languages.checks import decides, find_checks, kind_of
from bot.languages.ecosystem import ProjectCheck
from bot.languages.manifests import ECOSYSTEMS
from bot.proof.executor import TestExecutor
from bot.proof.wording import some
from bot.sandbox import Finished
from bot.suites.execution import NOT_FOUND
from bot.suites.project import Project
from bot.workspace import Tree

_MOST_COMPLAINTS = 20
COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_MISSING_TOOL = re.compile("|".join(error for each in ECOSYSTEMS for error in each.missing_tool_errors))


@dataclass(frozen=True)
class CheckReport:
    results: Sequence[CheckResult] = ()
    findings: Sequence[Finding] = ()
    not_run: Sequence[NotRun] = ()
    output: str = ""  # Of the checks that the patch breaks.


class ProjectChecks:
    """The checks are those of the base. Each runs once for each tree."""

    def __init__(self, executor: TestExecutor) -> None:
        self._executor, self._workspace = executor, executor.workspace
        self._runs: dict[tuple[ProjectCheck, Tree], Future[Finished]] = {}
        self._reports: dict[Tree, CheckReport] = {}

    def start(self, tree: Tree) -> None:
        """Run the checks when cores are free."""
        for each in (self._executor.base, tree):
            for check in (check for check in self._checks if (check, each) not in self._runs):
                self._runs[check, each] = self._executor.submit(partial(self._run_if_installed, check, each))

    @cached_property
    def _checks(self) -> list[ProjectCheck]:
        return self._found_in(self._executor.base)

    def _run_if_installed(self, check: ProjectCheck, tree: Tree) -> Finished:
        base = self._runs.get((check, self._executor.base))
        is_settled = base and base.done() and _why_not_run(base.result())
        return base.result() if base and is_settled else self._run(check, tree)

    def compare(self, tree: Tree) -> CheckReport:
        if tree not in self._reports:
            self._executor.wait_unless_parallel()
            try:
                self._reports[tree] = self._compare(tree)
            except SetupError:  # The test runs report it.
                return CheckReport()
        return self._reports[tree]

    def _compare(self, tree: Tree) -> CheckReport:
        base, clock = self._executor.base, self._executor.clock
        self.start(tree)
        changed = [change.path for change in self._workspace.changes(base, tree)]
        results, findings, not_run, outputs = [], [], [], []
        for check in self._checks:
            before, after = (clock.wait_for(self._runs[check, each], f"`{check}`") for each in (base, tree))
            if check.must_pass and _state(before) == "passed" != _state(after):
                after = self._run(check, tree)  # It decides the verdict, so chance must be ruled out.
            if why := _why_not_run(before):
                not_run.append(NotRun(what=f"`{check}`", why=why))
                continue
            results.append(CheckResult(command=str(check), before=_state(before), after=_state(after)))
            if _state(after) == "failed" and (found := list(_findings(check, before, after, changed))):
                if found[0].rule == "check_failed" and check not in self._found_in(tree):
                    message = f"The patch changes or drops the check `{check}`, which no longer passes."
                    found = [Finding(rule="test_config_changed", path="", message=message)]
                findings += found
                outputs += [f"$ {check}\n{after.output}"] if found[0].rule == "check_failed" else []
            elif check.must_pass and _state(before) == "passed":
                findings += self._relaxed(check, tree, changed)
        return CheckReport(results, findings, not_run, "\n\n".join(outputs))

    def _relaxed(self, check: ProjectCheck, tree: Tree, changed: Sequence[str]) -> Iterator[Finding]:
        """A finding if the check passes only because the patch changes its settings or its script."""
        if not (files := [path for path in changed if decides(check, path)]):
            return
        run = self._run(check, tree, self._workspace.graft(tree, self._executor.base, files))
        if _state(run) == "failed":
            complaint = _first_complaint(self._runs[check, self._executor.base].result(), run, changed)
            message = f"`{check}` passes only with the change to {some(files)}. Without it: {complaint}"
            yield Finding(rule="test_config_changed", path=files[0], message=message)

    def _found_in(self, tree: Tree) -> list[ProjectCheck]:
        folders = (suite.project.settings.directory for suite in self._executor.runner.suites)
        return find_checks(Project(self._workspace, tree, SuiteSettings()), folders, self._executor.settings)

    def _run(self, check: ProjectCheck, tree: Tree, variant: Tree | None = None) -> Finished:
        """A `variant` of the tree runs in the tree's environment."""
        executor, sandbox = self._executor, self._executor.sandbox
        script = "".join(each.prepare_check(check.command) for each in ECOSYSTEMS) + remembering_failure(check.command)
        finished = self._workspace.on_fresh(
            variant or tree,
            executor.builds.environment(tree, executor.runner),
            lambda dirs: (
                sandbox.run(
                    script,
                    dirs,
                    timeout=min(executor.settings.test.timeout, executor.clock.seconds_left),
                    directory=check.directory,
                )
                if (dirs.tree / check.directory).is_dir()
                else Finished(0, "", 0)
            ),
            sandbox.enters,
        )
        if finished.timed_out and executor.clock.seconds_left <= 0:
            raise OutOfTime
        return Finished(finished.exit_code, COLOUR.sub("", finished.output), finished.seconds, finished.timed_out)


def _state(run: Finished) -> CheckState:
    return "failed" if run.exit_code or run.timed_out else "passed"


def _why_not_run(base: Finished) -> str | None:
    if base.timed_out:
        return "It did not finish within `test.timeout`."
    return "Not installed here." if is_missing(base) else None


def is_missing(run: Finished) -> bool:
    """Whether the command failed because its tool is not installed."""
    first_line = run.output.strip().partition("\n")[0]
    return run.exit_code in NOT_FOUND or bool(run.exit_code and _MISSING_TOOL.search(first_line))


def _first_complaint(before: Finished, after: Finished, changed: Sequence[str]) -> str:
    complaints = _new_lines(before.output, after.output)
    ranked = sorted(complaints, key=lambda line: ("error" not in line.lower(), not _names_a_file(line, changed)))
    return one_line(ranked[0]) if ranked else f"It exits with {after.exit_code}."


def _names_a_file(line: str, paths: Sequence[str]) -> bool:
    return any(path.rpartition("/")[2] in line for path in paths)


def _findings(check: ProjectCheck, before: Finished, after: Finished, changed: Sequence[str]) -> Iterator[Finding]:
    if _state(before) == "passed" and check.must_pass:
        message = f"`{check}` passes without the patch, and fails with it: {_first_complaint(before, after, changed)}"
        yield Finding(rule="check_failed", path="", message=message)
        return
    complaints = _new_lines(before.output, after.output)
    located = [line for line in complaints if _names_a_file(line, changed)]
    # If it failed before too, only lines that name a changed file count. Others may be its summary.
    lines = located if _state(before) == "failed" else complaints or [f"`{check}` now exits with {after.exit_code}."]
    errors = [line for line in (*located, *complaints) if "error" in line.lower()]  # It may be in a caller.
    finds_errors = check.must_pass and kind_of(check.command) not in ("lint", "format")
    if finds_errors and errors and after.output.lower().count("error") > before.output.lower().count("error"):
        message = f"`{check}` fails without the patch too, but has a new error with it: {one_line(errors[0])}"
        yield Finding(rule="new_error", path="", message=message)
        return
    for line in lines[:_MOST_COMPLAINTS]:
        yield Finding(rule="lint", path="", message=line)


def _new_lines(before: str, after: str) -> list[str]:
    """Line numbers move with every edit, so numbers are not compared."""
    known = Counter(map(_without_numbers, before.splitlines()))
    lines = []
    for line in after.splitlines():
        known[_without_numbers(line)] -= 1
        if line.strip() and known[_without_numbers(line)] < 0:
            lines.append(line.strip())
    return lines


def _without_numbers(line: str) -> str:
    return re.sub(r"\d+|\s+", "", line)
