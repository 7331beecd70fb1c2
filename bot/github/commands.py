"""Finds the `/miracle` command in a comment. The parser is imported late, since most events are skipped without it."""

import re
from dataclasses import dataclass

PREFIX = "/miracle"
VERBS = ("fix", "plan", "verify", "approve", "help")
_START = re.compile(rf"^[^\S\n]*{PREFIX}:?(?!\S)", re.IGNORECASE | re.MULTILINE)
_COMMAND = re.compile(rf"\s*{PREFIX}:?(?:\s+(?P<verb>\S*[^\s.,:;!?]|\S)[.,:;!?]*)?(?:\s+|$)", re.IGNORECASE)
# Phones make a dash of `--`.
_BASE_OPTION = re.compile(r"(?<!\S)(?:--|—)base(?:[=\s]\s*|$)(?P<branch>\S*)", re.IGNORECASE)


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
    options = _BASE_OPTION.finditer(line, found.end())
    # It comes first, or last and outside code. Elsewhere it is a word of the request.
    option = next((each for each in options if each.start() == found.end() or _ends(line, each)), None)
    base = option["branch"].strip("`'\"“”.,:;") if option else None
    rest = line[found.end() : option.start()] + line[option.end() :] if option else line[found.end() :]
    words = before + rest + reading.text[start.start() + len(line) :]
    return Command((found["verb"] or "help").lower(), words.strip(), base)


def _ends(line: str, option: re.Match[str]) -> bool:
    return not line[option.end() :].strip() and line.count("`", 0, option.start()) % 2 == 0


def visible_text(markdown: str) -> str:
    from bot.github.reading.reader import read

    return read(markdown).text
