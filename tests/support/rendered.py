"""Markdown as a reader would get it."""

import re
from html.parser import HTMLParser

from hypothesis import strategies as st
from markdown_it import MarkdownIt

HOSTILE_PIECES = [
    *("@octocat", "&#64;octocat", "Fixes #77", "closes o/r#77", "GH-77", "https://example.com/o/r/issues/77"),
    *("![x](http://example.com/x.png)", "<img src=x>", "[x]: y", "www.example.com", "</details>", "<!-- miracle -->"),
    *("## ✅ Proven", "===", "---", "**bold**", "_a_", "```", "~~~", "`", "``", "\\", "|", "> ", "- ", "1. ", "    "),
    *("\n", "\n\n", "\r", "\u2028", "\x1b[31m", "\udcff", "::error::x", "##[error]", " ", "a"),
]
hostile_text = st.lists(st.sampled_from(HOSTILE_PIECES), max_size=10).map("".join)
_LIVE = re.compile(r"@\w|#\d|GH-\d|://|www\.")


class Rendered(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.text, self.prose, self._in_code = [], "", "", 0
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))

    @property
    def live(self):
        """What GitHub would turn into a mention, a reference or a link."""
        return _LIVE.findall(self.prose)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self._in_code += tag == "code"

    def handle_endtag(self, tag):
        self.tags.append(f"/{tag}")
        self._in_code -= tag == "code"

    def handle_data(self, data):
        self.text += data
        self.prose += " " if self._in_code else data

    def handle_comment(self, data):
        self.tags.append("comment")
