import time
from unittest.mock import Mock

import pytest

from tests.support.github_events import commented, labelled
from tests.support.github_http import Fault
from tests.support.github_project import FIX_FILES, fix, give_up
from tests.support.model import Broken
from tests.support.model import Fault as ModelFault

pytestmark = pytest.mark.slow
BRANCH = "miracle/issue-1"
ROOT = "/repos/acme/calc"
# An ordinary fix. Storing the lessons comes after these calls, and can fail nothing.
# The first test fails when this list is out of date.
CALLS = [
    "GET git-upload-pack",
    "POST git-upload-pack",
    f"GET {ROOT}/issues/1/comments",
    f"GET {ROOT}/collaborators/maria/permission",
    f"POST {ROOT}/issues/comments/1001/reactions",
    f"GET {ROOT}/issues/comments",
    f"POST {ROOT}/issues/1/comments",
    f"GET {ROOT}/rules/branches/{BRANCH}",
    f"GET {ROOT}/rules/branches/trunk",
    "POST /graphql",
    "GET git-receive-pack",
    *["GET git-upload-pack", "POST git-upload-pack"] * 2,  # The branches' names, and the history.
    "POST git-upload-pack",
    "GET git-upload-pack",
    "POST git-upload-pack",
    "GET git-receive-pack",
    "POST git-receive-pack",
    f"POST {ROOT}/pulls",
    f"POST {ROOT}/pulls/2/requested_reviewers",
    f"PATCH {ROOT}/issues/comments/1002",
]
FIRST_COMMENT = CALLS.index(f"POST {ROOT}/issues/1/comments")
SECONDARY_LIMIT = Fault(403, "You have exceeded a secondary rate limit.", {"Retry-After": "7"})
PASSING_FAULTS = {"502": Fault(502, html=True), "lost reply": Fault(0, lands=True), "rate limit": SECONDARY_LIMIT}
MODEL_FAULTS = {
    "401": ModelFault(401, code="invalid_api_key", forever=True),
    "429": ModelFault(429, forever=True),
    "garbage": ModelFault(200, body="<html>", forever=True),
    "stall": ModelFault(500, stall=60, forever=True),
    "stalled stream": Broken(fix(), stall=60, forever=True),
    "broken stream": Broken(fix(), forever=True),
}


def assert_delivered_once(github):
    [pull] = github.pulls
    assert github.branches == [BRANCH]
    assert github.git("rev-list", "--count", f"trunk..{BRANCH}") == "1"
    assert github.changed("trunk", BRANCH) == sorted(FIX_FILES)
    assert "Proven" in pull.body
    assert len(github.posts()) == 1
    assert "Proven" in github.status()


def assert_failed_truthfully(job):
    assert job.code != 0
    assert job.outputs["outcome"] == "error"
    assert "bug" not in job.result["reason"]
    assert "GitHub failed on" in job.summary
    assert "::error title=Miracle::" in job.log


def test_the_sweep_covers_every_call_of_a_run(github, model, run):
    model.script(fix())

    run(commented(github, "/miracle fix"))

    assert github.calls == CALLS


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_a_passing_fault_at_every_call_does_not_end_the_run(github, model, run, fault, monkeypatch):
    monkeypatch.setattr("bot.github.clone.PAUSES", [0] * 8)  # One retry meets the faults of git's next calls too.
    still_to_fail = list(CALLS)

    def fail_each_once(index, call):
        if call not in still_to_fail[:1]:
            return None
        still_to_fail.pop(0)
        # GitHub's git server has no such header, and says 429.
        return Fault(429) if fault == "rate limit" and " git-" in call else PASSING_FAULTS[fault]

    github.fault = fail_each_once
    model.script(fix())

    assert run(commented(github, "/miracle fix")).ending == (0, "patched")
    assert_delivered_once(github)
    assert still_to_fail == []


def outage(github, position):
    first = len(github.calls) + position
    github.fault = lambda index, call: Fault(503, lands=index == first) if index >= first else None


def test_an_outage_before_the_first_comment_is_told_and_leaves_nothing_behind(github, model, run):
    event = commented(github, "/miracle fix")

    for position in range(FIRST_COMMENT):
        outage(github, position)
        assert_failed_truthfully(run(event))

    assert github.posts() == github.branches == model.requests == []


@pytest.mark.parametrize(
    "outages",
    [
        [f"POST {ROOT}/issues/1/comments", "POST git-upload-pack", "POST git-receive-pack"],
        [f"POST {ROOT}/pulls"],
        [f"PATCH {ROOT}/issues/comments/1002"],
    ],
    ids=["up to the push", "at the pull request", "at the last comment"],
)
def test_an_outage_from_any_later_call_on_is_told_and_running_again_converges(github, model, run, outages):
    event = commented(github, "/miracle fix")

    for first_to_fail in outages:
        github.fault = outage_after_the_start(first_to_fail)
        model.script(fix())
        assert_failed_truthfully(run(event))

    github.fault = lambda index, call: None
    model.script(fix())
    assert run(event).code == 0
    assert_delivered_once(github)


def outage_after_the_start(first_to_fail):
    """That call still takes effect. The calls that come before the thread is read do not count."""
    calls = []

    def fault(index, call):
        if calls or call == f"GET {ROOT}/issues/1/comments":
            calls.append(call)
        return Fault(503, lands=first_to_fail not in calls[:-1]) if first_to_fail in calls else None

    return fault


def test_a_write_that_keeps_failing_is_told_on_the_issue_and_a_new_command_converges(github, model, run):
    model.script(fix(), fix())

    for broken in ("POST git-receive-pack", f"POST {ROOT}/pulls"):
        github.fault = lambda index, call, broken=broken: Fault(500) if call == broken else None
        assert run(commented(github, "/miracle fix")).ending == (1, "error")
        assert "Try again later" in github.status()

    github.fault = lambda index, call: None
    run(commented(github, "/miracle fix"))
    assert_delivered_once(github)


def test_a_lasting_fault_at_any_model_call_is_told_and_no_reply_is_paid_for_twice(github, model, run, monkeypatch):
    monkeypatch.setattr("bot.llm.endpoint.MAX_TRIES", 2)
    monkeypatch.setattr("bot.llm.endpoint.FIRST_WAIT", 0)

    for fault in MODEL_FAULTS:
        replies = [fix()[:3]] if fault == "429" else []
        run.overrides["model.silence"] = 0.1 if fault == "stalled stream" else None
        run.overrides["model.timeout"] = 0.2 if fault == "stall" else None
        model.script(*replies, MODEL_FAULTS[fault])
        assert run(commented(github, "/miracle fix")).code != 0
        assert "Error" in github.status()
        assert not github.branches

    model.script(fix()[3:])
    run(commented(github, "/miracle fix"))
    assert_delivered_once(github)


@pytest.mark.parametrize(
    ("fault", "seconds"),
    [
        (lambda: SECONDARY_LIMIT, 7),
        (lambda: Fault(429), 60),
        (
            lambda: Fault(
                403, "API rate limit", {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 90}
            ),
            90,
        ),
    ],
)
def test_a_rate_limit_is_waited_out_for_as_long_as_github_says(github, run, pauses, fault, seconds):
    github.fault = lambda index, call: fault() if call.endswith("/permission") and not pauses else None

    run(commented(github, "/miracle help"))

    assert pauses == [pytest.approx(seconds, rel=0.1)]
    assert len(github.posts()) == 1


def test_a_wait_of_an_hour_is_reported_and_not_sat_through(github, run, pauses):
    github.fault = lambda index, call: Fault(429, headers={"Retry-After": 3600}) if "/repos" in call else None

    job = run(labelled(github))

    assert job.ending == (1, "error")
    assert "Try again in 60 min" in job.summary
    assert pauses == []


def test_a_reply_whose_answer_is_lost_is_posted_once(github, run):
    github.fault = lambda index, call: Fault(502, lands=True) if call == f"POST {ROOT}/issues/1/comments" else None

    run(commented(github, "/miracle help"))

    assert len(github.posts()) == 1


def test_a_run_does_without_every_best_effort_call(github, model, run, pauses):
    def is_best_effort(call):
        return call.endswith(("/reactions", "/graphql", "/events", f"{ROOT}/issues/comments"))

    github.fault = lambda index, call: Fault(500) if is_best_effort(call) else None
    github.add_own_pull({"NOTES": "a\n"}).draft = True
    labelled(github)
    model.script(fix())

    assert run(commented(github, "/miracle fix")).ending == (0, "patched")
    assert "Proven" in github.pulls[0].body
    assert "did not let Miracle mark it ready" in github.status()
    assert pauses == []


def test_a_state_ref_that_cannot_be_pushed_ends_nothing_and_is_not_promised(github, model, run):
    github.fault = lambda index, call: Fault(500) if "receive-pack" in call else None
    model.script([*fix()[:3], *give_up()])

    job = run(labelled(github))

    assert job.ending == (0, "gave_up")
    assert "could not be updated" in job.log
    assert "add 2 3" in github.status()
    assert "refs/miracle" not in github.status()


def test_a_cancel_while_the_ending_is_told_leaves_no_working_status(github, run, monkeypatch):
    interruptions = [KeyboardInterrupt(), True]
    monkeypatch.setattr("bot.github.status.store_state", Mock(side_effect=interruptions))

    run(labelled(github))

    assert "Gave up" in github.status()


def test_progress_is_shown_in_a_few_edits(github, model, run, with_lessons, monkeypatch):
    monkeypatch.setattr("bot.github.status.SECONDS_BETWEEN_EDITS", 0)
    model.script(fix())

    run(labelled(github))

    assert any("writing the fix" in version for version in github.comments[0].versions)
    assert len(github.api_calls) <= 20
