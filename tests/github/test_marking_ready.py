"""A draft whose proof ran out of time, and the green CI run that finishes it."""

import pytest

from bot.core.evidence import Finding, Proof, Share, Verdict
from bot.core.plan import Plan, Step
from bot.core.result import Outcome, Result
from bot.github.branch import Route, plan_for_own_branch
from bot.proof.judge import add_branch_findings
from tests.support.github_events import ci_passed, commented
from tests.support.github_http import Fault
from tests.support.github_project import adding
from tests.support.github_shapes import REPOSITORY

PROOF = Proof(fixed=("test_add",), scope="partial", share=Share(ran=3, total=9, unit="test"), lacks_only_time=True)
OUT_OF_TIME = Result(outcome=Outcome.PATCHED, reason="Time ran out.", verdict=Verdict.INCONCLUSIVE, proof=PROOF)
WAITING, FINISHED = "Waiting for the project's CI", "The project's CI ran the rest"
FAILED_STEP = Step(id="a", type="cleanup", description="Tidy up", status="failed", problem="No such file.")


@pytest.fixture
def publish(github, publisher):
    def push(result=OUT_OF_TIME, branch="miracle/issue-1", file="NOTES"):
        publisher.clone.refresh_tips(f"refs/{branch.replace('/', '/awaiting-ci/')}")  # As a new job would.
        plan = plan_for_own_branch(publisher.clone, publisher.api, branch, Route("trunk"), None)
        publisher.publish(plan, result.model_copy(update={"patch": adding(file)}), "0")
        return github.pulls[-1]

    return push


def records(github):
    return github.git("for-each-ref", "refs/miracle/awaiting-ci")


@pytest.mark.parametrize("branch", ["miracle/issue-1", "miracle/chore-lint"])
def test_green_ci_makes_the_draft_ready_once_and_gets_the_credit(github, model, run, publish, branch):
    pull = publish(branch=branch)
    assert (pull.draft, WAITING in pull.body) == (True, True)
    pull.body = f"Mine.\n\n{pull.body}\n\nMine too.".replace("\n", "\r\n")  # As a browser saves it.
    green = ci_passed(github, branch)
    github.calls.clear()

    job = run(green, OPENAI_API_KEY="")

    assert (job.ending, job.result["verdict"], pull.draft) == ((0, "no_change"), None, False)
    [comment] = github.posts(pull.number)
    for words in (pull.body, comment, job.summary):
        assert FINISHED in words
        assert f"({github.url}/{REPOSITORY}/actions/runs/{github.runs[0].id})" in words
    assert all(words in pull.body for words in ("Mine.", "Mine too.", "Inconclusive"))
    assert not any(words in pull.body for words in (WAITING, "Proven"))
    assert len(github.api_calls) <= 8
    assert (model.requests, records(github)) == ([], "")

    pull.draft = True
    github.calls.clear()
    assert run(ci_passed(github, branch)).ending == (0, "skipped")
    assert github.api_calls == github.writes == []


def test_a_work_job_leaves_it_to_the_publish_job(github, run, publish):
    pull = publish()
    green = ci_passed(github, pull.branch)

    work = run.work(green)
    assert (work.ending, pull.draft) == ((0, "no_change"), True)

    run.publish(green, work)
    assert not pull.draft


def test_a_follow_up_waits_for_ci_on_its_own_commit(github, run, publish):
    pull = publish()
    first = pull.commit
    run(ci_passed(github, pull.branch))

    publish(file="MORE")
    run(ci_passed(github, pull.branch, commit=first))
    assert (pull.draft, WAITING in pull.body, FINISHED in pull.body) == (True, True, False)

    run(ci_passed(github, pull.branch))
    assert not pull.draft


@pytest.mark.parametrize(
    "result",
    [
        OUT_OF_TIME.model_copy(update={"proof": PROOF.model_copy(update={"lacks_only_time": False})}),
        add_branch_findings(OUT_OF_TIME, [Finding(rule="test_removed", path="tests/a.sh", message="It is gone.")]),
        OUT_OF_TIME.model_copy(
            update={"plan": Plan(kind="bug", understanding="", approach="", confidence=1, steps=(FAILED_STEP,))}
        ),
    ],
    ids=["more than time", "a finding on the branch", "a failed step"],
)
def test_any_other_draft_stays_one_whatever_its_description_claims(github, run, publish, result):
    pull = publish()
    first, promise = pull.commit, pull.body
    publish(result, file="MORE")
    assert (WAITING in pull.body, records(github)) == (False, "")
    pull.body = promise.replace(first, pull.commit)

    assert "No proof waits" in run(ci_passed(github, pull.branch)).log
    assert pull.draft


@pytest.mark.parametrize(
    ("happens", "fields", "reason"),
    [
        (lambda github, pull: None, {"commit": "0" * 40}, "No proof waits"),
        (lambda github, pull: None, {"fork": "stranger/calc"}, "fork"),
        (lambda github, pull: None, {"jobs": {"test": "skipped"}}, "CI skipped"),
        (lambda github, pull: github.push(pull.branch, {"MINE": "a"}), {}, "moved on"),
        (lambda github, pull: vars(pull).update(state="closed"), {}, "no open pull request"),
        (lambda github, pull: vars(pull).update(body="In my own words."), {}, "no longer says"),
        (lambda github, pull: pull.drafters.append("maria"), {}, "A person has converted"),
    ],
    ids=["another commit", "a fork", "no tests", "a commit on top", "closed", "notice removed", "drafted by hand"],
)
def test_what_keeps_it_a_draft_is_logged_and_nothing_is_written(github, run, publish, happens, fields, reason):
    pull = publish()
    green = ci_passed(github, pull.branch, **fields)
    happens(github, pull)
    github.calls.clear()

    job = run(green)

    assert (job.ending, pull.draft) == ((0, "skipped"), True)
    assert reason in job.log
    assert [call for call in github.writes if "graphql" not in call] == []


def test_a_new_proof_of_the_commit_replaces_the_wait(github, run, publish):
    pull = publish()

    assert run(commented(github, "/miracle verify", pull.number)).outputs["verdict"] == "unproven"
    run(ci_passed(github, pull.branch))

    assert (pull.draft, WAITING in pull.body, records(github)) == (True, False, "")


def test_a_new_proof_that_runs_out_of_time_too_leaves_what_ci_has_shown(github, run, publisher, publish):
    pull = publish()
    run(ci_passed(github, pull.branch))
    again = OUT_OF_TIME.model_copy(update={"base_commit": github.tip("trunk")})

    assert publisher.renew_report(publisher.api.pull(pull.number), again) == ""
    assert (pull.draft, FINISHED in pull.body) == (False, True)


def test_a_token_that_cannot_mark_it_ready_asks_a_person(github, run, publish):
    pull = publish()
    github.fault = lambda index, call: Fault(403) if "graphql" in call else None

    run(ci_passed(github, pull.branch))

    assert pull.draft
    assert "please do that by hand" in github.posts(pull.number)[0]


@pytest.mark.parametrize("broken", ["/jobs", "PATCH", "POST /repos", "git-receive-pack"])
def test_after_an_outage_the_job_can_be_run_again(github, run, publish, broken):
    pull = publish()
    green = ci_passed(github, pull.branch)
    github.fault = lambda index, call: Fault(502) if broken in call else None
    run(green)
    github.fault = lambda index, call: None

    run(green)

    assert (pull.draft, pull.body.count(FINISHED), records(github)) == (False, 1, "")
    assert ["ready for review" in post for post in github.posts(pull.number)] == [True]
