"""The text files of a tree or a checkout that are worth ranking."""

from collections.abc import Iterable
from pathlib import Path

from bot.locate.kinds import is_worth_reading
from bot.workspace import Tree, Workspace, open_workspace

LARGEST_FILE = 1_000_000


def readable_files(workspace: Workspace, tree: Tree) -> dict[str, bytes]:
    return _text_only(workspace.read_many(tree, filter(is_worth_reading, workspace.paths(tree))))


def checkout_files(checkout: Path) -> dict[str, bytes]:
    with open_workspace(checkout) as workspace:
        return readable_files(workspace, workspace.tracked_tree())


def _text_only(files: Iterable[tuple[str, bytes]]) -> dict[str, bytes]:
    return {path: content for path, content in files if len(content) <= LARGEST_FILE and b"\0" not in content[:8000]}
