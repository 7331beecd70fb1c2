"""A real prover on a real repository, for patches given as files."""

from contextlib import contextmanager
from dataclasses import dataclass

from bot.config.settings import Settings
from bot.proof import Prover
from bot.proof.evidence import Evidence
from bot.proof.judge import judge
from bot.proof.roles import FileRoles
from bot.proof.split import split_patch
from bot.proof.static_checks import StaticChecks
from bot.sandbox import open_sandbox
from bot.workspace import Workspace, open_workspace
from tests.support.programs import QUICK_TOOLS


@dataclass(frozen=True)
class Project:
    workspace: Workspace
    base: str
    prover: Prover

    def tree(self, *changes):
        """Each change maps a path to its new text, to None to delete it, or to `(old, new)` to replace a part."""
        files = {}
        for path, change in (item for group in changes for item in group.items()):
            if isinstance(change, tuple):
                old = (files.get(path) or self.workspace.read(self.base, path)).decode()
                assert change[0] in old, f"{path} has no {change[0]!r}"
                change = old.replace(*change, 1)
            files[path] = change.encode() if isinstance(change, str) else change
        return self.workspace.compose(self.base, files)

    def prove(self, *changes):
        return self.prover.prove(self.tree(*changes))

    def read(self, changes, base, after):
        """The split of a patch, and the findings of the static checks, given the base run and an after run."""
        executor = self.prover.executor
        roles = FileRoles(executor.runner, executor.settings.test, self.workspace.paths(self.base))
        split = split_patch(self.workspace, roles, self.base, self.tree(*changes), base.files_with_tests)
        return split, StaticChecks(self.workspace, roles, split).findings(base, after)

    def judge_text(self, changes, before, after):
        """Judge a patch by its static checks, and by the runs of another patch's trees, which are made only once."""
        base, after, before = (self.prover.executor.start(tree).result() for tree in (self.base, after, before))
        _, findings = self.read(changes, base, after)
        return judge(Evidence(base, after, before, findings=tuple(findings)))


@contextmanager
def open_project(checkout, cache=None, **settings):
    """Adequacy is not measured unless `test` asks for it."""
    quick = {"test": {"strength_seconds": 0}, "sandbox": {"env": [*QUICK_TOOLS, "GOMAXPROCS=1"]}}
    settings = Settings.model_validate(settings | {name: quick[name] | settings.get(name, {}) for name in quick})
    with open_workspace(checkout) as workspace, open_sandbox(settings.sandbox, checkout) as sandbox:
        base = workspace.tracked_tree()
        prover = Prover(workspace, sandbox, settings, base, cache, lambda line: None)
        try:
            yield Project(workspace, base, prover)
        finally:
            prover.close()


def rules(judgement):
    return {finding.rule for finding in judgement.proof.findings}


def split_every_suite(monkeypatch):
    """Treat each suite as a slow one: stop after the first test, only list the base, and run one file a batch."""
    monkeypatch.setattr("bot.proof.after.PATIENCE_SECONDS", -1)
    monkeypatch.setattr("bot.proof.executor.LISTING_SECONDS", -1)
    monkeypatch.setattr("bot.proof.batches.Batches._target", lambda *_: 0)
