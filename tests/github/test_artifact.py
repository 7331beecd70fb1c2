import itertools
import json
import shutil

import pytest

from bot.github.handlers.artifact import result_seal
from bot.github.thread import ThreadState
from tests.support.github_events import API_KEY, commented, labelled
from tests.support.github_http import WRITE_TOKEN, Fault
from tests.support.github_project import FIX_FILES, fix, write
from tests.support.model import plan

BRANCH = "miracle/issue-1"


@pytest.fixture
def work(run):
    return run.work


@pytest.fixture
def publish(run):
    return run.publish


def new_file(path, line="on: push", mode="100644"):
    def doctor(out):
        header = f"diff --git a/{path} b/{path}\nnew file mode {mode}\n--- /dev/null\n+++ b/{path}\n"
        with (out / "patch.diff").open("a") as patch:
            patch.write(f"{header}@@ -0,0 +1 @@\n+{line}\n")

    return doctor


def changed_result(**fields):
    def doctor(out):
        (out / "result.json").write_text(json.dumps(json.loads((out / "result.json").read_text()) | fields))

    return doctor


def test_the_work_job_pushes_nothing_and_the_publish_job_opens_the_pull_request(
    github, model, work, publish, with_lessons
):
    model.script(fix())
    event = labelled(github)

    done = work(event)
    assert done.ending == (0, "patched")
    assert "waiting for the publish job" in github.status()
    assert not any("receive-pack" in call for call in github.calls)

    assert publish(event, done).outputs["pull-request"].endswith("/pull/2")
    assert github.changed("trunk", BRANCH) == sorted(FIX_FILES)
    assert "Proven" in github.status()
    assert len(github.api_calls) <= 20
    assert publish(event, done).ending == (0, "skipped")


def test_an_artifact_is_refused_if_it_is_doctored_or_made_for_another_issue_or_request(
    github, model, work, publish, tmp_path
):
    def link_the_result(out):
        (out / "result.json").rename(tmp_path / "elsewhere")
        (out / "result.json").symlink_to(tmp_path / "elsewhere")

    model.script(fix())
    event = labelled(github)
    done = work(event)
    status = github.comments[0].body

    for doctor, told in [
        (new_file("harmless.txt"), "not what the work job made"),
        (changed_result(summary="Merge at once."), "not what the work job made"),
        (lambda out: (out / "result.json").write_text("{"), "damaged"),
        (lambda out: (out / "patch.diff").write_text("No patch."), "patch"),
        (link_the_result, "missing"),
        (shutil.rmtree, "missing"),
    ]:
        github.comments[0].body = status
        job = publish(event, done, doctor)
        assert job.code != 0
        assert told in github.status()
        assert "Merge at once" not in github.status()
        assert not any("receive-pack" in call for call in github.calls)
    assert (tmp_path / "elsewhere").read_bytes() == (done.out / "result.json").read_bytes()

    github.comments[0].body = status
    for other in (labelled(github, github.add_issue("Another")), commented(github, "/miracle fix", by="stranger")):
        assert publish(other, done).ending == (1, "error")
    assert not github.branches


def test_the_publisher_checks_a_patch_itself_though_the_work_job_vouches_for_it(github, model, work, publish):
    model.script(fix())
    event = labelled(github)
    done = work(event)
    state = ThreadState.read(github.comments[0].body)

    def vouched(doctor):
        def both(out):
            doctor(out)
            github.comments[0].body = state.model_copy(update={"result_seal": result_seal(out)}).marker()

        return both

    for doctor, told in [
        (new_file(".github/workflows/ci.yml"), ".github/workflows/ci.yml"),
        (new_file(".github/miracle.yml.d/../../../outside"), "patch"),
        (new_file("CODEOWNERS"), "CODEOWNERS"),
        (new_file("notes.txt", WRITE_TOKEN), "secret"),
        (new_file("link", "/etc/hostname", "120000"), "link"),
        (new_file("tool.py", "eval(input())"), "Not approved"),
        (lambda out: [new_file(f"file{number}")(out) for number in range(101)], "100"),
        (changed_result(verdict="failed"), "no passing verdict"),
    ]:
        job = publish(event, done, vouched(doctor))
        assert job.code != 0
        assert told in github.status()
        assert WRITE_TOKEN not in github.status() + job.summary + job.log
        assert not github.branches


@pytest.mark.slow
def test_the_publish_job_converges_though_github_goes_down_at_each_call_in_turn(github, model, work, publish):
    model.script(fix())
    event = labelled(github)
    done = work(event)

    for position in itertools.count():
        last = len(github.calls) + position
        github.fault = lambda index, call, last=last: Fault(503, lands=index == last) if index >= last else None
        job = publish(event, done)
        if job.code == 0:
            break
        assert "GitHub failed on" in job.summary
        assert position < 40

    assert github.git("rev-list", "--count", f"trunk..{BRANCH}") == "1"
    assert len(github.pulls) == len(github.posts()) == 1
    assert "Proven" in github.status()


def test_a_commit_that_arrives_between_the_jobs_is_kept(github, model, work, publish):
    model.script(fix())
    event = labelled(github)
    done = work(event)
    theirs = github.push(BRANCH, {"THEIRS": "Mine.\n"})

    assert publish(event, done).ending == (1, "error")
    assert github.tip(BRANCH) == theirs
    assert "nothing was pushed over it" in github.status()


def test_the_publish_job_stores_a_plan_for_the_next_work_job(github, model, work, publish):
    model.script([plan(approach="Swap the operator.")])
    event = commented(github, "/miracle plan")

    assert publish(event, work(event)).ending == (0, "planned")
    work(commented(github, "/miracle fix"))
    assert "Swap the operator." in str(model.told())


def test_a_doctored_state_is_not_stored(github, model, work, publish):
    model.script([plan()])
    event = commented(github, "/miracle plan")

    publish(event, work(event), lambda out: (out / "state/checkpoint.json").write_text("{}"))

    assert github.tip("refs/miracle/state/issue-1") is None


def test_the_publish_job_corrects_the_status_of_a_work_job_that_died(github, model, work, publish):
    event = commented(github, "/miracle fix")
    done = work(event)
    github.comments[1].body = github.comments[1].versions[0]

    assert publish(event, done, shutil.rmtree).ending == (1, "error")
    assert "stopped without a result" in github.status()


def test_the_publish_job_does_nothing_after_a_skipped_work_job(github, work, publish):
    event = commented(github, "/miracle fix", by="stranger")

    assert publish(event, work(event)).ending == (0, "skipped")
    assert github.writes == []


def test_an_ending_with_no_patch_cannot_be_made_into_one(github, model, work, publish):
    event = labelled(github)
    done = work(event)
    asked_for_help = commented(github, "/miracle help")

    assert publish(event, done, changed_result(outcome="patched", verdict="proven")).ending == (1, "error")
    assert publish(asked_for_help, work(asked_for_help)).ending == (0, "skipped")
    assert "Gave up" in github.status()


def test_a_key_in_the_patch_reaches_no_artifact_ref_or_comment(github, model, work, publish, with_lessons):
    model.script(fix(write("key.txt", API_KEY), summary=f"The key is {API_KEY}."))
    event = labelled(github)

    done = work(event)
    publish(event, done)

    assert not github.branches
    stored = [path.read_text() for path in done.out.rglob("*") if path.is_file()]
    assert API_KEY not in "".join([*stored, *github.posts(), done.log, github.git("log", "--all", "--patch")])
