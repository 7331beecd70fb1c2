"""Finds the `/miracle` command in a comment. The parser is imported late, since most events are skipped without it."""

import re
from dataclasses import dataclass

PREFIX = "/miracle"
VERBS = ("fix", "plan", "verify", "approve", "help")
_START = re.compile(rf"^[^\S\n]*{PREFIX}:?(?!\S)", re.IGNORECASE | re.MULTILINE)
_COMMAND = re.compile(rf"\s*{PREFIX}:?(?:\s+(?P<verb>\S*[^\s.,:;!?]|\S)[.,:;!?]*)?(?:\s+|$)", re.IGNORECASE)
_BASE_OPTION = re.compile(r"(?:--|—)base(?:[=\s]\s*|$)(?P<branch>\S*)", re.IGNORECASE)  # Phones make a dash of `--`.


@dataclass(frozen=True)
class Command:
    verb: str  # As typed, so it may not be in VERBS.
    words: str = ""  # The rest of the comment.
    base: str | None = None  # What follows `--base`. Empty if nothing does.


def parse_command(comment: str) -> Command | None:
    """Return the comment's first command. It must start a line, in any letter case, outside quotes and code."""
    if PREFIX not in comment.lower():
        return None
    from bot.github.reading.reader import read

    reading = read(comment)
    if not (start := _START.search(reading.own_words)):
        return None
    before, line = reading.text[: start.start()], reading.text[start.start() :].partition("\n")[0]
    found = _COMMAND.match(line)
    assert found
    option = _BASE_OPTION.match(line, found.end())
    base = option["branch"].strip("`'\"“”.,:;") if option else None
    words = before + reading.text[start.start() + (option or found).end() :]
    return Command((found["verb"] or "help").lower(), words.strip(), base)


def visible_text(markdown: str) -> str:
    from bot.github.reading.reader import read

    return read(markdown).text
