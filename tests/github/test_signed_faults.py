"""The fault sweep under a ruleset that demands signatures: a first fix, and then a follow-up."""

import pytest

from tests.support.github_events import commented
from tests.support.github_http import Fault
from tests.support.github_project import chore, fix, write
from tests.support.model import call, plan

pytestmark = pytest.mark.slow
BRANCH = "miracle/issue-1"
ROOT = "/repos/acme/calc"
RULES = f"GET {ROOT}/rules/branches/trunk"
OBJECTS = [f"POST {ROOT}/git/{kind}" for kind in ("blobs", "trees", "commits")]
CREATE, MOVE = f"POST {ROOT}/git/refs", f"PATCH {ROOT}/git/refs/heads/{BRANCH}"
LABELS, REVIEWERS = f"POST {ROOT}/issues/2/labels", f"POST {ROOT}/pulls/2/requested_reviewers"
FIRST = [
    plan(steps=[{"id": "fix", "type": "code_generation", "description": "Fix it", "files": ["logo.bin"]}]),
    *fix(call("run", command="printf '\\0' > logo.bin"))[1:],
]
FOLLOW_UP = chore(write("NOTES", "Adds.\n"))
PASSING_FAULTS = {
    "502": Fault(502, html=True),
    "lost reply": Fault(0, lands=True),
    "rate limit": Fault(429, headers={"Retry-After": "7"}),
}


@pytest.fixture(autouse=True)
def strict(github, configure):
    configure("pull_request: {labels: bot}\n")
    github.add_rule("required_signatures", "trunk")


def assert_delivered_once(github, number, commits):
    """`number` is the thread that asked."""
    [pull] = github.pulls
    assert (github.branches, github.is_signed(BRANCH)) == ([BRANCH], True)
    assert github.git("rev-list", "--count", f"trunk..{BRANCH}") == str(commits)
    assert len(github.posts(number)) == 1
    assert all("Proven" in text and github.tip(BRANCH) in text for text in (pull.body, github.status(number)))


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_a_passing_fault_at_every_call_does_not_end_a_run(github, model, run, fault):
    failed = []

    def fail_each_once(index, call):
        failed.append(call)
        return PASSING_FAULTS[fault] if failed.count(call) == 1 else None

    github.fault = fail_each_once
    model.script(FIRST, FOLLOW_UP)

    assert run(commented(github, "/miracle fix")).ending == (0, "patched")
    assert_delivered_once(github, 1, commits=1)
    assert {RULES, *OBJECTS, CREATE, LABELS, REVIEWERS} <= set(failed)
    assert "bot" in github.pulls[0].labels

    failed.clear()
    assert run(commented(github, "/miracle fix Add notes.", 2)).ending == (0, "patched")
    assert_delivered_once(github, 2, commits=2)
    assert {RULES, *OBJECTS[1:], MOVE, REVIEWERS} <= set(failed)


def outage_from(first_to_fail):
    """That call still takes effect."""
    calls = []

    def fault(index, call):
        calls.append(call)
        return Fault(503, lands=first_to_fail not in calls[:-1]) if first_to_fail in calls else None

    return fault


@pytest.mark.parametrize(
    ("is_follow_up", "outages"),
    [(False, [RULES, *OBJECTS, CREATE, REVIEWERS]), (True, [OBJECTS[2], MOVE, f"PATCH {ROOT}/pulls/2"])],
    ids=["first fix", "follow-up"],
)
def test_an_outage_from_any_new_call_on_is_told_and_running_again_converges(github, model, run, is_follow_up, outages):
    if is_follow_up:
        model.script(FIRST)
        run(commented(github, "/miracle fix"))
    number = 1 + is_follow_up
    event = commented(github, "/miracle fix Add notes.", number)

    for first_to_fail in outages:
        github.fault = outage_from(first_to_fail)
        model.script(FOLLOW_UP if is_follow_up else FIRST)
        job = run(event)
        assert (job.code != 0, job.outputs["outcome"]) == (True, "error")
        assert "has a bug" not in job.summary
        assert first_to_fail in github.calls

    github.fault = lambda index, call: None
    asked = len(model.requests)
    assert run(event).code == 0
    assert_delivered_once(github, number, commits=1 + is_follow_up)
    assert len(model.requests) == asked
