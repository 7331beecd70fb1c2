"""What the model has done so far, and the things that it works with."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol, Self

from pydantic import BaseModel

from bot.config.settings import Settings
from bot.core.evidence import Judgement
from bot.core.lesson import Setback
from bot.core.plan import Plan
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
    """An ending that is no error."""

    outcome: Outcome
    reason: str
    question: str | None = None
    approvals: tuple[Approval, ...] = ()


class Stuck(Stop):
    """The circuit breaker ended the work, and not the model."""

    def __init__(self, reason: str) -> None:
        super().__init__(Outcome.GAVE_UP, reason)


class Work(BaseModel):
    """One candidate fix in the making. It is part of every checkpoint."""

    tree: Tree  # The desk's files, scratch included, at the last checkpoint.
    tests: Tree  # The start with the submitted tests: where a rollback leads.
    last_step: Tree
    given: Tree | None = None  # What the coder was handed, if that is more than the start: a draft, or finished steps.
    conversation: list[Item] = []
    plan: Plan | None = None
    no_test_reason: str | None = None
    title: str = ""
    summary: str = ""
    planned: set[str] = set()  # As the plan named them: a finished step lists what it changed instead.
    written: set[str] = set()
    scaffold: dict[str, str] = {}  # The files that Miracle laid for a new project.
    setbacks: list[Setback] = []
    commands: list[str] = []
    commands_in_steps: int = 0
    seconds_in_steps: float = 0
    repeats: dict[str, int] = {}
    fruitless_replies: int = 0

    @classmethod
    def upon(cls, workspace: Workspace, start: Tree, draft: Tree | None) -> Self:
        tree = draft or start
        drafted = {change.path for change in workspace.changes(start, draft)} if draft else set()
        return cls(tree=tree, tests=tree, last_step=tree, given=draft, planned=drafted)

    def adopt(self, plan: Plan) -> None:
        self.plan = plan
        self.planned |= {path.removeprefix("./").rstrip("/") for step in plan.steps for path in step.files}


class Meter(Protocol):
    """The model and the clock, within the run's limits."""

    save: Callable[[bool], None]  # Writes a checkpoint; with True, the desk's files too.

    @property
    def seconds(self) -> float: ...

    @property
    def requests_left(self) -> int: ...

    def ask(self, conversation: Sequence[Item], tools: Sequence[Tool]) -> Reply:
        """The reply is recorded, and saved so that it is never paid for twice."""

    def record(self, item: Item) -> None: ...


@dataclass(frozen=True)
class RunContext:
    """What stays the same through a run."""

    task: str
    settings: Settings
    secrets: Secrets
    workspace: Workspace
    sandbox: Sandbox
    prover: Prover
    working_copy: WorkingCopy
    base: Tree
    start: Tree
    meter: Meter
    approved: frozenset[str]
    report: Callable[[str], None]
    toolbox: Toolbox = field(default_factory=Toolbox)
    # Lessons for the planner or, given a failure, for the reflector.
    recall: Callable[[Judgement | None], str] = lambda failed: ""

    def require_approval(self, subject: str, asked: Iterable[Approval]) -> None:
        if waiting := tuple(each for each in asked if each.id not in self.approved):
            raise Stop(Outcome.AWAITING_APPROVAL, f"{subject} needs a maintainer's approval.", approvals=waiting)
