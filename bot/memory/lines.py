"""The embedded store: one lesson to a line of JSON."""

import fcntl
import logging
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bot.core.errors import MiracleError
from bot.core.lesson import Lesson
from bot.core.text import counted
from bot.memory.entry import Entry, read_lines
from bot.memory.vectors import closest

log = logging.getLogger(__name__)


class LinesStore(ABC):
    """A subclass says where the lines lie."""

    def __init__(self, place: str) -> None:
        self.place = place
        self._last_read: dict[str, Entry] = {}

    @abstractmethod
    def _content(self) -> bytes: ...

    @abstractmethod
    def _update(self, change: Callable[[bytes], bytes]) -> None:
        """Nobody else's update may come between reading the content and storing what `change` makes of it."""

    def read(self) -> dict[str, Entry]:
        self._last_read, damaged = self._parse(self._content())
        if damaged:
            log.warning("In %s, %s could not be read as a lesson.", self.place, counted(len(damaged), "line"))
        return self._last_read

    def write(self, lessons: Sequence[Lesson]) -> None:
        def change(content: bytes) -> bytes:
            entries, damaged = self._parse(content)
            for lesson in lessons:
                _put(entries, Entry.of(lesson))
            return b"".join(line + b"\n" for line in (*damaged, *(entry.line for entry in entries.values())))

        self._last_read = {}
        self._update(change)

    def nearest(self, vector: str, model: str, count: int) -> dict[str, float]:
        entries = (self._last_read or self.read()).values()
        return closest(vector, model, entries, count)

    def _parse(self, content: bytes) -> tuple[dict[str, Entry], list[bytes]]:
        """The entries by id, and the lines that are none."""
        entries: dict[str, Entry] = {}
        damaged = []
        for found in read_lines(content.removeprefix(BOM_UTF8), self.place):
            if isinstance(found, Entry):
                _put(entries, found)
            else:
                damaged.append(found)
        return entries, damaged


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


def _put(entries: dict[str, Entry], entry: Entry) -> None:
    if entry.id not in entries or entries[entry.id].state != "forgotten":
        entries[entry.id] = entry
