"""What a chore finds when it looks at the repository."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from bot.core.evidence import Finding
from bot.core.result import Result
from bot.core.text import short_digest
from bot.run.job import Job

CLOSED = "A maintainer closed the pull request for this, so it is not proposed again. To undo that, reopen it."


class NothingToDo(Exception):
    """The message says why."""


@dataclass(frozen=True)
class ChoreFinding:
    items: tuple[str, ...]  # Tests, files or versions. Closing the pull request declines each of them.
    meet: Callable[[Job], Result]
    detail: str = ""  # Differs when the same items call for other work.
    may_miss_some: bool = False  # By chance or a failed look-up, so that fewer items are no news.

    @property
    def subject(self) -> str:
        return short_digest(repr((self.items, self.detail)))

    def adds_nothing_to(self, items: Iterable[str]) -> bool:
        return self.may_miss_some and set(self.items) <= set(items)


def still_wanted(items: Iterable[str], declined: Collection[str], *, if_none: str) -> tuple[str, ...]:
    found = sorted(items)
    if wanted := tuple(item for item in found if item not in declined):
        return wanted
    raise NothingToDo(CLOSED if found else if_none)


def with_remarks(result: Result, remarks: Iterable[Finding]) -> Result:
    """Evidence for the reviewer, which never changes the verdict."""
    return result.model_copy(update={"warnings": (*remarks, *result.warnings)})


def changed_lines(diff: bytes) -> str:
    """Equal for the same change, wherever later commits have moved it."""
    return repr([line for line in diff.splitlines() if not line.startswith((b" ", b"@@ ", b"index "))])
