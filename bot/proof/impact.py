"""Finds the tests that a change can affect, by what imports what. In doubt, it names more tests."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from bot.languages import LAYOUTS, is_code, language_of, layout_of
from bot.proof.evidence import Files
from bot.proof.revision import Revision, outline_file
from bot.proof.roles import STANDARD_MODULES, FileRoles, Role, holds_shared_fixtures, module_name
from bot.proof.split import Split
from bot.syntax.outline import Unit
from bot.workspace import Tree, Workspace
from bot.workspace.encodings import encoded_like

_PROSE = re.compile(r"(^|/)(README|CHANGE|NEWS|HISTORY|AUTHORS|LICEN[CS]E|CONTRIBUT|\.git)[^/]*$|\.(md|rst)$", re.I)
_USUAL_IMPORT = r"(^|[^[:alnum:]_])(import|from|require|use|mod)[ (]"
_IMPORT_LINE = "|".join([_USUAL_IMPORT, *filter(None, (layout.import_line for layout in LAYOUTS))])
_DEFINES_FUNCTION = re.compile(r"\s*(@|(export |pub |async )*(def|function|func|fn|class)\b)|[^\n]*=>")
_WORD = re.compile(r"[\w-]+")


def affected_tests(workspace: Workspace, roles: FileRoles, tree: Tree, changed: Collection[str]) -> Files:
    """The test files that these changed files can affect. None if any test may be affected, or none was found."""
    if any(roles.role(path) is Role.CONFIG for path in changed):
        return None
    reached = {path for path in changed if is_code(path)}
    for path in set(changed) - reached:
        users = _users_of_data(workspace, tree, PurePosixPath(path))
        if not users and not (_PROSE.search(path) and roles.role(path) is Role.SOURCE):
            return None
        reached |= users
    if any(layout_of(path).inline_test_marker for path in reached):
        return None  # Any source file may hold tests.
    if not all(layout_of(path).imports_show_users or roles.role(path) is Role.TEST for path in reached):
        return None
    reached = _with_importers(workspace, roles, tree, reached)
    shared = tuple(path.removesuffix(PurePosixPath(path).name) for path in reached if holds_shared_fixtures(path))
    tests = {path for path in reached if roles.role(path) is Role.TEST}
    return frozenset(tests | {path for path in roles.tests if path.startswith(shared)}) or None


def files_to_run_before(workspace: Workspace, roles: FileRoles, split: Split) -> Files:
    """The test files that the patch touches; if there are none, those that use the helpers and data it touches."""
    files = frozenset(edit.path for edit in split.tests if edit.role in (Role.TEST, Role.INLINE) and edit.new)
    if files or not split.touched.support:
        return files
    return affected_tests(workspace, roles, split.trees["before"], split.touched.support)


class TestImpact:
    """How a patch's test side could change the results of the old tests."""

    def __init__(self, workspace: Workspace, roles: FileRoles, split: Split, revisions: Sequence[Revision]) -> None:
        self._workspace, self._roles, self._split, self._revisions = workspace, roles, split, revisions
        self._base = split.trees["base"]

    @property
    def leaves_state(self) -> bool:
        """Whether a test may leave something behind, for those that run after it in the same process."""
        return any(step.shared for revision in self._revisions for step in revision.added_steps)

    def old_tests_affected(self) -> Files:
        """Apart from what `leaves_state` means."""
        if self._may_affect_any_test():
            return None
        edited = {edit.path for edit in self._split.tests if edit.role in (Role.TEST, Role.INLINE) and edit.old}
        if helpers := edited | self._split.touched.support:  # Test files import each other, too.
            users = affected_tests(self._workspace, self._roles, self._base, helpers)
            return None if users is None else users | edited
        return frozenset()

    def _may_affect_any_test(self) -> bool:
        return any(
            (revision.edit.role is Role.CONFIG and not self._only_adds_fixtures(revision))
            or (revision.edit.role is Role.TEST and not revision.is_code)
            or _acts_outside_tests(revision)
            or self._shadows(revision)
            for revision in self._revisions
        )

    def added_fixtures(self) -> dict[str, bytes | None]:
        """The added data and helper files, and the old test files with only the fixtures that were added to them."""
        files: dict[str, bytes | None] = {}
        for revision in self._revisions:
            edit = revision.edit
            if edit.old is None and edit.role is Role.SUPPORT:
                if not (any(map(_acts_on_import, revision.new.values())) or self._shadows(revision)):
                    files[edit.path] = edit.new
            elif (text := self._with_fixtures(revision)) != edit.texts[0]:
                files[edit.path] = encoded_like(edit.new or b"", text)
        return files

    def _with_fixtures(self, revision: Revision) -> str:
        """The old text of a file, with only the fixtures that the patch adds to it."""

        def occurs(text: str) -> bool:
            return any(self._workspace.search(self._base, text, regex=False))

        edit = revision.edit
        if edit.role is Role.INLINE or (edit.role is Role.TEST and edit.old is None):
            return edit.texts[0]
        return language_of(edit.path).syntax.with_added_fixtures(*edit.texts, occurs)

    def _only_adds_fixtures(self, revision: Revision) -> bool:
        path = revision.edit.path
        if not holds_shared_fixtures(path) or not revision.is_code:
            return False
        harmless = outline_file(path, Role.CONFIG, self._with_fixtures(revision), self._roles.test_modules) or {}
        return harmless == revision.new

    def _shadows(self, revision: Revision) -> bool:
        """Whether this is a new helper module that an import could find in place of the real one."""
        edit = revision.edit
        if edit.old is not None or edit.role is not Role.SUPPORT or not is_code(edit.path):
            return False
        name = module_name(edit.path)
        return layout_of(edit.path).is_mock(edit.path) or name in self._roles.source_modules or name in STANDARD_MODULES


def _users_of_data(workspace: Workspace, tree: Tree, path: PurePosixPath) -> set[str]:
    """The code that names the file, or else its folder."""
    for name in filter(None, (path.name, path.parent.name)):
        hits = workspace.search(tree, name, regex=False)
        if users := {user for user, _, _ in hits if is_code(user)}:
            return users
    return set()


def _with_importers(workspace: Workspace, roles: FileRoles, tree: Tree, changed: set[str]) -> set[str]:
    """The changed files, and all that import them, directly or not."""
    importers: dict[str, set[str]] = defaultdict(set)
    for path, _, line in workspace.search(tree, _IMPORT_LINE, regex=True):
        if is_code(path):
            for word in _WORD.findall(line):
                importers[word].add(path)
    for path in roles.paths:
        if layout_of(path).folder_is_package:
            importers[PurePosixPath(path).parent.name].add(path)
    reached, waiting = set(changed), list(changed)
    while waiting:
        path = waiting.pop()
        for name in layout_of(path).import_names(path):
            found = importers.pop(name, set()) - reached
            reached |= found
            waiting += found
    return reached


def _acts_on_import(unit: Unit) -> bool:
    return any(step.shared for step in unit.steps) and not _DEFINES_FUNCTION.match(unit.source)


def _acts_outside_tests(revision: Revision) -> bool:
    """Whether the new code changes shared state, other than from a function of a test file."""
    changed = (unit for key, unit in revision.new.items() if unit != revision.old.get(key))
    is_early = revision.edit.role is not Role.TEST or any(
        not each.is_test and _acts_on_import(each) for each in changed
    )
    return is_early and any(step.shared for step in revision.added_steps)
