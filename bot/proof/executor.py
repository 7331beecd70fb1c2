"""Runs tests, each time on a fresh copy of a tree. It reuses runs, and keeps base runs on disk."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from bot.core.errors import OutOfTime, SetupError
from bot.core.sandbox_dirs import SandboxDirs
from bot.proof.builds import Builds
from bot.proof.cache import Cache, cache_key
from bot.proof.clock import Clock
from bot.proof.evidence import Files, ObservedRun
from bot.proof.setup import BuildFailed
from bot.suites import EVERYTHING, Canary, Pace, Selection, SuiteRun, SuiteRunner
from bot.workspace import Tree, write_inside
from bot.workspace.bytecode import Bytecode

MOST_NAMED = 200  # More tests would not fit on a command line.
LEAST_TEST_TIMEOUT = 10
LISTING_SECONDS = 0.25
_REMEMBERED_RUNS = 8
_TIMEOUT_PER_SECOND = 5

Outcome = TypeVar("Outcome")


class _Started(NamedTuple):
    run: Future[ObservedRun]
    pace: Pace


class TestExecutor:
    def __init__(self, builds: Builds, runner: SuiteRunner, cache: Path | None, clock: Clock | None = None) -> None:
        self.builds, self.runner, self.cache, self.clock = builds, runner, Cache(cache), clock or Clock()
        self.workspace, self.sandbox = builds.workspace, builds.sandbox
        self.settings, self.base = builds.settings, builds.base
        # Runs that share a database or the host's ports would disturb each other.
        self.is_parallel = self.sandbox.isolates_commands and self.settings.test.parallel
        self.slots = max(2, _cores()) if self.is_parallel else 1
        self._pool = ThreadPoolExecutor(self.slots, thread_name_prefix="tests")
        self._started: dict[tuple[Tree, Files], _Started] = {}
        self._running: dict[Future[object], None] = {}
        self._bytecode = self._checkouts_bytecode()

    def submit(self, work: Callable[[], Outcome]) -> Future[Outcome]:
        """Do something in a sandbox as soon as a core is free."""
        running = self._pool.submit(work)
        self._running = dict.fromkeys([*(each for each in self._running if not each.done()), running])  # type: ignore[list-item]
        return running

    def start(
        self,
        tree: Tree,
        files: Files = None,
        expected_seconds: float | None = None,
        again: bool = False,
        pace: Pace | None = None,
    ) -> Future[ObservedRun]:
        """Start a run in the background. Without `again`, a recent run of the same tree and files is reused.

        That run may have stopped short, so the caller looks at what is only listed.
        """
        files = files if self.runner.selects else None
        if again or (tree, files) not in self._started:
            done = [key for key, each in self._started.items() if key[0] != self.base and each.run.done()]
            for key in done[:-_REMEMBERED_RUNS]:
                del self._started[key]
            pace = pace or Pace(self.clock.deadline)
            run = self.submit(partial(self._first_run, tree, files, expected_seconds, again, pace))
            self._started[tree, files] = _Started(run, pace)
        return self._started[tree, files].run

    def result(self, running: Future[ObservedRun], what: str) -> ObservedRun:
        """Wait for a run from `start`, and show how far it is."""
        pace = next((each.pace for each in self._started.values() if each.run is running), None)
        return self.clock.wait_for(running, what, pace)

    def list_base(self, files: Files = None, deadline: float | None = None) -> Future[ObservedRun]:
        """Start a base run that at least names its tests. One that is under way is asked to go no further."""
        pace = Pace(deadline or self.clock.deadline, patience=LISTING_SECONDS, only_lists=True)
        running = self.start(self.base, files, pace=pace)
        self.shorten_base()
        return running

    def shorten_base(self) -> None:
        for (tree, _), started in self._started.items():
            if tree == self.base and not started.pace.only_lists:
                started.pace.cut_to_listing(LISTING_SECONDS)

    def hand_over(self, runner: SuiteRunner) -> "TestExecutor":
        """Close this executor once its runs have ended, and return one for another runner."""
        self.shorten_base()
        self._pool.shutdown()
        return TestExecutor(self.builds, runner, self.cache.folder, self.clock)

    def forget(self, tree: Tree) -> None:
        """Keep this tree's runs from being used again."""
        for key in [key for key in self._started if key[0] == tree != self.base]:
            del self._started[key]

    def forget_base(self) -> None:
        """For a base whose environment has changed."""
        self._started.clear()
        self._bytecode = self._checkouts_bytecode()

    def wait(self) -> None:
        """Wait until nothing is running."""
        self.shorten_base()
        wait(self._running)

    def wait_unless_parallel(self) -> None:
        if not self.is_parallel:
            self.wait()

    def suite_seconds(self) -> float | None:
        """How long the whole suite takes, if the base run has run all of it."""
        base = self._started.get((self.base, None))
        return base.run.result().run.seconds if base and base.run.done() and base.run.result().is_whole else None

    def room_for(self, memory: int) -> int:
        """How many parts of a suite fit in the memory limit together. For an unknown size, each may use all of it."""
        limit, machine = (
            self.settings.sandbox.memory_mb * 2**20,
            os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        )
        return max(1, min(self.slots, min(limit, machine) // memory if memory else machine // limit))

    def run(
        self,
        tree: Tree,
        selection: Selection,
        *,
        expected_seconds: float | None = None,
        limit: float | None = None,
        extra: Mapping[str, bytes] | None = None,
        cover: Sequence[str] = (),
        pace: Pace | None = None,
    ) -> SuiteRun:
        """Run tests and wait for them.

        `expected_seconds` shortens the timeouts, so that a test that hangs costs little. `limit` caps the whole run.
        `extra` files are added to the tree, and the files in `cover` are measured for coverage.
        Without a `pace`, a run that the task's deadline ends raises `OutOfTime`: it must not pass for one that hangs.
        """
        try:
            environment = self.builds.environment(tree, self.runner)
        except BuildFailed as error:
            return SuiteRun({}, 1, str(error), "", 0, problem="The build that the tests need fails.")
        except SetupError as error:
            return SuiteRun({}, 1, str(error), "", 0, problem="`setup` failed.", stale="`setup` fails with the patch.")
        longest = self.settings.test.timeout
        timeout, test_timeout = min(limit or longest, longest), None
        if expected_seconds is not None:
            test_timeout = min(LEAST_TEST_TIMEOUT + _TIMEOUT_PER_SECOND * expected_seconds, longest / 2)
            timeout = min(timeout, 4 * test_timeout)
        # Without a sandbox each copy has another path, which bytecode would get wrong.
        bytecode = self._bytecode if environment is self._bytecode.environment and self.sandbox.kind != "none" else None
        own_pace = pace or Pace(self.clock.deadline, keeps_part=False, quick_exit=True)

        def run_on(dirs: SandboxDirs) -> SuiteRun:
            if bytecode:
                changed = (change.path for change in self.workspace.changes(self.base, tree))
                bytecode.add_to(dirs.tree, [*changed, *(extra or ())])
            for path, content in (extra or {}).items():
                write_inside(dirs.tree, path, content)
            run = self.runner.run(
                dirs, selection, timeout=timeout, test_timeout=test_timeout, cover=cover, pace=own_pace
            )
            if bytecode and tree == self.base and not extra:
                bytecode.keep(dirs.tree)
            return run

        run = self.workspace.on_fresh(tree, environment, run_on, self.sandbox.enters)
        if run.timed_out and not pace and self.clock.seconds_left <= 0:
            raise OutOfTime
        return run

    def make_canary(self, tree: Tree, near: Sequence[str]) -> Canary | None:
        make = partial(self.runner.make_canary, near=near)
        return self.workspace.on_fresh(tree, self.builds.environment(tree, self.runner), make, self.sandbox.enters)

    def close(self) -> None:
        if not all(run.done() for run in self._running):
            self.sandbox.stop()
        self._pool.shutdown(cancel_futures=True)

    def _checkouts_bytecode(self) -> Bytecode:
        bytecode = Bytecode(self.builds.base_environment)
        if self.runner.lists and self.builds.base_environment is self.builds.found:
            bytecode.keep(self.workspace.checkout, self.builds.without)
        return bytecode

    def _first_run(self, tree: Tree, files: Files, expected: float | None, again: bool, pace: Pace) -> ObservedRun:
        selection = EVERYTHING if files is None else Selection(files=sorted(files))
        if tree == self.base:
            return self._base_run(selection, files, again, pace)
        run = self.run(tree, selection, expected_seconds=expected, pace=pace)
        if run.stale and not run.problem and self.builds.build_every_tree():
            run = self.run(tree, selection, expected_seconds=expected, pace=pace)
        return ObservedRun(run, files)

    def _base_run(self, selection: Selection, files: Files, again: bool, pace: Pace) -> ObservedRun:
        key = cache_key(
            self.base,
            self.runner.describe(),
            self.settings.test.model_dump_json(include={"command", "report", "directory", "timeout"}),
            *(suite.model_dump_json() for suite in self.settings.suites),
            self.settings.sandbox.model_dump_json(),
            self.sandbox.fingerprint,
            self.builds.base_environment.fingerprint,
            *selection.files,
        )
        if not again and (stored := self.cache.run(key)):
            cached = ObservedRun(stored, files, is_cached=True)
            if (cached.is_whole or pace.only_lists) and self._still_fails(cached):
                return cached
        run = self.run(self.base, selection, pace=pace)
        if not (run.problem or run.timed_out):
            self.cache.store_run(key, run)
        return ObservedRun(run, files)

    def _still_fails(self, cached: ObservedRun) -> bool:
        """Check a cached run's failures. If their cause is gone, they would excuse a patch that breaks these tests."""
        failed = cached.failures
        if not failed:
            return True
        if not self.runner.selects or len(failed) > MOST_NAMED:
            return not self.settings.sandbox.ports  # The likeliest such cause is a service that was down.
        again = self.run(self.base, Selection(cases=failed), expected_seconds=0)
        return not again.problem and len(ObservedRun(again).failures) >= len(failed)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
