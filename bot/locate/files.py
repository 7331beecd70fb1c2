"""Reads the text files of a tree or a checkout, and tells from each path what the file is for."""

import posixpath
import re
from contextlib import suppress
from enum import Enum, auto
from itertools import filterfalse
from pathlib import Path

from bot.languages import ALL, is_test_path
from bot.workspace import PathError, Tree, Workspace, read_inside
from bot.workspace.checkout import Repository

_HINTS = [language.hints for language in ALL]
_CODE_SUFFIXES = tuple(suffix for each in ALL for suffix in (*each.suffixes, *each.hints.more_suffixes))
_PACKAGE_FILES = {hints.package_file for hints in _HINTS if hints.package_file}
_SOURCE_ROOTS = [hints.source_root for hints in _HINTS if hints.source_root]
_EXAMPLE = re.compile(r"(^|/)(docs?|examples?|samples?|demos?|bench(marks?|es)?|galler(y|ies)|tutorials?)/")
_VENDORED = re.compile("|".join(hints.vendored for hints in _HINTS if hints.vendored))
# Media, archives, translations, lock files and the like.
_UNREADABLE = re.compile("|".join(hints.unreadable for hints in _HINTS if hints.unreadable), re.IGNORECASE)
TEST_MARKER = re.compile("|".join(hints.test_marker for hints in _HINTS if hints.test_marker).encode())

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


def readable_files(workspace: Workspace, tree: Tree) -> dict[str, bytes]:
    files = workspace.read_many(tree, filterfalse(_UNREADABLE.search, workspace.paths(tree)))
    return {path: content for path, content in files if _is_small_text(content)}


def checkout_files(checkout: Path) -> dict[str, bytes]:
    """Read the tracked files from disk, which is several times faster than through a workspace."""
    tracked = Repository.at(checkout).git.within(checkout.absolute()).fields("ls-files", "-z")
    files = {}
    for path in filterfalse(_UNREADABLE.search, tracked):
        with suppress(PathError):  # Too large.
            content = read_inside(checkout, path, LARGEST_FILE)
            if content is not None and _is_small_text(content):
                files[path] = content
    return files


def _is_small_text(content: bytes) -> bool:
    return len(content) <= LARGEST_FILE and b"\0" not in content[:8000]
