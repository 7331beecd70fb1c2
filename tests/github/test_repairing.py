import pytest

from bot.core.evidence import Proof, Verdict
from bot.core.result import Outcome, Result
from bot.github.ci import MAX_BYTES, failures_of, reason_to_blame_base
from bot.github.client.records import CiRun
from tests.support.github_events import ci_ended, commented
from tests.support.github_http import Fault
from tests.support.github_project import FIX_FILES, FIXED, chore, write
from tests.support.github_pulls import job_log, zipped
from tests.support.model import call

BROKEN = {"calc.sh": FIXED.replace("* 2", "* 3")}
LINT = {"lint": job_log("calc.sh:1:14: SC2086 Double quote to prevent globbing.")}


def junit(test, message="wrong"):
    report = f"<testsuite><testcase name='{test}'><failure message='{message}'/></testcase></testsuite>"
    return {"junit": zipped({"out/report.xml": report, "coverage.xml": "<coverage/>"})}


def test_red_ci_is_read_reproduced_and_repaired(github, model, either_form, own):
    theirs = github.push(own.branch, BROKEN)
    thread = github.add_line_comment(own.number, "Nobody has asked for this yet.")
    model.script(chore(write("calc.sh", FIXED)))
    red = ci_ended(github, own.branch, logs={"test": job_log("8 is not 12")}, artifacts=junit("test_double", "got 12"))

    assert either_form(red).outputs["verdict"] == "proven"

    told = "\n".join(model.told(0))
    assert all(words in told for words in ("make check\n8 is not 12\n", "got 12", "Make them pass: `test_double`"))
    assert not any(words in told for words in ("Syncing", "cleanup", "2026-01-02", "Nobody has asked", "prints -1"))
    assert github.parents(own.branch) == [theirs]
    assert github.replies(thread) == []
    assert github.storage_tokens == [None, None]
    assert either_form(red).ending == (0, "skipped")


def test_ci_is_repaired_twice_at_most_and_then_a_command_gets_the_log(github, model, run):
    pull = github.add_pull(FIX_FILES, "miracle/chore-lint", github.login)
    model.script(*(chore(write("NOTES", f"Try {number}.\n")) for number in range(2)))

    endings = [run(ci_ended(github, pull.branch, logs=LINT)).outputs["outcome"] for _ in range(4)]

    assert endings == ["patched", "patched", "skipped", "skipped"]
    assert len(model.requests) == 2
    assert ["will not try again" in post for post in github.posts(pull.number)] == [False, True]
    run(commented(github, "/miracle fix", pull.number))
    assert "SC2086" in str(model.told())


def test_a_test_that_fails_on_the_base_too_is_told_and_left(github, model, run, own):
    head = own.commit
    github.push("trunk", {"tests/test_red.sh": "false\n"})

    job = run(ci_ended(github, own.branch, event="pull_request", logs={"test": job_log("FAILED test_red")}))

    assert job.ending == (0, "no_change")
    assert "Failing on the base too: `test_red`" in github.status(own.number)
    assert (model.requests, github.tip(own.branch)) == ([], head)


def blame(github, api, own, already_failing=(), **evidence):
    run = CiRun.read(ci_ended(github, own.branch, **evidence).payload["workflow_run"])
    proof = Proof(already_failing=already_failing)
    tried = Result(outcome=Outcome.PATCHED, reason="", verdict=Verdict.PROVEN, proof=proof)
    return reason_to_blame_base(api, run, failures_of(api, run.id), tried, "trunk") or ""


@pytest.mark.parametrize(
    ("evidence", "is_the_bases"),
    [
        ({"artifacts": junit("test_red"), "logs": {"test": job_log()}}, True),
        ({}, True),
        ({"logs": {"test": job_log("FAILED test_red", "FAILED test_on_windows")}}, False),
    ],
    ids=["in a report", "with no log", "beside another test"],
)
def test_a_red_test_of_the_base_is_blamed_only_if_it_explains_everything(github, api, own, evidence, is_the_bases):
    assert ("Failing on the base too: `test_red`" in blame(github, api, own, ("test_red",), **evidence)) is is_the_bases


@pytest.mark.parametrize(("on_the_base", "is_the_bases"), [(LINT, True), ({"lint": job_log("old.sh: SC1000")}, False)])
def test_a_job_is_the_bases_failure_only_if_it_ends_alike_there(github, api, own, on_the_base, is_the_bases):
    github.add_run("trunk", logs=on_the_base)

    assert ("ends with the same lines" in blame(github, api, own, logs=LINT)) is is_the_bases


def test_a_failure_of_its_own_is_not_hidden_by_one_of_the_bases(github, model, run):
    github.push("trunk", {"tests/test_red.sh": "false\n"})
    pull = github.add_pull(FIX_FILES, "miracle/issue-1", github.login)

    run(ci_ended(github, pull.branch, logs={"test": job_log("FAILED test_red"), **LINT}))

    assert "These fail on the base too: `test_red`" in str(model.told(0))


@pytest.mark.parametrize(
    ("branch", "fields", "reason"),
    [
        ("miracle/issue-1", {"conclusion": "success"}, "No proof waits"),
        ("miracle/issue-1", {"conclusion": "cancelled"}, "neither passed nor failed"),
        ("miracle/issue-1", {"fork": "stranger/calc"}, "fork"),
        ("miracle/issue-1", {"event": "pull_request_review"}, "not a CI run"),
        ("miracle/issue-1", {"commit": "0" * 40}, "moved on"),
        ("miracle/issue-7", {"commit": "0" * 40}, "no open pull request"),
        ("trunk", {}, "not one of Miracle's"),
    ],
)
def test_a_run_that_is_not_miracles_to_repair_is_skipped_in_silence(github, model, run, own, branch, fields, reason):
    job = run(ci_ended(github, branch, **fields))

    assert job.ending == (0, "skipped")
    assert reason in job.log
    assert github.writes == model.requests == []


def test_a_ci_event_that_displaced_a_waiting_command_serves_it(github, model, run, own):
    commented(github, "/miracle fix mind zero", own.number)

    run(ci_ended(github, own.branch, commit="0" * 40))

    assert "mind zero" in str(model.told())


def test_huge_or_broken_logs_and_artifacts_are_cut_down_or_passed_over(github, api):
    artifacts = {
        "bomb": zipped({"a.xml": " " * (MAX_BYTES + 1)}),
        "no zip": b"PK",
        "entities": zipped({"b.xml": "<!DOCTYPE a [<!ENTITY b 'c'>]><testsuite/>"}),
        **junit("test_late", "x" * 50_000),
    }
    logs = {"loud": job_log("\x1b[31mnoise\n" * 100_000, "the cause").encode() + b"\xff"}
    run = github.add_run("trunk", logs=logs, artifacts=artifacts)

    job, test = failures_of(api, run.id)

    assert (job.name, test.name) == ("loud", "test_late")
    assert "the cause" in job.output
    assert len(job.output + test.output) < 8_000
    github.fault = lambda index, call: Fault(410) if call.endswith(("/logs", "/zip")) else None
    assert [failure.output for failure in failures_of(api, run.id)] == [""]


def test_a_repair_that_drops_a_test_of_the_pull_requests_own_is_not_proven(github, model, run, own):
    github.push(own.branch, {"tests/test_theirs.sh": '[ "$(add 1 1)" = 3 ]\n'})
    model.script(chore(call("delete", path="tests/test_theirs.sh")))

    assert run(ci_ended(github, own.branch)).outputs["verdict"] == "needs_review"
    assert own.draft
    assert "test_theirs" in own.body
