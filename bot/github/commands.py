"""Reads comments as a person sees them: their visible text, and the `/miracle` command in it.

Text that a maintainer could not see is no part of what they asked for.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

PREFIX = "/miracle"
VERBS = ("fix", "plan", "verify", "approve", "help")
_COMMAND = re.compile(rf"\s*{PREFIX}:?(?:\s+(?P<verb>\S+?)[.,:;!?]*)?(?:\s+|$)", re.IGNORECASE)
_BASE_OPTION = re.compile(r"(?:--|—)base(?:[=\s]\s*|$)(?P<branch>\S*)", re.IGNORECASE)  # Phones make a dash of `--`.
_QUOTING_TAG = re.compile(r"<(/?)(?:blockquote|pre|code)\b", re.IGNORECASE)
_CODE_SPAN = re.compile(r"`[^`]*`")
_FENCE = re.compile(r"(?P<indent>[ \t]*(?:(?:[-+*]|\d+[.)])[ \t]+)?)(?P<mark>`{3,}(?=[^`]*$)|~{3,})")
_LINK_DEFINITION_AS_COMMENT = re.compile(r" {0,3}\[[^\]]+\]:[ \t]*(#|<>)([ \t]|$)")
_UNPRINTED = ("Cc", "Cf", "Co", "Cs")  # Unicode's categories for controls, formats, private use and surrogates.
_BLANK_LETTERS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0000-\U000e0fff]"
)


@dataclass(frozen=True)
class Command:
    verb: str  # As typed, so it may not be in VERBS.
    words: str = ""  # The rest of the comment.
    base: str | None = None  # What follows `--base`. Empty if nothing does.


def parse_command(comment: str) -> Command | None:
    """Return the comment's first command. It must start a line, in any letter case, outside quotes and code."""
    lines = list(_visible_lines(comment))
    open_tags, in_paragraph = 0, False
    for number, (line, in_fence) in enumerate(lines):
        if in_fence or (not in_paragraph and line.expandtabs(4).startswith("    ")):
            in_paragraph = False
            continue
        if not open_tags and (found := _COMMAND.match(line)):
            others = [other for other, _ in lines]
            option = _BASE_OPTION.match(line, found.end())
            others[number] = line[(option or found).end() :]
            base = option["branch"].strip("`'\"“”.,:;") if option else None
            return Command((found["verb"] or "help").lower(), "\n".join(others).strip(), base)
        for closing in _QUOTING_TAG.findall(_CODE_SPAN.sub("", line)):
            open_tags = max(0, open_tags + (-1 if closing else 1))
        in_paragraph = bool(line.strip()) and not line.lstrip().startswith(("#", ">"))
    return None


def visible_text(markdown: str) -> str:
    return "\n".join(line for line, _ in _visible_lines(markdown)).strip()


def _visible_lines(markdown: str) -> Iterator[tuple[str, bool]]:
    """Yield each line without HTML comments and invisible characters, and whether it is in a fenced code block.

    An HTML comment in a code block is visible, so it stays. But raw HTML and indented fences change where GitHub
    ends a block, so after either of them every HTML comment is removed.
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
        # An unclosed comment hides the rest only if it is first on its line, after any list or quote marks.
        if not closes_later and line.find("-->", start) < 0 and re.search(r"[A-Za-z`]", kept) and "<" not in kept:
            return kept + line[start:], False
        position, in_comment = start + len("<!"), True


def _without_invisible_characters(line: str) -> str:
    shown = (letter for letter in line if letter == "\t" or unicodedata.category(letter) not in _UNPRINTED)
    return _BLANK_LETTERS.sub("", "".join(shown))
