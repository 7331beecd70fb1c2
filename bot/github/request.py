"""What a run is asked for."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

from bot.core.text import short_digest
from bot.github.records import CiRun


@dataclass(frozen=True)
class Request:
    text: str
    asked: tuple[str, ...] = ()  # Keys of the maintainers' remarks on a pull request that the text holds.
    is_bare: bool = False  # On a pull request: no words and no open thread ask for a change.
    wants_merge: bool = False  # Even of a base that does not conflict.
    failed_run: CiRun | None = None  # On the branch's head.
    is_repair: bool = False  # Nobody asked: CI failed.

    @property
    def digest(self) -> str:
        return short_digest(self.text)

    def limited_to(self, keys: Collection[str]) -> Self:
        """A run that goes on from a checkpoint has not seen what was said since."""
        return replace(self, asked=tuple(key for key in self.asked if key in keys))
