"""Replacing one piece of a text, forgiving line ends and indentation but never guessing."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

from bot.agent.calls import Refusal

_SHOWN_MATCHES = 5
_LONGEST_LINE = 400


def split_lines(text: str) -> list[str]:
    """Lines with their ends, as git counts them: `str.splitlines` also breaks at form feeds and the like."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def numbered(lines: Iterable[str], first: int) -> str:
    shown = (line.rstrip("\r\n") for line in lines)
    cut = (line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}[… line cut]" for line in shown)
    return "\n".join(f"{number}|{line}" for number, line in enumerate(cut, first))


def with_line_ends_of(model: str, text: str) -> str:
    crlf = model.count("\r\n") * 2 > model.count("\n")
    return re.sub(r"\r?\n", "\r\n" if crlf else "\n", text) if "\n" in model else text


def replacements(text: str, old: str, new: str) -> list[str]:
    """The text with `old` replaced, once for each way that `new` may be meant to be indented, the likeliest first."""
    if not old.strip():
        raise Refusal("`old` is empty. Quote the text to replace, or use write with append.")
    literal = r"\r?\n".join(map(re.escape, re.split(r"\r?\n", old)))
    spans = [match.span(1) for match in re.finditer(rf"(?<!\r(?=\n))(?=({literal}))", text)]
    if len(spans) > 1:
        raise _ambiguous(text, [text.count("\n", 0, start) for start, _ in spans[:_SHOWN_MATCHES]], len(spans))
    if not spans:
        return [_replace_lines(text, old, new)]
    [(start, end)] = spans
    margin = text[text.rfind("\n", 0, start) + 1 : start]
    readings = [new, _shifted(new, "", margin).removeprefix(margin)] if margin.isspace() else [new]
    if old[0] in " \t" and "\n" not in old.rstrip():
        readings.reverse()  # `old` has only part of its line's indentation, so `new` lacks the rest too.
    return [_spliced(text, start, end, reading) for reading in readings]


def _spliced(text: str, start: int, end: int, new: str) -> str:
    surroundings = text[start : text.find("\n", end) + 1]
    return text[:start] + with_line_ends_of(surroundings if "\n" in surroundings else text, new) + text[end:]


def _replace_lines(text: str, old: str, new: str) -> str:
    lines, wanted = split_lines(text), split_lines(old.strip("\r\n"))
    stripped, stripped_wanted = [line.strip() for line in lines], [line.strip() for line in wanted]
    places = {
        index: margins
        for index, line in enumerate(stripped)
        if line == stripped_wanted[0] and stripped[index : index + len(wanted)] == stripped_wanted
        if (margins := _uniform_margins(wanted, lines[index : index + len(wanted)]))
    }
    if not places:
        raise Refusal(f"`old` is not in the file, which is unchanged. {_nearest(lines, stripped_wanted)}")
    if len(places) > 1:
        raise _ambiguous(text, list(places)[:_SHOWN_MATCHES], len(places))
    [(index, (given, actual))] = places.items()
    start, found = len("".join(lines[:index])), "".join(lines[index : index + len(wanted)])
    if not new.strip():
        return text[:start] + text[start + len(found) :]
    return _spliced(text, start, start + len(found.rstrip("\r\n")), _shifted(new.strip("\r\n"), given, actual))


def _uniform_margins(wanted: list[str], found: list[str]) -> tuple[str, str] | None:
    """The margin to take off each wanted line and the one to put on, if the same pair serves for all."""
    pairs = [(_margin(one), _margin(other)) for one, other in zip(wanted, found, strict=True) if one.strip()]
    given, actual = min(pairs, key=lambda pair: len(pair[0]))
    if all(other == actual + one.removeprefix(given) for one, other in pairs):
        shared = min(len(given), len(actual)) if actual.startswith(given) or given.startswith(actual) else 0
        return given[shared:], actual[shared:]
    return None


def _margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _shifted(text: str, given: str, actual: str) -> str:
    return "".join(actual + line.removeprefix(given) if line.strip() else line for line in split_lines(text))


def _ambiguous(text: str, indexes: list[int], count: int) -> Refusal:
    lines = split_lines(text)
    shown = "\n…\n".join(numbered(lines[max(index - 1, 0) : index + 2], max(index, 1)) for index in indexes)
    return Refusal(f"`old` occurs {count} times, so the file is unchanged. Quote more, to pick one:\n{shown}")


def _nearest(lines: list[str], wanted: list[str]) -> str:
    # Comparing every window with all of `old` would take minutes in a long file, so its longest line picks a few.
    anchor = max(wanted, key=len)
    matcher = SequenceMatcher(b=anchor[:_LONGEST_LINE], autojunk=False)

    def likeness(index: int) -> float:
        matcher.set_seq1(lines[index].strip()[:_LONGEST_LINE])
        return matcher.quick_ratio()

    def window_likeness(start: int) -> float:
        pairs = zip(lines[start : start + 20], wanted, strict=False)
        return sum(SequenceMatcher(a=a.strip()[:_LONGEST_LINE], b=b[:_LONGEST_LINE]).ratio() for a, b in pairs)

    likely = sorted(range(len(lines)), key=likeness, reverse=True)[:20]
    if not likely:
        return "The file is empty."
    best = max((max(index - wanted.index(anchor), 0) for index in likely), key=window_likeness)
    first = max(best - 2, 0)
    return f"The nearest text:\n{numbered(lines[first : best + min(len(wanted), 40) + 2], first + 1)}"
