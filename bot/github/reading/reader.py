"""Walks the parser's tokens, and marks in the source what is code and what is hidden. The rest stays as typed."""

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache

from markdown_it.token import Token

from bot.github.reading.characters import as_prose
from bot.github.reading.page import Look, Page, Reading, shown_address
from bot.github.reading.parser import Parse, Span, TooIntricate
from bot.github.reading.raw_html import RawHtml

LEFT_OUT = "[The rest is left out: its Markdown is too intricate to tell what a reader sees of it.]"
_WORD = re.compile(r"[^\s|]+")
_LANGUAGE = re.compile(r"(`+|~+)[ \t]*\S{0,40}")  # The rest of a fence's first line is not shown.
_END_OF_CELL = re.compile(r"(?<!\\)\|")


@lru_cache(maxsize=256)
def read(markdown: str) -> Reading:
    return _Marker(re.sub(r"\r\n?", "\n", markdown.removeprefix("\ufeff"))).read()


class _Marker:
    def __init__(self, source: str) -> None:
        self._source, self._page, self._parse = source, Page(source), Parse()
        self._html = RawHtml(self._page)
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", source)), len(source)]
        self._cursor = 0  # Where the latest content ended in the source.
        self._given: set[str] = set()  # Addresses that were put in place of a reference.
        self._footnotes: list[tuple[str, int, int]] = []
        self._cited: list[tuple[str, int]] = []

    def read(self) -> Reading:
        start = 0
        try:
            for token in self._parse.blocks(self._source):
                start, end = (self._line_starts[line] for line in token.map or (0, 0))
                self._block(token, start, end)
        except TooIntricate:
            self._page.replace(start, len(self._source), LEFT_OUT)
        self._html.finish()
        self._hide_uncited_footnotes()
        return self._page.reading()

    def _block(self, token: Token, start: int, end: int) -> None:
        page, source = self._page, self._source
        if token.type == "inline" and token.content:
            place = self._align(token.content, start)
            for span in self._parse.spans_in(token.content):
                self._span(span, token.content, place)
        elif token.type == "html_block":
            self._html.read(token.content, 0, len(token.content), self._align(token.content, start))
        elif token.type == "code_block":
            page.mark(Look.CODE, start, end)
        elif token.type == "fence":
            self._fence(token, start, end)
        elif token.type == "definition":
            page.mark(Look.HIDDEN, token.meta["start"], end)
        elif token.type == "footnote_open":
            self._footnotes.append((token.meta["label"], token.meta["start"], end))
            self._cursor = token.meta["body"]
        elif token.type == "tr_open":
            self._cursor = max(self._cursor, start)
        elif token.type == "tr_close":
            line_end = self._line_end(self._cursor)
            last = _END_OF_CELL.search(source, self._cursor, line_end)
            if last and _WORD.search(source, last.end(), line_end):  # More cells than the table has columns.
                page.mark(Look.HIDDEN, last.end(), line_end)

    def _fence(self, token: Token, start: int, end: int) -> None:
        opening = self._source.index(token.markup, max(start, self._cursor))
        language = _LANGUAGE.match(self._source, opening)
        assert language
        self._page.mark(Look.CODE, opening, end)
        self._page.mark(Look.HIDDEN, language.end(), self._line_end(opening))
        if token.info.split()[:1] == ["suggestion"]:
            self._page.suggestions.append((opening, token.content))

    def _span(self, span: Span, content: str, place: Callable[[int], int]) -> None:
        page, start, end = self._page, place(span.start), place(span.end - 1) + 1
        address = shown_address(span.address)
        if span.kind == "code_inline":
            page.mark(Look.CODE, start, end)
        elif span.kind == "html_inline":
            self._html.read(content, span.start, span.end, place)
        elif span.kind == "footnote":
            self._cited.append((span.address, start))
        elif span.kind == "address":
            page.links.append((start, address))
        elif span.kind == "image":  # Its description shows only if it fails to load.
            page.images += [(start, address)] if address else []
            page.replace(start, end, f"![image]{self._target(address)}")
        elif not as_prose(content[span.start + 1 : span.label_end]).strip():
            page.mark(Look.HIDDEN, start, end)
        else:
            page.links.append((start, address))
            if content[span.label_end : span.end] != f"]({address})":
                page.replace(place(span.label_end), end, f"]{self._target(address)}")

    def _target(self, address: str) -> str:
        """Give an address once. Many references to a long one would multiply the text."""
        is_new = address not in self._given
        self._given.add(address)
        return f"({address})" if is_new else ""

    def _hide_uncited_footnotes(self) -> None:
        looks = self._page.looks()
        for _, start, end in self._footnotes:  # A footnote cannot put itself on show.
            looks[start:end] = bytes([Look.HIDDEN]) * (end - start)
        cited = {label for label, at in self._cited if looks[at] != Look.HIDDEN}
        for label, start, end in self._footnotes:
            if label not in cited:
                self._page.mark(Look.HIDDEN, start, end)
            cited.discard(label)  # Nor is a second one with the same label shown.

    def _align(self, content: str, start: int) -> Callable[[int], int]:
        """Return a function from an index of a block's content to one of the source.

        The parser takes away only indentation, the marks of lists, quotes and headings, and the escapes of `|`.
        """
        self._cursor = max(self._cursor, start)
        in_content, in_source = [0], [self._cursor]
        for word in _WORD.finditer(content):
            in_content.append(word.start())
            in_source.append(self._source.index(word[0], self._cursor))
            self._cursor = in_source[-1] + len(word[0])

        def place(index: int) -> int:
            word = bisect_right(in_content, index) - 1
            return in_source[word] + index - in_content[word]

        return place

    def _line_end(self, position: int) -> int:
        end = self._source.find("\n", position)
        return len(self._source) if end < 0 else end
