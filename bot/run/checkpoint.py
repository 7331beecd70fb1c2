"""Everything that a run needs in order to go on in another process, or on another machine."""

import json
import logging
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel

from bot.agent.work import State, Work
from bot.core.errors import SetupError
from bot.core.evidence import Finding, Judgement, Verdict
from bot.core.lesson import Note
from bot.core.plan import Plan
from bot.core.secrets import Secrets
from bot.run.budget import Ledger
from bot.workspace import Tree, Workspace

CHECKPOINT = "checkpoint.json"
SAVED_PLAN = "plan.json"

Stored = TypeVar("Stored", bound=BaseModel)
log = logging.getLogger(__name__)


class Attempt(BaseModel, frozen=True):
    """A patch that has a verdict."""

    tree: Tree
    size: int
    judgement: Judgement
    settled: bool  # There is nothing in it to reflect on.
    plan: Plan | None
    title: str
    summary: str
    no_test_reason: str | None
    warnings: tuple[Finding, ...]
    model: str

    @property
    def rank(self) -> tuple[int, ...]:
        """The lowest is the best."""
        verdict, proof = self.judgement.verdict, self.judgement.proof
        # A failed patch that names no broken test stopped the whole suite.
        harm = (not proof.broken, len(proof.broken), -len(proof.fixed)) if verdict is Verdict.FAILED else ()
        return list(Verdict).index(verdict), not self.settled, *harm, self.size


class Checkpoint(BaseModel):
    format: Literal[1] = 1
    task: str
    base: Tree
    start: Tree
    draft: Tree | None = None
    work: Work
    state: State = State.PREPARE
    ledger: Ledger = Ledger()
    candidate: int = 1
    best: Attempt | None = None
    latest: Attempt | None = None
    rejections: list[str] = []  # A signature for each of this candidate's attempts that was sent back.
    causes: list[str] = []
    warnings: tuple[Finding, ...] = ()
    earlier_commands: list[str] = []  # Of the candidates before this one.
    lessons: list[Note] = []
    approved: set[str] = set()
    out_of_budget: bool = False
    patches: dict[Tree, str] = {}  # Each tree named above, as a diff from the start with one character for each byte.

    def trees(self) -> set[Tree]:
        steps = self.work.plan.steps if self.work.plan else ()
        named = {self.work.tree, self.work.tests, self.work.last_step, *filter(None, [self.draft, self.work.given])}
        named |= {Tree(step.snapshot) for step in steps if step.snapshot}
        return (named | {attempt.tree for attempt in (self.best, self.latest) if attempt}) - {self.start}


def save_checkpoint(checkpoint: Checkpoint, folder: Path, workspace: Workspace, secrets: Secrets) -> None:
    checkpoint.patches = {
        tree: checkpoint.patches.get(tree) or workspace.compare(checkpoint.start, tree).diff.decode("latin-1")
        for tree in checkpoint.trees()
    }
    store(checkpoint, folder / CHECKPOINT, secrets)


def rebuild_trees(checkpoint: Checkpoint, workspace: Workspace) -> bool:
    """False if a patch no longer gives its tree, as when a secret was removed from it."""
    try:
        return all(
            workspace.apply(checkpoint.start, diff.encode("latin-1")) == tree
            for tree, diff in checkpoint.patches.items()
        )
    except (SetupError, UnicodeEncodeError):
        return False


def store(value: BaseModel, path: Path, secrets: Secrets) -> None:
    """All or nothing, since a kill may come at any moment."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(secrets.redact_json(value.model_dump()), default=sorted))
    draft.replace(path)


def load(kind: type[Stored], path: Path) -> Stored | None:
    if not path.exists():
        return None
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > 1:
            raise SetupError(f"{path} was written by a newer Miracle (format {fields['format']}). Upgrade Miracle.")
        return kind.model_validate(fields)
    except (ValueError, LookupError, TypeError):
        log.warning("%s is damaged, so the run starts without it.", path)
        return None
