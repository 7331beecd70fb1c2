import pytest

from tests.support.github import GitHub
from tests.support.github_act import Act, offline
from tests.support.github_events import (
    ci_ended,
    ci_passed,
    commented,
    commented_on_line,
    labelled,
    pull_opened,
    reviewed,
)
from tests.support.github_project import FIX_FILES, SHELL_CALC, chore, fix, write
from tests.support.model import honest_fix
from tests.support.programs import SAMPLE_PYTHON
from tests.support.projects import CALC

pytestmark = pytest.mark.slow
# If Miracle's Python ever looked in the checkout, these would replace its own package and a library that it uses.
DECOYS = {"bot/__init__.py": "raise SystemExit(7)\n", "github.py": "raise SystemExit(7)\n"}


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path, SHELL_CALC) as github:
        github.add_issue("add() subtracts", "`calc.add(2, 3)` returns -1.")
        yield github


@offline
def test_the_shipped_workflow_opens_a_pull_request_proven_with_the_projects_own_python(github, model, tmp_path):
    act = Act(github, model, tmp_path, "miracle.yml", install=True)
    act.workflow += """        id: miracle
      - env:
          OUTPUTS: ${{ steps.miracle.outputs.verdict }} ${{ steps.miracle.outputs.pull-request }}
        run: echo "after=$OUTPUTS $(command -v python3)"
"""
    own_python = f"import sys\n\n\ndef test_python():\n    assert sys.prefix == {str(SAMPLE_PYTHON)!r}\n"
    github.push("main", dict.fromkeys(SHELL_CALC) | CALC | DECOYS | {"tests/test_python.py": own_python})
    model.script(honest_fix())

    code, log = act(labelled(github))

    assert code == 0
    [pull] = github.pulls
    assert "Proven" in pull.body
    assert "3 passed" in pull.body
    assert not pull.draft
    assert f"| after=proven {github.url}/acme/calc/pull/2 {SAMPLE_PYTHON}/bin/python3" in log


@offline
def test_a_job_starts_only_for_an_event_that_is_for_miracle(github, model, tmp_path):
    one, two = (Act(github, model, tmp_path / name, name) for name in ("miracle.yml", "miracle-two-jobs.yml"))
    own = github.add_pull(FIX_FILES, "miracle/issue-1", github.login)
    fork = github.add_pull(FIX_FILES, fork="stranger/calc")

    for event in (
        labelled(github, label="bug"),
        commented(github, "thanks"),
        commented(github, "/miracle fix", by="github-actions[bot]"),
        commented(github, "<!-- miracle:status {} --> comment /miracle fix"),
        reviewed(github, own, None),
        reviewed(github, fork, "/miracle fix"),
        ci_passed(github, "main"),
        ci_passed(github, own.branch, fork="stranger/calc"),
        ci_ended(github, own.branch, conclusion="cancelled"),
    ):
        assert one.jobs_started_by(event) == []
    for event in (reviewed(github, own, "/Miracle fix"), ci_ended(github, own.branch), ci_passed(github, own.branch)):
        assert one.jobs_started_by(event) == ["miracle"]
    assert two.jobs_started_by(ci_passed(github, "main")) == []
    assert two.jobs_started_by(commented(github, "thanks", own.number)) == []
    assert two.jobs_started_by(commented(github, "/miracle  verify", fork.number))[:2] == ["verify", "work"]


@offline
@pytest.mark.parametrize("workflow", ["miracle.yml", "miracle-two-jobs.yml"])
def test_a_strict_repository_gets_its_pull_request_and_a_follow_up(github, model, tmp_path, workflow):
    template = "## What changed\n\n## How was it tested?\n\n- [ ] I have read the guide\n"
    github.push("main", {".github/pull_request_template.md": template, ".github/dco.yml": "require: {members: true}\n"})
    develop = github.push("develop", {"DEVELOP": "a\n"})
    github.add_rule("required_signatures")
    act = Act(github, model, tmp_path, workflow)
    act.workflow = act.workflow.replace("  api-key:", "  base: develop\n          api-key:")
    model.script(fix(), chore(write("NOTES", "Adds.\n")))

    assert act(labelled(github))[0] == 0

    [pull] = github.pulls
    first = pull.commit
    assert (pull.base, pull.draft, github.parents(first)) == ("develop", False, [develop])

    assert act(commented_on_line(github, pull, "/miracle fix Add notes."))[0] == 0

    assert github.parents(pull.branch) == [first]
    for commit in (first, pull.commit):
        assert github.is_signed(commit)
        assert "\nSigned-off-by: github-actions[bot] <" in github.git("log", "-1", "--format=%B", commit)
    above, _, report = pull.body.partition("<!-- miracle:report -->")
    assert all(above.count(line) == 1 for line in template.strip().split("\n\n"))
    assert "used the wrong operator" in above
    assert "Proven" in report
    assert pull.commit in report
    assert len(github.replies(github.line_comments[0])) == 1


@offline
def test_a_proof_that_runs_out_of_time_is_a_draft_until_ci_is_green_on_its_commit(github, model, tmp_path):
    slow = {f"tests/test_slow_{n}.py": "import time\n\n\ndef test_slow():\n    time.sleep(5)\n" for n in range(60)}
    settings = {".github/miracle.yml": "test: {timeout: 6, strength_seconds: 0}\n"}
    base = github.push("main", dict.fromkeys(SHELL_CALC) | CALC | slow | settings)
    act = Act(github, model, tmp_path, "miracle-two-jobs.yml")
    model.script(honest_fix())

    code, log = act(labelled(github))

    [pull] = github.pulls
    assert (code, pull.draft) == (0, True)
    assert "verdict=inconclusive" in log
    assert "Waiting for the project's CI" in pull.body

    assert act(ci_passed(github, pull.branch, commit=base))[0] == 0
    assert pull.draft

    code, log = act(ci_passed(github, pull.branch))

    assert (code, pull.draft) == (0, False)
    assert "The project's CI ran the rest" in pull.body
    assert "Miracle/Work" not in log


@offline
def test_the_verify_workflow_proves_a_forks_pull_request_with_a_read_token(github, model, tmp_path):
    pull = github.add_pull(FIX_FILES, author="stranger", fork="stranger/calc")

    code, log = Act(github, model, tmp_path, "verify.yml")(pull_opened(github, pull))

    assert code == 0
    assert "verdict=proven" in log
    assert github.writes == []
