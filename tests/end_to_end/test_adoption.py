"""From a fresh clone: `init`, a commit, a label, and under act a proven pull request."""

import json
import subprocess

import pytest

from bot.cli.main import main
from tests.support.github import GitHub
from tests.support.github_act import Act, offline
from tests.support.github_events import check_out, labelled
from tests.support.installable import PYTHON_FIX, WITH_PIP, WORKSPACE_FIX, workspace
from tests.support.model import call, plan, submit
from tests.support.postgres import PASSWORD, running_postgres
from tests.support.programs import ROOT, require

pytestmark = pytest.mark.slow
ASKS_THE_DATABASE = """\
import os
import unittest

from pg8000.native import Connection

import calc


class Test(unittest.TestCase):
    def test_sum(self):
        database = Connection("miracle", "127.0.0.1", "postgres", password=os.environ["DB_LOGIN"])
        self.assertEqual([[calc.CALL]], database.run("SELECT SUM"))
"""


def adopt_and_fix(files, fix, model, registry, tmp_path, capsys):
    """Return what `init` printed, and the pull request's text."""
    with GitHub(tmp_path, files) as github:
        github.add_issue("add() subtracts", "`add(2, 3)` returns -1.")
        clone = check_out(github, tmp_path / "clone")
        assert main(["init", "--repo", str(clone), "--action", "OWNER/miracle@v1", "--private"]) == 0
        printed = capsys.readouterr().out
        github.push("main", {str(path.relative_to(clone)): path.read_text() for path in clone.rglob("miracle.yml")})
        act = Act(github, model, tmp_path, clone / ".github/workflows/miracle.yml")
        return printed, proven_pull(act, github, fix, model, registry)


def proven_pull(act, github, fix, model, registry):
    act.variables = registry.variables
    source, test = (call("write", path=path, content=text) for path, text in fix.items())
    model.script([plan(), test, call("submit_tests"), source, submit()])

    assert act(labelled(github))[0] == 0

    [pull] = github.pulls
    assert ("Proven" in pull.body, pull.draft) == (True, False)
    assert "Miracle installed the project" in pull.body
    return pull.body


@offline
def test_the_workflow_in_the_readme_is_enough(model, registry, tmp_path):
    require("npm", "actionlint")
    (workflow := tmp_path / "miracle.yml").write_text(
        (ROOT / "README.md").read_text().split("```")[1].removeprefix("yaml")
    )
    subprocess.run(["actionlint", workflow], check=True)

    with GitHub(tmp_path, workspace()) as github:
        github.add_issue("add() subtracts", "`add(2, 3)` returns -1.")

        assert "npm install" in proven_pull(
            Act(github, model, tmp_path, workflow), github, WORKSPACE_FIX, model, registry
        )


@offline
def test_a_python_project(model, registry, tmp_path, capsys):
    printed, _ = adopt_and_fix(WITH_PIP, PYTHON_FIX, model, registry, tmp_path, capsys)

    assert "1 passed" in printed


@offline
def test_a_javascript_workspace(model, registry, tmp_path, capsys):
    require("npm")
    files = workspace("workspace:*", packageManager="pnpm@10.12.1") | {
        "pnpm-workspace.yaml": "packages: [packages/*]\n"
    }

    _, body = adopt_and_fix(files, WORKSPACE_FIX, model, registry, tmp_path, capsys)

    assert "pnpm install" in body


@offline
def test_a_project_that_needs_postgresql(model, registry, tmp_path, capsys):
    """act starts no service without Docker, so the test runs the database on the port that the workflow names."""
    service = {"image": "postgres:18", "ports": ["5432:5432"]}
    steps = [{"run": "pip install -r requirements.txt"}, {"run": "python -m unittest", "env": {"DB_LOGIN": PASSWORD}}]
    job = {"runs-on": "ubuntu-latest", "services": {"db": service}, "steps": steps}
    files = WITH_PIP | {
        "requirements.txt": "tiny\npg8000\n",
        "tests/test_double.py": ASKS_THE_DATABASE.replace("CALL", "double(4)").replace("SUM", "4 + 4"),
        ".github/workflows/ci.yml": json.dumps({"on": "push", "jobs": {"test": job}}),
    }
    fix = PYTHON_FIX | {"tests/test_add.py": ASKS_THE_DATABASE.replace("CALL", "add(2, 3)").replace("SUM", "2 + 3")}

    with running_postgres("127.0.0.1"):
        printed, body = adopt_and_fix(files, fix, model, registry, tmp_path, capsys)

    assert "2 passed" in printed
    assert "3 passed" in body
