"""A project's test suite: its runner, the roles of its files, and its run on the base."""

import posixpath
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from bot.config.settings import SuiteSettings
from bot.core.errors import SetupError
from bot.languages import LAYOUTS, is_test_path, layout_of
from bot.languages.detection import detect_runner
from bot.languages.discovery import find_suites, test_files
from bot.languages.manifests import is_project_file
from bot.proof.checks import ProjectChecks
from bot.proof.evidence import NOT_RUN, Files, ObservedRun
from bot.proof.executor import TestExecutor
from bot.proof.roles import FileRoles, is_empty, may_hold_tests
from bot.suites import SuiteRunner
from bot.suites.group import SuiteGroup
from bot.suites.project import Project
from bot.workspace import Tree

BASE_TESTS = "Tests without the patch"


@dataclass(frozen=True)
class Suite:
    """Everything in a proof that depends on the runner."""

    executor: TestExecutor
    roles: FileRoles
    runs_on_base: bool  # False if it is known without a run that the base has no tests.

    @classmethod
    def of_base(cls, executor: TestExecutor) -> "Suite":
        settings = executor.settings.test
        roles = FileRoles(executor.runner, settings, executor.workspace.paths(executor.base))
        return cls(executor, roles, runs_on_base=not is_empty(roles.paths) or bool(settings.command))

    def for_patch(self, tree: Tree) -> "Suite":
        """The suite to prove a patch with. If the base has no tests, the patch may bring its own runner."""
        executor, settings = self.executor, self.executor.settings.test
        changed = [change.path for change in executor.workspace.changes(executor.base, tree)]
        if self.roles.tests or len(executor.runner.suites) > 1:
            return self._with_new_suites(tree, changed)
        if self.base_is_empty and settings.directory == "." and not settings.command:
            settings = settings.model_copy(update={"directory": _project_folder(changed)})
        old, new = executor.runner, detect_runner(executor.workspace, tree, settings, executor.sandbox)
        is_same = old.describe() == new.describe() and all(
            (old.collects(path), old.configures(path)) == (new.collects(path), new.configures(path)) for path in changed
        )
        if is_same or not self.base_has_no_tests():
            return self
        roles = FileRoles(new, settings, self.roles.paths)
        return Suite(executor.hand_over(new), roles, runs_on_base=new.name == "none" or bool(roles.tests))

    def _with_new_suites(self, tree: Tree, changed: Sequence[str]) -> "Suite":
        """Add the suites that the patch starts, such as the first tests of a workspace's member."""
        executor, runner = self.executor, self.executor.runner
        added = (path for path in changed if path not in self.roles.paths)
        if executor.settings.named_suites or not any(is_test_path(path) or is_project_file(path) for path in added):
            return self
        known = {(type(suite), suite.project.settings.directory) for suite in runner.suites}
        found = find_suites(Project(executor.workspace, tree, executor.settings.test), executor.sandbox)
        if not (new := [suite for suite in found if (type(suite), suite.project.settings.directory) not in known]):
            return self
        group = SuiteGroup(replace(runner.project, settings=executor.settings.test), [*runner.suites, *new])
        return Suite.of_base(executor.hand_over(group))

    @cached_property
    def checks(self) -> ProjectChecks:
        return ProjectChecks(self.executor)

    @cached_property
    def left_out(self) -> list[SuiteRunner]:
        """The suites that detection finds, and whose tests those in the settings do not collect."""
        executor = self.executor
        if not executor.settings.named_suites:
            return []
        found = find_suites(Project(executor.workspace, executor.base, SuiteSettings()), executor.sandbox)
        return [suite for suite in found if not any(map(executor.runner.collects, test_files(suite)))]

    @cached_property
    def base_is_empty(self) -> bool:
        return is_empty(self.roles.paths)

    def start_base(self) -> None:
        """Use the time until there is a patch. A proof then asks this run to go no further."""
        if self.runs_on_base:
            self.executor.start(self.executor.base)

    def list_base(self, files: Files = None, deadline: float | None = None) -> None:
        if self.runs_on_base:
            self.executor.list_base(files, deadline)

    def base_run(self, scope: Files = None, *, forgiving: bool = True) -> ObservedRun:
        """Wait for the base run. With `forgiving`, the test command may fail in an empty repository."""
        executor = self.executor
        base = executor.result(executor.start(executor.base, scope), BASE_TESTS) if self.runs_on_base else NOT_RUN
        if not self.runs_on_base or (forgiving and self.base_is_empty and not base.cases):
            return replace(base, run=NOT_RUN.run, files=scope)
        _require_started(base)
        return base

    def check_command(self, seconds: float) -> None:
        """Wait briefly for the base run, and raise `SetupError` if the test command cannot start."""
        if not self.base_is_empty:
            with suppress(TimeoutError):
                _require_started(self.executor.start(self.executor.base).result(seconds))

    def base_has_no_tests(self) -> bool:
        if self.roles.tests:
            return False
        if self.executor.runner.name == "none":
            return not (may_hold_tests(self.roles.paths) or self._base_has_inline_tests())
        base = self.base_run()
        return not (base.cases or base.run.problem)

    def _base_has_inline_tests(self) -> bool:
        return any(
            layout_of(path) is layout
            for layout in LAYOUTS
            if layout.inline_test_marker
            for path, _, _ in self.executor.workspace.search(self.executor.base, layout.inline_test_marker, regex=False)
        )


def _require_started(base: ObservedRun) -> None:
    if base.run.cannot_start:
        raise SetupError(base.run.problem)


def _project_folder(paths: Iterable[str]) -> str:
    """The folder of a new project. Some tools that start a project make a folder for it."""
    folders = {posixpath.dirname(path) for path in paths if is_project_file(path)}
    return (folders.pop() if len(folders) == 1 else "") or "."
