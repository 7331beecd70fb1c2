import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.chores.maintenance import SharedBudget
from bot.cli.main import main
from bot.config.settings import BudgetSettings
from bot.github.handlers.backlog import job_matrix
from tests.support.github_events import Event, keep_runs_short, labelled
from tests.support.github_http import Fault
from tests.support.github_project import fix, give_up
from tests.support.github_shapes import BOT
from tests.support.model import Fault as ModelFault
from tests.support.model import call

SHARE = json.dumps({"issue": 1, "requests": 1, "cost_usd": 1})


def wait(github, by="maria"):
    number = github.add_issue("add subtracts")
    labelled(github, number, by=by)
    return number


@pytest.fixture(autouse=True)
def short_runs(schedule, monkeypatch):
    keep_runs_short(schedule.run, monkeypatch)


@pytest.fixture
def matrix(schedule, monkeypatch, capsys):
    def printed():
        for name, value in schedule.run.prepare(Event("schedule", {}))[1].items():
            monkeypatch.setenv(name, value)
        capsys.readouterr()
        assert main(["backlog"]) == 0
        return json.loads(capsys.readouterr().out)["include"]

    return printed


def test_only_waiting_issues_are_listed(github, matrix):
    assert matrix() == []
    waiting, discussed, answered, forged, proposed, declined = (wait(github) for _ in range(6))
    github.add_issue("No label")
    github.add_comment(discussed, "Me too.")
    github.add_comment(answered, "<!-- miracle:status {} -->", BOT)
    github.add_comment(forged, "<!-- miracle:status {} -->", "stranger")
    github.add_pull({"A": "a"}, f"miracle/issue-{proposed}").labels.append("miracle")
    github.add_pull({"A": "a"}, f"miracle/issue-{declined}", state="closed")

    assert [job["issue"] for job in matrix()] == [waiting, discussed, forged]
    assert all(call == "POST /graphql" for call in github.writes)


@pytest.mark.slow
def test_a_thousand_issues_take_at_most_25_calls_and_256_jobs(github, schedule, matrix):
    schedule.configure("maintenance: {open_pull_requests: 999, cost_usd: 200, requests: 9000}")
    for _ in range(1000):
        github.add_comment(wait(github), "Me too.")
    github.add_comment(1, "<!-- miracle:status {} -->", BOT)

    jobs = matrix()

    assert len(github.api_calls) <= 25
    assert len({job["issue"] for job in jobs}) == len(jobs) == 256
    assert jobs[0]["issue"] == 2
    assert sum(job["cost_usd"] for job in jobs) <= 200


@pytest.mark.parametrize("has_list", [True, False])
def test_answered_issues_are_left_out_with_or_without_the_list_of_all_comments(github, matrix, has_list):
    for number in [wait(github) for _ in range(20)]:
        github.add_comment(number, *(("<!-- miracle:status {} -->", BOT) if number <= 12 else ("Me too.",)))
    github.fault = lambda index, call: None if has_list or "/issues/comments" not in call else Fault(404)

    assert [job["issue"] for job in matrix()] == list(range(13, 21))
    assert len(github.api_calls) <= 25


def test_open_pull_requests_count_against_the_cap(github, schedule, matrix):
    schedule.configure("maintenance: {open_pull_requests: 3}")
    for _ in range(5):
        wait(github)
    github.add_pull({"A": "a"}, "miracle/chore-lint")
    github.add_pull({"A": "a"}, "miracle/chore-fake", fork="stranger/calc")

    assert len(matrix()) == 2


@given(st.integers(0, 400), st.integers(0, 400), st.integers(-5, 9000), st.floats(-1, 900), st.floats(1e-6, 9))
def test_the_shares_never_add_up_to_more_than_the_limits(waiting, room, requests, dollars, each):
    jobs = job_matrix(range(waiting), room, SharedBudget(BudgetSettings(cost_usd=each), requests, dollars))

    assert len({job["issue"] for job in jobs}) == len(jobs) <= min(room, 256)
    assert all(1 <= job["requests"] <= 60 and 0 < job["cost_usd"] <= each for job in jobs)
    assert sum(job["requests"] for job in jobs) <= max(requests, 0)
    assert sum(job["cost_usd"] for job in jobs) <= max(dollars, 0) + 1e-9
    assert jobs or not (waiting and room and requests > 0 and dollars > 0.001)


@pytest.mark.slow
def test_the_chore_takes_waiting_issues_up_to_the_cap_and_each_only_once(github, schedule):
    schedule.configure("maintenance: {open_pull_requests: 1}\nchores: [backlog]")
    for _ in range(3):
        wait(github)

    job = schedule(give_up(), fix())

    assert github.branches == ["miracle/issue-2"]
    assert "Gave up" in github.status(1)
    assert "1 issue left waiting" in job.summary
    schedule.idly()


def test_an_expired_key_uses_up_no_issue(github, schedule, matrix):
    schedule.configure("chores: [backlog]")
    numbers = [wait(github) for _ in range(3)]

    assert schedule(ModelFault(401, forever=True)).ending == (1, "error")
    assert not github.posts(3)
    assert [job["issue"] for job in matrix()] == numbers


@pytest.mark.parametrize(
    ("by", "then", "why"),
    [
        ("tom", lambda github: None, "tom, who added the label"),
        ("maria", lambda github: github.edit_issue(1, "Do something else."), "edited since"),
        ("maria", lambda github: github.issues[1].labels.clear(), "no longer"),
        ("maria", lambda github: github.add_comment(1, "<!-- miracle:status {} -->", BOT), "answered it already"),
    ],
)
def test_a_job_passes_over_an_issue_that_no_maintainer_is_waiting_for(github, model, schedule, by, then, why):
    wait(github, by)
    then(github)
    comments = len(github.comments)

    job = schedule(issue=1, MIRACLE_SHARE=SHARE)

    assert (job.ending, len(github.comments), model.requests) == ((0, "skipped"), comments, [])
    assert why in job.result["reason"]


def test_a_job_that_cannot_learn_who_added_the_label_does_not_start(github, model, schedule):
    wait(github)
    github.fault = lambda index, call: Fault(403) if call.endswith("/events") else None

    assert (schedule(issue=1, MIRACLE_SHARE=SHARE).ending, model.requests) == ((1, "error"), [])


def test_a_job_spends_only_its_share_and_reads_the_issue_as_it_was_labelled(github, model, schedule):
    github.add_comment(wait(github), "Rename everything too.", "stranger")

    job = schedule([call("read", path="calc.sh")], fix(), issue=1, MIRACLE_SHARE=SHARE)

    assert (job.ending, len(model.requests)) == ((0, "out_of_budget"), 1)
    assert "Rename everything" not in str(model.requests)
    assert "toJSON(matrix)" in schedule(issue=1, MIRACLE_SHARE="half").result["reason"]
