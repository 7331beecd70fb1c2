"""Lessons: what a run has learned and later runs can recall."""

from typing import Literal

from pydantic import BaseModel

LessonKind = Literal["failure", "files", "flaky", "review"]


class Setback(BaseModel, frozen=True):
    """A failed attempt, as the reflector explained it. It becomes a lesson if the run ends `proven`."""

    test: str
    message: str
    cause: str
    cure: str


class Note(BaseModel, frozen=True):
    """The part of a lesson that people and the model see."""

    id: str  # A hash of where it was learned, so learning it again gives the same id.
    kind: LessonKind
    text: str = ""
    source: str = ""


class Lesson(Note, frozen=True):
    format: Literal[1] = 1
    # `open` and `closed` are the states of its pull request. Of a forgotten lesson only the id and kind stay.
    state: Literal["kept", "open", "closed", "forgotten"] = "kept"
    learned: str = ""  # In UTC, which sorts as text.
    files: tuple[str, ...] = ()  # The lesson is no longer used when all of these are gone.
    files_are_new: bool = False  # If so, they may be absent while the pull request is open.
    pull: int | None = None
    pull_read: str = ""  # The pull request's time of change when its reviews were last read.

    # For searching.
    cue: str = ""  # The failure or the issue that it came from.
    signatures: str = ""  # These two are words with spaces between them.
    terms: str = ""
    embedded_by: str = ""
    vector: str = ""  # Base64 of one signed byte for each dimension.

    @property
    def is_shared(self) -> bool:
        """Whether it comes from another repository. Its id then starts with that repository's name."""
        return ":" in self.id

    def note(self) -> Note:
        return Note(id=self.id, kind=self.kind, text=self.text, source=self.source)

    def forgotten(self) -> "Lesson":
        return Lesson(id=self.id, kind=self.kind, state="forgotten")
