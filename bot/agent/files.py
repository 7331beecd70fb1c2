"""The tools that read and change files. Each returns what the model is told."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import PurePosixPath
from typing import Self

from bot.agent.calls import Refusal
from bot.agent.matching import numbered, replacements, split_lines, with_line_ends_of
from bot.core.errors import MiracleError
from bot.core.text import one_line
from bot.guard import syntax_error
from bot.workspace import Tree, WorkingCopy, Workspace

READ_LINES = 300
READ_CHARACTERS = 14_000
LISTED_ENTRIES = 200
SHOWN_MATCHES = 40
MATCHES_PER_FILE = 10
LONGEST_QUERY = 2000
_BOM = "\ufeff"


@dataclass(frozen=True)
class _TextFile:
    text: str
    encoding: str

    @classmethod
    def of(cls, content: bytes) -> Self:
        # Latin-1 maps each byte to itself, so the untouched bytes of any other encoding survive an edit.
        encoding = "utf-8" if content.decode(errors="ignore").encode() == content else "latin-1"
        return cls(content.decode(encoding), encoding)

    def encode(self, text: str) -> bytes:
        if self.text.startswith(_BOM):
            text = _BOM + text.removeprefix(_BOM)
        try:
            return text.encode(self.encoding)
        except UnicodeEncodeError as error:
            raise Refusal(f"the file is not UTF-8 and cannot hold {text[error.start]!r}. Use an escape.") from None


def read(working_copy: WorkingCopy, path: str, start: int, end: int | None) -> str:
    if working_copy.is_folder(path):
        entries = working_copy.listing(path)
        more = [f"[{len(entries) - LISTED_ENTRIES} more: use search]"] if len(entries) > LISTED_ENTRIES else []
        return "\n".join([*entries[:LISTED_ENTRIES], *more]) or "The folder is empty."
    content = working_copy.read(path)
    if content is None:
        return _missing(working_copy, path)
    if b"\0" in content:
        return f"{path} is a binary file of {len(content):,} bytes."
    lines = split_lines(_TextFile.of(content).text.removeprefix(_BOM))
    first = max(start, 1)
    last = len(lines) if end is None or end < first else min(end, len(lines))
    if first > last:
        return f"{path} has {len(lines)} lines."
    shown = numbered(lines[first - 1 : min(last, first - 1 + READ_LINES)], first)
    if len(shown) > READ_CHARACTERS:
        shown = shown[:READ_CHARACTERS].rpartition("\n")[0]
    following = first + shown.count("\n") + 1
    return shown if following > last else f"{shown}\n[{len(lines)} lines in all: read on with start={following}]"


def search(workspace: Workspace, tree: Tree, query: str) -> str:
    query = max(re.split(r"[\r\n\0]", query), key=len)[:LONGEST_QUERY]  # git would match any one of several lines.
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
    if b"\0" in content:
        raise Refusal(f"{path} is a binary file.")
    if old == new:
        raise Refusal("`old` and `new` are the same.")
    file = _TextFile.of(content)
    readings = [file.encode(text) for text in replacements(file.text.removeprefix(_BOM), old, new)]
    edited = next((reading for reading in readings if not syntax_error(path, reading)), readings[0])
    working_copy.write(path, edited)
    return f"Edited {path}.{_syntax_warning(path, content, edited)}"


def write(working_copy: WorkingCopy, path: str, text: str, append: bool) -> str:
    if working_copy.is_folder(path):
        raise Refusal(f"{path} is a folder.")
    content = working_copy.read(path)
    file = _TextFile.of(content or b"")
    if append and file.text:
        written = file.text + with_line_ends_of(file.text, text if file.text.endswith("\n") else "\n" + text)
    else:
        written = with_line_ends_of(file.text, text)
    working_copy.write(path, encoded := file.encode(written))
    return f"Wrote {path}.{_syntax_warning(path, content, encoded)}"


def delete(working_copy: WorkingCopy, path: str) -> str:
    working_copy.delete(path)
    return f"Deleted {path}."


def new_syntax_error(path: str, before: bytes | None, after: bytes) -> str | None:
    """A file that did not parse before is a fixture, a template or a newer dialect, and not the edit's fault."""
    problem = syntax_error(path, after)
    return problem if problem and not (before and syntax_error(path, before)) else None


def _syntax_warning(path: str, before: bytes | None, after: bytes) -> str:
    problem = new_syntax_error(path, before, after)
    return f" It now has a syntax error: {problem}" if problem else ""


def _missing(working_copy: WorkingCopy, path: str) -> str:
    if working_copy.is_folder(path):
        return f"{path} is a folder."
    place = PurePosixPath(working_copy.relative(path))
    siblings = working_copy.listing(str(place.parent)) if working_copy.is_folder(str(place.parent)) else []
    similar = [str(place.parent / name) for name in get_close_matches(place.name, siblings)]
    return f"There is no file {path}. " + (f"Nearest: {', '.join(similar)}." if similar else "Search for its name.")
