"""The `MemoryStore` protocol, and the stores that keep each lesson as one line of JSON."""

import fcntl
import json
import logging
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from pydantic import ValidationError

from bot.core.errors import MiracleError, SetupError
from bot.core.lesson import Lesson
from bot.core.text import counted
from bot.memory.embeddings import closest

_ALWAYS_WRITTEN = ("format", "id", "kind", "state", "learned", "signatures", "terms", "embedded_by", "vector")
log = logging.getLogger(__name__)


class MemoryStore(Protocol):
    """One repository's lessons. A store that cannot be reached raises `MiracleError`."""

    def read(self) -> dict[str, Lesson]:
        """Return all lessons by id, faded and forgotten ones too. Their vectors may be left out."""

    def write(self, lessons: Sequence[Lesson]) -> None:
        """Store each in place of the one with its id, unless that one is forgotten. Safe while others write."""

    def nearest(self, vector: str, model: str, count: int) -> dict[str, float]:
        """Return the ids of the closest lessons that this model embedded, each with its cosine similarity."""


class NewerFormat(SetupError):
    def __init__(self, place: str, version: object) -> None:
        super().__init__(f"The lessons in {place} were written by a newer Miracle (format {version}). Upgrade Miracle.")


def parse_lesson(line: str | bytes, place: str) -> Lesson | None:
    """Return None if the line is not a lesson."""
    try:
        return Lesson.model_validate_json(line)
    except ValidationError:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            if (version := json.loads(line)["format"]) > 1:
                raise NewerFormat(place, version) from None
        return None


def lesson_line(lesson: Lesson) -> bytes:
    fields = {name: getattr(lesson, name) for name in _ALWAYS_WRITTEN} | lesson.model_dump(exclude_defaults=True)
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


class LinesStore(ABC):
    """Lessons as JSON Lines. A subclass says where the content is kept."""

    def __init__(self, place: str) -> None:
        self.place = place
        self._last_read: dict[str, Lesson] = {}

    @abstractmethod
    def _content(self) -> bytes: ...

    @abstractmethod
    def _update(self, change: Callable[[bytes], bytes]) -> None:
        """Replace the content with `change(content)`. No other update may come between the read and the write."""

    def read(self) -> dict[str, Lesson]:
        self._last_read, _, damaged = self._parse(self._content())
        if damaged:
            log.warning("In %s, %s could not be read as a lesson.", self.place, counted(len(damaged), "line"))
        return self._last_read

    def write(self, lessons: Sequence[Lesson]) -> None:
        def change(content: bytes) -> bytes:
            _, lines, damaged = self._parse(b"\n".join([content, *map(lesson_line, lessons)]))
            return b"".join(line + b"\n" for line in (*damaged, *lines.values()))

        self._last_read = {}
        self._update(change)

    def nearest(self, vector: str, model: str, count: int) -> dict[str, float]:
        return closest(vector, model, (self._last_read or self.read()).values(), count)

    def _parse(self, content: bytes) -> tuple[dict[str, Lesson], dict[str, bytes], list[bytes]]:
        """Return the lessons by id, their lines by id, and the damaged lines. A later line replaces an earlier one."""
        lessons: dict[str, Lesson] = {}
        lines, damaged = {}, []
        for line in filter(None, map(bytes.strip, content.removeprefix(BOM_UTF8).split(b"\n"))):
            if not (lesson := parse_lesson(line, self.place)):
                damaged.append(line)
            elif lesson.id not in lessons or lessons[lesson.id].state != "forgotten":
                lessons[lesson.id], lines[lesson.id] = lesson, line
        return lessons, lines, damaged


class FileStore(LinesStore):
    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._path = path

    def _content(self) -> bytes:
        with self._errors():
            return self._path.read_bytes() if self._path.exists() else b""

    def _update(self, change: Callable[[bytes], bytes]) -> None:
        draft = self._path.with_suffix(".draft")
        with self._errors():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                draft.write_bytes(change(self._content()))
                draft.replace(self._path)  # Atomic, so that readers need no lock.

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            remedy = "Check its permissions and the free space."
            raise MiracleError(f"{self._path} cannot be used ({error.strerror}). {remedy}") from None
