"""Cutting a patch into hunks for the strength check."""

import time

from bot.proof.hunks import Hunk, find_hunks
from bot.workspace import open_workspace
from tests.support.github_project import FIX_FILES, SHELL_CALC
from tests.support.projects import make_repository
from tests.support.proofs import open_project

GAP = "\n" * 8


def test_each_hunk_can_be_taken_back_alone(tmp_path):
    old, new = f"a = 1\n{GAP}# Old\f\n{GAP}b = 1\r\n{GAP}c = 1", f"{GAP}# New\f\n{GAP}b = 2\r\nd = 2\n{GAP}c = 1\n"
    with open_workspace(make_repository(tmp_path, {"a.py": old.encode()})) as workspace:
        base = workspace.commit_tree("HEAD")
        tree = workspace.compose(base, {"a.py": new.encode(), "new.py": b"x = 1\n"})
        hunks = list(find_hunks(workspace, base, tree, ["a.py", "new.py"]))

    assert [(hunk.lines, hunk.changes_code(), hunk.reverted()) for hunk in hunks] == [
        ((), True, f"a = 1\n{new}".encode()),
        ((9,), False, new.replace("New", "Old").encode()),
        ((18, 19), True, new.replace("b = 2\r\nd = 2\n", "b = 1\r\n").encode()),
        ((28,), False, new[:-1].encode()),
        ((1,), True, None),
    ]


def test_300_hunks_are_not_parsed_once_the_time_is_up(tmp_path, monkeypatch, fewer_runs):
    parsed = []
    monkeypatch.setattr(Hunk, "changes_code", lambda hunk: parsed.append(hunk) or not time.sleep(0.02))
    old = "".join(f"value_{number} = 1\n{GAP}" for number in range(300))
    tests = {"command": "sh check {report}", "strength_seconds": 0.01}
    with open_project(make_repository(tmp_path, SHELL_CALC | {"values.py": old}), test=tests, setup="none") as project:
        judgement = project.prove(FIX_FILES | {"values.py": old.replace("= 1", "= 2")})

    assert judgement.verdict == "proven"
    assert len(parsed) <= 1
    assert "could not be tried within `test.strength_seconds`" in repr(judgement)
