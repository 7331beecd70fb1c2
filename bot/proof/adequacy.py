"""Measures which hunks of a proven patch the tests need, and which lines they run. It never changes the verdict."""

import difflib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby, repeat

from bot.core.evidence import Finding
from bot.core.text import counted
from bot.languages import is_code, language_of
from bot.proof.evidence import ObservedRun
from bot.proof.executor import MOST_NAMED, TestExecutor
from bot.proof.roles import is_project_script
from bot.proof.split import as_text
from bot.suites import Case, Pace, Selection, Status, SuiteRun
from bot.workspace import Tree

_CONTEXT_LINES = 3
_QUICK_SECONDS = 2
_QUICK_SUITE_SECONDS = 5
_SHARE_FOR_ONE_RUN = 0.15


@dataclass(frozen=True)
class Hunk:
    path: str
    lines: tuple[int, ...]  # The lines that it adds or changes, in the patched file.
    place: str  # For people, such as "lines 3-5".
    without: bytes | None  # The patched file without this hunk.


def _code_hunks(path: str, old: bytes | None, new: bytes) -> Iterator[Hunk]:
    """The hunks as git would cut them. Those that change only comments, docstrings or layout are left out."""
    before, after = (old or b"").splitlines(keepends=True), new.splitlines(keepends=True)
    bare_code = language_of(path).syntax.bare_code
    for group in difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT_LINES):
        changes = [change for change in group if change[0] != "equal"]
        (_, old_start, _, start, _), (_, _, old_end, _, end) = changes[0], changes[-1]
        without = b"".join(after[:start] + before[old_start:old_end] + after[end:])
        if bare_code(path, as_text(without)) != bare_code(path, as_text(new)):
            lines = tuple(line + 1 for *_, first, last in changes for line in range(first, last))
            place = _ranges(range(start + 1, max(end, start + 1) + 1))
            yield Hunk(path, lines, place, None if old is None else without)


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
        old = dict(self._executor.workspace.read_many(before, code))
        patched = self._executor.workspace.read_many(self._tree, code)
        hunks = [hunk for path, new in patched for hunk in _code_hunks(path, old.get(path), new)]
        # A patch's only hunk is needed, and its only line runs: the proof has shown that.
        revertible = hunks if len(hunks) > 1 else []
        measures_lines = sum(len(hunk.lines) for hunk in hunks) > 1
        with ThreadPoolExecutor(self._executor.room_for(self._after.run.memory)) as pool:
            covering = pool.submit(self._uncovered, hunks) if measures_lines else None
            needed: list[bool | None] = [False] * len(revertible)
            for selection in self._selections() if revertible else ():
                needed = list(pool.map(self._is_needed, revertible, needed, repeat(selection)))
            uncovered = covering.result() if covering else []
        findings, notes = [], []
        for hunk, is_needed in zip(revertible, needed, strict=True):
            if is_needed is False:
                message = f"The {self._tests[1]} pass without the change at {hunk.place} of `{hunk.path}`."
                findings.append(Finding(rule="unneeded_hunk", path=hunk.path, message=message))
        if untried := needed.count(None):
            share = f"{counted(untried, 'hunk')} of {len(needed)}"
            notes.append(f"{share} could not be tried within `test.strength_seconds`.")
        if uncovered is None:
            notes.append("Which changed lines the tests run was not measured: no coverage data came in time.")
        return [*findings, *(uncovered or [])], notes

    def _selections(self) -> Iterator[Selection]:
        """The fixed tests are the likeliest to need a hunk, so they go first, unless the suite is quick anyway."""
        can_name_them = self._executor.runner.selects and len(self._fixed) <= MOST_NAMED
        if can_name_them and self._after.run.seconds > _QUICK_SECONDS:
            yield Selection(cases=self._fixed)
        yield self._tests[0]

    def _is_needed(self, hunk: Hunk, known: bool | None, selection: Selection) -> bool | None:
        """Whether a test fails without this hunk. None if there was no time to tell."""
        if known or time.monotonic() > self._deadline:
            return known or None
        run = self._run(self._executor.workspace.compose(self._tree, {hunk.path: hunk.without}), selection)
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
        findings = []
        for path in paths:
            changed = {line for hunk in hunks if hunk.path == path for line in hunk.lines}
            if lines := sorted(changed & measured.get(path, frozenset())):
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


def _ranges(lines: Sequence[int]) -> str:
    runs = [[line for _, line in run] for _, run in groupby(enumerate(lines), lambda pair: pair[1] - pair[0])]
    spans = (str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
    return f"{'line' if len(lines) == 1 else 'lines'} {', '.join(spans)}"
