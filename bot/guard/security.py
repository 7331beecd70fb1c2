"""Bandit's findings on added lines. It sees only a copy of the code: no configuration file, and no `nosec`."""

import ast
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bot.config.settings import GuardrailSettings
from bot.guard.assessment import Concern, Risk
from bot.guard.edits import Edit
from bot.guard.paths import is_test_file
from bot.guard.rules import bundled, levels


def bandit_findings(edits: Sequence[Edit], settings: GuardrailSettings) -> Iterator[Concern]:
    rules = levels(bundled().bandit, {test.upper(): level for test, level in settings.bandit.items()})
    deleted = (edit for edit in edits if not edit.new and edit.is_python and not is_test_file(edit.path))
    moved = {line.strip() for edit in deleted for line in edit.old.splitlines()}
    for edit, issue in _issues([edit for edit in edits if _is_worth_scanning(edit)]):
        lines = [edit.added_lines[number] for number in issue.linerange if number in edit.added_lines]
        if not moved.issuperset(lines):
            code = b" ".join(lines).decode(errors="replace")
            message = f"{edit.path}:{issue.lineno}, Bandit {issue.test_id}: {issue.text} Added: {code}"
            level = rules.get(issue.test_id, _level(issue))
            yield Concern(level, "bandit", message, edit.path, subject=f"{issue.test_id} {code}")


def _level(issue: Any) -> Risk:
    if issue.severity == "HIGH" and issue.confidence != "LOW":
        return Risk.HIGH
    return Risk.LOW if issue.severity == "LOW" else Risk.MEDIUM


def _is_worth_scanning(edit: Edit) -> bool:
    return edit.is_python and not is_test_file(edit.path) and bool(edit.added_lines) and edit.new_module is not None


def _is_touched(node: ast.stmt, edit: Edit) -> bool:
    return any(number in edit.added_lines for number in range(node.lineno, (node.end_lineno or node.lineno) + 1))


def _without_untouched_functions(edit: Edit) -> bytes:
    """Bandit takes time by the line. Line numbers stay as they are."""
    lines = edit.new.splitlines()
    pending: list[ast.stmt] = list(edit.new_module.body) if edit.new_module else []
    for node in pending:
        if isinstance(node, ast.ClassDef):
            pending.extend(node.body)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not _is_touched(node, edit):
            start, end = node.lineno - 1, node.end_lineno or node.lineno
            lines[start:end] = [lines[start][: node.col_offset] + b"def _(): pass", *[b""] * (end - start - 1)]
    return b"\n".join(lines) + b"\n"


def _issues(edits: Sequence[Edit]) -> Iterator[tuple[Edit, Any]]:
    if not edits:
        return
    from bandit.core.config import BanditConfig
    from bandit.core.manager import BanditManager

    with tempfile.TemporaryDirectory(prefix="miracle-scan-") as folder:
        for number, edit in enumerate(edits):
            copy = Path(folder, f"file{number}.py")
            copy.write_bytes(_without_untouched_functions(edit))
            # One file at a time: given many, Bandit draws a progress bar.
            manager = BanditManager(BanditConfig(), "file", quiet=True, ignore_nosec=True)
            manager.files_list = [str(copy)]
            manager.run_tests()
            yield from ((edit, issue) for issue in manager.get_issue_list())
