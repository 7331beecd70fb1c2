"""Runs the suite with the patch: whole if it is quick or must stay whole, and else in batches."""

import re
import time
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial

from bot.languages import is_code, layout_of
from bot.proof.batches import Batches, IsEnough
from bot.proof.evidence import Files, ObservedRun
from bot.proof.merging import with_part, without_results
from bot.proof.nearness import nearest_first
from bot.proof.split import as_text
from bot.proof.suite import Suite
from bot.suites import Case, Pace, Selection, Status, SuiteRun
from bot.workspace import Tree

PATIENCE_SECONDS = 3  # A suite of about twice this is not worth splitting: the other runs keep the cores busy.
WHAT = "Tests with the patch"
_FIRST_FILES = 10
_MOST_KEPT_WHOLE = 50  # Affected files that run together, if they must not be split.
_DECIDING_STARTS, _LONGEST_START = 6, 10
# Shares of the time that is left. The rest is for the runs that decide.
_FOR_ONE_RUN, _WITH_LISTED_BASE, _WITH_WHOLE_BASE = 0.8, 0.65, 0.35


class AfterRun:
    """Its first run starts at once, in the project's own order. `scope` holds the files that should run."""

    def __init__(
        self,
        suite: Suite,
        tree: Tree,
        scope: Files,
        *,
        seconds: float | None = None,
        expected_seconds: float | None = None,
        again: bool = False,
    ) -> None:
        self._suite, self._executor, self.tree, self.scope = suite, suite.executor, tree, scope
        runner, self._expected = suite.executor.runner, expected_seconds
        self._seconds = seconds or sum(each.project.settings.timeout for each in runner.suites)
        self._may_split = self._executor.is_parallel and not self._touches_lasting_state()
        self.files = scope if scope is None else self._first_files(scope)
        self._first_seconds = seconds or float("inf")
        self._start(again)

    @property
    def splits(self) -> bool:
        return self._may_split and self.first.result().run.may_split

    def restart(self) -> None:
        self._start(again=True)

    def _start(self, again: bool) -> None:
        self._began = time.monotonic()
        self.batches: Batches | None = None
        patience = PATIENCE_SECONDS if self._may_split or self.files != self.scope else None
        self.first_deadline = self._executor.clock.allow(_FOR_ONE_RUN, self._first_seconds)
        pace = Pace(self.first_deadline, patience=patience)
        self.first = self._executor.start(self.tree, self.files, self._expected, again, pace)

    @cached_property
    def all_files(self) -> frozenset[str]:
        return frozenset(filter(self._executor.runner.collects, self._executor.workspace.paths(self.tree)))

    def nearest_first(self, files: Collection[str]) -> list[str]:
        return sorted(files, key=lambda file: (self._places.get(file, len(self._places)), file))

    def first_result(self) -> ObservedRun:
        return self._executor.result(self.first, WHAT)

    def finish(
        self,
        own_tests: Callable[[ObservedRun], Sequence[Case]] = lambda listing: (),
        is_enough: IsEnough | None = None,
        needs_twice: bool = False,
    ) -> ObservedRun:
        """Run what the first run left. `needs_twice` says that the same tests must then run on another tree."""
        executor, known = self._executor, self.first_result()
        first, runner = known.run, executor.runner
        is_killed = first.was_killed and (runner.selects or first.hit_deadline)
        if not is_killed and (first.problem or (known.is_whole and self.files == self.scope)):
            return known
        if is_killed:
            known = without_results(first)
        elif self.files != self.scope:
            known = ObservedRun(first, self.files, apart=frozenset(test.id for test in known.failures))
        own = own_tests(known)
        company = own if (first.may_split if runner.lists else not runner.isolates_files) else ()
        deadline = self._deadline(first, needs_twice)
        self.batches = Batches(executor, self.tree, WHAT, deadline, self.splits, company, is_enough, self._expected)
        self.batches.is_late, self.batches.is_odd = is_killed, bool(known.listed) and known.exit_is_unexplained
        self.batches.killed += [(sorted(self.files or ()), first)] if is_killed else []
        # The patch's own tests run whatever time is left, since they are the evidence.
        waiting = [test for test in own if test.status is Status.LISTED]
        pace = Pace(executor.clock.allow(_FOR_ONE_RUN))
        evidence = waiting and executor.submit(partial(executor.run, self.tree, Selection(cases=waiting), pace=pace))
        wanted = frozenset() if known.files is None or not runner.selects else self.scope or self.all_files
        files = self.nearest_first(known.unfinished_files | (wanted - (self.files or set()) - known.files_with_tests))
        if is_killed and self.files == self.scope and runner.selects:
            files = self.nearest_first(wanted)
        if company and waiting and not first.timed_out:  # The files of the first run have not met them yet.
            files += self.nearest_first(known.files_with_tests - known.unfinished_files)
        known = self.batches.complete(known, files)
        if evidence:
            self.batches.starts += 1
            run, tests = evidence.result(), [test for test in waiting if known.state(test) == "not run"]
            known = known if run.was_killed else with_part(known, run, tests=tests)
        return known

    def _deadline(self, first: SuiteRun, needs_twice: bool) -> float:
        clock, lists = self._executor.clock, self._executor.runner.lists
        seconds = self._began + self._seconds - time.monotonic()
        if first.timed_out and self.files == self.scope:  # The nearest tests have not had their turn.
            seconds = self._seconds if first.was_killed else self._seconds / 2
        start_seconds = 1 if first.was_killed else first.start_seconds
        unreserved = clock.seconds_left - _DECIDING_STARTS * min(start_seconds, _LONGEST_START)
        share = _WITH_LISTED_BASE if lists and not needs_twice else _WITH_WHOLE_BASE
        return clock.allow(share, min(seconds, unreserved))

    @cached_property
    def _places(self) -> dict[str, int]:
        files = self.all_files if self.scope is None else self.scope
        order = nearest_first(self._executor.workspace, self._executor.base, self.tree, files)
        return {file: place for place, file in enumerate(order)}

    @cached_property
    def _changed(self) -> list[str]:
        return [change.path for change in self._executor.workspace.changes(self._executor.base, self.tree)]

    def _first_files(self, scope: frozenset[str]) -> frozenset[str]:
        """A runner that cannot stop short starts with little, since how long that takes is not yet known."""
        own = scope.intersection(self._changed)
        number = max(len(own), _FIRST_FILES if self._executor.runner.lists else 1)
        is_whole = len(scope) <= (number if self._may_split else max(number, _MOST_KEPT_WHOLE))
        return scope if is_whole else own.union(self.nearest_first(scope)[:number])

    def _touches_lasting_state(self) -> bool:
        """Then one old test could spoil another through the patch, which only a whole run shows."""
        workspace, roles = self._executor.workspace, self._suite.roles
        paths = [path for path in self._changed if is_code(path) and not roles.is_test_side(path)]
        old = dict(workspace.read_many(self._executor.base, paths))
        new = workspace.read_many(self.tree, paths)
        return any(_touches_state(path, as_text(old.get(path)), as_text(content)) for path, content in new)


def _touches_state(path: str, old: str, new: str) -> bool:
    layout, changed = layout_of(path), set(old.splitlines()) ^ set(new.splitlines())
    words = {word for line in changed for word in re.findall(r"\w+", line)}
    is_added = len(re.findall(layout.lasting_state, old)) < len(re.findall(layout.lasting_state, new))
    return is_added or not words.isdisjoint(re.findall(layout.shared_value, new))
