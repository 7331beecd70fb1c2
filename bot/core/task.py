"""What Miracle is asked to do."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field

from bot.core.evidence import Finding
from bot.core.plan import Plan
from bot.core.text import one_line


class Image(BaseModel, frozen=True):
    """An image that the task's text shows."""

    address: str
    problem: str = ""  # Why the model cannot be shown it.
    media_type: str = ""
    content: bytes = Field(default=b"", exclude=True, repr=False)  # Never stored: a resumed run downloads it again.

    @property
    def name(self) -> str:
        """The address without its query, which may be a signature that opens a private file."""
        return one_line(self.address.partition("?")[0], 300)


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
    images: tuple[Image, ...] = ()
    omissions: tuple[Finding, ...] = ()  # What people wrote that the text lacks.

    @property
    def needs_model(self) -> bool:
        return self.plan is None or (self.plan.needs_model and not self.plan_only)
