"""Orders test files by how near they are to a change."""

import re
from collections.abc import Collection

from bot.workspace import Tree, Workspace

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def nearest_first(workspace: Workspace, base: Tree, tree: Tree, tests: Collection[str]) -> list[str]:
    """All of `tests`, nearest to the change `base..tree` first. Those that the change touches lead."""
    changed = {change.path for change in workspace.changes(base, tree)}
    words = {word for path in changed for word in _words(path)}
    return sorted(tests, key=lambda test: (test not in changed, -len(words & _words(test)), test))


def _words(path: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(path)}
