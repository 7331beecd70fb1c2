"""Runs tests, each time on a fresh copy of a tree. It reuses runs, and keeps base runs on disk."""

import hashlib
import logging
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from bot.core.errors import SetupError
from bot.core.sandbox_dirs import SandboxDirs
from bot.proof.builds import Builds
from bot.proof.evidence import Files, ObservedRun
from bot.proof.setup import BuildFailed
from bot.suites import EVERYTHING, Canary, Case, Selection, Status, SuiteRun, SuiteRunner
from bot.workspace import Tree, write_inside

logger = logging.getLogger(__name__)

MOST_NAMED = 200  # More tests would not fit on a command line.
_REMEMBERED_RUNS = 8
_CACHED_RUNS = 50
_LEAST_TEST_TIMEOUT = 10
_TIMEOUT_PER_SECOND = 5


class TestExecutor:
    def __init__(self, builds: Builds, runner: SuiteRunner, cache: Path | None) -> None:
        self.builds, self.runner, self._cache = builds, runner, cache
        self.workspace, self.sandbox = builds.workspace, builds.sandbox
        self.settings, self.base = builds.settings, builds.base
        # Runs that share a database or the host's ports would disturb each other.
        self.is_parallel = not self.settings.sandbox.ports and self.sandbox.kind != "none"
        self._pool = ThreadPoolExecutor(2 if self.is_parallel else 1, thread_name_prefix="tests")
        self._started: dict[tuple[Tree, Files], Future[ObservedRun]] = {}

    def start(
        self, tree: Tree, files: Files = None, expected_seconds: float | None = None, again: bool = False
    ) -> Future[ObservedRun]:
        """Start a run in the background. Without `again`, a recent run of the same tree and files is reused."""
        files = files if self.runner.selects else None
        if again or (tree, files) not in self._started:
            done = [key for key, run in self._started.items() if key[0] != self.base and run.done()]
            for key in done[:-_REMEMBERED_RUNS]:
                del self._started[key]
            self._started[tree, files] = self._pool.submit(self._first_run, tree, files, expected_seconds, again)
        return self._started[tree, files]

    def hand_over(self, runner: SuiteRunner) -> "TestExecutor":
        """Close this executor once its runs have ended, and return one for another runner."""
        self._pool.shutdown()
        return TestExecutor(self.builds, runner, self._cache)

    def forget(self, tree: Tree) -> None:
        """Keep this tree's runs from being used again."""
        for key in [key for key in self._started if key[0] == tree != self.base]:
            del self._started[key]

    def forget_base(self) -> None:
        """For a base whose environment has changed."""
        self._started.clear()

    def wait(self) -> None:
        """Wait until nothing is running."""
        wait(self._started.values())

    def wait_unless_parallel(self) -> None:
        if not self.is_parallel:
            self.wait()

    def suite_seconds(self) -> float | None:
        """How long the whole suite takes, if the base run has ended."""
        base = self._started.get((self.base, None))
        return base.result().run.seconds if base and base.done() else None

    def run(
        self,
        tree: Tree,
        selection: Selection,
        *,
        expected_seconds: float | None = None,
        limit: float | None = None,
        extra: Mapping[str, bytes] | None = None,
        cover: Sequence[str] = (),
    ) -> SuiteRun:
        """Run tests and wait for them.

        `expected_seconds` shortens the timeouts, so that a test that hangs costs little. `limit` caps the whole run.
        `extra` files are added to the tree, and the files in `cover` are measured for coverage.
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
            test_timeout = min(_LEAST_TEST_TIMEOUT + _TIMEOUT_PER_SECOND * expected_seconds, longest / 2)
            timeout = min(timeout, 4 * test_timeout)

        def run_on(dirs: SandboxDirs) -> SuiteRun:
            for path, content in (extra or {}).items():
                write_inside(dirs.tree, path, content)
            return self.runner.run(dirs, selection, timeout=timeout, test_timeout=test_timeout, cover=cover)

        return self.workspace.on_fresh(tree, environment, run_on, self.sandbox.enters)

    def make_canary(self, tree: Tree, near: Sequence[str]) -> Canary | None:
        make = partial(self.runner.make_canary, near=near)
        return self.workspace.on_fresh(tree, self.builds.environment(tree, self.runner), make, self.sandbox.enters)

    def close(self) -> None:
        if not all(run.done() for run in self._started.values()):
            self.sandbox.stop()
        self._pool.shutdown(cancel_futures=True)

    def _first_run(self, tree: Tree, files: Files, expected_seconds: float | None, again: bool) -> ObservedRun:
        selection = EVERYTHING if files is None else Selection(files=sorted(files))
        if tree == self.base and not again:
            return self._base_run(selection, files)
        run = self.run(tree, selection, expected_seconds=expected_seconds)
        if run.stale and not run.problem and self.builds.build_every_tree():
            run = self.run(tree, selection, expected_seconds=expected_seconds)
        return ObservedRun(run, files)

    def _base_run(self, selection: Selection, files: Files) -> ObservedRun:
        key = _cache_key(
            self.base,
            self.runner.describe(),
            self.settings.test.model_dump_json(include={"command", "report", "directory", "timeout"}),
            *(suite.model_dump_json() for suite in self.settings.suites),
            self.settings.sandbox.model_dump_json(),
            self.sandbox.fingerprint,
            self.builds.base_environment.fingerprint,
            *selection.files,
        )
        if self._cache and (cached := _load_run(self._cache, key)) and self._still_fails(cached):
            return ObservedRun(cached, files, is_cached=True)
        run = self.run(self.base, selection)
        if self._cache and not (run.problem or run.timed_out):
            _store_run(self._cache, key, replace(run, output=""))
        return ObservedRun(run, files)

    def _still_fails(self, cached: SuiteRun) -> bool:
        """Check a cached run's failures. If their cause is gone, they would excuse a patch that breaks these tests."""
        failed = _failures(cached)
        if not failed:
            return True
        if not self.runner.selects or len(failed) > MOST_NAMED:
            return not self.settings.sandbox.ports  # The likeliest such cause is a service that was down.
        again = self.run(self.base, Selection(cases=failed), expected_seconds=0)
        return not again.problem and len(_failures(again)) >= len(failed)


def _failures(run: SuiteRun) -> list[Case]:
    return [case for case in run.cases.values() if case.status is Status.FAILED]


@dataclass(frozen=True)
class _CachedRun:
    format: Literal[1]  # Raise it whenever a field of `SuiteRun` or `Case` changes its meaning.
    key: str
    run: SuiteRun


_JSON = TypeAdapter(_CachedRun)


def _cache_key(*parts: str) -> str:
    """The names of the stored fields are part of the key, so that a run with other fields is never read."""
    names = [field.name for field in (*fields(SuiteRun), *fields(Case))]
    return hashlib.sha256(repr([*names, *parts]).encode()).hexdigest()


def _load_run(folder: Path, key: str) -> SuiteRun | None:
    """None if the file is missing, damaged or of another format. The run is then made again."""
    try:
        stored = _JSON.validate_json((folder / f"base-{key}.json").read_bytes())
    except (OSError, ValueError):
        return None
    return stored.run if stored.key == key else None


def _store_run(folder: Path, key: str, run: SuiteRun) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch, "run")
            draft.write_bytes(_JSON.dump_json(_CachedRun(1, key, run)))
            draft.replace(folder / f"base-{key}.json")
        for old in sorted(folder.glob("base-*.json"), key=lambda path: path.stat().st_mtime)[:-_CACHED_RUNS]:
            old.unlink(missing_ok=True)
    except (OSError, ValueError) as error:
        logger.warning("The base run was not cached: %s", error)
