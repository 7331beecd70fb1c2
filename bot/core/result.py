"""How a run ended: the contents of `result.json`."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, Field

from bot.core.evidence import Finding, Proof, Verdict
from bot.core.lesson import Lesson, Note
from bot.core.plan import Plan


class Outcome(StrEnum):
    PATCHED = "patched"
    VERIFIED = "verified"
    PLANNED = "planned"
    NO_CHANGE = "no_change"
    GAVE_UP = "gave_up"
    NEEDS_INFO = "needs_info"
    AWAITING_APPROVAL = "awaiting_approval"
    OUT_OF_BUDGET = "out_of_budget"
    SKIPPED = "skipped"
    ERROR = "error"


class Usage(BaseModel, frozen=True):
    requests: int = 0
    input_tokens: int = 0  # Includes the cached and the cache-write tokens.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        sums = {name: count + getattr(other, name) for name, count in self if name != "cost_usd"}
        cost = None if self.cost_usd is None or other.cost_usd is None else self.cost_usd + other.cost_usd
        return Usage(**sums, cost_usd=cost)


class Approval(BaseModel, frozen=True):
    """Something that a maintainer must allow before the run goes on."""

    id: str  # A digest of the exact request, so that approving one thing approves nothing else.
    kind: Literal["network", "dependency", "risk"]
    request: str


class Result(BaseModel, frozen=True):
    format: Literal[1] = 1
    outcome: Outcome
    reason: str
    verdict: Verdict | None = None
    title: str = ""  # The model's words, as are `summary` and `question`.
    summary: str = ""
    question: str | None = None
    no_test_reason: str | None = None
    proof: Proof = Proof()
    plan: Plan | None = None
    files_modified: tuple[str, ...] = ()
    tests_passed: bool = False
    test_output: str = ""
    commands_executed: tuple[str, ...] = ()
    logs: tuple[str, ...] = ()
    usage: Usage = Usage()
    pull_request: str | None = None
    warnings: tuple[Finding, ...] = ()  # From the guardrails and the linter; they never change the verdict.
    approvals: tuple[Approval, ...] = ()  # What `awaiting_approval` waits for.
    lessons: tuple[Note, ...] = ()  # Those that were shown to the model.
    learned: tuple[Lesson, ...] = ()  # New and changed lessons. In the action, the publisher stores them.
    error: Literal["setup", "cancelled", "failure"] | None = None
    base_commit: str | None = None
    model: str | None = None
    replayed: bool = False
    sandbox: str | None = None
    attempts: int = 0
    seconds: float = 0.0
    patch: bytes = Field(default=b"", exclude=True)  # Stored beside it, as `patch.diff`.

    @property
    def exit_code(self) -> int:
        if self.outcome in (Outcome.PATCHED, Outcome.VERIFIED):
            return 0 if self.verdict in (Verdict.PROVEN, Verdict.UNPROVEN, None) else 1
        if self.outcome in (Outcome.PLANNED, Outcome.NO_CHANGE, Outcome.SKIPPED):
            return 0
        return 2 if self.error == "setup" else 1
