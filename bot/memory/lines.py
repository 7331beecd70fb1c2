"""The embedded store: one lesson to a line of JSON."""

import codecs
import fcntl
import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ValidationError

from bot.errors import MiracleError
from bot.excerpt import counted
from bot.lesson import Lesson
from bot.memory.protocol import NewerFormat
from bot.memory.vectors import closest

log = logging.getLogger(__name__)


class LinesStore(ABC):
    """A subclass says where the lines lie."""

    def __init__(self, place: str) -> None:
        self.place = place
        self._parsed: tuple[bytes, list[Lesson]] = (b"", [])

    @abstractmethod
    def _content(self) -> bytes: ...

    @abstractmethod
    def _update(self, change: Callable[[bytes], bytes]) -> None:
        """Nobody else's update may come between reading the content and storing what `change` makes of it."""

    def read(self) -> list[Lesson]:
        content = self._content()
        if content != self._parsed[0]:
            lessons, damaged = self._parse(content)
            if damaged:
                log.warning("In %s, %s could not be read as a lesson.", self.place, counted(len(damaged), "line"))
            self._parsed = content, list(lessons.values())
        return self._parsed[1]

    def write(self, lessons: Sequence[Lesson]) -> None:
        def change(content: bytes) -> bytes:
            stored, damaged = self._parse(content)
            for lesson in lessons:
                _put(stored, lesson)
            return b"".join(line + b"\n" for line in (*damaged, *map(_line, stored.values())))

        self._update(change)

    def nearest(self, vector: str, model: str, count: int) -> dict[str, float]:
        lessons = self._parsed[1] or self.read()
        return closest(vector, {each.id: each.vector for each in lessons if each.embedded_by == model}, count)

    def _parse(self, content: bytes) -> tuple[dict[str, Lesson], list[bytes]]:
        """The lessons by id, and the lines that are none."""
        lessons: dict[str, Lesson] = {}
        damaged = []
        for line in filter(bytes.strip, content.removeprefix(codecs.BOM_UTF8).split(b"\n")):
            try:
                _put(lessons, Lesson.model_validate_json(line))
            except ValidationError:
                with suppress(ValueError, LookupError, TypeError, RecursionError):
                    if (version := json.loads(line)["format"]) > 1:
                        raise NewerFormat(self.place, version) from None
                damaged.append(line)
        return lessons, damaged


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
                draft.replace(self._path)  # All or nothing, so that readers need no lock.

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise MiracleError(
                f"{self._path} cannot be used ({error.strerror}). Check its permissions and the free space."
            ) from None


def _put(lessons: dict[str, Lesson], lesson: Lesson) -> None:
    if lesson.id not in lessons or lessons[lesson.id].state != "forgotten":
        lessons[lesson.id] = lesson


def _line(lesson: Lesson) -> bytes:
    return b'{"format":1,' + lesson.model_dump_json(exclude_defaults=True).encode().removeprefix(b"{")
