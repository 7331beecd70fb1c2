"""A file cut into the pieces that a person would read or change: functions, constants and what lies between."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from bot.languages import syntax_of
from bot.locate.files import is_code
from bot.syntax.base import PLAIN_BLOCK_LINES, Block

__all__ = ["Block", "Source", "definitions"]

_TEST_CALL = re.compile(r"""\s*(?:it|test)(?:\.\w+)?[( ]\s*['"`]([^'"`]*)""")
_LEADS_IN = ("@", "#", "//", "/*", "*")
_TYPE = re.compile(r"\b(class|module|interface|trait|impl|object|namespace)\b")
_CONSTANT = re.compile(r"\s*(?:[a-z][\w<>]* )*(?:[A-Z]\w* )?(_?[A-Z][A-Z\d_]+)\b[^=(]*= ")


@dataclass(frozen=True)
class Source:
    path: str
    content: bytes

    @cached_property
    def lines(self) -> list[str]:
        return [line.decode("utf-8-sig", errors="replace") for line in self.content.splitlines()]

    @cached_property
    def blocks(self) -> list[Block]:
        parsed = syntax_of(self.path).split_into_blocks(self.path, self.content)
        return _guessed_blocks(self) if parsed is None else parsed

    def text(self, numbers: Sequence[int]) -> str:
        return "\n".join(self.lines[number - 1] for number in numbers)


def definitions(path: str, content: bytes) -> list[tuple[str, int]]:
    """Return each name that a file defines, with the offset of its line."""
    matches = syntax_of(path).definition.finditer(b"\n" + content)
    return [(match[match.lastindex or 0].decode(), match.start()) for match in matches]


def _guessed_blocks(source: Source) -> list[Block]:
    """Cut a file at its definitions. The comments and annotations above a definition belong to its block."""
    starts = {1: ""}
    for number, name in _named_lines(source):
        while number > 1 and source.lines[number - 2].lstrip().startswith(_LEADS_IN) and number - 1 not in starts:
            number -= 1
        starts[number] = name
    if len(starts) == 1:
        starts = dict.fromkeys(range(1, len(source.lines) + 1, PLAIN_BLOCK_LINES), starts[1])
    spans = (range(start, end) for start, end in pairwise([*sorted(starts), len(source.lines) + 1]) if start < end)
    return [Block(lines, starts[lines.start], is_constant=starts[lines.start].isupper()) for lines in spans]


def _named_lines(source: Source) -> Iterator[tuple[int, str]]:
    """Yield the line and the name of each definition, except those inside a function."""
    if not is_code(source.path):
        return
    names, number, previous = {}, 1, 0
    content = b"\n".join(source.content.splitlines())
    for name, offset in definitions(source.path, content):
        number, previous = number + content.count(b"\n", previous, offset), offset
        names[number] = name
    function_indent = None
    for number, line in enumerate(source.lines, 1):
        indent = len(line) - len(line.lstrip())
        if function_indent is not None and line.strip() and indent <= function_indent and line.strip()[0] not in "){":
            function_indent = None
        name = match[1] if (match := _TEST_CALL.match(line) or _CONSTANT.match(line)) else names.get(number, "")
        if name and function_indent is None:
            function_indent = None if _TYPE.search(line.partition("(")[0]) else indent
            yield number, name
