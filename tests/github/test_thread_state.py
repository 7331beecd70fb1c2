import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from bot.github.client.records import timestamp
from bot.github.thread import DamagedStatus, ThreadState
from tests.support.github_events import commented, labelled

STORED = (Path(__file__).parents[1] / "formats/1/status-comment.md").read_text()
RUNS = ("2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z")
INVALID = {"no": "such value"}


def status(**fields):
    return f"<!-- miracle:status {json.dumps(fields)} -->"


@given(st.lists(st.text() | st.just("--> <b>")))
def test_the_state_stays_inside_its_html_comment(ids):
    state = ThreadState(shown=tuple(ids))

    assert ThreadState.read(state.marker() + "\ntext -->") == state
    assert state.marker().count(">") == 1


def test_a_released_status_comment_opens_and_is_written_back_unchanged():
    state = ThreadState.read(STORED)

    assert state.answered == ("issue-1001",)
    assert state.marker() == STORED.splitlines()[0]


def test_a_newer_status_comment_is_refused_and_kept(github, model, run):
    newer = github.add_comment(1, STORED.replace('"format":1', '"format":2'), github.login)

    job = run(labelled(github))

    assert job.ending == (2, "error")
    assert "Upgrade Miracle" in job.summary
    assert (len(newer.versions), model.requests) == (1, [])


def test_an_invalid_change_is_refused_and_leaves_the_caps():
    state = ThreadState(runs=RUNS, repairs=1)

    with pytest.raises(ValidationError):
        state.settle_request("HEAD", called_model=True)

    assert ThreadState.read(state.marker()) == ThreadState(runs=RUNS, repairs=1)


def test_a_run_that_called_no_model_counts_towards_no_cap():
    state = ThreadState(runs=RUNS, repairs=1)

    state.start_fix("abc", ["line-1"], [], is_repair=True)
    assert (len(state.runs), state.repairs) == (3, 2)

    state.record_no_model_call(is_repair=True, is_bare=True)
    assert (state.runs, state.repairs, state.asked) == (RUNS, 1, ())


@pytest.mark.parametrize("field", sorted(ThreadState.model_fields.keys() - {"format", "runs", "repairs"}))
def test_an_invalid_stored_value_loses_only_itself(field):
    assert ThreadState.read(status(runs=RUNS, repairs=2, **{field: INVALID})) == ThreadState(runs=RUNS, repairs=2)


def test_a_stored_run_with_an_invalid_time_still_counts():
    assert ThreadState.read(status(runs=[None, *RUNS])).runs == ("", *RUNS)


@pytest.mark.parametrize(
    "comment",
    [
        status(runs=INVALID),
        status(repairs="two"),
        status(repairs=-1),
        '<!-- miracle:status {"runs":["2026-01-01T00:00:00Z"],"phase":done} -->',
        "<!-- miracle:status [] -->",
        '<!-- miracle:status {"runs":["a"]}-->',
        '<!-- miracle:status {"runs":["a"',
    ],
)
def test_a_status_comment_whose_runs_cannot_be_counted_is_refused(comment):
    with pytest.raises(DamagedStatus, match="Delete that comment"):
        ThreadState.read(comment)


def test_an_invalid_stored_value_does_not_lift_the_cap_of_an_issue(github, model, run, configure):
    configure("triggers: {runs_per_issue: 2}")
    github.add_comment(1, status(runs=RUNS, start="not a commit"), github.login)

    assert run(commented(github, "/miracle fix")).ending == (0, "skipped")
    assert "triggers.runs_per_issue" in github.posts()[-1]
    assert model.requests == []


def test_an_unreadable_status_on_another_issue_does_not_lift_the_daily_cap(github, model, run, configure):
    configure("triggers: {runs_per_day: 3}")
    for comment in (status(runs=[timestamp()]), status(runs=INVALID), status(format=2)):
        github.add_comment(github.add_issue("Another"), comment, github.login)

    assert run(commented(github, "/miracle fix")).ending == (0, "skipped")
    assert "triggers.runs_per_day" in github.posts()[-1]
    assert model.requests == []
