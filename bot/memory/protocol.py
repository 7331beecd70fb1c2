"""What every store of lessons does."""

from collections.abc import Sequence
from typing import Protocol

from bot.errors import SetupError
from bot.lesson import Lesson


class MemoryStore(Protocol):
    """One repository's lessons. A store that is out of reach raises `MiracleError`."""

    def read(self) -> list[Lesson]:
        """All of them, faded and forgotten ones too. Their vectors may be left out."""

    def write(self, lessons: Sequence[Lesson]) -> None:
        """Each replaces the one with its id, unless that is forgotten. Safe while others write."""

    def nearest(self, vector: str, model: str, count: int) -> dict[str, float]:
        """The ids of the closest lessons that this model embedded, each with its cosine similarity."""


class NewerFormat(SetupError):
    def __init__(self, place: str, version: object) -> None:
        super().__init__(f"The lessons in {place} were written by a newer Miracle (format {version}). Upgrade Miracle.")
