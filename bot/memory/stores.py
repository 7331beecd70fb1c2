"""The `MemoryStore` protocol, and the stores that keep each lesson as one line of JSON."""

import fcntl
import json
import logging
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from pydantic import ValidationError

from bot.core.atomic import write_file
from bot.core.errors import MiracleError
from bot.core.lesson import Lesson
from bot.core.text import counted
from bot.memory.embeddings import closest

_ALWAYS_WRITTEN = ("format", "id", "kind", "state", "learned", "signatures", "terms", "embedded_by", "vector")
log = logging.getLogger(__name__)

Warn = Callable[[str], None]


class MemoryStore(Protocol):
    """One repository's lessons. A store that cannot be reached raises `MiracleError`."""

    def read(self, warn: Warn = log.warning) -> dict[str, Lesson]:
        """Return all lessons by id, even forgotten ones, perhaps without vectors. Warn of what is no lesson."""

    def write(self, lessons: Sequence[Lesson]) -> None:
        """Store each in place of the one with its id, unless that is forgotten or newer. Safe while others write."""

    def erase_unreadable(self) -> int:
        """Erase the entries that `read` warns of, and return their number."""

    def nearest(self, vector: str, model: str, count: int) -> dict[str, float]:
        """Return the ids of the closest lessons that this model embedded, each with its cosine similarity."""


def parse_lesson(entry: str | bytes) -> Lesson | None:
    """Return None if the entry is damaged, or of a newer format."""
    try:
        return Lesson.model_validate_json(entry)
    except ValidationError:
        return None


def unreadable_warning(place: str, entries: Sequence[str | bytes], noun: str) -> str:
    version = max(_newer_fields(entry).get("format", 0) for entry in entries)
    cause = f"A newer Miracle (format {version}) has written there. Upgrade Miracle to read all of it."
    return (
        f"In {place}, {counted(len(entries), noun)} could not be read as a lesson, and so went unused. "
        f"{cause if version else 'Mend or delete what is damaged.'} `miracle memory forget --all` erases everything."
    )


def _newer_fields(entry: str | bytes) -> dict[str, Any]:
    """Return the fields of an entry of a newer format, and none of any other."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        if (fields := json.loads(entry))["format"] > 1:
            return dict(fields)
    return {}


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

    def read(self, warn: Warn = log.warning) -> dict[str, Lesson]:
        self._last_read, _, unreadable = _parse(self._content())
        if unreadable:
            warn(unreadable_warning(self.place, unreadable, "line"))
        return self._last_read

    def write(self, lessons: Sequence[Lesson]) -> None:
        def change(content: bytes) -> bytes:
            stored, lines, unreadable = _parse(content)
            taken = {str(_newer_fields(line).get("id")) for line in unreadable}
            taken |= {lesson.id for lesson in stored.values() if lesson.state == "forgotten"}
            for lesson in lessons:
                if lesson.id not in taken:
                    lines[lesson.id] = lesson_line(lesson)
                if lesson.state == "forgotten":
                    taken.add(lesson.id)
            return _joined([*unreadable, *lines.values()])

        self._last_read = {}
        self._update(change)

    def erase_unreadable(self) -> int:
        if unreadable := _parse(self._content())[2]:
            self._update(lambda content: _joined(_parse(content)[1].values()))
        return len(unreadable)

    def nearest(self, vector: str, model: str, count: int) -> dict[str, float]:
        return closest(vector, model, (self._last_read or self.read()).values(), count)


def _parse(content: bytes) -> tuple[dict[str, Lesson], dict[str, bytes], list[bytes]]:
    """Return the lessons by id, their lines by id, and the other lines. A later line replaces an earlier one."""
    lessons: dict[str, Lesson] = {}
    lines, unreadable = {}, []
    for line in filter(None, map(bytes.strip, content.removeprefix(BOM_UTF8).split(b"\n"))):
        if not (lesson := parse_lesson(line)):
            unreadable.append(line)
        elif lesson.id not in lessons or lessons[lesson.id].state != "forgotten":
            lessons[lesson.id], lines[lesson.id] = lesson, line
    return lessons, lines, unreadable


def _joined(lines: Iterable[bytes]) -> bytes:
    return b"".join(line + b"\n" for line in lines)


class FileStore(LinesStore):
    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._path = path

    def _content(self) -> bytes:
        with self._errors():
            return self._path.read_bytes() if self._path.exists() else b""

    def _update(self, change: Callable[[bytes], bytes]) -> None:
        with self._errors():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                write_file(self._path, change(self._content()))  # Atomic, so that readers need no lock.

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            remedy = "Check its permissions and the free space."
            raise MiracleError(f"{self._path} cannot be used ({error.strerror}). {remedy}") from None
