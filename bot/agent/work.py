"""The agent's state (`Work`), what it works with (`RunContext`), and the ways in which it stops."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from pydantic import BaseModel

from bot.config.settings import Settings
from bot.core.errors import MiracleError
from bot.core.evidence import Finding, Judgement
from bot.core.lesson import Setback
from bot.core.plan import Plan, Step
from bot.core.result import Approval, Outcome
from bot.core.secrets import Secrets
from bot.llm.protocol import Item, Reply, Tool
from bot.mcp import Toolbox
from bot.proof import Prover
from bot.sandbox import Sandbox
from bot.workspace import Tree, WorkingCopy, Workspace


class State(StrEnum):
    PREPARE = "prepare"
    STEPS = "steps"
    PLAN = "plan"
    REPRODUCE = "reproduce"
    IMPLEMENT = "implement"
    VALIDATE = "validate"
    PROVE = "prove"
    REFLECT = "reflect"
    DONE = "done"


@dataclass
class Stop(Exception):
    """Ends a run with an outcome that is not an error."""

    outcome: Outcome
    reason: str
    question: str | None = None
    approvals: tuple[Approval, ...] = ()


class Stuck(Stop):
    """Miracle stopped the model, because it made no progress."""

    def __init__(self, reason: str) -> None:
        super().__init__(Outcome.GAVE_UP, reason)


class Work(BaseModel):
    """The state of one candidate fix. It is stored in checkpoints, so the names of the fields must not change."""

    tree: Tree  # The working copy at the last checkpoint, with its scratch files.
    tests: Tree  # The start plus the submitted tests. A rollback returns here.
    last_step: Tree  # The files after the last finished step.
    given: Tree | None = None  # The model's starting point, if a draft or scripted steps changed the start.
    conversation: list[Item] = []
    plan: Plan | None = None
    no_test_reason: str | None = None
    title: str = ""
    summary: str = ""
    planned: set[str] = set()  # The paths that the plan named.
    written: set[str] = set()  # The paths that were changed through a file tool.
    scaffold: dict[str, str] = {}  # The files that Miracle wrote for a new project.
    setbacks: list[Setback] = []
    commands: list[str] = []
    commands_in_steps: int = 0  # How many commands, and seconds, the finished steps account for.
    seconds_in_steps: float = 0
    repeats: dict[str, int] = {}
    fruitless_replies: int = 0
    failed_on: Tree | None = None  # The files on which a run has failed, if the model has not seen its output yet.
    omissions: list[Finding] = []  # What the model was not given. Later candidates carry the list on.

    @classmethod
    def starting_at(cls, workspace: Workspace, start: Tree, draft: Tree | None, seconds: float = 0) -> Self:
        tree = draft or start
        drafted = {change.path for change in workspace.changes(start, draft)} if draft else set()
        return cls(tree=tree, tests=tree, last_step=tree, given=draft, planned=drafted, seconds_in_steps=seconds)

    @property
    def has_supplied_plan(self) -> bool:
        return bool(self.plan and self.plan.supplied)

    def note_omissions(self, *found: Finding) -> None:
        self.omissions = list(dict.fromkeys([*self.omissions, *found]))

    def adopt(self, plan: Plan) -> None:
        self.plan = plan
        self.planned |= {path.removeprefix("./").rstrip("/") for step in plan.steps for path in step.files}

    def steps(self, *statuses: str) -> list[Step]:
        return self.plan.having(*statuses) if self.plan else []

    def update_steps(self, steps: Iterable[Step], **changes: object) -> None:
        """Put these steps in the plan, in place of those with the same ids, and change these fields of each."""
        if self.plan:
            self.plan = self.plan.with_steps([step.model_copy(update=changes) for step in steps])


class ModelBudget:
    """The model and the clock, within a run's limits. This base has no model, for an editor that brings its own."""

    @property
    def seconds(self) -> float:
        return 0

    @property
    def requests_left(self) -> int:
        return 0

    def ask(self, conversation: Sequence[Item], tools: Sequence[Tool]) -> Reply:
        raise MiracleError("The workspace tools ask no model.")

    def withhold_images(self) -> bool:
        """Leave the task's images out of later requests. Return whether there were any."""
        return False

    def record(self, item: Item) -> None:
        """Add an item to the transcript."""


@dataclass(frozen=True)
class RunContext:
    """What the agent works with. It stays the same through a run."""

    task: str
    settings: Settings
    secrets: Secrets
    workspace: Workspace
    sandbox: Sandbox
    prover: Prover
    working_copy: WorkingCopy
    base: Tree  # The proof compares against this.
    start: Tree  # The work begins here.
    approved: frozenset[str]
    report: Callable[[str], None]
    budget: ModelBudget = field(default_factory=ModelBudget)
    save_checkpoint: Callable[[], None] = lambda: None
    toolbox: Toolbox = field(default_factory=Toolbox)
    # Lessons for the planner or, given a failure, for the reflector.
    recall: Callable[[Judgement | None], str] = lambda failed: ""
    guidance: Callable[[], str] = lambda: ""  # What the repository asks of a contribution.

    def diff_text(self, old: Tree, new: Tree) -> str:
        return self.workspace.compare(old, new).diff.decode(errors="replace")

    def require_approval(self, subject: str, asked: Iterable[Approval]) -> None:
        if waiting := tuple(each for each in asked if each.id not in self.approved):
            raise Stop(Outcome.AWAITING_APPROVAL, f"{subject} needs a maintainer's approval.", approvals=waiting)
