"""Runs a repository's tests the way the proof does: on a fresh tree, in the real sandbox."""

from contextlib import contextmanager
from dataclasses import dataclass

from bot.config.settings import SandboxSettings, SuiteSettings
from bot.languages.detection import detect_runner
from bot.sandbox import open_sandbox
from bot.suites import Selection
from bot.workspace import open_workspace
from tests.support.programs import QUICK_TOOLS, require

UNUSED_PLUGINS = "PYTEST_ADDOPTS=-p no:hypothesispytest -p no:anyio"  # They are slow to load.


@dataclass
class Suite:
    workspace: object
    base: str
    environment: object
    runner: object

    def tree(self, changes):
        files = {path: text.encode() if isinstance(text, str) else text for path, text in (changes or {}).items()}
        return self.workspace.compose(self.base, files)

    def with_files(self, files, **settings):
        """Another project in the same workspace, with a runner of its own."""
        base = self.tree(files)
        runner = detect_runner(self.workspace, base, SuiteSettings(**settings), self.runner.sandbox)
        return Suite(self.workspace, base, self.environment, runner)

    def dirs(self, changes=None):
        return self.workspace.fresh(self.tree(changes), self.environment)

    def run(self, changes=None, files=(), cases=(), **options):
        with self.dirs(changes) as dirs:
            return self.runner.run(dirs, Selection(files, cases), **options)

    def make_canary(self, near=(), changes=None):
        with self.dirs(changes) as dirs:
            return self.runner.make_canary(dirs, near)


@contextmanager
def open_suite(checkout, kind="bubblewrap", **settings):
    if kind == "bubblewrap":
        require("bwrap")
    sandbox_settings = SandboxSettings(kind=kind, env=[*QUICK_TOOLS, UNUSED_PLUGINS])
    with open_workspace(checkout) as workspace, open_sandbox(sandbox_settings, checkout) as sandbox:
        base = workspace.tracked_tree()
        runner = detect_runner(workspace, base, SuiteSettings(**settings), sandbox)
        yield Suite(workspace, base, workspace.environment(base), runner)


def statuses(run):
    """Of a run that is evidence."""
    assert run.problem is None, f"{run.problem}\n{run.output}"
    return {name: case.status for name, case in run.cases.items()}
