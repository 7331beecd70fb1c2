"""What the proof found, as plain data."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel

from bot.core.text import counted


class Verdict(StrEnum):
    """Best first."""

    PROVEN = "proven"
    UNPROVEN = "unproven"
    NEEDS_REVIEW = "needs_review"
    INCONCLUSIVE = "inconclusive"
    FAILED = "failed"


# A finding with one of these rules turns the verdict into `needs_review`.
REVIEW_RULES = frozenset(
    {
        "test_removed",
        "test_skipped",
        "test_not_run",
        "test_weakened",
        "expectation_changed",
        "test_config_changed",
        "detects_tests",
        "forged_report",
    }
)

# A finding with one of these rules turns the verdict into `failed`.
FAILING_RULES = frozenset({"syntax_error", "name_removed", "name_undefined", "import_cycle", "check_failed"})
# These change no verdict, but a reviewer should see them first.
WARNING_RULES = frozenset({"special_case", "swallowed_error", "suppressed_check"})


class Finding(BaseModel, frozen=True):
    rule: str
    path: str
    message: str


class RunSummary(BaseModel, frozen=True):
    name: str  # base, before, after, original, or the name of a rerun
    command: str
    passed: int
    failed: int
    skipped: int
    exit_code: int
    seconds: float
    cached: bool = False
    listed: int = 0  # Tests that were found, and not run.
    starts: int = 1  # Of the runner.
    problem: str | None = None  # Why the run is no evidence.


State = Literal["passed", "failed", "cannot load", "skipped", "absent", "flaky", "not run"]


class Comparison(BaseModel, frozen=True):
    """One row of the report's table."""

    before: State
    after: State
    message: str = ""  # The failure: after the patch if it fails there, else before.


CheckState = Literal["passed", "failed"]


class CheckResult(BaseModel, frozen=True):
    """One of the project's own checks, such as its build or its linter."""

    command: str
    before: CheckState
    after: CheckState


class NotRun(BaseModel, frozen=True):
    """A suite or a check that was found and not run."""

    what: str
    why: str


class Share(BaseModel, frozen=True):
    """How much of the suite ran with the patch."""

    ran: int
    total: int
    unit: Literal["test", "test file"]  # Files, if the suite's tests could not be counted.

    def __str__(self) -> str:
        percent = f" ({100 * self.ran // self.total}%)" if self.total else ""
        return f"{self.ran:,} of {counted(self.total, self.unit)}{percent}"


class Proof(BaseModel, frozen=True):
    fixed: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    already_failing: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    comparisons: dict[str, Comparison] = {}  # For every test in the lists above.
    runs: tuple[RunSummary, ...] = ()
    scope: Literal["all", "affected", "partial"] = "all"  # `partial`: time ran out before all of either had run.
    share: Share | None = None  # Unless the scope is `all`.
    lacks_only_time: bool = False  # It would be `proven` if the tests that did not run passed.
    checks: tuple[CheckResult, ...] = ()
    not_run: tuple[NotRun, ...] = ()
    suites: tuple[str, ...] = ()  # Those that ran.
    notes: tuple[str, ...] = ()  # What a reviewer should know about how the runs were made.


class Judgement(BaseModel, frozen=True):
    verdict: Verdict
    reason: str  # One sentence for a person.
    proof: Proof
    tests_passed: bool  # The after run gave a usable report, ran tests, and none failed.
    test_output: str  # The output of the run that explains the verdict best.
