"""The test files that a change can reach, by what imports what. It errs towards more."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import PurePosixPath

from bot.proof.sides import Role, Sides, is_code
from bot.proof.split import Split
from bot.workspace import Tree, Workspace

_PROSE = re.compile(r"(^|/)(README|CHANGE|NEWS|HISTORY|AUTHORS|LICEN[CS]E|CONTRIBUT|\.git)[^/]*$|\.(md|rst)$", re.I)
# The last form is a line of a Go import block.
_IMPORT_LINE = (
    r'(^|[^[:alnum:]_])(import|from|require|use|mod)[ (]|^[[:space:]]*([[:alnum:]_.]+ )?"[^" ]+"[[:space:]]*$'
)
_WORD = re.compile(r"[\w-]+")


def affected_tests(workspace: Workspace, sides: Sides, tree: Tree, changed: Collection[str]) -> frozenset[str] | None:
    """None where any test may be affected, or none can be named."""
    if any(sides.role(path) is Role.CONFIG for path in changed):
        return None
    reached = {path for path in changed if is_code(path)}
    for path in set(changed) - reached:
        users = _users_of_data(workspace, tree, PurePosixPath(path))
        if not users and not (_PROSE.search(path) and sides.role(path) is Role.SOURCE):
            return None
        reached |= users
    if any(path.endswith(".rs") for path in reached):
        return None  # A crate's tests lie all through its source.
    reached = _with_importers(workspace, sides, tree, reached)
    shared = tuple(path.removesuffix("conftest.py") for path in reached if PurePosixPath(path).name == "conftest.py")
    tests = {path for path in reached if sides.role(path) is Role.TEST}
    return frozenset(tests | {path for path in sides.tests if path.startswith(shared)}) or None


def files_to_run_before(workspace: Workspace, sides: Sides, split: Split) -> frozenset[str] | None:
    """The test files that the patch touches; if there are none, those that use the helpers and data it touches."""
    files = frozenset(edit.path for edit in split.tests if edit.role in (Role.TEST, Role.INLINE) and edit.new)
    if files or not split.touched.support:
        return files
    return affected_tests(workspace, sides, split.trees["before"], split.touched.support)


def _users_of_data(workspace: Workspace, tree: Tree, path: PurePosixPath) -> set[str]:
    """The code that names the file, or else its folder."""
    for name in filter(None, (path.name, path.parent.name)):
        hits = workspace.search(tree, name, regex=False)
        if users := {user for user, _, _ in hits if is_code(user)}:
            return users
    return set()


def _with_importers(workspace: Workspace, sides: Sides, tree: Tree, changed: set[str]) -> set[str]:
    importers: dict[str, set[str]] = defaultdict(set)
    for path, _, line in workspace.search(tree, _IMPORT_LINE, regex=True):
        if is_code(path):
            for word in _WORD.findall(line):
                importers[word].add(path)
    for path in sides.paths:
        if path.endswith((".go", ".java", ".kt")):  # A package's files see each other with no import.
            importers[PurePosixPath(path).parent.name].add(path)
    reached, waiting = set(changed), list(changed)
    while waiting:
        for name in _names(PurePosixPath(waiting.pop())):
            found = importers.pop(name, set()) - reached
            reached |= found
            waiting += found
    return reached


def _names(path: PurePosixPath) -> tuple[str, ...]:
    """What an import of this file would call it."""
    stem = path.name.partition(".")[0]
    if stem in ("__init__", "index") or path.suffix in (".go", ".java", ".kt"):
        return (path.parent.name,) if stem == "__init__" else (stem, path.parent.name)
    return (stem,)
