"""Makes the runs: each on a fresh tree, a few at a time, and none twice unless it is meant to be repeated."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from pathlib import Path

from bot.config.settings import Settings
from bot.core.errors import SetupError
from bot.core.evidence import RunSummary
from bot.core.sandbox_dirs import SandboxDirs
from bot.proof.builds import Builds
from bot.proof.cache import cache_key, load_run, store_run
from bot.proof.observed import Observed
from bot.sandbox.protocol import Sandbox
from bot.suites import EVERYTHING, Canary, Case, Selection, Status, SuiteRun, SuiteRunner
from bot.workspace import Tree, Workspace, write_inside

Files = frozenset[str] | None  # None is the whole suite.
MOST_NAMED = 200  # More tests would not fit on a command line.
_REMEMBERED_RUNS = 8
_LEAST_PATIENCE = 10
_PATIENCE_PER_SECOND = 5


class Bench:
    def __init__(
        self,
        workspace: Workspace,
        sandbox: Sandbox,
        settings: Settings,
        base: Tree,
        builds: Builds,
        runner: SuiteRunner,
        cache: Path | None,
    ) -> None:
        self.workspace, self.settings, self.base, self.builds, self.runner = workspace, settings, base, builds, runner
        self._sandbox, self._cache = sandbox, cache
        # Runs that share a database or the host's ports would disturb each other.
        self.overlaps = not settings.sandbox.ports and sandbox.kind != "none"
        self._pool = ThreadPoolExecutor(2 if self.overlaps else 1, thread_name_prefix="tests")
        self._started: dict[tuple[Tree, Files], Future[Observed]] = {}
        self._from_cache: set[Files] = set()

    def start(self, tree: Tree, files: Files = None, like: float | None = None, anew: bool = False) -> Future[Observed]:
        """Start a run, or find it made. `like` is the seconds that these tests are known to need at most."""
        files = files if self.runner.selects else None
        if anew or (tree, files) not in self._started:
            done = [key for key, run in self._started.items() if key[0] != self.base and run.done()]
            for key in done[:-_REMEMBERED_RUNS]:
                del self._started[key]
            self._started[tree, files] = self._pool.submit(self._first_run, tree, files, like, anew)
        return self._started[tree, files]

    def change_runner(self, runner: SuiteRunner) -> None:
        self._started.clear()
        self.runner = runner

    def forget(self, tree: Tree) -> None:
        """Keep this tree's runs from being used again."""
        self._started = {key: run for key, run in self._started.items() if key[0] != tree or tree == self.base}

    def settle(self) -> None:
        """Wait until nothing is running."""
        wait(self._started.values())

    def settle_if_shared(self) -> None:
        if not self.overlaps:
            self.settle()

    def known_seconds(self) -> float | None:
        """How long the whole suite takes, once the base run has told."""
        base = self._started.get((self.base, None))
        return base.result().run.seconds if base and base.done() else None

    def run(
        self,
        tree: Tree,
        selection: Selection,
        *,
        like: float | None = None,
        limit: float | None = None,
        extra: Mapping[str, bytes] | None = None,
        cover: Sequence[str] = (),
    ) -> SuiteRun:
        """One run, now. `extra` files are added to the tree."""
        try:
            environment = self.builds.environment(tree, self.runner)
        except SetupError as error:
            return SuiteRun({}, 1, str(error), "", 0, problem="`setup` failed.", stale="`setup` fails with the patch.")
        timeout, test_timeout = min(limit or self.settings.test.timeout, self.settings.test.timeout), None
        if like is not None:
            test_timeout = min(_LEAST_PATIENCE + _PATIENCE_PER_SECOND * like, self.settings.test.timeout / 2)
            timeout = min(timeout, 4 * test_timeout)

        def run_on(dirs: SandboxDirs) -> SuiteRun:
            for path, content in (extra or {}).items():
                write_inside(dirs.tree, path, content)
            return self.runner.run(dirs, selection, timeout=timeout, test_timeout=test_timeout, cover=cover)

        return self.workspace.on_fresh(tree, environment, run_on, self._sandbox.enters)

    def make_canary(self, tree: Tree, near: Sequence[str]) -> Canary | None:
        environment = self.builds.environment(tree, self.runner)
        return self.workspace.on_fresh(
            tree, environment, partial(self.runner.make_canary, near=near), self._sandbox.enters
        )

    def is_cached(self, base: Observed) -> bool:
        return base.files in self._from_cache

    def close(self) -> None:
        if not all(run.done() for run in self._started.values()):
            self._sandbox.stop()
        self._pool.shutdown(cancel_futures=True)

    def _first_run(self, tree: Tree, files: Files, like: float | None, anew: bool) -> Observed:
        selection = EVERYTHING if files is None else Selection(files=sorted(files))
        if tree == self.base and not anew:
            return Observed(self._base_run(selection, files), files)
        run = self.run(tree, selection, like=like)
        if run.stale and not run.problem and self.builds.build_every_tree():
            run = self.run(tree, selection, like=like)
        return Observed(run, files)

    def _base_run(self, selection: Selection, files: Files) -> SuiteRun:
        key = cache_key(
            [
                self.base,
                self.runner.describe(),
                self.settings.test.model_dump_json(include={"command", "report", "directory", "timeout"}),
                self.settings.sandbox.model_dump_json(),
                self._sandbox.fingerprint,
                self.builds.pristine.fingerprint,
                *selection.files,
            ]
        )
        if self._cache and (cached := load_run(self._cache, key)) and self._still_fails(cached):
            self._from_cache.add(files)
            return cached
        run = self.run(self.base, selection)
        if self._cache and not run.problem:
            store_run(self._cache, key, replace(run, output=""))
        return run

    def _still_fails(self, cached: SuiteRun) -> bool:
        """A remembered failure would excuse a patch that breaks the test, and its cause may be gone by now."""
        failed = _failures(cached)
        if not failed:
            return True
        if not self.runner.selects or len(failed) > MOST_NAMED:
            return not self.settings.sandbox.ports  # The likeliest such cause is a service that was down.
        again = self.run(self.base, Selection(cases=failed), like=0)
        return not again.problem and len(_failures(again)) >= len(failed)


def _failures(run: SuiteRun) -> list[Case]:
    return [case for case in run.cases.values() if case.status is Status.FAILED]


def summarise(name: str, run: SuiteRun, cached: bool = False) -> RunSummary:
    statuses = [case.status for case in run.cases.values()]
    return RunSummary(
        name=name,
        command=run.command,
        passed=statuses.count(Status.PASSED),
        failed=statuses.count(Status.FAILED),
        skipped=statuses.count(Status.SKIPPED),
        exit_code=run.exit_code,
        seconds=round(run.seconds, 2),
        cached=cached,
        problem=run.problem,
    )
