"""What Miracle is asked to do."""

from dataclasses import dataclass
from pathlib import Path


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
