import pytest

from tests.support.chores import Schedule
from tests.support.github import GitHub
from tests.support.github_act import Act, offline
from tests.support.github_events import Event, labelled
from tests.support.github_project import SHELL_CALC, fix

pytestmark = pytest.mark.slow


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path, SHELL_CALC) as github:
        yield github


@offline
def test_the_scheduled_workflow_does_its_chores_and_spreads_the_backlog_over_a_matrix(github, model, tmp_path):
    settings = "lint: {fix: 'echo a > a.txt'}\nmaintenance: {open_pull_requests: 3}\nchores: [backlog, lint]"
    Schedule(github, model, tmp_path).configure(settings, {"a.txt": "a \n"})
    for _ in range(3):
        labelled(github, github.add_issue("add subtracts"))
    model.script(fix(), fix())
    act = Act(github, model, tmp_path, "maintenance.yml")

    code, log = act(Event("schedule", {}))

    assert code == 0
    assert "/Backlog-2" in log
    assert github.branches[:2] == ["miracle/chore-lint", "miracle/issue-1"]
    assert ["Proven" in pull.body for pull in github.pulls] == [False, True, True]
    writes = len(github.writes)

    code, log = act(Event("schedule", {}))

    assert (code, len(github.writes), len(model.requests)) == (0, writes, 2)
    assert "1 issue left waiting" in log
    assert "/Backlog" not in log
