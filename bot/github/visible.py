"""What a maintainer saw of a piece of Markdown. What they could not see is no part of what they asked for."""

import re
import unicodedata
from collections.abc import Iterator

_FENCE = re.compile(r"(?P<indent>[ \t]*(?:(?:[-+*]|\d+[.)])[ \t]+)?)(?P<mark>`{3,}(?=[^`]*$)|~{3,})")
_LINK_DEFINITION_AS_COMMENT = re.compile(r" {0,3}\[[^\]]+\]:[ \t]*(#|<>)([ \t]|$)")
_BLANK_LETTERS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0000-\U000e0fff]"
)


def visible_text(markdown: str) -> str:
    return "\n".join(line for line, _ in visible_lines(markdown)).strip()


def visible_lines(markdown: str) -> Iterator[tuple[str, bool]]:
    """Each line without hidden comments and invisible characters, and whether it is in a fenced code block.

    A comment in a code block is on show, so it stays. But raw HTML and indented fences change where GitHub ends
    a block, so after either of them every comment goes.
    """
    lines = re.split(r"\r\n?|\n", markdown)
    last_close = max((number for number, line in enumerate(lines) if "-->" in line), default=-1)
    fence, in_comment, fences_are_plain = "", False, True
    for number, line in enumerate(lines):
        in_code = bool(fence)
        if fence and _closes(fence, line):
            fence = ""
            fences_are_plain &= line.startswith(("`", "~"))
        elif not fence and not in_comment and (opening := _FENCE.match(line)):
            fence, in_code = " " * len(opening["indent"].expandtabs(4)) + opening["mark"], True
            fences_are_plain &= not opening["indent"]
        if not (in_code and fences_are_plain):
            line, in_comment = _without_comments(line, in_comment, closes_later=number < last_close)
            fences_are_plain &= not re.search(r"^\s*<", line)
            line = "" if _LINK_DEFINITION_AS_COMMENT.match(line) else line
        yield _without_invisible_characters(line), in_code


def _closes(fence: str, line: str) -> bool:
    """`fence` is the opening mark, with its indentation."""
    mark, deepest = fence.lstrip(), fence.count(" ") + 3
    return bool(re.fullmatch(rf" {{0,{deepest}}}{mark}+ *", line.expandtabs(4)))


def _without_comments(line: str, in_comment: bool, *, closes_later: bool) -> tuple[str, bool]:
    kept, position = "", 0
    while True:
        if in_comment:
            end = line.find("-->", position)
            if end < 0:
                return kept, True
            position = end + len("-->")
        start = line.find("<!--", position)
        if start < 0:
            return kept + line[position:], False
        kept += line[position:start]
        # With no end, it hides the rest only where it opens a block: first on its line, after any list or quote marks.
        if not closes_later and line.find("-->", start) < 0 and re.search(r"[A-Za-z`]", kept) and "<" not in kept:
            return kept + line[start:], False
        position, in_comment = start + len("<!"), True


def _without_invisible_characters(line: str) -> str:
    shown = (
        letter for letter in line if letter == "\t" or unicodedata.category(letter) not in ("Cc", "Cf", "Co", "Cs")
    )
    return _BLANK_LETTERS.sub("", "".join(shown))
