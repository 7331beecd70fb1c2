"""The branch that the work is built on, and the name of the branch that holds it."""

import pytest

from bot.core.errors import SetupError
from bot.github.branch import Route, plan_for_thread
from bot.github.commands import parse_command
from tests.support.github_events import ci_ended, commented, labelled
from tests.support.github_project import FIX_FILES, adding, fix, give_up

BRANCH = "miracle/issue-1"


@pytest.fixture
def develop(github):
    """It has settings that must not count, and `trunk` has gone on without it."""
    tip = github.push("develop", {"DEVELOP": "a\n", ".github/miracle.yml": "test: {command: 'false'}\n"})
    github.push("trunk", {"TRUNK": "a\n"})
    return tip


@pytest.mark.parametrize(
    ("comment", "base", "words"),
    [
        ("/miracle fix --base release/2.x keep it small", "release/2.x", "keep it small"),
        ("/Miracle Fix --BASE=`develop`\r\nPlease.", "develop", "Please."),
        ("/miracle fix —base develop.", "develop", ""),
        ("/miracle fix --base\ndevelop", "", "develop"),
        ("/miracle fix keep it small --base develop", "develop", "keep it small"),
        ("/miracle fix the --base flag is ignored", None, "the --base flag is ignored"),
        ("/miracle fix `run --base x`", None, "`run --base x`"),
        ("/miracle fix --baseline", None, "--baseline"),
    ],
)
def test_the_base_is_read_as_people_type_it(comment, base, words):
    command = parse_command(comment)
    assert (command.base, command.words) == (base, words)


def test_a_command_builds_on_proves_against_and_targets_its_base(github, model, either_form, develop):
    model.script(give_up(question="Which way?"), fix())
    either_form(commented(github, "/miracle fix --base develop"))

    job = either_form(commented(github, "/miracle fix This way.", by="adam"))

    [pull] = github.pulls
    assert (pull.base, github.parents(BRANCH)) == ("develop", [develop])
    assert (job.result["verdict"], job.result["base_commit"]) == ("proven", develop)
    assert github.reviewers == ["adam"]
    assert "--base" not in str(model.told(0))


def test_the_settings_choose_the_base_the_prefix_and_who_is_told(github, model, run, develop, configure):
    configure("pull_request: {base: develop, branch_prefix: bot-, labels: [bot], reviewers: ['@adam', acme/core]}\n")
    model.script(fix())

    run(labelled(github))

    [pull] = github.pulls
    assert (pull.branch, pull.base, github.parents(pull.branch)) == ("bot-issue-1", "develop", [develop])
    assert (pull.labels, github.reviewers) == (["bot"], ["maria", "adam", "acme/core"])
    assert "Fixes #1" in pull.body

    pull.state = "closed"
    assert "has been closed" in run(ci_ended(github, pull.branch)).log
    assert "not one of Miracle's" in run(ci_ended(github, "bot-by-hand", commit=develop)).log


def test_a_branch_with_the_default_prefix_stays_in_use(github, clone, api, own):
    branch = plan_for_thread(clone, api, 1, None, Route("trunk", "bot/"), None)

    assert (branch.name, branch.issue, branch.pull.number) == (BRANCH, 1, own.number)


@pytest.mark.parametrize(
    ("typed", "reply"),
    [
        ("devlop", "no branch `devlop`. Did you mean `develop`?"),
        ("", "needs the name of a branch"),
        ("*", "no branch `*`"),
        ("miracle/issue-1", "one of Miracle's own"),
    ],
)
def test_an_unknown_base_gets_a_reply_and_costs_nothing(github, model, run, develop, typed, reply):
    job = run(commented(github, f"/miracle fix --base {typed}"))

    [post] = github.posts()
    assert reply in post
    assert (job.ending, model.requests) == ((0, "skipped"), [])


def test_an_unknown_base_in_the_input_is_named_before_the_model_is_asked(github, model, run):
    run.overrides["pull_request.base"] = "nowhere"

    assert run(labelled(github)).ending == (2, "error")
    assert "no branch `nowhere`" in github.status()
    assert model.requests == []


def test_a_pull_request_keeps_its_own_base(github, model, run, develop, own):
    run(commented(github, "/miracle fix --base develop", own.number))

    assert "works for its base, `trunk`" in github.posts(own.number)[0]
    assert model.requests == []


def test_only_a_command_moves_an_open_pull_request_and_none_of_the_old_base_comes_along(
    github, clone, api, deliver, develop, own
):
    assert plan_for_thread(clone, api, 1, None, Route("develop"), None).target == "trunk"

    deliver(adding("NOTES"), branch=plan_for_thread(clone, api, 1, None, Route("develop", is_asked=True), None))

    assert github.pulls == [own]
    assert (own.base, github.parents(BRANCH)) == ("develop", [develop])


@pytest.mark.parametrize("state", ["open", "closed"])
def test_a_branch_with_a_persons_commit_is_not_moved_to_another_base(github, clone, api, develop, state):
    own = github.add_own_pull(FIX_FILES)
    github.push(BRANCH, {"THEIRS": "Mine.\n"})
    own.state = state

    with pytest.raises(SetupError, match="holds people's commits"):
        plan_for_thread(clone, api, 1, None, Route("develop", is_asked=True), None)


def test_a_refused_move_is_forgotten(github, model, run, develop, own):
    own.body = "Opened by hand."
    run(commented(github, "/miracle fix --base develop"))
    assert "a pull request that is not Miracle's" in github.status()

    assert run(commented(github, "/miracle fix Never mind.")).outputs["outcome"] == "gave_up"


@pytest.mark.parametrize(("first", "second"), [("trunk", "develop"), ("develop", "trunk")])
def test_a_branch_with_no_pull_request_starts_over_for_another_base(
    github, clone, api, deliver, develop, first, second
):
    github.actions_may_open_pulls = False
    deliver(adding("NOTES"), branch=plan_for_thread(clone, api, 1, None, Route(first), None))

    assert plan_for_thread(clone, api, 1, None, Route(first), None).start == github.tip(BRANCH)
    assert plan_for_thread(clone, api, 1, None, Route(second), None).parents == [github.tip(second)]


def test_where_force_pushes_are_blocked_the_old_bases_history_is_not_merged_in(github, clone, api, publisher, develop):
    github.add_own_pull(FIX_FILES)
    github.add_rule("non_fast_forward")

    with pytest.raises(SetupError, match="holds work for another base"):
        publisher.prepare(plan_for_thread(clone, api, 1, None, Route("develop", is_asked=True), None), None)


def test_a_persons_pull_request_under_the_same_prefix_is_not_repaired(github, model, run, configure):
    configure("pull_request: {branch_prefix: fix/}\n")
    pull = github.add_pull(FIX_FILES, "fix/issue-1")

    assert "not one of Miracle's pull requests" in run(ci_ended(github, pull.branch)).log
    assert model.requests == []
