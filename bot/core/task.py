"""What Miracle is asked to do."""

from dataclasses import dataclass
from pathlib import Path

from bot.core.plan import Plan


@dataclass(frozen=True)
class Revisions:
    """Commits to use in place of the checkout's own files, which then only supplies the environment."""

    repository: Path
    base: str  # The proof compares against this commit.
    start: str  # Work begins here: the head of an existing pull request, or else the base.


@dataclass(frozen=True)
class Task:
    text: str  # Untrusted: the issue, its comments and the maintainer's words.
    issue: int | None = None
    revisions: Revisions | None = None
    plan_only: bool = False
    plan: Plan | None = None  # Supplied, in place of the model's own.
    draft: bytes = b""  # A patch on the start that the work begins with, and that the result includes.
    tests_exist: bool = False  # The tests that matter are there already, so no new one is owed.
    conflicts: tuple[str, ...] = ()  # Files of the start that hold a merge's conflict markers.

    @property
    def needs_model(self) -> bool:
        return self.plan is None or (self.plan.needs_model and not self.plan_only)
