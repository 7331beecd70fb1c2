"""What one run leaves for the next, as plain data."""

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

    id: str  # Derived from where it was learned, so that learning it again gives the same one.
    kind: LessonKind
    text: str = ""
    source: str = ""


class Lesson(Note, frozen=True):
    format: Literal[1] = 1
    # `open` and `closed` are the states of its pull request. Of a forgotten lesson only the id and kind stay.
    state: Literal["kept", "open", "closed", "forgotten"] = "kept"
    learned: str = ""  # In UTC, which sorts as text.
    files: tuple[str, ...] = ()  # It fades when all of these are gone,
    files_are_new: bool = False  # but not while its open pull request is still to bring them.
    pull: int | None = None
    pull_read: str = ""  # The pull request's time of change when its reviews were last read.

    # What it is found by.
    cue: str = ""  # The failure or the issue that it came from.
    signatures: str = ""  # These two are words with spaces between them.
    terms: str = ""
    embedded_by: str = ""
    vector: str = ""  # Base64 of one signed byte for each dimension.

    @property
    def is_shared(self) -> bool:
        """Whether it is another repository's, whose name then begins its id."""
        return ":" in self.id

    def note(self) -> Note:
        return Note(id=self.id, kind=self.kind, text=self.text, source=self.source)

    def forgotten(self) -> "Lesson":
        return Lesson(id=self.id, kind=self.kind, state="forgotten")
