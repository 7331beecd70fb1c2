"""Collects what people wrote that a task's text lacks, and words it for the report."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from bot.core.evidence import Finding
from bot.core.omissions import unread
from bot.core.text import counted
from bot.github.client.records import Comment

_NAMED = 5


@dataclass
class Unread:
    _notes: list[str] = field(default_factory=list)
    _comments: dict[str, dict[str, str]] = field(default_factory=dict)  # By what became of them: each key's author.

    def note(self, sentence: str) -> None:
        self._notes.append(sentence)

    def comments(self, comments: Iterable[Comment], fate: str) -> None:
        """`fate` is a sentence with `{}` where the comments are named."""
        for comment in comments:
            self._comments.setdefault(fate, {})[comment.key] = comment.author.login or "a deleted account"

    def findings(self) -> tuple[Finding, ...]:
        fates = (fate.format(_named(list(authors.values()))) for fate, authors in self._comments.items())
        return tuple(map(unread, (*self._notes, *fates)))


def _named(authors: list[str]) -> str:
    people = sorted(set(authors))
    more = f" and {counted(len(people) - _NAMED, 'other')}" if people[_NAMED:] else ""
    return f"{counted(len(authors), 'comment')} by {', '.join(people[:_NAMED])}{more}"
