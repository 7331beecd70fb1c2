"""Splits a patch into its test side and its source side, and builds the trees of the four runs."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePosixPath

from bot.proof.mixed import split_mixed
from bot.proof.observed import RunName, Touched
from bot.proof.sides import Role, Sides, is_code
from bot.proof.syntax.tokens import language_of
from bot.workspace import Tree, Workspace

_PROSE = (".md", ".rst", ".txt")
_DEFINES_TEST = re.compile(r"^\s*((async )?def test|(it|test|describe)(\.\w+)?\(|#\[[\w:]*test\b)", re.MULTILINE)
_EXPECTED_DATA = re.compile(r"fixture|golden|snapshot|expected|baseline|(?<![a-z])(test|cases|vectors)", re.IGNORECASE)


@dataclass(frozen=True)
class Edit:
    """One side of the change to one file. None is a file that does not exist."""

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
    tests: tuple[Edit, ...]
    sources: tuple[Edit, ...]
    inseparable: tuple[Edit, ...]  # Files whose test side changed, but cannot be told from the rest.

    @cached_property
    def touched(self) -> Touched:
        def paths(role: Role) -> frozenset[str]:
            return frozenset(edit.path for edit in self.tests if edit.role is role)

        return Touched(paths(Role.TEST), paths(Role.INLINE), paths(Role.SUPPORT), paths(Role.CONFIG))


def as_text(content: bytes | None) -> str:
    return (content or b"").decode("utf-8-sig", "replace").replace("\r\n", "\n")


def split_patch(workspace: Workspace, sides: Sides, base: Tree, tree: Tree, hosts: Collection[str] = ()) -> Split:
    """`hosts` are the files in which a run has found tests, whatever they are called."""
    paths = [change.path for change in workspace.changes(base, tree)]
    old, new = dict(workspace.read_many(base, paths)), dict(workspace.read_many(tree, paths))
    has_examples = any(path.endswith(".py") and b">>>" in content for path, content in (*old.items(), *new.items()))
    runs_doctests = has_examples and _mentions_doctests(workspace, sides, base, tree)
    tests, sources, inseparable = [], [], []
    whole, tests_only, source_only = [], {}, {}
    for path in paths:
        edit = Edit(path, sides.role(path), old.get(path), new.get(path))
        if edit.role is Role.SOURCE:
            edit = replace(edit, role=_role_by_use(workspace, sides, base if edit.old else tree, edit, hosts))
        if edit.role is Role.TEST and _is_also_source(workspace, sides, tree, edit):
            sources.append(Edit(path, Role.SOURCE, edit.old, edit.new))
            inseparable.append(edit)
            continue
        if edit.role is not Role.SOURCE:
            tests.append(edit)
            whole.append(path)
            continue
        halves = split_mixed(path, edit.old, edit.new, doctests=runs_doctests or path in hosts)
        if halves is None:
            sources.append(edit)
        elif not halves.separable:
            sources.append(edit)
            inseparable.append(edit)
        else:
            tests.append(Edit(path, halves.role, edit.old, edit.new))
            tests_only[path], source_only[path] = halves.tests_only, halves.source_only
            if halves.source_only != edit.old:
                sources.append(Edit(path, Role.SOURCE, edit.old, halves.source_only))
    trees: dict[RunName, Tree] = {
        "base": base,
        "before": _mix(workspace, base, tree, whole, tests_only) if sources else tree,
        "after": tree,
        "original": _mix(workspace, tree, base, whole, source_only) if sources else base,
    }
    return Split(trees, tuple(tests), tuple(sources), tuple(inseparable))


def _mix(workspace: Workspace, tree: Tree, other: Tree, whole: list[str], halves: dict[str, bytes | None]) -> Tree:
    if whole:
        tree = workspace.graft(tree, other, whole)
    return workspace.compose(tree, halves) if halves else tree


def _role_by_use(workspace: Workspace, sides: Sides, tree: Tree, edit: Edit, hosts: Collection[str]) -> Role:
    """For a file whose path does not tell."""
    defines_test = any(map(_DEFINES_TEST.search, edit.texts))
    if edit.path.endswith(".rs"):
        if _is_rust_test_module(workspace, tree, edit):
            return Role.TEST if defines_test else Role.SUPPORT
    elif edit.path in hosts and (edit.path.endswith(_PROSE) or defines_test):
        return Role.TEST
    if _EXPECTED_DATA.search(edit.path) and not is_code(edit.path):
        for name in reversed(PurePosixPath(edit.path).parts):
            if users := {path for path, _, _ in workspace.search(tree, name, regex=False) if is_code(path)}:
                return Role.SOURCE if Role.SOURCE in map(sides.role, users) else Role.SUPPORT
    return Role.SOURCE


def _is_rust_test_module(workspace: Workspace, tree: Tree, edit: Edit) -> bool:
    """A file that is compiled only for tests, as `#[cfg(test)] mod checks;` has it."""
    path = PurePosixPath(edit.path)
    module = path.parent if path.name == "mod.rs" else path.with_suffix("")
    parents = [f"{module.parent}.rs", *(str(module.parent / name) for name in ("lib.rs", "main.rs", "mod.rs"))]
    name = re.escape(module.name)
    declaration = re.compile(rf"#\[cfg\(test\)\]\s*(#\[.*\]\s*)*((pub\S* )?mod {name};|#\[path.*\b{name}\.rs)")
    declared = any(declaration.search(as_text(content)) for _, content in workspace.read_many(tree, parents))
    return declared or "#![cfg(test)]" in as_text(edit.old or edit.new)


def _is_also_source(workspace: Workspace, sides: Sides, tree: Tree, edit: Edit) -> bool:
    """A module such as `test_client.py` or `ab-test.js`, which the runner collects only for its name."""
    if sides.in_test_folder(edit.path):
        return False
    holds_no_test = edit.old is not None and not any(map(_DEFINES_TEST.search, edit.texts))
    return any(holds_no_test or sides.role(path) is Role.SOURCE for path in importers(workspace, tree, edit.path))


def importers(workspace: Workspace, tree: Tree, path: str) -> set[str]:
    """The Python or JavaScript files that import a module of this one's name."""
    module = PurePosixPath(path)
    name = re.escape(module.parent.name if module.stem in ("__init__", "index") else module.stem)
    if module.suffix == ".py":
        pattern = rf"^\s*(from|import) .*\b{name}\b"
    elif language_of(path) == "js":
        pattern = rf"(from|import|require)[ (]+.\.\S*/{name}(\.[cm]?[jt]sx?)?[\"']"
    else:
        return set()
    return {user for user, _, _ in workspace.search(tree, pattern, regex=True) if is_code(user)} - {path}


def _mentions_doctests(workspace: Workspace, sides: Sides, *trees: Tree) -> bool:
    hits: Iterable[tuple[str, int, str]] = (
        hit for tree in trees for hit in workspace.search(tree, "doctest-modules|DocTestSuite|testmod", regex=True)
    )
    return any(path.endswith((".toml", ".cfg")) or sides.role(path) is not Role.SOURCE for path, _, _ in hits)
