"""What every store of lessons does."""

from collections.abc import Sequence
from typing import Protocol

from bot.core.lesson import Lesson
from bot.memory.entry import Entry


class MemoryStore(Protocol):
    """One repository's lessons. A store that is out of reach raises `MiracleError`."""

    def read(self) -> dict[str, Entry]:
        """All of them by id, faded and forgotten ones too. Their vectors may be left out."""

    def write(self, lessons: Sequence[Lesson]) -> None:
        """Each replaces the one with its id, unless that is forgotten. Safe while others write."""

    def nearest(self, vector: str, model: str, count: int) -> dict[str, float]:
        """The ids of the closest lessons that this model embedded, each with its cosine similarity."""
