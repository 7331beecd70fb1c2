"""The tools that read and change files. Each returns what the model is told.

An edit forgives wrong line ends and indentation, but never guesses which place is meant.
"""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches
from itertools import islice
from pathlib import PurePosixPath

from bot.agent.calls import Refusal
from bot.agent.text_file import UNDECLARED, TextFile
from bot.core.errors import MiracleError
from bot.core.text import one_line
from bot.guard import added_syntax_error, syntax_error
from bot.locate.files import may_be_text
from bot.workspace import Tree, WorkingCopy, Workspace

READ_LINES = 300
READ_CHARACTERS = 14_000
LISTED_ENTRIES = 200
SHOWN_MATCHES = 40
MATCHES_PER_FILE = 10
MAX_QUERY = 2000
_MAX_LINE = 400


def read(working_copy: WorkingCopy, path: str, start: int, end: int | None) -> str:
    if working_copy.is_folder(path):
        entries = working_copy.listing(path)
        more = [f"[{len(entries) - LISTED_ENTRIES} more: use search]"] if len(entries) > LISTED_ENTRIES else []
        return "\n".join([*entries[:LISTED_ENTRIES], *more]) or "The folder is empty."
    content = working_copy.read(path)
    if content is None:
        return _missing(working_copy, path)
    file = TextFile.of(working_copy, path, content)
    if file.is_binary:
        return f"{path} is a binary file of {len(content):,} bytes."
    shown = _page(path, _split_lines(file.text), start, end)
    return shown if file.encoding else f"{shown}\n[The file {UNDECLARED}. Each byte is shown as one character.]"


def _page(path: str, lines: list[str], start: int, end: int | None) -> str:
    first = max(start, 1)
    last = len(lines) if end is None or end < first else min(end, len(lines))
    if first > last:
        return f"{path} has {len(lines)} lines."
    shown = _numbered(lines[first - 1 : min(last, first - 1 + READ_LINES)], first)
    if len(shown) > READ_CHARACTERS:
        shown = shown[:READ_CHARACTERS].rpartition("\n")[0]
    following = first + shown.count("\n") + 1
    return shown if following > last else f"{shown}\n[{len(lines)} lines in all: read on with start={following}]"


def search(workspace: Workspace, tree: Tree, query: str) -> str:
    query = max(re.split(r"[\r\n\0]", query), key=len)[:MAX_QUERY]  # git would match any one of several lines.
    tree = workspace.in_utf8(tree, filter(may_be_text, workspace.paths(tree)))
    matches = list(islice(workspace.search(tree, query, regex=False), 1000))
    if not matches and re.search(r"[\\|*+?^$\[(]", query):
        try:
            matches = list(islice(workspace.search(tree, query, regex=True), 1000))
        except MiracleError:
            return "No matches for this text, and it is not a valid regex."
    by_file: dict[str, list[str]] = {}
    for path, number, line in matches:
        by_file.setdefault(path, []).append(f"{number}|{one_line(line, 160)}")
    shown, room = [], SHOWN_MATCHES
    for path, lines in islice(by_file.items(), SHOWN_MATCHES):
        taken = lines[: room if len(by_file) == 1 else min(room, MATCHES_PER_FILE)]
        room -= len(taken)
        shown += [path if taken == lines else f"{path} ({len(lines) - len(taken)} matches not shown)", *taken]
    if len(by_file) > SHOWN_MATCHES:
        shown.append("[More files match: narrow the query]")
    named = [path for path in workspace.paths(tree) if query in path and path not in by_file]
    if named:
        shown.append(f"Paths that hold the text: {', '.join(named[:10])}")
    return "\n".join(shown) or "No matches."


def edit(working_copy: WorkingCopy, path: str, old: str, new: str) -> str:
    content = working_copy.read(path)
    if content is None:
        raise Refusal(_missing(working_copy, path))
    file = TextFile.of(working_copy, path, content)
    if file.is_binary:
        raise Refusal(f"{path} is a binary file.")
    if old == new:
        raise Refusal("`old` and `new` are the same.")
    variants = [file.encode(variant) for variant in replacements(file.text, old, new)]
    edited = next((variant for variant in variants if not syntax_error(path, variant)), variants[0])
    working_copy.write(path, edited)
    return f"Edited {path}.{_syntax_warning(path, content, edited)}"


def write(working_copy: WorkingCopy, path: str, text: str, append: bool) -> str:
    if working_copy.is_folder(path):
        raise Refusal(f"{path} is a folder.")
    content = working_copy.read(path) or b""
    file = TextFile.of(working_copy, path, content)
    kept = file.text if append else ""
    if kept and not kept.endswith("\n"):
        text = "\n" + text
    written = file.encode(kept + _with_line_ends_of(file.text, text))
    working_copy.write(path, written)
    return f"Wrote {path}.{_syntax_warning(path, content, written)}"


def _syntax_warning(path: str, before: bytes | None, after: bytes) -> str:
    problem = added_syntax_error(path, before, after)
    return f" It now has a syntax error: {problem}" if problem else ""


def _missing(working_copy: WorkingCopy, path: str) -> str:
    if working_copy.is_folder(path):
        return f"{path} is a folder."
    place = PurePosixPath(working_copy.relative(path))
    siblings = working_copy.listing(str(place.parent)) if working_copy.is_folder(str(place.parent)) else []
    similar = [str(place.parent / name) for name in get_close_matches(place.name, siblings)]
    return f"There is no file {path}. " + (f"Nearest: {', '.join(similar)}." if similar else "Search for its name.")


def _split_lines(text: str) -> list[str]:
    """Split as git does, keeping the line ends. `str.splitlines` would also split at form feeds."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _numbered(lines: Iterable[str], first: int) -> str:
    shown = (line.rstrip("\r\n") for line in lines)
    cut = (line if len(line) <= _MAX_LINE else f"{line[:_MAX_LINE]}[… line cut]" for line in shown)
    return "\n".join(f"{number}|{line}" for number, line in enumerate(cut, first))


def _with_line_ends_of(original: str, text: str) -> str:
    crlf = original.count("\r\n") * 2 > original.count("\n")
    return re.sub(r"\r?\n", "\r\n" if crlf else "\n", text) if "\n" in original else text


def replacements(text: str, old: str, new: str) -> list[str]:
    """Replace `old` with `new`. Return one text for each possible indentation of `new`, the likeliest first."""
    if not old.strip():
        raise Refusal("`old` is empty. Quote the text to replace, or use write with append.")
    literal = r"\r?\n".join(map(re.escape, re.split(r"\r?\n", old)))
    spans = [match.span(1) for match in re.finditer(rf"(?<!\r(?=\n))(?=({literal}))", text)]
    if len(spans) > 1:
        raise _ambiguous(text, (text.count("\n", 0, start) for start, _ in spans), len(spans))
    if not spans:
        return [_replace_lines(text, old, new)]
    [(start, end)] = spans
    indent = text[text.rfind("\n", 0, start) + 1 : start]
    variants = [new, _shifted(new, "", indent).removeprefix(indent)] if indent.isspace() else [new]
    if old[0] in " \t" and "\n" not in old.rstrip():
        variants.reverse()  # `old` has only part of its line's indentation, so `new` lacks the rest too.
    return [_spliced(text, start, end, variant) for variant in variants]


def _spliced(text: str, start: int, end: int, new: str) -> str:
    surroundings = text[start : text.find("\n", end) + 1]
    return text[:start] + _with_line_ends_of(surroundings if "\n" in surroundings else text, new) + text[end:]


def _replace_lines(text: str, old: str, new: str) -> str:
    lines, wanted = _split_lines(text), _split_lines(old.strip("\r\n"))
    stripped, stripped_wanted = [line.strip() for line in lines], [line.strip() for line in wanted]
    places = {
        index: indents
        for index, line in enumerate(stripped)
        if line == stripped_wanted[0] and stripped[index : index + len(wanted)] == stripped_wanted
        if (indents := _uniform_indents(wanted, lines[index : index + len(wanted)]))
    }
    if not places:
        raise Refusal(f"`old` is not in the file, which is unchanged. {_nearest(lines, stripped_wanted)}")
    if len(places) > 1:
        raise _ambiguous(text, places, len(places))
    [(index, (given, actual))] = places.items()
    start, found = len("".join(lines[:index])), "".join(lines[index : index + len(wanted)])
    if not new.strip():
        return text[:start] + text[start + len(found) :]
    return _spliced(text, start, start + len(found.rstrip("\r\n")), _shifted(new.strip("\r\n"), given, actual))


def _uniform_indents(wanted: list[str], found: list[str]) -> tuple[str, str] | None:
    """Return the indentation to remove from each wanted line and the one to add, if one pair fits all lines."""
    pairs = [(_indent(one), _indent(other)) for one, other in zip(wanted, found, strict=True) if one.strip()]
    given, actual = min(pairs, key=lambda pair: len(pair[0]))
    if all(other == actual + one.removeprefix(given) for one, other in pairs):
        shared = min(len(given), len(actual)) if actual.startswith(given) or given.startswith(actual) else 0
        return given[shared:], actual[shared:]
    return None


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _shifted(text: str, given: str, actual: str) -> str:
    return "".join(actual + line.removeprefix(given) if line.strip() else line for line in _split_lines(text))


def _ambiguous(text: str, indexes: Iterable[int], count: int) -> Refusal:
    lines, first_few = _split_lines(text), islice(indexes, 5)
    shown = "\n…\n".join(_numbered(lines[max(index - 1, 0) : index + 2], max(index, 1)) for index in first_few)
    return Refusal(f"`old` occurs {count} times, so the file is unchanged. Quote more, to pick one:\n{shown}")


def _nearest(lines: list[str], wanted: list[str]) -> str:
    # Comparing every window with all of `old` would take minutes in a long file, so its longest line picks a few.
    anchor = max(wanted, key=len)
    matcher = SequenceMatcher(b=anchor[:_MAX_LINE], autojunk=False)

    def similarity(index: int) -> float:
        matcher.set_seq1(lines[index].strip()[:_MAX_LINE])
        return matcher.quick_ratio()

    def window_similarity(start: int) -> float:
        pairs = zip(lines[start : start + 20], wanted, strict=False)
        return sum(SequenceMatcher(a=a.strip()[:_MAX_LINE], b=b[:_MAX_LINE]).ratio() for a, b in pairs)

    likely = sorted(range(len(lines)), key=similarity, reverse=True)[:20]
    if not likely:
        return "The file is empty."
    best = max((max(index - wanted.index(anchor), 0) for index in likely), key=window_similarity)
    first = max(best - 2, 0)
    return f"The nearest text:\n{_numbered(lines[first : best + min(len(wanted), 40) + 2], first + 1)}"
