"""Marks what HTML in Markdown hides: comments, attributes, and the tags that GitHub removes."""

import html
import re
from collections.abc import Callable

from bot.github.reading.page import Look, Page, shown_address

_AS_TEXT = "title|textarea|style|xmp|iframe|noembed|noframes|script|plaintext"  # GitHub shows these tags as typed.
_KEPT = re.compile(
    "h[1-6]|a|b|i|p|q|s|br|em|hr|tt|dl|dt|dd|ol|ul|li|td|th|tr|div|del|ins|img|kbd|pre|sub|sup|var|code|samp|span|"
    "table|thead|tbody|tfoot|strong|strike|details|summary|blockquote"
)
_CONTENT = {"blockquote": Look.QUOTED, "pre": Look.CODE, "code": Look.CODE}
_NO_CONTENT = ("svg", "math", "noscript", "template", "rp", "video")
# As a browser reads them, which is more loosely than Markdown does.
_MARKUP = re.compile(
    r"<!--(?:-?>|.*?--!?>|(?P<open_comment>.*))"
    r"|<(?:[!?]|/(?![a-z]))[^>]*>?"
    rf"|<(?P<closes>/?)(?!(?:{_AS_TEXT})[\s/>])(?P<name>[a-z][^\s/>]*)"
    r"""(?P<attributes>(?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+'|(?P<open_quote>["'].*)|[^\s>]*+))*+)>?""",
    re.IGNORECASE | re.DOTALL | re.ASCII,
)
_ATTRIBUTE = re.compile(r"""([^\s=/]++)(?:\s*+=\s*+(?:"([^"]*)"|'([^']*)'|(\S*)))?""")
_TYPE_ARGUMENT = re.compile(r"(?<=\w)<\w{1,20}>")  # As in List<String>. One word is too little to give an order.


class RawHtml:
    """Takes the pieces of HTML in order, because a comment or an element may span several."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self._comment_at: int | None = None
        self._open: dict[str, list[int]] = {}

    def read(self, content: str, start: int, end: int, place: Callable[[int], int]) -> None:
        """`place` turns an index of `content` into one of the page."""
        if self._comment_at is not None:
            start = content.find("-->", start, end) + len("-->")
            if start < len("-->"):
                return
            self._page.mark(Look.HIDDEN, self._comment_at, place(start - 1) + 1)
            self._comment_at = None
        for found in _MARKUP.finditer(content, start, end):
            first, after = place(found.start()), place(found.start() + len(found[0].rstrip()) - 1) + 1
            if found["open_comment"] is not None:
                self._comment_at = first
            elif found["open_quote"] is not None:
                self._page.mark(Look.HIDDEN, first, len(self._page.source))
            elif found["name"]:
                self._tag(found, first, after)
            else:
                self._page.mark(Look.HIDDEN, first, after)

    def finish(self) -> None:
        end = len(self._page.source)
        if self._comment_at is not None:
            self._page.mark(Look.HIDDEN, self._comment_at, end)
        for name, look in _CONTENT.items():
            for start in self._open.get(name, [])[:1]:
                self._page.mark(look, start, end)

    def _tag(self, found: re.Match[str], start: int, end: int) -> None:
        page, name, opened = self._page, found["name"].lower(), self._open.setdefault(found["name"].lower(), [])
        if not found["closes"]:
            opened.append(start)
        elif opened:
            page.mark(Look.HIDDEN if name in _NO_CONTENT else _CONTENT.get(name, Look.PROSE), opened.pop(), end)
        wanted = "" if found["closes"] else {"img": "src", "a": "href"}.get(name, "")
        values = ("".join(value) for key, *value in _ATTRIBUTE.findall(found["attributes"]) if key.lower() == wanted)
        if address := shown_address(html.unescape(next(values, ""))):
            (page.images if name == "img" else page.links).append((start, address))
            page.replace(start, end, f'<{name} {wanted}="{address}">')
        elif _KEPT.fullmatch(name):
            page.replace(start, end, f"<{found['closes']}{found['name']}>")
        elif not _TYPE_ARGUMENT.match(page.source, start):
            page.mark(Look.HIDDEN, start, end)
