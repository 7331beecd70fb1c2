"""Makes the base, before, after and original runs, each for no more tests than the verdict needs."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from functools import cached_property, partial

from bot.core.evidence import RunSummary, Share
from bot.core.text import counted
from bot.proof.after import AfterRun
from bot.proof.base import BaseRuns
from bot.proof.batches import Batches
from bot.proof.evidence import FAILING, NOT_RUN, Files, ObservedRun, RunName, Shortfall, summarise
from bot.proof.executor import LEAST_TEST_TIMEOUT
from bot.proof.impact import TestImpact, files_to_run_before
from bot.proof.merging import as_listed, in_own_order, only_files, with_part, without_results
from bot.proof.revision import Revision, changes_what_tests_share, is_unchanged
from bot.proof.split import Split
from bot.proof.suite import Suite
from bot.proof.sway import costs_about_as_much, is_shuffled, swayed_files
from bot.proof.wording import some
from bot.suites import Case, Pace, Selection, Status

_WHAT = {"before": "The patch's tests on the old code", "original": "The old tests on the patched code"}
_MOST_AT_ONCE = 20  # Files of an original run that starts before it is known which of them run after.
_SHARE = 0.5  # Of the time that is left, for one step.


class FirstRuns:
    def __init__(
        self, suite: Suite, split: Split, revisions: Sequence[Revision], base: ObservedRun, after: AfterRun
    ) -> None:
        self._suite, self._split, self._revisions, self._after = suite, split, revisions, after
        self._executor, self._clock, self._trees = suite.executor, suite.executor.clock, split.trees
        self.impact = TestImpact(self._executor.workspace, suite.roles, split, revisions)
        self.bases = BaseRuns(suite.executor, base, after)
        self.after = self.before = self.original = NOT_RUN
        self.summaries: list[RunSummary] = []  # Of the runs that are not part of these four.
        self._unconfirmed: list[str] = []  # Tests that fail on both trees, but were only tried apart.
        self._original_starts, self._has_lost_a_run = 1, False
        self._running_original: Future[ObservedRun] | None = None

    @property
    def stopped_at_break(self) -> bool:
        return bool(self._after.batches and self._after.batches.has_stopped)

    def start(self) -> Future[ObservedRun] | None:
        """Start the before and original runs, unless they have started already. Return the before run."""
        before, base = self.start_run("before", self._before_files), self.bases.known
        if before and self._knows_all_of_base and self._has_old_tests and costs_about_as_much(base, before):
            self._swayed_files = None
        files = self._swayed_files
        if self._has_old_tests and (self._knows_all_of_base if files is None else len(files) <= _MOST_AT_ONCE):
            self._running_original = self.start_run("original", files)
        return before

    def make(self, stops_at_break: bool) -> None:
        running_before = self.start()
        needs_twice = self._swayed_files is None or len(self._swayed_files) > _MOST_AT_ONCE
        self.after = self._after.finish(self._own_tests, self._has_break if stops_at_break else None, needs_twice)
        if not self.after.run.problem:
            self.bases.cover(self._base_files)
        self._repeat_if_silent()
        if not (self.after.run.problem or self.after.run.stale):
            self.after = self.bases.blame_hangs(self.after)
        self.before = self.finish_run("before", running_before)
        if not (self.after.run.problem or self.after.run.stale or self.bases.known.run.problem):
            self._confirm_failures()
            self.bases.try_failures(self.after.failures)
            self.bases.try_alone([test for test in self.bases.known.listed if self._needs_base(test)])
            if self._is_in_time:
                self.bases.confirm(self.bases.known.apart, self.after)
            self._unconfirmed = [test.id for test in self.after.failures if test.id in self.bases.known.apart]
        self.original = self._complete_original(self.finish_run("original", self._running_original))

    def start_run(self, name: RunName, files: Files) -> Future[ObservedRun] | None:
        """Start the before or the original run. None stands for all the files of the scope."""
        base, tree = self.bases.known, self._trees[name]
        if base.run.problem or files == frozenset() or tree in (self._trees["base"], self._trees["after"]):
            return None
        pace = Pace(self._clock.allow(_SHARE), quick_exit=True)
        return self._executor.start(tree, self._after.scope if files is None else files, base.run.seconds, pace=pace)

    def finish_run(self, name: RunName, running: Future[ObservedRun] | None) -> ObservedRun:
        """Wait for a run from `start_run`. Its time limits were a guess, so tests that needed more are run again."""
        tree = self._trees[name]
        if self._split.tests and tree in (self._trees["base"], self._trees["after"]):  # The patch is all tests.
            return self.after if tree == self._trees["after"] else self.bases.known
        if running is None:
            return NOT_RUN
        observed = self._executor.result(running, _WHAT[name])
        if self._was_rushed(observed):
            self.summaries.append(summarise(f"{name}, with too little time", observed.run))
            running = self._executor.start(tree, observed.files, again=True, pace=Pace(self._clock.allow(_SHARE)))
            observed = self._executor.result(running, _WHAT[name])
        if waiting := [test for test in self._own_tests(observed) if test.status is Status.LISTED]:
            run = self._executor.run(tree, Selection(cases=waiting), pace=Pace(self._clock.allow(_SHARE)))
            observed = observed if run.was_killed else with_part(observed, run, tests=waiting)
        # A run that is killed shows a hang only if its own time limit ended it, and the suite is quick.
        is_lost = observed.run.was_killed and (observed.run.hit_deadline or bool(self._after.batches))
        self._has_lost_a_run |= is_lost or any(test.status is Status.LISTED for test in self._own_tests(observed))
        return without_results(observed.run) if is_lost else observed

    def results(self) -> tuple[ObservedRun, ObservedRun, Shortfall | None]:
        """The base and after runs, for the tests that can be compared, and what the lack of time left undone."""
        base, after, scope = self.bases.known, self.after, self._after.scope
        if base.run.problem or after.run.problem:
            return base, after, None
        lacking = [
            test for test in after.cases.values() if test.status is not Status.LISTED and self._lacks_a_run(test)
        ]
        after = as_listed(after, lacking)
        gap = self._gap(after, lacking)
        if not (gap or after.listed or after.files != scope or self._unconfirmed):
            return base, after, None
        is_swayed = self._swayed_files is None or changes_what_tests_share(self._revisions)
        left = self._after.all_files - self._files_that_ran(after) if is_swayed else frozenset()
        needs_original = bool(left if self._swayed_files is None else left & self._swayed_files)
        shortfall = Shortfall(self.share(after), self._executor.settings.test.scope == "all", gap, needs_original)
        return only_files(base, self._base_files, after.cases), after, shortfall

    def _gap(self, after: ObservedRun, lacking: Sequence[Case]) -> str:
        """A step that no verdict can do without, and that there was no time for."""
        base, touched = self.bases.known, self._split.touched.tests
        own = touched & (self._after.all_files | self._suite.roles.tests)
        if (
            self._has_lost_a_run
            or any(test.status is Status.LISTED for test in self._own_tests(after))
            or not (after.files is None or own & self._after.all_files <= after.files)
            or not (base.files is None or own - self._after.all_files <= base.files)
        ):
            return "the patch's own tests had run on each tree"
        if failing := sum(test.status is Status.FAILED for test in lacking):
            return f"{counted(failing, 'failing test')} could be tried without the patch"
        has_old = any(test.id in base.cases and test.status is not Status.LISTED for test in after.cases.values())
        return "any old test had run" if not has_old and (after.listed or after.files != self._after.scope) else ""

    @property
    def _base_files(self) -> Files:
        """Those that ran after, and the test files that the patch deletes."""
        deleted = (self._split.touched.tests & self._suite.roles.tests) - self._after.all_files
        return None if self.after.files is None else self.after.files | deleted

    def find_old_failure(self) -> bool:
        """With no other evidence, an old test that fails on the base may be some. Return whether one was found."""
        return self.bases.find_old_failure(self.after, confirms=self._is_in_time)

    def main_summaries(self) -> Iterator[RunSummary]:
        base, batches = self.bases.known, self._after.batches
        yield summarise("base", base.run, base.is_cached, self.bases.starts)
        is_made = self._trees["original"] != self._trees["base"]
        if self.before is not NOT_RUN and is_made:
            yield summarise("before", self.before.run)
        yield summarise("after", self.after.run, starts=1 + (batches.starts if batches else 0))
        if self.original is not NOT_RUN and is_made:
            yield summarise("original", self.original.run, starts=self._original_starts)

    def notes(self) -> Iterator[str]:
        if self.stopped_at_break:
            yield "The other tests did not run, since one had broken."
        elif self._after.batches and self._after.splits:
            yield "The suite was split by file over several cores. `test.parallel: false` runs it whole."
        if self.bases.is_search_unfinished:
            yield "There was no time to try every old test without the patch, to see whether the patch cures one."
        if failing := self._unconfirmed:
            yield f"There was no time to try {some(failing)} in the project's own order, on which a result may depend."

    def share(self, after: ObservedRun) -> Share:
        if after.files is None:
            return Share(ran=len(after.cases) - len(after.listed), total=len(after.cases), unit="test")
        ran = self._files_that_ran(after)
        return Share(ran=len(ran), total=len(self._after.all_files | ran), unit="test file")

    @staticmethod
    def _files_that_ran(after: ObservedRun) -> frozenset[str]:
        return frozenset(after.files_with_tests if after.files is None else after.files) - after.unfinished_files

    @property
    def _is_in_time(self) -> bool:
        """Whether every test has had its turn, so that a run in the project's own order may fit too."""
        batches = self._after.batches
        return not batches or not (batches.is_late or batches.has_stopped)

    @property
    def _knows_all_of_base(self) -> bool:
        return self.bases.known.is_whole and self.bases.known.files == self._after.scope

    @property
    def _has_old_tests(self) -> bool:
        return bool(self._split.tests and self.bases.known.cases)

    @cached_property
    def _before_files(self) -> Files:
        return files_to_run_before(self._executor.workspace, self._suite.roles, self._split)

    @cached_property
    def _swayed_files(self) -> Files:
        return swayed_files(self.impact, self._split, self._executor.runner, self.bases.known)

    def _own_tests(self, observed: ObservedRun) -> list[Case]:
        """The tests that the patch adds or edits."""
        touched = self._split.touched.tests | self._split.touched.inline
        tests = (test for test in observed.cases.values() if test.file in touched and not test.load_error)
        return [test for test in tests if not is_unchanged(test, self._revisions)]

    def _was_rushed(self, observed: ObservedRun) -> bool:
        """Whether a time limit ended tests that take about as long with the patch, where they pass."""
        base_seconds = self.bases.first.run.seconds
        if self.bases.first.is_whole and self.bases.first.files == self._after.scope:
            return False
        stopped = (test for test in observed.failures if test.seconds >= LEAST_TEST_TIMEOUT)
        is_slow = any(self.after.cases.get(test.id, test).seconds > base_seconds for test in stopped)
        is_short = observed.run.seconds < min(self._executor.settings.test.timeout, self._clock.seconds_left)
        return is_slow or (observed.run.timed_out and is_short)

    def _repeat_if_silent(self) -> None:
        after, base = self.after.run, self.bases.known.run
        is_silent = after.problem or after.unusable.keys() - base.unusable.keys()
        if is_silent and not (after.timed_out or after.stale or base.problem):
            self.summaries.append(summarise("after, with no report", after))
            self._after.restart()
            self.after = self._after.finish(self._own_tests)
            self.bases.cover(self._base_files)

    def _has_break(self, after: ObservedRun) -> bool:
        """Whether a test fails with the patch and not without it, each time with only its own file."""
        files = sorted({test.file for test in after.failures if test.file} - self.bases.tried_files)
        if not files:
            return False
        again = ObservedRun(
            self._executor.run(self._trees["after"], Selection(files), pace=Pace(self._clock.allow(_SHARE)))
        )
        self.summaries.append(summarise("after, only the files that fail", again.run))
        self.bases.cover(frozenset(files))
        self.bases.try_files(files)
        failing = (test for test in again.failures if after.state(test) == "failed")
        return any(self.bases.known.state(test) in ("passed", "absent") for test in failing)

    def _confirm_failures(self) -> None:
        """A failure may come from what ran before it, or from what did not. The project's own order decides."""
        after, bases, batches = self.after, self.bases, self._after.batches
        needs_all = after.exit_is_unexplained or bool(batches and batches.is_odd)
        failing = [test for test in after.failures if not bases.fails_in_order(test)]
        if self._is_in_time:
            doubted = {test.file for test in failing if test.id in after.apart} | after.unfinished_files
            pace = Pace(self._clock.allow(_SHARE), until=None if needs_all else set(filter(None, doubted)))
            run = partial(
                self._executor.run, self._trees["after"], Selection(sorted(self._after.scope or ())), pace=pace
            )
            is_due = batches and (doubted or needs_all) and bases.fits(after, pace.until)
            running = self._executor.submit(run) if is_due else None
            bases.confirm(None if needs_all else {test.id for test in failing}, after)
            if running:
                if not (needs_all or after.listed) and all(map(bases.fails_in_order, failing)):
                    pace.stop_after(())
                ordered = self._clock.wait_for(running, "Tests with the patch, in the project's order", pace)
                self.summaries.append(summarise("after, in the project's order", ordered))
                self.after = in_own_order(after, ObservedRun(ordered, self._after.scope))
                bases.confirm({test.id for test in self.after.failures}, after)

    def _needs_base(self, test: Case) -> bool:
        """A test that passes after needs no base result, unless it may be evidence."""
        state = self.after.state(test)
        if state == "passed":
            return self.before.state(test) in FAILING and self.before.covers(test)
        return state not in ("not run", "failed") and self.after.covers(test)

    def _complete_original(self, original: ObservedRun) -> ObservedRun:
        """Add the old tests that the test side could sway, and that ran after."""
        base, tree, swayed = self.bases.known, self._trees["original"], self._swayed_files
        if base.run.problem or self.after.run.problem or not self._has_old_tests or tree == self._trees["base"]:
            return original
        goes_by_order = swayed is not None and self.impact.leaves_state and not self._executor.runner.isolates_files
        if goes_by_order and is_shuffled(self.bases.first, self._after.first.result()):
            swayed, self._swayed_files, original = None, None, NOT_RUN
        if original is NOT_RUN and not self._after.batches:
            original = self.finish_run("original", self.start_run("original", swayed))
        if original.run.problem or not (self._after.batches or original.listed):
            return original
        passing = {test.file for test in self.after.cases.values() if test.status is Status.PASSED}
        wanted = passing & base.files_with_tests if swayed is None else passing & swayed
        done = frozenset(base.files_with_tests if original.files is None else original.files)
        if not (files := {file for file in wanted - (done - original.unfinished_files) if file}):
            return original
        deadline = self._clock.allow(_SHARE, self._executor.settings.test.timeout)
        batches = Batches(self._executor, tree, _WHAT["original"], deadline, self._after.splits)
        completed = batches.complete(original, self._after.nearest_first(files))
        self._original_starts = batches.starts + (original is not NOT_RUN)
        return completed

    def _lacks_a_run(self, test: Case) -> bool:
        """Whether time ran out before a run that this test's result must be compared with."""
        base, original, swayed = self.bases.known, self.original, self._swayed_files
        if not test.file:
            return False
        if not base.covers(test) or (
            base.state(test) == "not run" and (test.status is Status.FAILED or self._needs_base(test))
        ):
            return True
        if test.status is not Status.PASSED or base.state(test) == "absent":
            return False
        is_swayed = self._split.tests and (swayed is None or test.file in swayed)
        return bool(is_swayed) and (original.state(test) == "not run" or not original.covers(test))
