"""What Miracle is asked to do."""

from dataclasses import dataclass
from pathlib import Path

from bot.core.plan import Plan


@dataclass(frozen=True)
class Revisions:
    """Commits to work on instead of the checkout's files. The checkout then supplies only the environment."""

    repository: Path
    base: str  # The proof compares against this commit.
    start: str  # Work begins here: the head of an existing pull request, or else the base.


@dataclass(frozen=True)
class Task:
    text: str  # Untrusted: the issue, its comments and the maintainer's words.
    issue: int | None = None
    revisions: Revisions | None = None
    plan_only: bool = False
    plan: Plan | None = None  # Used instead of a plan from the model.
    draft: bytes = b""  # A patch on the start that the work begins with, and that the result includes.
    tests_exist: bool = False  # The project has a test for this already, so no new one is needed.
    conflicts: tuple[str, ...] = ()  # Files of the start that hold a merge's conflict markers.

    @property
    def needs_model(self) -> bool:
        return self.plan is None or (self.plan.needs_model and not self.plan_only)
