"""The base: its runner, its test files and its run. Where it has no tests, a patch may bring all three."""

from contextlib import suppress

from bot.core.errors import SetupError
from bot.languages.detection import detect_runner
from bot.proof.bench import Bench, Files
from bot.proof.first_tests import is_empty, may_hold_tests, project_folder
from bot.proof.observed import NOT_RUN, Observed
from bot.proof.sides import Sides
from bot.sandbox.protocol import Sandbox
from bot.workspace import Tree


class Baseline:
    def __init__(self, bench: Bench, sandbox: Sandbox) -> None:
        self._bench, self._sandbox, self._settings = bench, sandbox, bench.settings.test
        self.sides = Sides(bench.runner, self._settings, bench.workspace.paths(bench.base))
        self.is_empty = is_empty(self.sides.paths)
        self._needs_run = not self.is_empty or bool(self._settings.command)

    def start(self, scope: Files = None) -> None:
        if self._needs_run:
            self._bench.start(self._bench.base, scope)

    def check_command(self, seconds: float) -> None:
        if not self.is_empty:
            with suppress(TimeoutError):
                _started(self._bench.start(self._bench.base).result(seconds))

    def run(self, scope: Files = None, *, forgiving: bool = True) -> Observed:
        """With `forgiving`, an empty repository has no tests even if its test command cannot say so."""
        base = self._bench.start(self._bench.base, scope).result() if self._needs_run else NOT_RUN
        if not self._needs_run or (forgiving and self.is_empty and not base.cases):
            return Observed(NOT_RUN.run, scope)
        return _started(base)

    def has_no_tests(self) -> bool:
        if self.sides.tests:
            return False
        if self._bench.runner.name == "none":
            inline_tests = self._bench.workspace.search(self._bench.base, "#[test]", regex=False)
            return not (may_hold_tests(self.sides.paths) or any(path.endswith(".rs") for path, _, _ in inline_tests))
        base = self.run()
        return not (base.cases or base.run.problem)

    def adopt_runner(self, tree: Tree) -> None:
        """Take the patched project's runner, unless that would leave old tests out."""
        if self.sides.tests:
            return
        workspace, settings = self._bench.workspace, self._settings
        changed = [change.path for change in workspace.changes(self._bench.base, tree)]
        if self.is_empty and settings.directory == "." and not settings.command:
            settings = settings.model_copy(update={"directory": project_folder(changed)})
        old, new = self._bench.runner, detect_runner(workspace, tree, settings, self._sandbox)
        is_same = old.describe() == new.describe() and all(
            (old.collects(path), old.configures(path)) == (new.collects(path), new.configures(path)) for path in changed
        )
        if not is_same and self.has_no_tests():
            self._bench.change_runner(new)
            self.sides = Sides(new, settings, self.sides.paths)
            self._needs_run = new.name == "none" or bool(self.sides.tests)


def _started(base: Observed) -> Observed:
    if base.run.cannot_start:
        raise SetupError(base.run.problem)
    return base
