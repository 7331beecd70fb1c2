import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.github_project import SHELL_CALC, fix, give_up
from tests.support.programs import require
from tests.support.projects import git, make_repository, write_files

pytestmark = pytest.mark.slow
SCRIPT = Path(__file__).parents[2] / "benchmarks/resolve.py"


@pytest.fixture
def resolve(model, tmp_path, monkeypatch):
    require("bwrap")
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)

    def run(*arguments):
        subprocess.run([sys.executable, SCRIPT, "--out", tmp_path / "out", *arguments], check=True)
        return json.loads((tmp_path / "out/summary.json").read_text())

    return run


def test_a_proven_patch_that_the_grader_rejects_is_counted_as_false(resolve, model, tmp_path):
    for name, wanted in {"fair": "test_add", "harsh": "something else"}.items():
        home = tmp_path / "cases" / name
        make_repository(home / "repo", SHELL_CALC)
        write_files(home, {"issue.md": "add subtracts", "grade": f"#!/bin/sh\ngrep -q '{wanted}' \"$1\"\n"})
        (home / "grade").chmod(0o755)
    model.script(fix(), fix())

    summary = resolve(tmp_path / "cases")

    assert (summary["proven"], summary["resolved"], summary["false_proven"]) == (2, 1, ["harsh"])
    assert summary["median_requests"] == 1 and summary["total_cost_usd"] > 0


def test_swe_bench_tasks_give_predictions_and_are_not_paid_for_again_when_graded(resolve, model, tmp_path):
    commit = git(make_repository(tmp_path / "acme/calc", SHELL_CALC), "rev-parse", "HEAD")
    task = {"repo": "acme/calc", "base_commit": commit, "problem_statement": "add subtracts"}
    lines = [json.dumps(task | {"instance_id": name}) for name in ("calc-1", "calc-2")]
    write_files(tmp_path, {"tasks.jsonl": "\r\n".join(lines), "graded.json": '{"resolved_ids": ["calc-1"]}'})
    model.script(fix(), give_up())

    ungraded = resolve(tmp_path / "tasks.jsonl", "--clone-from", f"{tmp_path}/{{repo}}", "--", "--model", "for-{id}")
    graded = resolve(tmp_path / "tasks.jsonl", "--graded", tmp_path / "graded.json")

    first, second = map(json.loads, (tmp_path / "out/predictions.jsonl").read_text().splitlines())
    assert (first["instance_id"], first["model_name_or_path"]) == ("calc-1", "miracle-for-calc-1")
    assert "+add()" in first["model_patch"] and second["model_patch"] == ""
    assert (ungraded["resolved"], graded["resolved"], graded["false_proven"]) == (None, 1, [])
    assert len(model.requests) == 2
