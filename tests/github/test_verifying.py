import pytest

from bot.github.clone import Clone
from tests.support.github_events import check_out, commented, pull_opened, reviewed
from tests.support.github_http import READ_TOKEN
from tests.support.github_project import BUGGY, FIX_FILES, SETTINGS
from tests.support.github_shapes import REPOSITORY
from tests.support.projects import git

FORK = {"author": "stranger", "fork": "stranger/calc"}
KEYLESS = {"OPENAI_API_KEY": ""}


def test_a_persons_pull_request_is_proven_in_a_comment_and_otherwise_left_alone(github, model, run):
    pull = github.add_pull(FIX_FILES)
    head = pull.commit

    job = run(commented(github, "/miracle verify", pull.number))

    assert (job.ending, job.outputs["verdict"]) == ((0, "verified"), "proven")
    assert "test_add" in github.status(pull.number)
    assert head in github.status(pull.number)
    assert (pull.body, pull.commit, model.requests) == ("In my own words.", head, [])


def test_a_forks_code_never_runs_in_a_job_that_holds_the_model_key(github, run):
    pull = github.add_pull(FIX_FILES, **FORK)

    job = run(commented(github, "/miracle verify", pull.number))

    assert job.result["commands_executed"] == []
    assert "holds the model key" in github.posts(pull.number)[0]
    assert run(pull_opened(github, pull), mode="verify").ending == (2, "error")
    assert run(reviewed(github, pull, "/miracle verify"), **KEYLESS).outputs["verdict"] == "proven"


def test_a_forks_code_never_runs_without_a_sandbox(github, run, configure):
    configure("sandbox: {kind: none}")

    job = run(pull_opened(github, github.add_pull(FIX_FILES, **FORK)), mode="verify", **KEYLESS)

    assert job.ending == (2, "error")
    assert "without a sandbox" in job.summary


@pytest.mark.parametrize(("origin", "verdict"), [({}, "failed"), (FORK, "proven")], ids=["own branch", "fork"])
def test_a_fork_is_passed_no_secret_that_the_settings_let_through(github, run, configure, monkeypatch, origin, verdict):
    configure("sandbox: {env: [DEPLOY_TOKEN]}")
    monkeypatch.setenv("DEPLOY_TOKEN", "made-up-deploy-token")
    pull = github.add_pull(FIX_FILES | {"tests/test_env.sh": '[ -z "$DEPLOY_TOKEN" ]\n'}, **origin)

    assert run(pull_opened(github, pull), mode="verify", **KEYLESS).outputs["verdict"] == verdict


def test_mode_verify_only_reads_and_fails_only_on_a_broken_test(github, run):
    broken = github.add_pull({"calc.sh": BUGGY.replace("* 2", "* 3")}, "broken")
    weakened = github.add_pull(
        {"tests/test_double.sh": None, "tests/test_true.sh": "true"}, "weakened", author="dependabot[bot]"
    )

    jobs = [run(pull_opened(github, pull), mode="verify", GITHUB_TOKEN=READ_TOKEN) for pull in (broken, weakened)]

    assert [(job.code, job.outputs["verdict"]) for job in jobs] == [(1, "failed"), (0, "needs_review")]
    assert all("test_double" in job.summary for job in jobs)
    assert github.api_calls == github.writes == []


def test_a_pull_request_cannot_choose_its_own_settings(github, run, tmp_path):
    lenient = SETTINGS.replace("sh check {report}", "true")
    pull = github.add_pull({"calc.sh": BUGGY.replace("* 2", "* 3"), ".github/miracle.yml": lenient})

    job = run(pull_opened(github, pull), mode="verify", checkout=check_out(github, tmp_path / "theirs", "feature"))

    assert job.result["proof"]["broken"] == ["test_double"]


@pytest.mark.parametrize("whole_history", [False, True])
def test_the_true_base_is_found_far_back_and_the_checkout_keeps_its_depth(github, tmp_path, whole_history):
    branch_point = github.tip("trunk")
    pull = github.add_pull(FIX_FILES)
    for number in range(70):
        github.push("trunk", {}, f"Commit {number}")
    checkout = check_out(github, tmp_path / "checkout")
    if whole_history:
        git(checkout, "fetch", "--unshallow", github.bare.as_uri())
    clone = Clone(tmp_path / "clone", f"{github.url}/{REPOSITORY}.git", github.token, checkout=checkout)

    assert clone.merge_base(clone.branch_tip(pull.branch), clone.branch_tip("trunk")) == branch_point
    assert git(checkout, "rev-list", "--count", "HEAD") == ("71" if whole_history else "1")


def test_a_pull_request_is_compared_with_the_branch_that_it_targets(github, run):
    release = github.push("release", {"RELEASE": "1\n"})
    pull = github.add_pull(FIX_FILES, base="release", start=release)
    github.push("release", {"RELEASE": "2\n"})

    result = run(pull_opened(github, pull), mode="verify").result

    assert (result["files_modified"], result["base_commit"]) == (sorted(FIX_FILES), release)
