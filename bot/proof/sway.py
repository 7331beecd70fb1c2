"""Whether a patch's test side could sway the old tests, and which part of it only adds fixtures and data."""

import re
import sys
from collections.abc import Sequence

from bot.proof.revision import UNREADABLE, Revision, outline_file
from bot.proof.sides import Role, Sides, is_code, module_name
from bot.proof.syntax.outline import Unit
from bot.proof.syntax.python_outline import with_added_fixtures
from bot.workspace import Tree, Workspace

_DEFINES_FUNCTION = re.compile(r"\s*(@|(export |pub |async )*(def|function|func|fn|class)\b)|[^\n]*=>")


class Sway:
    def __init__(self, workspace: Workspace, sides: Sides, base: Tree, revisions: Sequence[Revision]) -> None:
        self._workspace, self._sides, self._base, self._revisions = workspace, sides, base, revisions

    def reaches_other_files(self) -> bool:
        return any(
            (revision.edit.role is Role.CONFIG and not self._only_adds_fixtures(revision))
            or (revision.edit.role is Role.TEST and not revision.is_code)
            or any(step.shared for step in revision.added_steps)
            or self._shadows(revision)
            for revision in self._revisions
        )

    def additions(self) -> dict[str, bytes | None]:
        """The added data and helper files, and the old test files with only the fixtures that were added to them."""
        files: dict[str, bytes | None] = {}
        for revision in self._revisions:
            edit = revision.edit
            if edit.old is None and edit.role is Role.SUPPORT:
                if not (any(map(_acts_on_import, revision.new.values())) or self._shadows(revision)):
                    files[edit.path] = edit.new
            elif (text := self._with_fixtures(revision)) != edit.texts[0]:
                files[edit.path] = text.encode()
        return files

    def _with_fixtures(self, revision: Revision) -> str:
        def is_taken(name: str) -> bool:
            return any(self._workspace.search(self._base, f"def {name}(", regex=False))

        edit = revision.edit
        if not edit.path.endswith(".py") or edit.role is Role.INLINE or (edit.role is Role.TEST and edit.old is None):
            return edit.texts[0]
        try:
            return with_added_fixtures(*edit.texts, is_taken)
        except UNREADABLE:
            return edit.texts[0]

    def _only_adds_fixtures(self, revision: Revision) -> bool:
        path = revision.edit.path
        if not path.endswith("conftest.py") or not revision.is_code:
            return False
        harmless = outline_file(path, Role.CONFIG, self._with_fixtures(revision), self._sides.test_modules) or {}
        return harmless == revision.new

    def _shadows(self, revision: Revision) -> bool:
        """A new helper module that an import could find in place of the real one."""
        edit = revision.edit
        if edit.old is not None or edit.role is not Role.SUPPORT or not is_code(edit.path):
            return False
        name = module_name(edit.path)
        return "__mocks__" in edit.path or name in self._sides.source_modules or name in sys.stdlib_module_names


def _acts_on_import(unit: Unit) -> bool:
    return any(step.shared for step in unit.steps) and not _DEFINES_FUNCTION.match(unit.source)
