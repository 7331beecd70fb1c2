import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.github_project import FIX_FILES, FIXED, SETTINGS, SHELL_CALC
from tests.support.programs import require
from tests.support.projects import commit, git, make_repository, write_files

pytestmark = pytest.mark.slow
SCRIPT = Path(__file__).parents[2] / "benchmarks/history.py"


def history(*arguments):
    return subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True)


def test_commits_that_change_only_code_are_verified_with_or_without_a_break_and_head_is_put_back(tmp_path):
    require("bwrap")
    calc = make_repository(tmp_path / "calc", {**SHELL_CALC, ".github/miracle.yml": "test: {command: 'false'}\n"})
    fix = commit(calc, {**FIX_FILES, "tool.py": "A = 1\n"})
    write_files(calc, {"calc.sh": FIXED.replace("* 2", "* 3")})
    write_files(tmp_path, {"calc.yml": SETTINGS, f"breaks/calc/{fix}.diff": git(calc, "diff") + "\n"})
    dirty = history(calc)
    git(calc, "restore", ".")
    commit(calc, {"tool.py": "A = 2\n", "requirements.txt": "six\n"})
    commit(calc, {"README.md": "Adds.\n"})

    merged = history(calc, "--out", tmp_path / "out")
    broken = history(calc, "--breaks", tmp_path / "breaks")

    assert "uncommitted changes" in dirty.stderr
    assert merged.stdout.startswith(f"calc {fix[:10]} proven ") and merged.stdout.endswith("commits: 1\nproven: 1\n")
    assert (tmp_path / "out/calc" / fix[:10] / "report.md").exists()
    assert broken.stdout.endswith("commits: 1\nfailed: 1\n")
    assert git(calc, "status", "--short", "--branch") == "## main"
