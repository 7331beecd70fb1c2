"""A text with a mark on each character that says how a reader sees it, and the result of reading those marks."""

import re
from dataclasses import dataclass
from enum import IntEnum

from bot.github.reading.characters import as_code, as_prose


class Look(IntEnum):
    """A later one wins over an earlier one."""

    PROSE = 0
    QUOTED = 1
    CODE = 2
    HIDDEN = 3


@dataclass(frozen=True)
class Reading:
    text: str  # The Markdown, less what a reader cannot see.
    own_words: str  # As long as `text`, with NUL for each character in code or in a quoting tag.
    images: tuple[str, ...]  # Addresses.
    links: tuple[str, ...]
    suggestions: tuple[str, ...]  # The contents of `suggestion` blocks.


class Page:
    def __init__(self, source: str) -> None:
        self.source = source
        self._marks: list[tuple[Look, int, int]] = []
        self._put: dict[int, str] = {}  # What stands in for the hidden stretch that begins here.
        # Each with its place, since it counts only if that turns out to be on show.
        self.images: list[tuple[int, str]] = []
        self.links: list[tuple[int, str]] = []
        self.suggestions: list[tuple[int, str]] = []

    def mark(self, look: Look, start: int, end: int) -> None:
        self._marks.append((look, start, end))

    def replace(self, start: int, end: int, text: str) -> None:
        """Keep the first character as an anchor, so that `text` vanishes if something around it is hidden."""
        self._put[start] = text
        self.mark(Look.HIDDEN, start + 1, end)

    def looks(self) -> bytearray:
        looks = bytearray(len(self.source))
        for look, start, end in sorted(self._marks):
            looks[start:end] = bytes([look]) * len(looks[start:end])
        return looks

    def reading(self) -> Reading:
        looks, letters = self.looks(), list(self.source)
        for at, put in self._put.items():
            letters[at] = put
        pieces = []
        for run in re.finditer(rb"\x00+|\x01+|\x02+", looks):
            look, piece = run[0][0], "".join(letters[run.start() : run.end()])
            piece = as_code(piece) if look == Look.CODE else as_prose(piece)
            pieces.append((piece, piece if look == Look.PROSE else re.sub(".", "\0", piece)))
        text, own = ("".join(each[side] for each in pieces) for side in (0, 1))
        start, end = len(own) - len(own.lstrip()), len(text.rstrip())

        def on_show(found: list[tuple[int, str]]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(each for at, each in found if looks[at] != Look.HIDDEN))

        return Reading(text[start:end], own[start:end], *map(on_show, (self.images, self.links, self.suggestions)))


def shown_address(address: str) -> str:
    """A reader can see where a link leads, but not a sentence that poses as its address."""
    return "".join(as_prose(address).split()[:1])
