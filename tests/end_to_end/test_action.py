import sys

import pytest

from tests.support.github import GitHub
from tests.support.github_act import Act, offline
from tests.support.github_events import commented, labelled, pull_opened
from tests.support.model import call, honest_fix, plan, submit
from tests.support.projects import CALC, FIXED, NEW_TEST

pytestmark = pytest.mark.slow
# If Miracle's Python ever looked in the checkout, these would replace its own package and a library that it uses.
DECOYS = {"bot/__init__.py": "raise SystemExit(7)\n", "github.py": "raise SystemExit(7)\n"}


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path, CALC | DECOYS) as github:
        github.add_issue("add() subtracts", "`calc.add(2, 3)` returns -1.")
        yield github


@offline
def test_the_shipped_workflow_opens_a_proven_pull_request_and_then_updates_it(github, model, tmp_path):
    act = Act(github, model, tmp_path, "miracle.yml")
    act.workflow += """        id: miracle
      - env:
          OUTPUTS: ${{ steps.miracle.outputs.verdict }} ${{ steps.miracle.outputs.pull-request }}
        run: echo "after=$OUTPUTS $(command -v python3)"
"""
    own_python = f"import sys\n\n\ndef test_python():\n    assert sys.prefix == {sys.prefix!r}\n"
    github.push("main", {"tests/test_python.py": own_python})
    notes = [plan(kind="chore"), call("submit_tests", reason="Text."), call("write", path="NOTES", content="a\n")]
    model.script(honest_fix(), [*notes, submit(summary="Added notes.")])

    code, log = act(labelled(github))

    assert code == 0
    [pull] = github.pulls
    assert "Proven" in pull.body
    assert "3 passed" in pull.body
    assert not pull.draft
    assert f"| after=proven {github.url}/acme/calc/pull/2 {sys.prefix}/bin/python3" in log
    first = pull.commit

    assert act(commented(github, "Nice.\r\n\r\n/Miracle  FIX add notes"))[0] == 0
    assert github.pulls == [pull]
    assert "Added notes." in pull.body
    assert github.git("rev-parse", f"{pull.commit}^") == first
    assert len(github.posts()) == 1


@pytest.mark.parametrize("workflow", ["miracle.yml", "miracle-two-jobs.yml"])
@offline
def test_no_job_starts_for_an_event_that_is_not_for_miracle(github, model, tmp_path, workflow):
    act = Act(github, model, tmp_path, workflow)

    for event in (
        labelled(github, label="bug"),
        commented(github, "thanks"),
        commented(github, "/miracle fix", by="github-actions[bot]"),
        commented(github, "<!-- miracle:status {} --> comment /miracle fix"),
    ):
        code, log = act(event)
        assert code == 0
        assert "Run Main" not in log


@offline
def test_the_two_job_workflow_refuses_a_doctored_artifact_and_publishes_a_true_one(github, model, tmp_path):
    act = Act(github, model, tmp_path, "miracle-two-jobs.yml")
    model.script(honest_fix(), honest_fix())

    code, _ = act(labelled(github), tamper="sed -i 's/a + b/a * b/' patch.diff")

    assert code != 0
    assert not github.branches
    assert "artifact was refused" in github.status()

    assert act(commented(github, "/miracle fix"))[0] == 0
    assert "Proven" in github.pulls[0].body
    assert github.git("show", "miracle/issue-1:calc.py") == FIXED.strip()


@offline
def test_the_verify_workflow_proves_a_forks_pull_request_with_a_read_token(github, model, tmp_path):
    pull = github.add_pull({"calc.py": FIXED, "tests/test_add.py": NEW_TEST}, author="stranger", fork="stranger/calc")

    code, log = Act(github, model, tmp_path, "verify.yml")(pull_opened(github, pull))

    assert code == 0
    assert "verdict=proven" in log
    assert github.writes == []
