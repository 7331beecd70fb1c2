"""markdown-it, with GitHub's additions to the syntax, a limit on its work, and the place of each thing in a line."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from markdown_it import MarkdownIt, rules_inline
from markdown_it.helpers import parseLinkLabel
from markdown_it.rules_block import StateBlock, reference
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

MAX_DEPTH = 32  # A list takes two levels.
MAX_STEPS = 100_000  # Far more than honest text of GitHub's largest size takes.
_FOOTNOTE = re.compile(r"\[\^([^\s\]]{1,100})\]")
# GitHub starts no code span in a bare address, nor with more than 80 backticks.
_ADDRESS = re.compile(r"(?:(?:(?<=\bhttp)|(?<=\bhttps))://|(?<=\bwww)\.)(?=\w)[^\s<]*", re.IGNORECASE)
_MANY_BACKTICKS = re.compile("`{81,}")

_InlineRule = Callable[[StateInline, bool], bool]


class TooIntricate(Exception):
    """The text is nested too deeply, or takes too long to parse."""


@dataclass(frozen=True)
class Span:
    """Something within a paragraph, a heading or a cell."""

    kind: str  # code_inline, html_inline, link_open, image, address or footnote
    start: int
    end: int
    address: str = ""  # For a footnote, its label.
    label_end: int = 0  # Of a link or an image: where its `]` is.


class Parse:
    """The parsing of one text. Each method may raise `TooIntricate`."""

    def __init__(self) -> None:
        self._env: dict[str, Any] = {"parse": self}
        self._steps = 0
        self.children: list[Token] = []
        self.spans: list[Span] = []
        self.links_end = 0  # No link starts at or after this index.

    def blocks(self, source: str) -> list[Token]:
        return _parser().block.parse(source, _parser(), self._env, []) or []

    def spans_in(self, content: str) -> list[Span]:
        self.children, self.spans = [], []
        self.links_end = content.rfind("]" if "references" in self._env else "](")
        _parser().inline.parse(content, _parser(), self._env, self.children)
        return sorted(self.spans, key=lambda span: span.start)

    def step(self, level: int, work: int) -> bool:
        """Count work. As a rule of the parser, this never matches."""
        self._steps += work
        if self._steps > MAX_STEPS or level >= MAX_DEPTH:
            raise TooIntricate
        return False


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_DEPTH + 4}).enable("table").disable(["emphasis", "entity"])
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # GitHub hides a bad link's address too.
    parser.normalizeLink = lambda url: url  # type: ignore[method-assign]
    parser.block.ruler.before("table", "limit", _limit_blocks, {"alt": ["paragraph", "reference", "blockquote"]})
    parser.block.ruler.before("reference", "footnote", _footnote, {"alt": ["paragraph", "reference"]})
    parser.block.ruler.at("reference", _definition)
    parser.inline.add_terminator_char(".")
    parser.inline.ruler.before("text", "limit", _limit_inline)
    parser.inline.ruler.after("text", "github", _github_inline)
    rules = {"backticks": rules_inline.backtick, "html_inline": rules_inline.html_inline, "link": rules_inline.link}
    for name, rule in (rules | {"image": rules_inline.image, "autolink": rules_inline.autolink}).items():
        parser.inline.ruler.at(name, _noting(rule))
    return parser


def _limit_blocks(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """A table makes tokens even for the cells that its rows leave out, so those count too."""
    return bool(state.env["parse"].step(state.level, MAX_STEPS if len(state.tokens) > MAX_STEPS else 1))


def _limit_inline(state: StateInline, silent: bool) -> bool:
    """Each open bracket has the text scanned once more."""
    return bool(state.env["parse"].step(state.level, 1 + state.level))


def _definition(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """A link's definition, as a token."""
    if not reference(state, line, end, silent):
        return False
    token = state.push("definition", "", 0)
    token.map, token.meta = [line, state.line], {"start": state.bMarks[line] + state.tShift[line]}
    return True


def _footnote(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """`[^label]:` holds the rest of its line and the indented blocks that follow, much as a list item does."""
    start = state.bMarks[line] + state.tShift[line]
    found = _FOOTNOTE.match(state.src, start)
    if not found or not state.src.startswith(":", found.end()) or state.is_code_block(line):
        return False
    if silent:
        return True
    body = state.skipSpaces(found.end() + 1)
    token = state.push("footnote_open", "", 1)
    token.map, token.meta = [line, end], {"label": found[1].casefold(), "start": start, "body": body}
    before = state.bMarks[line], state.tShift[line], state.sCount[line], state.blkIndent
    state.blkIndent += 4
    state.bMarks[line], state.tShift[line], state.sCount[line] = body, 0, state.blkIndent
    state.md.block.tokenize(state, line, end)
    state.bMarks[line], state.tShift[line], state.sCount[line], state.blkIndent = before
    token.map[1] = state.line = max(state.line, line + 1)
    state.push("footnote_close", "", -1)
    return True


def _github_inline(state: StateInline, silent: bool) -> bool:
    source, start, stop = state.src, state.pos, state.posMax
    if not silent and (note := _FOOTNOTE.match(source, start, stop)):
        _note(state, Span("footnote", start, note.end(), note[1].casefold()))
    address = None if silent or state.linkLevel else _ADDRESS.match(source, start, stop)
    if address and source[start] == ":":
        scheme = "https" if source[start - 1] in "sS" else "http"
        _note(state, Span("address", start, address.end(), scheme + address[0].rstrip("?!.,:;*_~'\")")))
    if found := address or _MANY_BACKTICKS.match(source, start, stop):
        state.pos = found.end()
    return bool(found)


def _noting(rule: _InlineRule) -> _InlineRule:
    """Tokens do not say where in the text they came from, so note that as the rule makes them."""

    def noting(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        if state.src[start] in "![" and start >= state.env["parse"].links_end:
            return False  # The open brackets of a pasted log would count as nesting.
        if not rule(state, silent):
            return False
        if token := next((each for each in state.tokens[count:] if each.type != "text"), None):
            address = str(token.attrs.get("href") or token.attrs.get("src") or "")
            kind = "address" if token.markup == "autolink" else token.type
            label_end = parseLinkLabel(state, start + (kind == "image")) if kind in ("link_open", "image") else 0
            _note(state, Span(kind, start, state.pos, address, label_end))
        return True

    return noting


def _note(state: StateInline, span: Span) -> None:
    parse = state.env["parse"]
    if state.tokens is parse.children:  # Otherwise it is in an image's description, which is parsed apart.
        parse.spans.append(span)
