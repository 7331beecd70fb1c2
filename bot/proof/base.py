"""What one proof knows of the base. It starts with a list of the tests, and runs those that the verdict needs."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from bot.proof.after import AfterRun
from bot.proof.batches import Batches, IsEnough
from bot.proof.evidence import Files, ObservedRun
from bot.proof.executor import TestExecutor
from bot.proof.merging import in_own_order, with_part, without_results
from bot.proof.suite import BASE_TESTS
from bot.suites import Case, Pace, Selection, Status, SuiteRun

_SHARE = 0.6  # Of the time that is left, for one step.
# Tests that were cut off hang if the base needs less than this part of their time, less some for a busy machine.
_HANG_RATIO, _HANG_SLACK = 1 / 3, 2
_LEAST_SUSPECT_SECONDS = 0.5


class BaseRuns:
    def __init__(self, executor: TestExecutor, first: ObservedRun, after: AfterRun) -> None:
        self._executor, self._clock, self._after = executor, executor.clock, after
        is_killed = first.run.was_killed and executor.runner.selects
        self.known = self.first = without_results(first.run) if is_killed else first
        if first.files != after.scope and not is_killed:
            self.known = replace(first, apart=frozenset(test.id for test in first.failures))
        self.starts = 0 if first.is_cached else 1
        self.tried_files: set[str] = set()
        self._has_searched = self._is_too_slow = False
        self.is_search_unfinished = False

    def cover(self, files: Files) -> None:
        """Learn which tests these files hold, so that none goes missing unseen. Most runners must run them for that."""
        known = self.known
        if known.files is None or known.run.problem:
            return
        if not (unseen := (self._after.all_files if files is None else files) - known.files):
            return
        if self._executor.runner.lists:
            running = self._executor.list_base(unseen, self._clock.allow(_SHARE))
            self._add(self._executor.result(running, BASE_TESTS).run, unseen)
        else:
            self._in_batches(unseen, 2)

    def try_alone(self, tests: Sequence[Case]) -> None:
        if tests:
            self._add(self._run(Selection(cases=tests)), tests=tests)

    def try_failures(self, tests: Sequence[Case]) -> None:
        """For tests that fail with the patch. One that fails alone may need others of its file, which then runs."""
        if waiting := [test for test in tests if self.known.state(test) == "not run"]:
            alone = ObservedRun(self._run(Selection(cases=waiting)))
            passing = {name: test for name, test in alone.cases.items() if test.status is Status.PASSED}
            if not alone.run.problem:
                self._add(replace(alone.run, cases=passing, exit_code=0, exit_codes={}), tests=waiting)
            self.try_files({test.file for test in waiting if test.file and self.known.state(test) == "not run"})

    def try_files(self, files: Collection[str]) -> None:
        self.tried_files.update(files)
        if waiting := self.known.unfinished_files.intersection(files):
            self._add(self._run(Selection(sorted(waiting))), waiting)

    def confirm(self, tests: Collection[str] | None, after: ObservedRun) -> None:
        """Run the base in the project's own order, until these tests have run. None stands for the whole suite."""
        known = self.known
        doubted = [*known.listed, *(test for test in known.failures if test.id in known.apart)]
        if not (files := {test.file or "" for test in doubted if tests is None or test.id in tests}):
            return
        if not self.fits(after, None if tests is None else files):
            return
        pace = Pace(self._clock.allow(_SHARE), until=None if tests is None else files)
        running = self._executor.start(self._executor.base, self._after.scope, again=True, pace=pace)
        ordered = self._executor.result(running, f"{BASE_TESTS}, in the project's order")
        self.known, self._is_too_slow = in_own_order(known, ordered), ordered.run.timed_out
        self.starts += 1

    def fits(self, after: ObservedRun, until: Collection[str | None] | None) -> bool:
        """Whether a run in the project's order can reach the end of these files, by their times with the patch."""
        tests = list(after.cases.values())
        last = max((place for place, test in enumerate(tests) if until is None or test.file in until), default=0)
        seconds = sum(test.seconds for test in tests[: last + 1])
        limit = min(self._executor.settings.test.timeout, _SHARE * self._clock.seconds_left)
        return not self._is_too_slow and seconds < limit

    def fails_in_order(self, test: Case) -> bool:
        return self.known.state(test) == "failed" and test.id not in self.known.apart

    def find_old_failure(self, after: ObservedRun, confirms: bool) -> bool:
        """Look for an old test that the patch cures, nearest first. Return whether more is known now."""
        files = {test.file for test in self.known.listed if test.file and after.state(test) == "passed"}
        if self._has_searched or not files:
            return False
        self._has_searched, earlier = True, len(self.known.failures)
        self._in_batches(files, 1, lambda base: any(after.state(test) == "passed" for test in base.failures))
        if confirms:
            self.confirm(self.known.apart, after)
        is_found = len(self.known.failures) > earlier
        self.is_search_unfinished = not (is_found or files.isdisjoint(self.known.unfinished_files))
        return is_found

    def blame_hangs(self, after: ObservedRun) -> ObservedRun:
        """Tests that the deadline cut off may be slow, or may never end. They fail if they are quick on the base."""
        for files, run in self._after.batches.killed if self._after.batches else ():
            if self._is_quick(files, run.seconds):
                return ObservedRun(run, frozenset(files) or None)
        for test in (test for test in after.listed if test.seconds > _LEAST_SUSPECT_SECONDS):
            if failure := self._as_hang(test):
                after = replace(after, run=replace(after.run, cases={**after.cases, test.id: failure}))
        return after

    def _as_hang(self, test: Case) -> Case | None:
        """A test that was interrupted too soon to tell gets the time that it should need."""
        start = max(self.first.run.start_seconds, 1)
        selection = Selection(cases=[test])
        old = ObservedRun(self._run(selection, start + max(test.seconds * _HANG_RATIO, 1))).cases.get(test.id)
        if not old or old.status is not Status.PASSED:
            return None
        enough = old.seconds / _HANG_RATIO + _HANG_SLACK
        if test.seconds < enough:
            pace = Pace(self._clock.allow(_SHARE, start + enough + 1))
            again = ObservedRun(self._executor.run(self._after.tree, selection, pace=pace)).cases.get(test.id)
            if not again or again.status is not Status.LISTED or again.seconds < enough:
                return again if again and again.status is Status.FAILED else None
            test = again
        message = f"Still running after {test.seconds:.0f} s. Without the patch it takes {old.seconds:.1f} s."
        return replace(test, status=Status.FAILED, message=message)

    def _is_quick(self, files: Sequence[str], seconds: float) -> bool:
        if self.first.is_whole and self.first.files == (frozenset(files) or None):  # It ran at the same time.
            return self.first.run.seconds < seconds * 2 * _HANG_RATIO
        limit = (seconds - _HANG_SLACK) * _HANG_RATIO
        if limit <= 0 or (not files and not self.first.cases):
            return False
        run = ObservedRun(self._run(Selection(files), limit))
        return run.is_whole and bool(run.cases) and run.run.seconds < limit

    def _run(self, selection: Selection, seconds: float = float("inf")) -> SuiteRun:
        executor, pace = self._executor, Pace(self._clock.allow(_SHARE, seconds))
        self.starts += 1
        return self._clock.wait_for(
            executor.submit(lambda: executor.run(executor.base, selection, pace=pace)), BASE_TESTS, pace
        )

    def _add(self, run: SuiteRun, files: Collection[str] = (), tests: Collection[Case] = ()) -> None:
        if not run.was_killed:
            self.known = with_part(self.known, run, files, tests)

    def _in_batches(self, files: Collection[str], timeouts: int, is_enough: IsEnough | None = None) -> None:
        executor = self._executor
        deadline = self._clock.allow(_SHARE, timeouts * executor.settings.test.timeout)
        batches = Batches(executor, executor.base, BASE_TESTS, deadline, self._after.splits, is_enough=is_enough)
        self.known = batches.complete(self.known, self._after.nearest_first(files))
        self.starts += batches.starts
