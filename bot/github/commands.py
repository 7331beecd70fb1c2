"""Commands as people type them: in any letter case, on any line, but never in a quote or in code."""

import re
from dataclasses import dataclass

from bot.github.visible import visible_lines

PREFIX = "/miracle"
VERBS = ("fix", "plan", "verify", "approve", "help")
_COMMAND = re.compile(rf"\s*{PREFIX}:?(?:\s+(?P<verb>\S+?)[.,:;!?]*)?(?:\s+|$)", re.IGNORECASE)
_QUOTING_TAG = re.compile(r"<(/?)(?:blockquote|pre|code)\b", re.IGNORECASE)
_CODE_SPAN = re.compile(r"`[^`]*`")


@dataclass(frozen=True)
class Command:
    verb: str  # Possibly none of VERBS.
    words: str = ""  # All the rest of the comment.


def parse_command(comment: str) -> Command | None:
    """The comment's first command."""
    lines = list(visible_lines(comment))
    open_tags, in_paragraph = 0, False
    for number, (line, in_fence) in enumerate(lines):
        if in_fence or (not in_paragraph and line.expandtabs(4).startswith("    ")):
            in_paragraph = False
            continue
        if not open_tags and (found := _COMMAND.match(line)):
            others = [other for other, _ in lines]
            others[number] = line[found.end() :]
            return Command((found["verb"] or "help").lower(), "\n".join(others).strip())
        for closing in _QUOTING_TAG.findall(_CODE_SPAN.sub("", line)):
            open_tags = max(0, open_tags + (-1 if closing else 1))
        in_paragraph = bool(line.strip()) and not line.lstrip().startswith(("#", ">"))
    return None
