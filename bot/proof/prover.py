"""The way in: one prover for one base, for as many patches as a task tries."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bot.errors import SetupError
from bot.evidence import Judgement
from bot.guard.manifests import is_manifest
from bot.proof.affected import affected_tests
from bot.proof.bench import Bench, Files
from bot.proof.builds import Builds
from bot.proof.first_tests import is_empty, may_hold_tests, project_folder
from bot.proof.hearing import Hearing, files_to_run_before
from bot.proof.observed import NOT_RUN, Observed
from bot.proof.sides import Role, Sides, is_named_as_test
from bot.proof.split import Split, split_patch
from bot.proof.trial import Trial, compare_with_base, unloadable
from bot.sandbox.protocol import Sandbox
from bot.settings import Settings
from bot.suites import Case, Selection, Status, detect_runner
from bot.workspace import Environment, Tree, Workspace

_SLOW_NEW_TEST_SECONDS = 10
_LOCK_FILE = re.compile(r"[-.]lock(\.\w+)?$")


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
        self._bench = Bench(workspace, sandbox, settings, base, builds, runner, cache)
        self._sides = Sides(runner, settings.test, workspace.paths(base))
        self.base_is_empty = is_empty(self._sides.paths)
        self._skips_base = self.base_is_empty and not settings.test.command  # It is known to have no tests.
        self._seen: dict[str, Case] = {}

    @property
    def bench(self) -> Bench:
        """For runs that are no part of a proof."""
        return self._bench

    def environment_for(self, tree: Tree) -> Environment:
        """Raises `SetupError` if `setup` fails on this tree."""
        return self._bench.builds.environment(tree, self._bench.runner)

    def describe(self) -> str:
        return self._bench.runner.describe()

    def start_base(self) -> None:
        if not self._skips_base and self._settings.test.scope == "all":
            self._bench.start(self._base)

    def check_command(self, seconds: float) -> None:
        """Wait briefly for the base run, and raise `SetupError` if the test command cannot start."""
        if not self.base_is_empty and self._settings.test.scope == "all":
            with suppress(TimeoutError):
                _started(self._bench.start(self._base).result(seconds))

    def is_test_side(self, path: str) -> bool:
        return self._sides.role(path) is not Role.SOURCE or (not self._sides.tests and is_named_as_test(path))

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
        split = self._split(start, tree)
        files = files_to_run_before(self._workspace, self._sides, split)
        if files == frozenset():
            if self._settings.test.scope != "all":
                return compare_with_base(NOT_RUN, NOT_RUN)
            return self._trial(self._base_run(None) if start == self._base else self._bench.start(start).result(), None)
        before = self._bench.start(split.trees["before"], files, self._bench.known_seconds()).result()
        if self.base_is_empty and files and not before.cases:
            return unloadable(files)
        return self._trial(before, files)

    def prove(self, tree: Tree) -> Judgement:
        self._adopt_runner(tree)
        scope = self._affected(tree) if self._settings.test.scope == "affected" else None
        self._report("Running the tests with and without the patch")
        if not self._skips_base:
            self._bench.start(self._base, scope)
        after = self._bench.start(tree, scope)
        base = self._base_run(scope)
        split = self._split(self._base, tree, base.hosts)
        hearing = Hearing(self._bench, self._sides, split, base, self._report)
        hearing.start()
        # Only the after run can tell that a new file with an unusual name holds tests.
        if hosts := (after.result().hosts - base.hosts) & {edit.path for edit in split.sources}:
            split = self._split(self._base, tree, base.hosts | hosts)
            hearing = Hearing(self._bench, self._sides, split, base, self._report)
        return hearing.decide()

    def close(self) -> None:
        self._bench.close()

    def _split(self, start: Tree, tree: Tree, hosts: Collection[str] = ()) -> Split:
        """A first test that fails only for want of its manifest or its runner says nothing about the code."""
        split = split_patch(self._workspace, self._sides, start, tree, hosts)
        manifests = [edit for edit in split.sources if is_manifest(edit.path) or _LOCK_FILE.search(edit.path)]
        if not manifests or not self._base_is_untested():
            return split
        installing = self._bench.builds.inputs_changed(tree, self._bench.runner)
        paths = [e.path for e in manifests if e.path in installing or (e.old is None and is_manifest(e.path))]
        before = self._workspace.graft(split.trees["before"], tree, paths)
        return replace(split, trees=split.trees | {"before": before})

    def _adopt_runner(self, tree: Tree) -> None:
        """A patch may bring a project its first tests, and with them another runner."""
        if self._sides.tests:
            return
        settings = self._settings.test
        paths = self._workspace.paths(tree)
        if self.base_is_empty and settings.directory == "." and not settings.command:
            settings = settings.model_copy(update={"directory": project_folder(paths)})
        old, new = self._bench.runner, detect_runner(self._workspace, tree, settings, self._sandbox)
        is_same = old.describe() == new.describe() and all(old.collects(path) == new.collects(path) for path in paths)
        if not is_same and self._base_is_untested():
            self._bench.change_runner(new)
            self._sides = Sides(new, settings, self._sides.paths)
            self._skips_base = new.name != "none" and not self._sides.tests

    def _base_is_untested(self) -> bool:
        if self._sides.tests:
            return False
        if self._bench.runner.name == "none":
            return not may_hold_tests(self._sides.paths)
        base = self._base_run(None)
        return not (base.cases or base.run.problem)

    def _affected(self, tree: Tree) -> Files:
        changed = [change.path for change in self._workspace.changes(self._base, tree)]
        return affected_tests(self._workspace, self._sides, tree, changed) if self._bench.runner.selects else None

    def _base_run(self, scope: Files) -> Observed:
        base = None if self._skips_base else self._bench.start(self._base, scope).result()
        if base is None or (self.base_is_empty and self._settings.test.command and not base.cases):
            return Observed(NOT_RUN.run, scope)
        return _started(base)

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
