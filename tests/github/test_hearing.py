"""What reaches the model of an issue, its images and a review."""

import pytest

from bot.agent.loop import TASK_CHARACTERS
from bot.config.settings import TriggerSettings
from bot.core.secrets import Secrets
from bot.github.client.records import Comment
from bot.github.pending import PendingCommand
from bot.github.task import remarks_on, request_on_issue, request_on_pull
from bot.github.thread import Thread
from bot.github.trigger import Trigger
from tests.support import github_shapes as shapes
from tests.support.github_events import commented, labelled
from tests.support.github_http import ATTACHMENTS, Fault, picture
from tests.support.github_project import fix, give_up
from tests.support.model import Fault as ModelFault
from tests.support.model import call

LINES = [f"line {number} <!-- on show -->" for number in range(1, 21)]


def told_of(request):
    return "\n".join(each.message for each in request.omissions)


@pytest.fixture
def attached(github):
    return lambda name: f"{github.url}{ATTACHMENTS}{name}"


@pytest.fixture
def ask(github, api, clone):
    """Give a command, and return the request that a run would make of it. `later` happens before the run."""

    def ask(number, words="/miracle fix", later=lambda: None):
        comment = Comment(shapes.comment(github.add_comment(number, words)))
        later()
        thread = Thread(api, number, Secrets(), api.pull(number) if number > 1 else None)
        thread.include(comment)
        commands = [PendingCommand("fix", comment.created_at, comment, key=comment.key)]
        said = remarks_on(thread, commands, TriggerSettings())
        if thread.pull:
            return request_on_pull(clone, thread, thread.pull, Trigger(number, None), commands, said)
        return request_on_issue(api.issue(number), said)

    return ask


@pytest.fixture
def review(github):
    """Put a remark on a file of twenty lines. Like GitHub's, its hunk has only the last four."""
    pull = github.add_pull({"page.html": "\n".join(LINES) + "\n"})

    def review(words, last, **place):
        remark = github.add_line_comment(pull.number, words, "page.html", last)
        remark.hunk = "\n+".join([f"@@ -0,0 +{last - 3},4 @@", *LINES[last - 4 : last]])
        remark.place = place
        return remark

    return review


@pytest.mark.slow
def test_images_reach_the_model_and_those_left_out_are_named_in_the_pull_request(github, model, run, attached):
    elsewhere = f"{model.url}/shot.png"
    github.edit_issue(1, f"![]({attached('shot')}) ![]({elsewhere})")
    model.script(fix())

    job = run.in_two_jobs(labelled(github))

    assert model.images(0) == [picture("shot")]
    assert f"- {elsewhere}" in model.told(0)[1]
    assert f"`{elsewhere}`: This image went unseen: it is not an attachment" in github.pulls[0].body
    assert [warning["path"] for warning in job.result["warnings"]] == [elsewhere]


def test_a_model_that_cannot_see_is_told_so_and_the_reply_names_the_image(github, model, run, attached):
    github.edit_issue(1, attached("shot"))
    model.refusal_of_images = ModelFault(400, "This model does not support image input.")
    model.script([call("read", path="calc.sh")], give_up())

    assert run(labelled(github)).ending == (0, "gave_up")
    assert [len(model.images(each)) for each in range(len(model.requests))] == [1, 0, 0]
    assert f"- {attached('shot')}" in model.told()[1]
    assert "went unseen: the model's endpoint refused images" in github.status()


def test_images_outlast_compaction_and_a_resume_and_are_never_stored(github, model, run, attached, configure):
    configure("budget: {requests: 2}\n")
    github.edit_issue(1, f"<img src='{attached('shot')}'>")
    read = [call("run", command="seq 3000")]
    model.script(read, ModelFault(400, code="context_length_exceeded"), read, give_up())

    first, second = (run(commented(github, "/miracle fix")) for _ in range(2))

    assert (first.ending, second.ending) == ((0, "out_of_budget"), (0, "gave_up"))
    assert "outgrew your context" in model.told()[1]
    assert [model.images(each) for each in range(len(model.requests))] == [[picture("shot")]] * 4
    assert "base64" not in (second.out / "transcript.jsonl").read_text()


def test_only_images_on_show_in_the_issue_and_in_maintainers_comments_are_downloaded(github, ask, attached):
    github.edit_issue(1, f"![][a] `![]({attached('code')})` <!-- {attached('hidden')} -->\n\n[a]: {attached('issue')}")
    github.add_comment(1, f"![]({attached('strangers')}) ![]({attached('quoted')})", "stranger")
    github.add_comment(1, f"> ![]({attached('quoted')})\n\nSee https://example.invalid/docs")

    images = ask(1, f"/miracle fix as in {attached('command')}.").images

    names = ("command", "issue", "quoted", "strangers")
    assert [each.address for each in images] == [attached(name) for name in names]
    assert ["not a maintainer" in each.problem for each in images] == [False, False, False, True]


def test_code_in_an_issue_arrives_whole_and_its_title_is_not_markdown(github, ask):
    body = '`label("a <!-- b --> c")`\n\n<details>\n\n```xml\n<a><!-- d --></a>\n```\n\n</details>'
    github.issues[1].title = "Keep <!-- comments -->"
    github.edit_issue(1, f"{body}\n\n<!-- secret -->\n\n`a\u200b`")

    text = ask(1).text

    assert text.startswith(f"Keep <!-- comments -->\n\n{body}")
    assert all(words in text for words in ("`a⟨U+200B⟩`", "stand for the invisible character"))
    assert "secret" not in text


@pytest.mark.parametrize("whose", ["Miracle's", "a person's"])
def test_a_follow_up_gets_the_issues_discussion_under_the_same_rules(github, ask, attached, whose):
    files = {"NOTES": "a\n"}
    pull = github.add_own_pull(files) if whose == "Miracle's" else github.add_pull(files, body="Closes #1.")
    github.add_comment(1, f"Agreed: round half up. {attached('agreed')}")
    github.add_comment(1, "/miracle fix keep the sign")
    github.add_comment(1, "Truncate instead.", "stranger")
    github.add_comment(1, "/miracle fix secret", "stranger")

    words = "/miracle fix you left out what we agreed"
    request = ask(pull.number, words, later=lambda: github.add_comment(1, "secret", "stranger"))

    assert "maria, a maintainer\n\nAgreed: round half up." in request.text
    assert "Earlier request from maria, a maintainer\n\nkeep the sign" in request.text
    assert all(words in request.text for words in ("> Truncate instead.", "> `add 2 3` prints -1.", "you left out"))
    assert "secret" not in request.text
    assert [image.address for image in request.images] == [attached("agreed")]


def test_the_model_and_the_user_are_told_if_the_issues_discussion_cannot_be_read(github, ask, own):
    github.fault = lambda index, call: Fault(500) if call.endswith("/issues/1/comments") else None

    request = ask(own.number)

    assert "could not be read" in request.text
    assert "did not get issue 1, which could not be read" in told_of(request)


def test_a_follow_up_gets_four_texts_of_githubs_largest_size_whole(github, ask):
    texts = [[f"{name} {number:05}: {'word ' * 10}end." for number in range(1008)] for name in "ABCD"]
    issue, agreed, description, words = ("\n".join(lines) for lines in texts)
    github.edit_issue(1, issue)
    github.add_comment(1, agreed)
    pull = github.add_pull({"NOTES": "a\n"}, body=f"Closes #1.\n{description}")

    request = ask(pull.number, f"/miracle fix\n{words}")

    assert 64_000 < len(issue) <= 65_536 and len(request.text) < TASK_CHARACTERS
    assert {line for lines in texts for line in lines} <= {line.removeprefix("> ") for line in request.text.split("\n")}
    assert request.omissions == ()


def test_the_user_is_told_of_each_comment_that_is_cut_or_left_out(github, ask):
    for name in ("first", "second", "third", "fourth"):
        github.add_comment(1, f"{name} " + "x" * 7_000, name)
    github.add_comment(1, "y" * 9_000, "wordy")

    request = ask(1, later=lambda: github.add_comment(1, "Afterthought", "late"))

    assert not any(words in request.text for words in ("first x", "second x", "Afterthought"))
    assert "did not get 2 comments by first, second: there is room" in told_of(request)
    assert "only the start and end of 1 comment by wordy" in told_of(request)
    assert "did not get 1 comment by late, written or edited after" in told_of(request)
    assert "not told to follow 1 comment by first: so many people" in told_of(request)


def test_the_status_comment_says_which_comment_was_cut(github, model, run):
    github.add_comment(1, "y" * 9_000, "wordy")
    model.script(give_up())

    run(commented(github, "/miracle fix"))

    assert "only the start and end of 1 comment by wordy" in github.status()


def test_the_user_is_told_of_review_threads_that_wait_for_the_next_run(ask, review, monkeypatch):
    monkeypatch.setattr("bot.github.task.MAX_THREADS", 2)
    for line in (5, 6, 7):
        review("Tidy this.", line)

    assert "did not get 1 review thread: one run takes 2" in told_of(ask(2))


def test_a_pasted_log_after_a_link_arrives_whole_and_the_user_is_told_of_markdown_that_cannot_be_read(github, ask):
    github.edit_issue(1, "See [the run](https://example.invalid):\n" + "[31mERROR[0m\n" * 100 + "The end.")
    log = ask(1)
    github.edit_issue(1, ">" * 100 + " deep")

    assert log.text.endswith("The end.") and log.omissions == ()
    assert "too intricate" in told_of(ask(1))


def test_a_remark_gets_its_whole_range_and_stays_the_same_request_once_that_has_changed(github, ask, review, clone):
    remark = review("Tidy these.", 12, start_line=1, start_side="RIGHT")

    before = ask(2)
    remark.line = None
    remark.place = {"original_start_line": 1, "original_line": 12, "original_commit_id": github.tip("feature")}
    github.push("feature", {"page.html": "Other lines.\n" * 20})
    clone.refresh_tips("refs/heads/feature")
    outdated = ask(2)

    assert "`page.html:1-12`\n\nIt is about lines 1 to 12 of the file." in before.text
    assert "what was lines 1 to 12 when it was reviewed" in outdated.text
    assert all("\n".join(["```", *LINES[:12], "```"]) in each.text for each in (before, outdated))
    assert before.digest == outdated.digest


@pytest.mark.parametrize(
    ("place", "about"),
    [
        ({"side": "LEFT", "start_side": "LEFT"}, "lines 3 to 14 of the file as it is on the base"),
        ({"start_side": "LEFT"}, "line 3 of the base's file to line 14 of the branch's"),
    ],
)
def test_a_range_of_deleted_lines_comes_from_the_hunk(ask, review, place, about):
    remark = review("Bring these back.", 14, start_line=3, **place)
    remark.hunk = "\n-".join(["@@ -1,14 +0,0 @@", *LINES[:14]])

    text = ask(2).text

    assert about in text
    assert "\n-".join(["```diff", *LINES[2:14]]) in text
    assert "Exactly those lines" not in text


def test_a_suggestion_arrives_whole_with_the_lines_that_it_replaces(ask, review):
    suggestion = "````suggestion\n" + "\t<!-- new -->\n```\n" * 600 + "````"
    review(suggestion, 7, start_line=6)
    review("```suggestion\n```", 15)

    replacing, deleting = ask(2).text.split("## Review thread")[1:]

    assert all(words in replacing for words in (suggestion, f"```\n{LINES[5]}\n{LINES[6]}\n```"))
    assert "replacement for exactly lines 6 to 7 of the file" in replacing
    assert all(words in deleting for words in ("exactly line 15 of the file", "delete those lines"))
    assert "delete those lines" not in replacing


@pytest.mark.shell
def test_a_local_run_shows_the_issues_images_after_a_resume_too_and_names_a_typed_one(
    github, model, miracle, attached, monkeypatch
):
    github.edit_issue(1, attached("shot"))
    monkeypatch.setenv("GITHUB_API_URL", github.url)
    monkeypatch.setenv("GITHUB_REPOSITORY", shapes.REPOSITORY)
    monkeypatch.setenv("GITHUB_TOKEN", github.token)
    model.script([call("read", path="calc.sh")], give_up())

    miracle("fix", "Like ![this](mock-up.png)", "--issue", 1, "--max-requests", 1)
    resumed = miracle("fix", "--resume")

    assert [model.images(0), model.images(1)] == [[picture("shot")]] * 2
    assert "`mock-up.png`: This image went unseen" in resumed.read("report.md")
