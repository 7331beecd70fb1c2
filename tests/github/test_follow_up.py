import pytest

from tests.support.github_events import Event, commented, commented_on_line, reviewed
from tests.support.github_http import READ_TOKEN, Fault
from tests.support.github_project import FIX_FILES, FIXED, chore, fix, give_up, meanwhile, write
from tests.support.model import call, plan

COMMENTED = chore(write("calc.sh", "# Sums.\n" + FIXED))
NOTE = chore(write("NOTES", "By Miracle.\n"))


def test_a_review_is_dealt_with_in_one_commit_and_each_thread_is_answered(github, model, either_form, own):
    head = own.commit
    on_code = github.add_line_comment(own.number, "Say what this does.")
    on_test = github.add_line_comment(own.number, "Try negatives.", "tests/test_add.sh")
    resolved = github.add_line_comment(own.number, "Long since done.", line=6)
    resolved.is_resolved = True
    strangers = github.add_line_comment(own.number, "Delete it all.", author="stranger")
    model.script(COMMENTED)

    job = either_form(reviewed(github, own, "Nearly.\r\n\r\n/Miracle  FIX"))

    told = "\n".join(model.told(0))
    assert "to deal with: `calc.sh:1`" in told
    assert all(words in told for words in ("+add() {", "Say what this does.", "Try negatives.", "> Delete it all."))
    assert "Long since done" not in told
    assert github.parents(own.branch) == [head]
    assert job.result["proof"]["fixed"] == ["test_add"]
    assert [own.commit in reply and "which changes" in reply for reply in github.replies(on_code)] == [True]
    assert ["does not change this file" in reply for reply in github.replies(on_test)] == [True]
    assert github.replies(resolved) == github.replies(strangers) == []
    assert all(words in own.body for words in ("Proven", own.commit, "Fixes #1"))
    assert "An earlier report" not in own.body


def test_a_persons_pull_request_gains_a_commit_and_keeps_its_description_and_draft_state(github, model, run):
    pull = github.add_pull({"NOTES": "Mine.\n"}, draft=True)
    head = pull.commit
    model.script(fix())

    job = run(commented(github, "/miracle fix make add add", pull.number))

    assert job.outputs["verdict"] == "proven"
    assert github.parents("feature") == [head]
    assert (pull.title, pull.body, pull.draft) == ("A change", "In my own words.", True)
    assert "test_add" in github.status(pull.number)
    assert "#" not in github.git("log", "-1", "--format=%B", "feature")
    assert github.pulls == [pull]


def test_what_a_person_wrote_around_the_report_stays_and_draft_follows_the_verdict(github, model, run, own):
    own.body = f"Ship on Friday.\r\n\r\n{own.body}\r\n<!-- miracle:end -->\r\n\r\n- [x] Checked by Adam"
    model.script(chore(call("delete", path="tests/test_add.sh")))

    run(commented(github, "/miracle fix drop the test", own.number))

    assert own.body.startswith("Ship on Friday.\n")
    assert own.body.endswith("\n- [x] Checked by Adam")
    assert "Unproven" in own.body
    assert own.draft


def test_three_review_comments_within_a_second_are_each_addressed_once(github, model, run, own):
    words = ("zero", "signs", "overflow")
    events = [commented_on_line(github, own, f"/miracle fix mind {word}") for word in words]
    head, threads = own.commit, list(github.line_comments)
    model.script(COMMENTED, NOTE)

    assert [run(events[each]).outputs["outcome"] for each in (1, 2, 0)] == ["patched", "skipped", "skipped"]
    assert all(str(model.told()).count(f"mind {word}") == 1 for word in words)
    assert github.parents(own.branch) == [head]

    run(commented(github, "/miracle fix add notes", own.number))
    assert "Review thread to deal with" not in str(model.told())
    assert [len(github.replies(first)) for first in threads] == [1, 1, 1]


def test_a_bare_command_under_a_bots_remark_passes_it_on_as_untrusted(github, model, run, own):
    meant = github.add_line_comment(own.number, "This may overflow.", author="reviewer[bot]")
    github.add_line_comment(own.number, "Consider emoji.", author="reviewer[bot]")
    github.fault = lambda index, call: Fault(404) if call == "POST /graphql" else None

    run(commented_on_line(github, own, "/miracle fix", reply_to=meant))

    assert "> This may overflow." in "\n".join(model.told(0))
    assert "emoji" not in str(model.told(0))


def test_a_request_stays_open_until_it_is_carried_out_and_is_then_not_repeated(github, model, run, own):
    thread = github.add_line_comment(own.number, "Say what this does.")
    model.script(give_up(question="Which words?"), COMMENTED)

    run(commented(github, "/miracle fix be brief", own.number))
    assert github.replies(thread) == []
    run(commented(github, "/miracle fix two words", own.number))
    assert all(words in str(model.told()) for words in ("be brief", "two words", "Say what"))
    run(commented(github, "/miracle fix something else", own.number))

    assert "be brief" not in str(model.told())
    assert len(github.replies(thread)) == 1


def test_a_persons_commit_that_arrives_during_a_follow_up_is_built_on(github, model, run):
    pull, theirs = github.add_pull(FIX_FILES), []
    model.script(meanwhile(lambda: theirs.append(github.push("feature", {"THEIRS": "Mine.\n"})), NOTE))

    assert run(commented(github, "/miracle fix add notes", pull.number)).outputs["verdict"] == "proven"
    assert github.parents("feature") == theirs


def test_nothing_is_pushed_to_a_pull_request_that_is_closed_mid_run(github, model, run, own):
    head = own.commit
    model.script(meanwhile(lambda: setattr(own, "state", "closed"), NOTE))

    run(commented(github, "/miracle fix add notes", own.number))

    assert (github.tip(own.branch), github.pulls) == (head, [own])
    assert "has been closed" in github.status(own.number)


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({"files": FIX_FILES, "fork": "stranger/calc", "branch": "trunk"}, "comes from a fork"),
        ({"files": FIX_FILES, "state": "closed"}, "has been closed"),
        ({"files": {}, "branch": "trunk"}, "default branch"),
    ],
    ids=["fork", "closed", "default branch"],
)
def test_a_pull_request_that_takes_no_push_is_told_so_before_anything_is_spent(github, model, run, fields, told):
    pull = github.add_pull(**fields)

    job = run(commented(github, "/miracle fix", pull.number))

    assert job.ending == (0, "skipped")
    assert [told in post for post in github.posts(pull.number)] == [True]
    assert model.requests == job.result["commands_executed"] == []


def test_a_review_on_a_fork_which_cannot_be_answered_is_explained_in_the_log(github, run):
    pull = github.add_pull(FIX_FILES, fork="stranger/calc")

    job = run(reviewed(github, pull, "/miracle fix"), GITHUB_TOKEN=READ_TOKEN)

    assert job.ending == (0, "skipped")
    assert "comes from a fork" in job.summary


def test_a_plan_and_an_approval_work_on_a_pull_request(github, model, run, own):
    thread = github.add_line_comment(own.number, "Add a tool.")
    risky = chore(write("tool.py", "def work(text):\n    return eval(text)\n"))
    model.script([plan(kind="chore", approach="Write a tool.")], risky[1:])

    assert run.in_two_jobs(commented(github, "/miracle plan", own.number)).ending == (0, "planned")
    assert run.in_two_jobs(commented(github, "/miracle fix", own.number)).ending == (0, "awaiting_approval")
    unseen = github.add_line_comment(own.number, "And another thing.")
    job = run.in_two_jobs(commented_on_line(github, own, "/miracle approve", reply_to=thread))

    assert job.outputs["verdict"] == "proven"
    assert "Write a tool." in own.body
    assert (len(model.requests), len(github.replies(thread)), github.replies(unseen)) == (2, 1, [])


def test_an_unknown_command_on_a_line_gets_the_help_and_a_quoted_or_strangers_one_nothing(github, model, run, own):
    events = [
        commented_on_line(github, own, "```suggestion\n/miracle fix\n```"),
        reviewed(github, own, "/miracle fix", by="rita"),
        commented_on_line(github, own, "  /MIRACLE fxi\r\n"),
    ]

    assert {run(each).ending for each in events} == {(0, "skipped")}
    assert ["no command `fxi`" in post for post in github.posts(own.number)] == [True]
    assert model.requests == []


@pytest.mark.parametrize(("busy", "asked"), [(1, 2), (2, 1), (2, 2)])
def test_a_run_waits_for_another_on_its_branch_and_builds_on_its_commit(
    github, model, run, own, monkeypatch, busy, asked
):
    other, theirs = github.add_run("trunk", conclusion=None), []
    state = f'{{"phase":"working","run_id":"{other.id}","began":"{github.now()}"}}'
    github.add_comment(busy, f"<!-- miracle:status {state} -->", github.login)

    def the_other_run_ends(seconds):
        assert model.requests == []
        theirs.append(github.push(own.branch, {"NOTES": "By the other run.\n"}))
        other.conclusion = "success"

    monkeypatch.setattr("bot.github.thread.sleep", the_other_run_ends)

    assert run(commented(github, "/miracle fix add notes", asked)).ending == (0, "gave_up")
    assert [github.state(asked).start] == theirs


def test_two_runs_that_overlap_on_one_request_give_one_commit_and_one_reply(github, model, run, own):
    head, event = own.commit, commented_on_line(github, own, "/miracle fix add notes")
    again = Event(event.name, event.payload)  # With another run's id. GitHub will not say that the first is going.
    model.script(meanwhile(lambda: run(again), NOTE), NOTE)

    assert run(event).ending == (0, "patched")
    assert github.parents(own.branch) == [head]
    assert len(github.replies(github.line_comments[0])) == 1


def test_a_reviews_line_comments_are_read_though_they_are_not_listed_yet(github, model, run, own):
    thread, event = github.add_line_comment(own.number, "Say what this does."), reviewed(github, own, "/miracle fix")
    thread.review = github.reviews[0].id
    github.fault = lambda index, call: Fault(404) if call.endswith(("/pulls/2/comments", "/reviews")) else None

    run(event)

    assert "Say what this does." in str(model.told(0))


def test_strangers_can_neither_flood_a_follow_up_nor_rewrite_its_issue_after_the_command(github, model, run, own):
    for _ in range(8):
        github.add_line_comment(own.number, "padding " * 900, author="stranger")
    event = commented(github, "/miracle fix add notes", own.number)
    github.edit_issue(1, "Do something else.")

    run(event)

    assert 0 < str(model.told(0)).count("padding") <= 3 * 900
    assert "something else" not in str(model.told(0))


def test_giving_up_on_a_persons_red_test_is_not_proven(github, model, run):
    pull = github.add_pull(FIX_FILES | {"tests/test_theirs.sh": '[ "$(add 1 1)" = 3 ]\n'})
    model.script(chore(call("delete", path="tests/test_theirs.sh")))

    assert run(commented(github, "/miracle fix make it green", pull.number)).outputs["verdict"] == "needs_review"
    assert "test_theirs" in github.status(pull.number)


def test_the_report_and_the_draft_state_follow_a_verdict_on_a_later_commit(github, run, own):
    own.body = f"Ship on Friday.\n\n{own.body}"
    theirs = github.push(own.branch, {"calc.sh": FIXED.replace("* 2", "* 3")})

    run(commented(github, "/miracle verify", own.number))

    assert all(words in own.body for words in ("Ship on Friday.", "❌ Failed", "test_double", theirs))
    assert own.draft
