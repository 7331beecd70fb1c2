"""The text files of a tree or a checkout that are worth ranking."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from bot.locate.kinds import is_worth_reading
from bot.workspace import PathError, Tree, Workspace, read_inside
from bot.workspace.checkout import Repository

LARGEST_FILE = 1_000_000


def readable_files(workspace: Workspace, tree: Tree) -> dict[str, bytes]:
    return _text_only(workspace.read_many(tree, filter(is_worth_reading, workspace.paths(tree))))


def checkout_files(checkout: Path) -> dict[str, bytes]:
    """Straight from the disk, which is several times faster than through a workspace."""
    tracked = Repository.at(checkout).git.within(checkout.absolute()).fields("ls-files", "-z")
    return _text_only(_read(checkout, filter(is_worth_reading, tracked)))


def _read(checkout: Path, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    for path in paths:
        with suppress(PathError):  # Too large.
            if (content := read_inside(checkout, path, LARGEST_FILE)) is not None:
                yield path, content


def _text_only(files: Iterable[tuple[str, bytes]]) -> dict[str, bytes]:
    return {path: content for path, content in files if len(content) <= LARGEST_FILE and b"\0" not in content[:8000]}
