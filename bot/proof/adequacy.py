"""Measures which hunks of a proven patch the tests need, and which lines they run. It never changes the verdict."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import accumulate, groupby, islice, repeat

from bot.core.evidence import Finding
from bot.core.text import counted
from bot.languages import is_code
from bot.proof.evidence import ObservedRun
from bot.proof.executor import MOST_NAMED, TestExecutor
from bot.proof.hunks import Hunk, find_hunks
from bot.proof.roles import is_project_script
from bot.suites import Case, Pace, Selection, Status, SuiteRun
from bot.workspace import Tree

_QUICK_SECONDS = 2
_QUICK_SUITE_SECONDS = 5
_SHARE_FOR_ONE_RUN = 0.15


class Adequacy:
    def __init__(
        self,
        executor: TestExecutor,
        tree: Tree,
        after: ObservedRun,
        fixed: Sequence[Case],
        near_files: Callable[[], list[str]],
    ) -> None:
        """`near_files` gives the test files that the source side can affect, nearest first."""
        self._executor, self._tree, self._after, self._fixed = executor, tree, after, fixed
        self._near_files = near_files
        self._deadline = executor.clock.allow(0.9, executor.settings.test.strength_seconds)
        self._changes_code: dict[Hunk, bool] = {}
        self._parsing = threading.Lock()

    @cached_property
    def _tests(self) -> tuple[Selection, str]:
        """The tests to try, and their name for a reader. In a slow suite these are the nearest."""
        after = self._after
        if after.run.seconds < _QUICK_SUITE_SECONDS and after.is_whole:
            return Selection(files=sorted(after.files or ())), "tests"
        spent: dict[str | None, float] = defaultdict(float)
        for test in after.cases.values():
            spent[test.file] += test.seconds if self._executor.runner.lists else after.run.seconds / len(after.cases)
        near = [file for file in self._near_files() if file in spent and file not in after.unfinished_files]
        room = self._executor.settings.test.strength_seconds * _SHARE_FOR_ONE_RUN
        files = [
            file for file, sum_ in zip(near, accumulate(map(spent.__getitem__, near)), strict=True) if sum_ <= room
        ]
        fixed = [test for test in self._fixed if test.file not in files]
        return Selection(files, fixed), "tests" if len(files) == len(spent) else "nearest tests"

    def measure(self, before: Tree, sources: Sequence[str]) -> tuple[list[Finding], list[str]]:
        """Return the findings, and notes on what could not be measured."""
        code = [path for path in sources if is_code(path) and not is_project_script(path)]
        hunks = list(find_hunks(self._executor.workspace, before, self._tree, code))
        # A patch's only hunk is needed, and its only line runs: the proof has shown that.
        revertible = hunks if _are_several(hunk for hunk in hunks if self._counts(hunk)) else []
        measures_lines = _are_several(line for hunk in filter(self._counts, hunks) for line in hunk.lines)
        with ThreadPoolExecutor(self._executor.room_for(self._after.run.memory)) as pool:
            covering = pool.submit(self._uncovered, hunks) if measures_lines else None
            needed: list[bool | None] = [False] * len(revertible)
            for selection in self._selections() if revertible else ():
                needed = list(pool.map(self._is_needed, revertible, needed, repeat(selection)))
            uncovered = covering.result() if covering else []
        findings, notes = [], []
        for hunk, is_needed in zip(revertible, needed, strict=True):
            if is_needed is False:
                place = _ranges(range(hunk.new.start + 1, max(hunk.new.stop, hunk.new.start + 1) + 1))
                message = f"The {self._tests[1]} pass without the change at {place} of `{hunk.path}`."
                findings.append(Finding(rule="unneeded_hunk", path=hunk.path, message=message))
        if untried := needed.count(None):
            share = f"{counted(untried, 'hunk')} of {sum(self._changes_code.get(hunk, True) for hunk in hunks)}"
            notes.append(f"{share} could not be tried within `test.strength_seconds`.")
        if uncovered is None:
            notes.append("Which changed lines the tests run was not measured: no coverage data came in time.")
        return [*findings, *(uncovered or [])], notes

    def _counts(self, hunk: Hunk) -> bool:
        """A change to comments or layout does not. Once time is up, a hunk that was not looked at does."""
        with self._parsing:
            if hunk not in self._changes_code and time.monotonic() < self._deadline:
                self._changes_code[hunk] = hunk.changes_code()
            return self._changes_code.get(hunk, True)

    def _selections(self) -> Iterator[Selection]:
        """The fixed tests are the likeliest to need a hunk, so they go first, unless the suite is quick anyway."""
        can_name_them = self._executor.runner.selects and len(self._fixed) <= MOST_NAMED
        if can_name_them and self._after.run.seconds > _QUICK_SECONDS:
            yield Selection(cases=self._fixed)
        yield self._tests[0]

    def _is_needed(self, hunk: Hunk, known: bool | None, selection: Selection) -> bool | None:
        """False if the hunk counts and no test fails without it. None if there was no time to tell."""
        if known or not self._counts(hunk):
            return True
        if time.monotonic() > self._deadline:
            return None
        run = self._run(self._executor.workspace.compose(self._tree, {hunk.path: hunk.reverted()}), selection)
        if run is None or run.timed_out:
            return None
        failing = (test for test in run.cases.values() if test.status is Status.FAILED)
        return bool(run.problem) or any(self._after.state(test) != "failed" for test in failing)

    def _uncovered(self, hunks: Sequence[Hunk]) -> list[Finding] | None:
        paths = sorted({hunk.path for hunk in hunks})
        measured = self._after.run.uncovered
        if measured is None and self._executor.runner.name != "command":
            run = self._run(self._tree, self._tests[0], cover=paths)
            measured = run.uncovered if run and not run.problem else None
        if measured is None:
            return None
        missed: dict[str, list[int]] = defaultdict(list)
        for hunk in hunks:
            if (lines := [line for line in hunk.lines if line in measured.get(hunk.path, ())]) and self._counts(hunk):
                missed[hunk.path] += lines
        findings = []
        for path in paths:
            if lines := missed[path]:
                none = "No test" if self._tests[1] == "tests" else "None of the nearest tests"
                message = f"{none} runs the changed {_ranges(lines)} of `{path}`."
                findings.append(Finding(rule="uncovered_lines", path=path, message=message))
        return findings

    def _run(self, tree: Tree, selection: Selection, cover: Sequence[str] = ()) -> SuiteRun | None:
        left = self._deadline - time.monotonic()
        if left <= 0 or (not selection and self._after.run.seconds > left):
            return None
        pace = Pace(self._deadline, keeps_part=False, quick_exit=True)
        return self._executor.run(tree, selection, expected_seconds=self._after.run.seconds, cover=cover, pace=pace)


def _are_several(items: Iterable[object]) -> bool:
    return len(list(islice(items, 2))) > 1


def _ranges(lines: Sequence[int]) -> str:
    runs = [[line for _, line in run] for _, run in groupby(enumerate(lines), lambda pair: pair[1] - pair[0])]
    spans = (str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
    return f"{'line' if len(lines) == 1 else 'lines'} {', '.join(spans)}"
