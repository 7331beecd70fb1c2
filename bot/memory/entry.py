"""A lesson as a line of JSON, of which only the head is read until the lesson is wanted.

Parsing ten thousand lessons in full, or even copying their parts, would take longer than all the rest of recall.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Self

from pydantic import ValidationError

from bot.core.errors import SetupError
from bot.core.lesson import Lesson

_FIELDS = ("id", "kind", "state", "learned", "signatures", "terms", "embedded_by")
_HEAD_PATTERN = r'\{"format":1' + "".join(f',"{name}":"(TEXT)"' for name in _FIELDS) + ',"vector":"'
_HEAD = re.compile(_HEAD_PATTERN.replace("TEXT", '[^"]*+').encode())
_ESCAPED_HEAD = re.compile(_HEAD_PATTERN.replace("TEXT", r'(?:[^"\\]++|\\.)*+').encode())  # Slower, and rarely needed.


class NewerFormat(SetupError):
    def __init__(self, place: str, version: object) -> None:
        super().__init__(f"The lessons in {place} were written by a newer Miracle (format {version}). Upgrade Miracle.")


def _field(name: str) -> property:
    group = _FIELDS.index(name) + 1
    return property(lambda entry: entry._head[group].decode(errors="replace"))


class Entry:
    """A view of one line. It copies nothing until it is asked."""

    __slots__ = ("_head", "id", "state")

    kind = _field("kind")
    learned = _field("learned")
    signatures = _field("signatures")
    terms = _field("terms")
    embedded_by = _field("embedded_by")

    def __init__(self, head: re.Match[bytes]) -> None:
        self._head = head
        self.id, self.state = head[1].decode(errors="replace"), head[3].decode(errors="replace")

    @classmethod
    def of(cls, lesson: Lesson) -> Self:
        first = {name: getattr(lesson, name) for name in ("format", *_FIELDS, "vector")}
        line = json.dumps(first | lesson.model_dump(exclude_defaults=True), ensure_ascii=False, separators=(",", ":"))
        head = _ESCAPED_HEAD.match(line.encode(errors="replace"))
        assert head
        return cls(head)

    @classmethod
    def read(cls, line: str | bytes, place: str) -> Self | None:
        """From JSON in any layout. None if it is no lesson."""
        with suppress(ValidationError):
            return cls.of(Lesson.model_validate_json(line))
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            if (version := json.loads(line)["format"]) > 1:
                raise NewerFormat(place, version)
        return None

    @property
    def is_live(self) -> bool:
        return self.state in ("kept", "open")

    @property
    def line(self) -> bytes:
        return self._head.string[self._head.pos : self._head.endpos]

    @property
    def vector(self) -> bytes:
        content, start = self._head.string, self._head.end()
        return content[start : max(content.find(b'"', start, self._head.endpos), start)]

    def lesson(self) -> Lesson | None:
        """None if the rest of the line is damaged."""
        with suppress(ValidationError):
            return Lesson.model_validate_json(self.line)
        return None


def read_lines(content: bytes, place: str) -> Iterator[Entry | bytes]:
    """Each line's entry, or the line itself if it is no lesson."""
    start = 0
    while start < len(content):
        end = content.find(b"\n", start)
        if end < 0:
            end = len(content)
        if head := _HEAD.match(content, start, end):
            yield Entry(head)
        elif line := content[start:end].strip():
            yield Entry.read(line, place) or line
        start = end + 1
