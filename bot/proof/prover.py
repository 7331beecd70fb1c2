"""The way into the proof: one prover for one base, and for every patch that a task tries on it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from pathlib import Path

from bot.config.settings import Settings
from bot.core.evidence import Judgement, Verdict
from bot.languages.discovery import project_runner
from bot.languages.installer import Missing
from bot.languages.manifests import changes_build, is_lock, is_manifest
from bot.proof.after import AfterRun
from bot.proof.builds import Builds
from bot.proof.checks import CheckReport
from bot.proof.clock import Clock
from bot.proof.evidence import NOT_RUN, Files, ObservedRun
from bot.proof.executor import TestExecutor
from bot.proof.impact import affected_tests, files_to_run_before
from bot.proof.installing import PATIENCE_SECONDS, Suspects, find_suspects, install_dependencies, shown_to_lack
from bot.proof.runs import ProofRun
from bot.proof.split import FileEdit, Split, split_patch
from bot.proof.suite import Suite
from bot.proof.trial import Trial, compare_with_base, files_called
from bot.sandbox.protocol import Sandbox
from bot.suites import Case, Pace, Selection
from bot.workspace import Environment, Patch, Tree, Workspace

_SLOW_NEW_TEST_SECONDS = 10
_TRIAL_SECONDS = 120
_WAIT_FOR_BASE_SECONDS = 5
_SAMPLE_FILES = 20


class Prover:
    """Use it from one thread at a time."""

    def __init__(
        self,
        workspace: Workspace,
        sandbox: Sandbox,
        settings: Settings,
        base: Tree,
        cache: Path | None,
        report: Callable[[str], None],
        clock: Clock | None = None,
        patch: Patch | None = None,
    ) -> None:
        """`patch` is the one to prove, if that is known. The checkout may hold it, so its files are kept out."""
        without = patch.paths if patch else ()
        self._workspace, self._base, self._report = workspace, base, report
        runner = project_runner(workspace, base, settings, sandbox)
        settings = settings.model_copy(update={"test": settings.for_all_suites})
        self._runs_all = settings.test.scope == "all"
        builds = Builds(
            workspace, sandbox, settings, base, report, workspace.environment(base, without=without), without
        )
        self._suite = Suite.of_base(TestExecutor(builds, runner, cache, clock))
        self._scopes: dict[tuple[TestExecutor, Tree], Files] = {}
        try:
            self._suspects = self._install(patch)
        except BaseException:
            self.close()
            raise
        self._seen: dict[str, Case] = {}  # The tests of earlier trials, so that the model can select them by id.
        self.environment = builds.base_environment
        self.base_is_empty = self._suite.base_is_empty

    @property
    def executor(self) -> TestExecutor:
        return self._suite.executor

    def prove(self, tree: Tree, stops_at_break: bool = False) -> Judgement:
        """Run the tests with and without the patch that leads to `tree`, and judge it."""
        suite = self._suite_for(tree)
        self._report("Running the tests with and without the patch")
        after = self._start_runs(suite, tree)
        base = suite.base_run(after.files, forgiving=self.base_is_empty and not after.first_result().run.problem)
        split = self._split(self._base, tree, base.files_with_tests)
        run = ProofRun(suite, split, base, after, self._report)
        run.start()
        # Only the after run can tell that a new file with an unusual name holds tests.
        seen = after.first_result().files_with_tests
        if found := (seen - base.files_with_tests) & {edit.path for edit in split.sources}:
            split = self._split(self._base, tree, base.files_with_tests | found)
            run = ProofRun(suite, split, base, after, self._report)
        judgement = run.decide(stops_at_break)
        is_unfinished = run.first.stopped_at_break and judgement.verdict is not Verdict.FAILED  # The test was flaky.
        return self.prove(tree) if is_unfinished or self._installs_late(run.first.bases.known, judgement) else judgement

    def check(self, tree: Tree) -> CheckReport:
        """Run the project's build, type check and linters. The proof reuses the result."""
        return self._suite_for(tree).checks.compare(tree)

    def reproduce(self, start: Tree, tree: Tree) -> Trial:
        """Run the tests of the patch `start..tree`, without its source side."""
        suite = self._suite_for(tree)
        executor, split = suite.executor, self._split(start, tree)
        files = files_to_run_before(self._workspace, suite.roles, split)
        if not files and self.base_is_empty and executor.settings.test.command and split.tests:
            files = None  # The script that the command names may be all the tests there are.
        if files == frozenset():
            if not self._runs_all:
                return Trial()
            whole = executor.start(start).result()
            return self._trial(
                executor.start(start, again=True).result() if whole.listed and not whole.run.timed_out else whole
            )
        self._make_room()
        before = executor.start(
            split.trees["before"], files, executor.suite_seconds(), pace=Pace(executor.clock.deadline, quick_exit=True)
        ).result()
        if self.base_is_empty and files and not before.cases:  # With no program, the runner cannot even list tests.
            return Trial(new_failures=dict.fromkeys(sorted(files), "It cannot be loaded without the program."))
        return self._trial(before)

    def try_tests(self, tree: Tree, select: Sequence[str] = ()) -> Trial:
        """Run the given files, folders or tests. By default, run those that the change can affect."""
        executor = self._suite_for(tree).executor
        known = executor.suite_seconds()
        seconds = None if known is None else known + _SLOW_NEW_TEST_SECONDS
        self._make_room()
        if not select:
            limit = min(_TRIAL_SECONDS, executor.settings.test.timeout) if executor.runner.lists else None
            again = tree != self._base
            after = AfterRun(
                self._suite, tree, self._affected(tree), seconds=limit, expected_seconds=seconds, again=again
            )
            trial = self._trial(after.finish(is_enough=lambda observed: bool(self._trial(observed).new_failures)))
            if trial.new_failures or trial.problem:
                executor.forget(tree)  # The proof gives a slow test more time.
            return trial
        selection = self._selection(tree, select)
        if not selection:
            return Trial(problem=f"No test file or test is called {', '.join(select)}. Give the path of a test file.")
        executor.wait_unless_parallel()
        files = frozenset(filter(None, [*selection.files, *(case.file for case in selection.cases)])) or None
        return self._trial(ObservedRun(executor.run(tree, selection, expected_seconds=seconds), files))

    def start_base(self) -> None:
        """Start the base run in the background, if its scope is known before there is a patch."""
        if self._runs_all:
            self._suite.start_base()

    def check_command(self, seconds: float) -> None:
        """Wait briefly for the base run, and raise `SetupError` if the test command cannot start."""
        if self._runs_all:
            self._suite.check_command(seconds)

    def environment_for(self, tree: Tree) -> Environment:
        """Raises `SetupError` if `setup` fails on this tree."""
        return self.executor.builds.environment(tree, self.executor.runner)

    def describe(self) -> str:
        return self.executor.runner.describe()

    def is_test_side(self, path: str) -> bool:
        return self._suite.roles.is_test_side(path)

    def close(self) -> None:
        self.executor.close()

    def _suite_for(self, tree: Tree) -> Suite:
        """A runner that a patch brings stays in use, until a later patch brings another."""
        self._suite = self._suite.for_patch(tree)
        return self._suite

    def _split(self, start: Tree, tree: Tree, files_with_tests: Collection[str] = ()) -> Split:
        """A project's first tests get their manifest in the before run. Failing without it would prove nothing."""
        split = split_patch(self._workspace, self._suite.roles, start, tree, files_with_tests)
        manifests = _changed_manifests(split.sources)
        if not manifests or not self._suite.base_has_no_tests():
            return split
        before = self._workspace.graft(split.trees["before"], tree, manifests)
        return replace(split, trees=split.trees | {"before": before})

    def _start_runs(self, suite: Suite, tree: Tree) -> AfterRun:
        after = AfterRun(suite, tree, None if self._runs_all else self._affected(tree))
        suite.list_base(after.files, after.first_deadline)
        return after

    def _install(self, patch: Patch | None) -> Suspects:
        """Install what is missing. Return the projects that only the rest of the base run could show to lack something.

        A first look at the tests is enough, unless a model is to work in the environment and something is absent.
        """
        suspects, executor = find_suspects(self.executor), self.executor
        is_absent = not patch and self._runs_all and any(each is not Missing.UNKNOWN for each in suspects.values())
        if suspects and not is_absent and Missing.RUNTIME not in suspects.values():
            running = self._list_base(patch)
            run = running.result().run if wait([running], PATIENCE_SECONDS).done else None
            if not run or run.timed_out or not shown_to_lack(suspects, run):
                return suspects if patch else {}
        install_dependencies(executor, suspects=suspects)
        return {}

    def _installs_late(self, base: ObservedRun, judgement: Judgement) -> bool:
        """Ways to install are compared by whole runs, so this is only for a suite that is quick enough."""
        suspects, self._suspects, before = self._suspects, {}, self.executor.builds.installed
        is_quick = all(run.seconds < PATIENCE_SECONDS for run in judgement.proof.runs)
        has_time = judgement.proof.scope != "partial" and self.executor.clock.seconds_left > 3 * PATIENCE_SECONDS
        if is_quick and has_time and shown_to_lack(suspects, base.run):
            install_dependencies(self.executor, suspects=suspects)
        return self.executor.builds.installed is not before

    def _list_base(self, patch: Patch | None) -> Future[ObservedRun]:
        """A base run that shows whether the tests load. It is the proof's own, if that is known."""
        if patch and self._suite.roles.tests:
            return self.executor.list_base(self._start_runs(self._suite, patch.tree).files)
        tests = sorted(self._suite.roles.tests)
        sample = frozenset(tests[:: len(tests) // _SAMPLE_FILES + 1])
        return self.executor.list_base(None if self._runs_all else sample or None)

    def _make_room(self) -> None:
        """Where only one run fits, the model's must not wait for all of the base's."""
        if not self.executor.is_parallel:
            self.executor.shorten_base()

    def _affected(self, tree: Tree) -> Files:
        if (key := (self.executor, tree)) not in self._scopes:
            changed = [change.path for change in self._workspace.changes(self._base, tree)]
            selects = self.executor.runner.selects
            self._scopes[key] = affected_tests(self._workspace, self._suite.roles, tree, changed) if selects else None
        return self._scopes[key]

    def _trial(self, observed: ObservedRun) -> Trial:
        self._seen.update(observed.cases)
        return compare_with_base(observed, self._base_for(observed))

    def _base_for(self, observed: ObservedRun) -> ObservedRun:
        """The whole base run if it is at hand, or else that of the files with a failure."""
        suite, executor = self._suite, self.executor
        files = {test.file for test in observed.failures}
        if self._runs_all and suite.runs_on_base:
            running = executor.start(self._base)
            if wait([running], _WAIT_FOR_BASE_SECONDS if executor.runner.selects else None).done:
                base = suite.base_run()
                if base.unfinished_files.isdisjoint(files) and not base.run.was_killed:
                    return base
        if not (files and suite.runs_on_base):
            return NOT_RUN
        wanted = None if None in files else frozenset(filter(None, files))
        if suite.base_run(wanted).listed:
            executor.start(self._base, wanted, again=True)
        return suite.base_run(wanted)

    def _selection(self, tree: Tree, select: Sequence[str]) -> Selection:
        paths = set(self._workspace.paths(tree))
        inside = (name.removeprefix(f"{self._workspace.checkout}/") for name in select)
        found = {name: files_called(name, paths, self._suite.roles) for name in inside}
        cases = [case for name, files in found.items() if not files for case in self._tests_called(name)]
        return Selection(sorted({file for files in found.values() for file in files}), cases)

    def _tests_called(self, name: str) -> list[Case]:
        known = self._seen
        if name not in known and self._runs_all:
            known = {**self._suite.base_run().cases, **known}
        return [known[name]] if name in known else [case for case in known.values() if name in case.id]


def _changed_manifests(edits: Iterable[FileEdit]) -> list[str]:
    """The manifests and lock files that are new, or that change what is installed."""
    manifests = (edit for edit in edits if is_manifest(edit.path) or is_lock(edit.path))
    return [edit.path for edit in manifests if edit.old is None or changes_build(edit.path, edit.old, edit.new)]
