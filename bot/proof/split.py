"""Splits a patch into its test side and its source side, and builds the trees of the four runs."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePosixPath

from bot.languages import LANGUAGES, LAYOUTS, is_code, language_of, layout_of
from bot.languages.layout import any_of
from bot.proof.evidence import RunName, TouchedFiles
from bot.proof.roles import FileRoles, Role
from bot.syntax.base import UNREADABLE
from bot.syntax.mixed import Splitter, split_by_places
from bot.workspace import Tree, Workspace
from bot.workspace.encodings import as_utf8

_MANIFESTS = {name: splitter for language in LANGUAGES for name, splitter in language.syntax.mixed_manifests.items()}
_PROSE = (".md", ".rst", ".txt")
_DEFINES_TEST = any_of(*(rf"(?m:^\s*({layout.test_definition}))" for layout in LAYOUTS))
_EXPECTED_DATA = re.compile(r"fixture|golden|snapshot|expected|baseline|(?<![a-z])(test|cases|vectors)", re.IGNORECASE)


@dataclass(frozen=True)
class FileEdit:
    """The change to one file, or its test or source part. The content is None where the file does not exist."""

    path: str
    role: Role
    old: bytes | None
    new: bytes | None

    @cached_property
    def texts(self) -> tuple[str, str]:
        return as_text(self.old), as_text(self.new)


@dataclass(frozen=True)
class Split:
    trees: dict[RunName, Tree]
    tests: tuple[FileEdit, ...]
    sources: tuple[FileEdit, ...]
    inseparable: tuple[FileEdit, ...]  # Files whose test side changed, but cannot be told from the rest.

    @property
    def paths(self) -> list[str]:
        """The changed files, the source side first."""
        return [edit.path for edit in (*self.sources, *self.tests)]

    @cached_property
    def touched(self) -> TouchedFiles:
        def paths(role: Role) -> frozenset[str]:
            return frozenset(edit.path for edit in self.tests if edit.role is role)

        return TouchedFiles(paths(Role.TEST), paths(Role.INLINE), paths(Role.SUPPORT), paths(Role.CONFIG))


@dataclass(frozen=True)
class Halves:
    """A file that holds both source and tests, such as a manifest with the runner's settings."""

    role: Role
    tests_only: bytes | None  # The old file with the new test side.
    source_only: bytes | None  # The new file with the old test side.
    separable: bool = True


def as_text(content: bytes | None) -> str:
    return as_utf8("", content or b"").decode("utf-8-sig", "replace").replace("\r\n", "\n")


def reader(workspace: Workspace, tree: Tree) -> Callable[[str], str]:
    """A function from a path to the file's text, which is empty if there is no such file."""
    return lambda path: as_text(workspace.read(tree, path))


def split_patch(
    workspace: Workspace, roles: FileRoles, base: Tree, tree: Tree, files_with_tests: Collection[str] = ()
) -> Split:
    """`files_with_tests` are those in which a run has found tests, whatever they are called."""
    paths = [change.path for change in workspace.changes(base, tree)]
    old, new = dict(workspace.read_many(base, paths)), dict(workspace.read_many(tree, paths))
    runs_doctests = _runs_doctests(workspace, roles, (base, tree), [*old.items(), *new.items()])
    tests, sources, inseparable = [], [], []
    whole, tests_only, source_only = [], {}, {}
    for path in paths:
        edit = FileEdit(path, roles.role(path), old.get(path), new.get(path))
        doctests = runs_doctests or path in files_with_tests
        if edit.role is Role.SOURCE:
            home = base if edit.old else tree
            edit = replace(edit, role=_role_by_use(workspace, roles, home, edit, files_with_tests))
        if edit.role is Role.TEST and _is_also_source(workspace, roles, tree, edit):
            sources.append(replace(edit, role=Role.SOURCE))
            inseparable.append(edit)
        elif edit.role is not Role.SOURCE:
            tests.append(edit)
            whole.append(path)
        elif not (halves := split_mixed(path, edit.old, edit.new, doctests=doctests, splitter=roles.splitter(path))):
            sources.append(edit)
        elif not halves.separable:
            sources.append(edit)
            inseparable.append(edit)
        else:
            tests.append(replace(edit, role=halves.role))
            tests_only[path], source_only[path] = halves.tests_only, halves.source_only
            if halves.source_only != edit.old:
                sources.append(replace(edit, new=halves.source_only))
    trees: dict[RunName, Tree] = {
        "base": base,
        "before": _mix(workspace, base, tree, whole, tests_only) if sources else tree,
        "after": tree,
        "original": _mix(workspace, tree, base, whole, source_only) if sources else base,
    }
    return Split(trees, tuple(tests), tuple(sources), tuple(inseparable))


def split_mixed(
    path: str, old: bytes | None, new: bytes | None, *, doctests: bool, splitter: Splitter | None = None
) -> Halves | None:
    """Return None if the change has no test side. `doctests` says that the project runs optional inline tests."""
    before, after = ((content or b"").decode("utf-8-sig", "surrogateescape") for content in (old, new))
    syntax = language_of(path).syntax
    if splitter := splitter or _MANIFESTS.get(PurePosixPath(path).name):
        role = Role.CONFIG
    elif doctests or not syntax.inline_tests_are_optional:
        role, splitter = Role.INLINE, split_by_places(syntax.find_inline_tests)
    else:
        return None
    test_side, swap = splitter
    try:
        if test_side(before) == test_side(after):
            return None
        tests_only, source_only = swap(before, after), swap(after, before)
        separable = role is Role.INLINE or test_side(source_only) == test_side(before)
        only_tests = swap(before, before) == source_only
    except UNREADABLE:
        return None  # A file that cannot be parsed fails the runs by itself.
    return Halves(
        role,
        None if old is None and role is Role.INLINE else tests_only.encode("utf-8", "surrogateescape"),
        old if only_tests else None if new is None else source_only.encode("utf-8", "surrogateescape"),
        separable,
    )


def _mix(workspace: Workspace, tree: Tree, other: Tree, whole: list[str], halves: dict[str, bytes | None]) -> Tree:
    """`tree`, with the `whole` files taken from `other`, and with the given halves of mixed files."""
    if whole:
        tree = workspace.graft(tree, other, whole)
    return workspace.compose(tree, halves) if halves else tree


def _role_by_use(
    workspace: Workspace, roles: FileRoles, tree: Tree, edit: FileEdit, files_with_tests: Collection[str]
) -> Role:
    """The role of a file whose path looks like source, going by how the project uses it."""
    defines_test = any(map(_DEFINES_TEST.search, edit.texts))
    is_test_only = layout_of(edit.path).is_test_only(edit.path, as_text(edit.old or edit.new), reader(workspace, tree))
    if is_test_only:
        return Role.TEST if defines_test else Role.SUPPORT
    if is_test_only is None and edit.path in files_with_tests and (edit.path.endswith(_PROSE) or defines_test):
        return Role.TEST
    if _EXPECTED_DATA.search(edit.path) and not is_code(edit.path):
        for name in reversed(PurePosixPath(edit.path).parts):
            if users := {path for path, _, _ in workspace.search(tree, name, regex=False) if is_code(path)}:
                return Role.SOURCE if Role.SOURCE in map(roles.role, users) else Role.SUPPORT
    return Role.SOURCE


def _is_also_source(workspace: Workspace, roles: FileRoles, tree: Tree, edit: FileEdit) -> bool:
    """Whether this is a module such as `test_client`, which the runner collects only because of its name."""
    if roles.in_test_folder(edit.path):
        return False
    holds_no_test = edit.old is not None and not any(map(_DEFINES_TEST.search, edit.texts))
    return any(holds_no_test or roles.role(path) is Role.SOURCE for path in importers(workspace, tree, edit.path))


def importers(workspace: Workspace, tree: Tree, path: str) -> set[str]:
    """The files that import a module with this one's name."""
    pattern = layout_of(path).import_pattern(path)
    hits = workspace.search(tree, pattern, regex=True) if pattern else ()
    return {user for user, _, _ in hits if is_code(user)} - {path}


def _runs_doctests(
    workspace: Workspace, roles: FileRoles, trees: Collection[Tree], files: Collection[tuple[str, bytes]]
) -> bool:
    """Whether one of these files has examples in its comments, and the project's tests or settings ask to run them."""
    marked = ((layout, content) for path, content in files if (layout := layout_of(path)).doctest_marker)
    switches = {layout.doctest_switches for layout, content in marked if layout.doctest_marker.encode() in content}
    hits = (path for switch in switches for tree in trees for path, _, _ in workspace.search(tree, switch, regex=True))
    return any(path.endswith((".toml", ".cfg")) or roles.role(path) is not Role.SOURCE for path in hits)
