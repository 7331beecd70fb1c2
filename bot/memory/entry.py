"""A lesson as a line of JSON, of which only the head is read until the lesson is wanted.

Parsing ten thousand lessons in full would take longer than all the rest of recall.
"""

import json
import re
from contextlib import suppress
from typing import NamedTuple, Self

from pydantic import ValidationError

from bot.errors import SetupError
from bot.lesson import Lesson


class NewerFormat(SetupError):
    def __init__(self, place: str, version: object) -> None:
        super().__init__(f"The lessons in {place} were written by a newer Miracle (format {version}). Upgrade Miracle.")


class Entry(NamedTuple):
    id: str
    kind: str
    state: str
    learned: str
    signatures: str
    terms: str
    embedded_by: str
    vector: str
    line: str

    @classmethod
    def of(cls, lesson: Lesson) -> Self:
        head = {name: getattr(lesson, name) for name in _HEAD_FIELDS}
        fields = {"format": lesson.format} | head | lesson.model_dump(exclude_defaults=True)
        return cls(**head, line=json.dumps(fields, ensure_ascii=False, separators=(",", ":")))

    @classmethod
    def read(cls, line: str, place: str) -> Self | None:
        """None if the line is no lesson."""
        if head := _HEAD.match(line):
            return cls._make(head.groups())
        with suppress(ValidationError):
            return cls.of(Lesson.model_validate_json(line))
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            if (version := json.loads(line)["format"]) > 1:
                raise NewerFormat(place, version)
        return None

    @property
    def is_live(self) -> bool:
        return self.state in ("kept", "open")

    def lesson(self) -> Lesson | None:
        """None if the rest of the line is damaged."""
        with suppress(ValidationError):
            return Lesson.model_validate_json(self.line)
        return None


_HEAD_FIELDS = Entry._fields[:-1]
_HEAD_PATTERN = r'\{"format":1' + "".join(f',"{name}":"([^"]*+)"' for name in _HEAD_FIELDS)
_HEAD = re.compile(rf"^(?={_HEAD_PATTERN})(.*)", re.MULTILINE)


def read_as_written(text: str) -> dict[str, Entry] | None:
    """All lines at one stroke. None unless each is as Miracle writes it, with an id of its own."""
    entries = {row[0]: tuple.__new__(Entry, row) for row in _HEAD.findall(text)}
    return entries if len(entries) == text.count("\n") and text.endswith("}\n") else None
