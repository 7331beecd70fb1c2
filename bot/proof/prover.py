"""The way in: one prover for one base, for as many patches as a task tries."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from bot.config.settings import Settings
from bot.core.evidence import Judgement
from bot.languages.detection import detect_runner
from bot.proof.affected import affected_tests, files_to_run_before
from bot.proof.baseline import Baseline
from bot.proof.bench import Bench, Files
from bot.proof.builds import Builds
from bot.proof.first_tests import manifests_in
from bot.proof.hearing import Hearing
from bot.proof.observed import NOT_RUN, Observed
from bot.proof.sides import Role, is_named_as_test
from bot.proof.split import Split, split_patch
from bot.proof.trial import Trial, compare_with_base, files_called, unloadable
from bot.sandbox.protocol import Sandbox
from bot.suites import Case, Selection, Status
from bot.workspace import Environment, Tree, Workspace

_SLOW_NEW_TEST_SECONDS = 10


class Prover:
    """For one thread at a time."""

    def __init__(
        self,
        workspace: Workspace,
        sandbox: Sandbox,
        settings: Settings,
        base: Tree,
        cache: Path | None,
        report: Callable[[str], None],
        without: Collection[str] = (),
    ) -> None:
        """`without` are untracked files of the checkout to keep out of the environment: those that a patch adds."""
        self._workspace, self._base, self._report = workspace, base, report
        self._runs_all = settings.test.scope == "all"
        builds = Builds(workspace, sandbox, settings, base, report, without)
        runner = detect_runner(workspace, base, settings.test, sandbox)
        self.environment = builds.pristine
        self.bench = Bench(workspace, sandbox, settings, base, builds, runner, cache)
        self._baseline = Baseline(self.bench, sandbox)
        self.base_is_empty = self._baseline.is_empty
        self._seen: dict[str, Case] = {}

    def prove(self, tree: Tree) -> Judgement:
        self._baseline.adopt_runner(tree)
        scope = None if self._runs_all else self._affected(tree)
        self._report("Running the tests with and without the patch")
        self._baseline.start(scope)
        after = self.bench.start(tree, scope)
        base = self._baseline.run(scope, forgiving=self.base_is_empty and not after.result().run.problem)
        split = self._split(self._base, tree, base.hosts)
        hearing = Hearing(self.bench, self._baseline.sides, split, base, self._report)
        hearing.start()
        # Only the after run can tell that a new file with an unusual name holds tests.
        if hosts := (after.result().hosts - base.hosts) & {edit.path for edit in split.sources}:
            split = self._split(self._base, tree, base.hosts | hosts)
            hearing = Hearing(self.bench, self._baseline.sides, split, base, self._report)
        return hearing.decide()

    def reproduce(self, start: Tree, tree: Tree) -> Trial:
        """The test side of `start..tree`, without the source side."""
        self._baseline.adopt_runner(tree)
        split = self._split(start, tree)
        files = files_to_run_before(self._workspace, self._baseline.sides, split)
        if not files and self.base_is_empty and self.bench.settings.test.command and split.tests:
            files = None  # The script that the command names may be all the tests there are.
        if files == frozenset():
            if not self._runs_all:
                return compare_with_base(NOT_RUN, NOT_RUN)
            return self._trial(self._baseline.run() if start == self._base else self.bench.start(start).result())
        before = self.bench.start(split.trees["before"], files, self.bench.known_seconds()).result()
        if self.base_is_empty and files and not before.cases:
            return unloadable(files)
        return self._trial(before)

    def try_tests(self, tree: Tree, select: Sequence[str] = ()) -> Trial:
        """The given files, folders or tests; else those that the change can affect."""
        self._baseline.adopt_runner(tree)
        known = self.bench.known_seconds()
        like = None if known is None else known + _SLOW_NEW_TEST_SECONDS
        if not select:
            trial = self._trial(self.bench.start(tree, self._affected(tree), like, anew=tree != self._base).result())
            if trial.new_failures or trial.problem:
                self.bench.forget(tree)  # The proof gives a slow test more time.
            return trial
        selection = self._selection(tree, select)
        if not selection:
            problem = f"No test file or test is called {', '.join(select)}. Give the path of a test file."
            return Trial(0, 0, {}, {}, (), problem, "")
        self.bench.settle_if_shared()
        files = frozenset(filter(None, [*selection.files, *(case.file for case in selection.cases)])) or None
        return self._trial(Observed(self.bench.run(tree, selection, like=like), files))

    def start_base(self) -> None:
        if self._runs_all:
            self._baseline.start()

    def check_command(self, seconds: float) -> None:
        """Wait briefly for the base run, and raise `SetupError` if the test command cannot start."""
        if self._runs_all:
            self._baseline.check_command(seconds)

    def environment_for(self, tree: Tree) -> Environment:
        """Raises `SetupError` if `setup` fails on this tree."""
        return self.bench.builds.environment(tree, self.bench.runner)

    def describe(self) -> str:
        return self.bench.runner.describe()

    def is_test_side(self, path: str) -> bool:
        sides = self._baseline.sides
        return sides.role(path) is not Role.SOURCE or (not sides.tests and is_named_as_test(path))

    def close(self) -> None:
        self.bench.close()

    def _split(self, start: Tree, tree: Tree, hosts: Collection[str] = ()) -> Split:
        """First tests get their manifest in the before run: failing for want of it says nothing about the code."""
        split = split_patch(self._workspace, self._baseline.sides, start, tree, hosts)
        manifests = manifests_in(split.sources)
        if not manifests or not self._baseline.has_no_tests():
            return split
        before = self._workspace.graft(split.trees["before"], tree, manifests)
        return replace(split, trees=split.trees | {"before": before})

    def _affected(self, tree: Tree) -> Files:
        if not self.bench.runner.selects:
            return None
        changed = [change.path for change in self._workspace.changes(self._base, tree)]
        return affected_tests(self._workspace, self._baseline.sides, tree, changed)

    def _trial(self, observed: Observed) -> Trial:
        self._seen |= observed.cases
        if self._runs_all:
            return compare_with_base(observed, self._baseline.run())
        fails = any(test.status is Status.FAILED for test in observed.cases.values())
        return compare_with_base(observed, self._baseline.run(observed.files) if fails else NOT_RUN)

    def _selection(self, tree: Tree, select: Sequence[str]) -> Selection:
        paths = set(self._workspace.paths(tree))
        inside = (name.removeprefix(f"{self._workspace.checkout}/") for name in select)
        found = {name: files_called(name, paths, self._baseline.sides) for name in inside}
        cases = [case for name, files in found.items() if not files for case in self._tests_called(name)]
        return Selection(sorted({file for files in found.values() for file in files}), cases)

    def _tests_called(self, name: str) -> list[Case]:
        known = self._seen
        if name not in known and self._runs_all:
            known = {**self._baseline.run().cases, **known}
        return [known[name]] if name in known else [case for case in known.values() if name in case.id]
