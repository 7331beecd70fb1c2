import pytest

from bot.github.branch import Route, plan_for_own_branch
from tests.support.github_events import check_out, commented, dispatched, labelled
from tests.support.github_http import Fault
from tests.support.github_project import FIXED, chore, fix, meanwhile, write
from tests.support.projects import git

BRANCH = "miracle/issue-1"
NOTE = chore(write("NOTES", "By Miracle.\n"))


@pytest.fixture
def pull(own):
    return own


def test_a_second_fix_builds_on_a_persons_commit_and_proves_the_whole(github, model, run, pull):
    theirs = github.push(BRANCH, {"THEIRS": "Mine.\n"})
    model.script(NOTE)

    job = run(commented(github, "/miracle fix add notes"))

    assert github.git("rev-parse", f"{BRANCH}^") == theirs
    assert github.changed(theirs, BRANCH) == ["NOTES"]
    assert "earlier work on this issue, in `THEIRS`, `calc.sh`" in str(model.told())
    assert job.result["proof"]["fixed"] == ["test_add"]
    assert github.pulls == [pull]
    assert github.tip(BRANCH) in pull.body
    assert all(words in pull.body for words in ("wrong operator", "Tidied.", "`NOTES`, `THEIRS`, `calc.sh`"))


def test_a_commit_that_arrives_mid_run_is_built_on_and_proven_with_the_patch(github, model, run, pull):
    model.script(meanwhile(lambda: github.push(BRANCH, {"tests/test_zero.sh": '[ "$(add 0 1)" = 1 ]\n'}), NOTE))

    job = run(commented(github, "/miracle fix add notes"))

    assert github.git("log", "-2", "--format=%an", BRANCH).split() == ["Miracle", "Test"]
    assert job.result["proof"]["fixed"] == ["test_add", "test_zero"]
    assert job.result["usage"]["requests"] == 1


@pytest.mark.parametrize(
    ("theirs", "told"),
    [({"NOTES": "By a person.\n"}, "no longer applies"), ({"calc.sh": FIXED.replace("* 2", "* 3")}, "test_double")],
    ids=["conflicts", "breaks a test"],
)
def test_nothing_is_pushed_over_a_mid_run_commit_that_spoils_the_patch(github, model, run, pull, theirs, told):
    pushed = []
    model.script(meanwhile(lambda: pushed.append(github.push(BRANCH, theirs)), NOTE))

    assert run(commented(github, "/miracle fix add notes")).ending == (0, "gave_up")
    assert [github.tip(BRANCH)] == pushed
    assert told in github.status()
    assert pushed[0] in pull.body
    assert pull.draft == (told == "test_double")


def test_a_commit_that_arrives_just_before_the_push_is_built_on(github, model, run):
    pushed = []

    def push_first(index, call):
        if call == "GET git-receive-pack" and not pushed:
            pushed.append(github.push(BRANCH, {"THEIRS": "Mine.\n"}))

    github.fault = push_first
    model.script(fix())

    assert run(labelled(github)).outputs["verdict"] == "proven"
    assert github.parents(BRANCH) == pushed
    assert f"made and tested on {pushed[0]}" in github.status()


def test_a_closed_pull_request_is_not_reopened_and_its_commits_are_not_offered_again(github, model, run, pull):
    pull.state = "closed"
    model.script(NOTE)

    run(commented(github, "/miracle fix only write notes"))

    assert [each.state for each in github.pulls] == ["closed", "open"]
    assert github.git("rev-parse", f"{BRANCH}^") == github.tip("trunk")


def test_a_closed_pull_request_with_a_persons_commit_is_built_on(github, clone, api, pull):
    theirs = github.push(BRANCH, {"THEIRS": "Mine.\n"})
    pull.state = "closed"

    branch = plan_for_own_branch(clone, api, BRANCH, Route("trunk"), None)

    assert (branch.parents, branch.base, branch.pull) == ([theirs], github.tip("trunk"), None)


def test_after_a_merge_of_miracles_own_commits_work_starts_afresh(github, clone, api, pull):
    github.squash(pull)

    branch = plan_for_own_branch(clone, api, BRANCH, Route("trunk"), None)

    assert (branch.parents, branch.base, branch.pull) == ([github.tip("trunk")], github.tip("trunk"), None)


def test_after_a_merge_the_new_pull_request_holds_only_the_new_change_and_loses_no_commit(github, model, run, pull):
    theirs = github.push(BRANCH, {"THEIRS": "Mine.\n"})
    github.squash(pull)
    model.script(NOTE)

    run(commented(github, "/miracle fix add notes"))

    assert [each.state for each in github.pulls] == ["closed", "open"]
    assert github.changed("trunk", BRANCH) == ["NOTES"]
    assert github.contains(BRANCH, theirs)


@pytest.mark.parametrize("squashed", [True, False])
def test_a_merge_mid_run_gives_a_new_pull_request_that_the_merged_tests_do_not_prove(
    github, model, run, pull, squashed
):
    def fast_forward(pull):
        github.git("update-ref", "refs/heads/trunk", pull.commit)
        pull.state, pull.merged = "closed", True

    model.script(meanwhile(lambda: (github.squash if squashed else fast_forward)(pull), NOTE))

    job = run(commented(github, "/miracle fix add notes"))

    assert [each.state for each in github.pulls] == ["closed", "open"]
    assert github.changed("trunk", BRANCH) == ["NOTES"]
    assert job.outputs["verdict"] == "unproven"


def test_a_run_that_failed_before_any_paid_work_is_not_tied_to_its_commit(github, run):
    assert run(labelled(github), OPENAI_API_KEY="", OPENAI_BASE_URL="").ending == (2, "error")
    cure = github.push("trunk", {"NEWS": "Later.\n"})

    run(commented(github, "/miracle fix"))

    assert github.state().start == cure


def test_a_local_origin_serves_where_the_server_has_no_git(github, model, run, tmp_path):
    checkout = check_out(github, tmp_path / "checkout")
    git(checkout, "remote", "set-url", "origin", github.bare)
    github.fault = lambda index, call: Fault(404) if " git-" in call else None
    model.script(fix())

    assert run(labelled(github), checkout=checkout).ending == (0, "patched")
    assert github.branches == [BRANCH]


def test_a_checkout_of_another_branch_supplies_neither_code_nor_settings(github, model, run, tmp_path):
    github.push("other", {".github/miracle.yml": "model: theirs\n", "OTHER": "Other.\n"})

    run(dispatched(github, "1"), checkout=check_out(github, tmp_path / "other", "other"))

    assert model.requests[0]["model"] != "theirs"
    assert github.state().start == github.tip("trunk")
