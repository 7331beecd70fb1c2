"""The way in: one prover for one base, for as many patches as a task tries."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from bot.errors import SetupError
from bot.evidence import Judgement
from bot.proof.affected import affected_tests
from bot.proof.bench import Bench, Files
from bot.proof.builds import Builds
from bot.proof.hearing import Hearing, files_to_run_before
from bot.proof.observed import NOT_RUN, Observed
from bot.proof.sides import Role, Sides
from bot.proof.split import split_patch
from bot.proof.trial import Trial, compare_with_base
from bot.sandbox.protocol import Sandbox
from bot.settings import Settings
from bot.suites import Case, Selection, Status, detect_runner
from bot.workspace import Tree, Workspace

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
        self._workspace, self._sandbox, self._settings = workspace, sandbox, settings
        self._base, self._report = base, report
        builds = Builds(workspace, sandbox, settings, base, report, without)
        self.environment = builds.pristine
        runner = detect_runner(workspace, base, settings.test, sandbox)
        self._base_has_runner = runner.name != "none"
        self._bench = Bench(workspace, sandbox, settings, base, builds, runner, cache)
        self._sides = Sides(runner, settings.test, workspace.paths(base))
        self._seen: dict[str, Case] = {}

    def describe(self) -> str:
        return self._bench.runner.describe()

    def start_base(self) -> None:
        if self._base_has_runner and self._settings.test.scope == "all":
            self._bench.start(self._base)

    def check_command(self, seconds: float) -> None:
        """Wait briefly for the base run, and raise `SetupError` if the test command cannot start."""
        if self._base_has_runner and self._settings.test.scope == "all":
            try:
                _started(self._bench.start(self._base).result(seconds))
            except TimeoutError:
                return

    def is_test_side(self, path: str) -> bool:
        return self._sides.role(path) is not Role.SOURCE

    def try_tests(self, tree: Tree, select: Sequence[str] = ()) -> Trial:
        """The given files, folders or tests; else those that the change can affect."""
        self._adopt_runner(tree)
        known = self._bench.known_seconds()
        like = None if known is None else known + _SLOW_NEW_TEST_SECONDS
        if not select:
            files = self._affected(tree)
            trial = self._trial(self._bench.start(tree, files, like, anew=tree != self._base).result(), files)
            if trial.new_failures or trial.problem:
                self._bench.forget(tree)  # The proof gives a slow test more time.
            return trial
        selection = self._resolve(tree, select)
        if not selection:
            problem = f"No test file or test is called {', '.join(select)}. Give the path of a test file."
            return Trial(0, 0, {}, {}, (), problem, "")
        self._bench.settle_if_shared()
        files = frozenset(filter(None, [*selection.files, *(case.file for case in selection.cases)])) or None
        return self._trial(Observed(self._bench.run(tree, selection, like=like), files), files)

    def reproduce(self, start: Tree, tree: Tree) -> Trial:
        """The test side of `start..tree`, without the source side."""
        self._adopt_runner(tree)
        split = split_patch(self._workspace, self._sides, start, tree)
        files = files_to_run_before(self._workspace, self._sides, split)
        if files is not None and not files:
            whole = self._settings.test.scope == "all" and self._base_has_runner
            observed = self._bench.start(start).result() if whole else NOT_RUN
            return self._trial(observed, None) if whole else compare_with_base(observed, observed)
        return self._trial(self._bench.start(split.trees["before"], files, self._bench.known_seconds()).result(), files)

    def prove(self, tree: Tree) -> Judgement:
        self._adopt_runner(tree)
        scope = self._affected(tree) if self._settings.test.scope == "affected" else None
        self._report("Running the tests with and without the patch")
        if self._base_has_runner:
            self._bench.start(self._base, scope)
        after = self._bench.start(tree, scope)
        base = self._base_run(scope)
        split = split_patch(self._workspace, self._sides, self._base, tree, base.hosts)
        hearing = Hearing(self._bench, self._sides, split, base, self._report)
        hearing.start()
        # Only the after run can tell that a new file with an unusual name holds tests.
        if hosts := (after.result().hosts - base.hosts) & {edit.path for edit in split.sources}:
            split = split_patch(self._workspace, self._sides, self._base, tree, base.hosts | hosts)
            hearing = Hearing(self._bench, self._sides, split, base, self._report)
        return hearing.decide()

    def close(self) -> None:
        self._bench.close()

    def _adopt_runner(self, tree: Tree) -> None:
        """A patch may bring a project its first tests."""
        if self._sides.tests:
            return
        runner = detect_runner(self._workspace, tree, self._settings.test, self._sandbox)
        if self._base_has_runner:
            if runner.name == self._bench.runner.name:
                return
            base = self._base_run(None)
            if base.cases or base.run.problem:
                return
        self._base_has_runner = False
        self._bench.change_runner(runner)
        self._sides = Sides(runner, self._settings.test, self._sides.paths)

    def _affected(self, tree: Tree) -> Files:
        changed = [change.path for change in self._workspace.changes(self._base, tree)]
        return affected_tests(self._workspace, self._sides, tree, changed) if self._bench.runner.selects else None

    def _base_run(self, scope: Files) -> Observed:
        if not self._base_has_runner:
            return Observed(NOT_RUN.run, scope)
        return _started(self._bench.start(self._base, scope).result())

    def _trial(self, observed: Observed, files: Files) -> Trial:
        self._seen |= observed.cases
        if self._settings.test.scope == "all":
            return compare_with_base(observed, self._base_run(None))
        fails = any(test.status is Status.FAILED for test in observed.cases.values())
        return compare_with_base(observed, self._base_run(files) if fails else NOT_RUN)

    def _resolve(self, tree: Tree, select: Sequence[str]) -> Selection:
        paths = set(self._workspace.paths(tree))
        files: list[str] = []
        cases: list[Case] = []
        for name in select:
            given = name.partition("::")[0].removeprefix(f"{self._workspace.checkout}/").removeprefix("./").rstrip("/")
            places = (given, f"{self._settings.test.directory}/{given}")
            folders = ("",) if given == "." else tuple(f"{place}/" for place in places)
            found = [place for place in places if place in paths]
            found = found or [
                path for path in paths if path.startswith(folders) and self._sides.role(path) is Role.TEST
            ]
            files += found
            if not found:
                cases += self._named(name)
        return Selection(sorted(set(files)), cases)

    def _named(self, name: str) -> list[Case]:
        known = self._seen
        if name not in known and self._settings.test.scope == "all":
            known = {**self._base_run(None).cases, **known}
        return [known[name]] if name in known else [case for case in known.values() if name in case.id]


def _started(base: Observed) -> Observed:
    if base.run.cannot_start:
        raise SetupError(base.run.problem)
    return base
