"""Reads a project's text files, tells what each is for, and cuts it into blocks such as functions and constants."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import filterfalse, pairwise
from pathlib import Path

from bot.languages import ALL, is_test_path, syntax_of
from bot.syntax.base import PLAIN_BLOCK_LINES, Block
from bot.workspace import PathError, Tree, Workspace, read_inside
from bot.workspace.checkout import Repository
from bot.workspace.encodings import as_utf8

_HINTS = [language.hints for language in ALL]
_CODE_SUFFIXES = tuple(suffix for each in ALL for suffix in (*each.suffixes, *each.hints.more_suffixes))
_PACKAGE_FILES = {hints.package_file for hints in _HINTS if hints.package_file}
_SOURCE_ROOTS = [hints.source_root for hints in _HINTS if hints.source_root]
_EXAMPLE = re.compile(r"(^|/)(docs?|examples?|samples?|demos?|bench(marks?|es)?|galler(y|ies)|tutorials?)/")
_VENDORED = re.compile("|".join(hints.vendored for hints in _HINTS if hints.vendored))
# Media, archives, translations, lock files and the like.
_UNREADABLE = re.compile("|".join(hints.unreadable for hints in _HINTS if hints.unreadable), re.IGNORECASE)
TEST_MARKER = re.compile("|".join(hints.test_marker for hints in _HINTS if hints.test_marker).encode())
_TEST_CALL = re.compile(r"""\s*(?:it|test)(?:\.\w+)?[( ]\s*['"`]([^'"`]*)""")
_LEADS_IN = ("@", "#", "//", "/*", "*")
_TYPE = re.compile(r"\b(class|module|interface|trait|impl|object|namespace)\b")
_CONSTANT = re.compile(r"\s*(?:[a-z][\w<>]* )*(?:[A-Z]\w* )?(_?[A-Z][A-Z\d_]+)\b[^=(]*= ")

LARGEST_FILE = 1_000_000


class Kind(Enum):
    SOURCE = auto()
    TEST = auto()
    EXAMPLE = auto()
    VENDORED = auto()
    OTHER = auto()  # Documentation, configuration, templates and data.


def kind_of(path: str) -> Kind:
    if _VENDORED.search(path):
        return Kind.VENDORED
    if is_test_path(path):
        return Kind.TEST
    if not is_code(path):
        return Kind.OTHER
    for root in _SOURCE_ROOTS:
        path = path.partition(root)[0]
    return Kind.EXAMPLE if _EXAMPLE.search(path) else Kind.SOURCE


def is_code(path: str) -> bool:
    """Whether the file holds code, also in a language for which Miracle has no parser or runner."""
    return path.lower().endswith(_CODE_SUFFIXES)


def module_parts(path: str) -> list[str]:
    """Return the names by which code imports the file."""
    parts = posixpath.splitext(path)[0].split("/")
    return parts[:-1] if len(parts) > 1 and parts[-1] in _PACKAGE_FILES else parts


def may_be_text(path: str) -> bool:
    """Translations and tables are not worth ranking, but they can be searched."""
    return path.endswith((".po", ".pot", ".csv", ".tsv")) or not _UNREADABLE.search(path)


def readable_files(workspace: Workspace, tree: Tree) -> dict[str, bytes]:
    files = workspace.read_many(tree, filterfalse(_UNREADABLE.search, workspace.paths(tree)))
    texts = ((path, workspace.text_of(tree, path, content)) for path, content in files if len(content) <= LARGEST_FILE)
    return {path: text for path, text in texts if _is_small_text(text)}


def checkout_files(checkout: Path) -> dict[str, bytes]:
    """Read the tracked files from disk, which is several times faster than through a workspace."""
    tracked = Repository.at(checkout).git.within(checkout.absolute()).fields("ls-files", "-z")
    files = {}
    for path in filterfalse(_UNREADABLE.search, tracked):
        with suppress(PathError):  # Too large.
            content = read_inside(checkout, path, LARGEST_FILE)
            if content is not None and _is_small_text(text := as_utf8(path, content)):
                files[path] = text
    return files


def _is_small_text(content: bytes) -> bool:
    return len(content) <= LARGEST_FILE and b"\0" not in content[:8000]


@dataclass(frozen=True)
class Source:
    path: str
    content: bytes

    @cached_property
    def lines(self) -> list[str]:
        return [line.decode("utf-8-sig", errors="replace") for line in self.content.splitlines()]

    @cached_property
    def blocks(self) -> list[Block]:
        parsed = syntax_of(self.path).split_into_blocks(self.path, self.content)
        return _guessed_blocks(self) if parsed is None else parsed

    def text(self, numbers: Sequence[int]) -> str:
        return "\n".join(self.lines[number - 1] for number in numbers)


def definitions(path: str, content: bytes) -> list[tuple[str, int]]:
    """Return each name that a file defines, with the offset of its line."""
    matches = syntax_of(path).definition.finditer(b"\n" + content)
    return [(match[match.lastindex or 0].decode(), match.start()) for match in matches]


def _guessed_blocks(source: Source) -> list[Block]:
    """Cut a file at its definitions. The comments and annotations above a definition belong to its block."""
    starts = {1: ""}
    for number, name in _named_lines(source):
        while number > 1 and source.lines[number - 2].lstrip().startswith(_LEADS_IN) and number - 1 not in starts:
            number -= 1
        starts[number] = name
    if len(starts) == 1:
        starts = dict.fromkeys(range(1, len(source.lines) + 1, PLAIN_BLOCK_LINES), starts[1])
    spans = (range(start, end) for start, end in pairwise([*sorted(starts), len(source.lines) + 1]) if start < end)
    return [Block(lines, starts[lines.start], is_constant=starts[lines.start].isupper()) for lines in spans]


def _named_lines(source: Source) -> Iterator[tuple[int, str]]:
    """Yield the line and the name of each test, and of each definition that is not inside a function."""
    if not is_code(source.path):
        return
    names, number, previous = {}, 1, 0
    content = b"\n".join(source.content.splitlines())
    for name, offset in definitions(source.path, content):
        number, previous = number + content.count(b"\n", previous, offset), offset
        names[number] = name
    function_indent = None
    for number, line in enumerate(source.lines, 1):
        indent = len(line) - len(line.lstrip())
        if function_indent is not None and line.strip() and indent <= function_indent and line.strip()[0] not in "){":
            function_indent = None
        test = _TEST_CALL.match(line)
        name = match[1] if (match := test or _CONSTANT.match(line)) else names.get(number, "")
        if name and (test or function_indent is None):
            function_indent = None if _TYPE.search(line.partition("(")[0]) else indent
            yield number, name
