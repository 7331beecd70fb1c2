"""Runs the rest of a suite in batches of files, nearest to the change first, each in a sandbox and tree of its own."""

import statistics
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from functools import partial

from bot.proof.cache import cache_key
from bot.proof.clock import TICK_SECONDS
from bot.proof.evidence import ObservedRun
from bot.proof.executor import MOST_NAMED, TestExecutor
from bot.proof.merging import oddity, with_part
from bot.suites import Case, Pace, Selection, Status, SuiteRun
from bot.workspace import Tree

_LEAST_SECONDS = 3
_PER_START = 8  # A batch should take this many times as long as its runner needs to start.
_LEAST_PATIENCE = 5
_FIRST_FILES = 10

IsEnough = Callable[[ObservedRun], bool]


class Durations:
    """How long each test file takes: as measured now or in an earlier proof, or else by its number of tests."""

    def __init__(self, executor: TestExecutor) -> None:
        self._cache, self._lists = executor.cache, executor.runner.lists
        self._key = cache_key(str(executor.workspace.checkout), executor.runner.describe())
        self.known = self._cache.durations(self._key)
        self.start_seconds = 0.0  # What a run costs besides its tests.
        self._counts: Counter[str | None] = Counter()
        self._per_test = self._per_file = 0.0

    def learn(self, run: SuiteRun, files: Collection[str]) -> None:
        """`files` are those that ran whole."""
        spent: dict[str | None, float] = dict.fromkeys(files, 0 if self._lists else run.seconds / max(len(files), 1))
        for test in run.cases.values() if self._lists else ():
            spent[test.file] = spent.get(test.file, 0) + test.seconds
        left = ObservedRun(run).unfinished_files
        self.known |= {file: spent[file] for file in files}
        self._counts |= Counter(test.file for test in run.cases.values())
        if self._lists:
            self.start_seconds = max(
                run.seconds - sum(spent[file] for file in spent if file in files or file in left), 0
            )
        counted = [file for file in self.known if file in self._counts]
        tests = sum(self._counts[file] for file in counted)
        results = [test.seconds for test in run.cases.values() if test.status is not Status.LISTED]
        self._per_test = (
            sum(self.known[file] for file in counted) / tests if tests else statistics.fmean(results or [0])
        )
        self._per_file = statistics.fmean(self.known.values() or [run.seconds])

    def of(self, file: str) -> float:
        guess = self._per_test * self._counts[file] if file in self._counts else self._per_file or _LEAST_SECONDS
        return max(self.known.get(file, guess), 0.001)

    def store(self) -> None:
        self._cache.store_durations(self._key, self.known)


@dataclass(frozen=True)
class Batch:
    files: Sequence[str]
    pace: Pace
    expected_end: float


@dataclass
class Batches:
    """`company` runs in every batch, so that what those tests leave behind meets all others, as in a whole run."""

    executor: TestExecutor
    tree: Tree
    what: str
    deadline: float
    may_split: bool
    company: Sequence[Case] = ()
    is_enough: IsEnough | None = None  # Asked whenever a batch adds a failure.
    expected_seconds: float | None = None

    starts: int = 0
    is_late: bool = False
    has_stopped: bool = False  # Since `is_enough` said so.
    is_odd: bool = False
    killed: list[tuple[Sequence[str], SuiteRun]] = field(default_factory=list)
    _running: dict[Future[SuiteRun], Batch] = field(default_factory=dict)
    _may_yield: bool = True  # Whether a batch that takes much longer than expected gives its other files back.

    def complete(self, known: ObservedRun, files: Sequence[str]) -> ObservedRun:
        """Add the results of these files, in this order, as far as the time allows."""
        self._began, self._durations, pending = time.monotonic(), Durations(self.executor), deque(files)
        self._durations.learn(known.run, known.files_with_tests - known.unfinished_files)
        self._durations.start_seconds = min(self._durations.start_seconds, 1)  # The first run loads every file.
        self._done_before, self._files = len(known.cases) - len(known.listed), len(files)
        seconds, places = known.run.seconds, {file: place for place, file in enumerate(files)}
        self.has_stopped = bool(self.is_enough and known.failures and self.is_enough(known))
        try:
            self._start_more(pending, known)
            while self._running:
                for running in wait(self._running, TICK_SECONDS, FIRST_COMPLETED).done:
                    known, left = self._add(known, self._running.pop(running), running.result())
                    pending = deque(sorted([*left, *pending], key=places.__getitem__))
                self._start_more(pending, known)
                self._tell(known, len(pending))
        finally:
            self.executor.clock.show(None)
        self.is_late |= bool(pending) and not self.has_stopped
        self._durations.store()
        return replace(known, run=replace(known.run, seconds=seconds + time.monotonic() - self._began))

    def _start_more(self, pending: deque[str], known: ObservedRun) -> None:
        workers = self.executor.room_for(known.run.memory) if self.may_split else 1
        while pending and len(self._running) < workers and not self.has_stopped:
            if self.deadline - time.monotonic() <= self._durations.start_seconds:
                break
            target = self._target(pending, workers)
            # With no list of the tests, batches grow only as the first ones show how long files take.
            most = _FIRST_FILES * 2 ** (self.starts // workers) if self.executor.runner.lists else 3**self.starts
            most = MOST_NAMED if known.files is None else min(most, MOST_NAMED)
            files = [pending.popleft()]
            seconds = self._durations.of(files[0])
            while pending and len(files) < most and seconds + self._durations.of(pending[0]) / 2 <= target:
                files.append(pending.popleft())
                seconds += self._durations.of(files[-1])
            patience = max(1.5 * target, _LEAST_PATIENCE) if self._may_yield else None
            pace = Pace(self.deadline, patience=patience)
            selection = Selection(files, [test for test in self.company if test.file not in files])
            run = partial(self.executor.run, self.tree, selection, expected_seconds=self.expected_seconds, pace=pace)
            self._running[self.executor.submit(run)] = Batch(files, pace, time.monotonic() + seconds)
            self.starts += 1

    def _target(self, pending: Collection[str], workers: int) -> float:
        """Seconds for the next batch. Batches shrink towards the end, so that the cores finish together."""
        now = time.monotonic()
        under_way = sum(max(batch.expected_end - now, 0) for batch in self._running.values())
        share = (sum(map(self._durations.of, pending)) + under_way) / workers
        least = max(_LEAST_SECONDS, _PER_START * self._durations.start_seconds)
        lists, left = self.executor.runner.lists, self.deadline - now
        target = min(max(share / 2, least) if workers > 1 else share, max(share, self._durations.start_seconds))
        if self.is_enough or not lists:  # Small batches first: to find a break soon, or to learn how slow they are.
            target = min(target, max(_LEAST_SECONDS, 2 * (now - self._began)))
        # A batch runs in the project's order, and one that is killed gives nothing. So none may take all the time.
        return min(target, max(left / 3, min(least, left)) if lists else left / 3)

    def _add(self, known: ObservedRun, batch: Batch, run: SuiteRun) -> tuple[ObservedRun, Collection[str]]:
        """Return what is known now, and the batch's files that must run again."""
        self.is_late |= run.timed_out
        if run.was_killed:
            self.killed.append((batch.files, run))
            return known, ()
        self.is_odd |= bool(oddity(known, run))
        left = ObservedRun(run).unfinished_files.intersection(batch.files)
        self._may_yield &= len(left) < len(batch.files)
        self._durations.learn(run, [] if run.problem else [file for file in batch.files if file not in left])
        merged = with_part(known, run, batch.files)
        if self.is_enough and merged.apart - known.apart and not self.has_stopped and self.is_enough(merged):
            self.has_stopped = True
            for other in self._running.values():
                other.pace.stop_after(())
        return merged, () if run.timed_out else left

    def _tell(self, known: ObservedRun, pending: int) -> None:
        clock = self.executor.clock
        if known.files is None and known.cases:
            done = (
                len(known.cases) - len(known.listed) + sum(each.pace.progress()[0] for each in self._running.values())
            )
            total, unit, earlier = len(known.cases), "test", self._done_before
        else:
            total, unit, earlier = self._files, "test file", 0
            parts = ((len(each.files), *each.pace.progress()) for each in self._running.values())
            done = total - pending - sum(files - files * ran // (tests or 1) for files, ran, tests in parts)
        clock.tell(self.what, min(done, total), total, self._began, self.deadline, unit, earlier)
