import pytest

from bot.config.settings import PullRequestSettings
from bot.core.result import Result
from bot.core.secrets import Secrets
from bot.github.branch import Route, plan_for_own_branch
from bot.github.client.api import Api
from bot.github.client.transport import Transport
from bot.github.clone import Clone
from bot.github.publish import Publisher
from tests.support.github import GitHub
from tests.support.github_events import Runners, keep_runs_short
from tests.support.github_project import FIX_FILES, SETTINGS, SHELL_CALC
from tests.support.github_shapes import REPOSITORY


@pytest.fixture
def github(tmp_path):
    """With issue 1 open. The default branch is `trunk`, and there is no `main`."""
    with GitHub(tmp_path, SHELL_CALC, branch="trunk") as github:
        github.add_issue("add subtracts", "`add 2 3` prints -1.")
        yield github


@pytest.fixture
def run(github, model, tmp_path, monkeypatch):
    return keep_runs_short(Runners(github, model, tmp_path), monkeypatch)


@pytest.fixture
def with_lessons(run):
    del run.overrides["memory.store"]


@pytest.fixture
def api(github):
    return Api(Transport(github.url, github.token), REPOSITORY)


@pytest.fixture
def clone(github, tmp_path):
    return Clone(tmp_path / "clone", f"{github.url}/{REPOSITORY}.git", github.token, default_branch="trunk")


@pytest.fixture
def publisher_with(github, api, clone):
    url = f"{github.url}/{REPOSITORY}"
    return lambda **settings: Publisher(clone, api, Secrets.from_environment({}), PullRequestSettings(**settings), url)


@pytest.fixture
def publisher(publisher_with):
    return publisher_with()


@pytest.fixture
def branch_now(clone, api):
    """Plan issue 1's branch, as it is now."""

    def plan(name="miracle/issue-1"):
        clone.refresh_tips(f"refs/heads/{name}", "refs/heads/trunk")
        return plan_for_own_branch(clone, api, name, Route("trunk"), None)

    return plan


@pytest.fixture
def deliver(publisher_with, branch_now):
    """Publish a patch as a run would, at a fraction of the cost."""

    def deliver(patch, verdict="proven", askers=(), branch=None, **settings):
        result = Result(outcome="patched", reason="So.", verdict=verdict, title="Add notes", patch=patch)
        return publisher_with(**settings).publish(branch or branch_now(), result, "0", askers)

    return deliver


@pytest.fixture(params=["one job", "two jobs"])
def either_form(request, run):
    return run if request.param == "one job" else run.in_two_jobs


@pytest.fixture
def own(github):
    return github.add_own_pull(FIX_FILES)


@pytest.fixture
def configure(github):
    return lambda more: github.push("trunk", {".github/miracle.yml": SETTINGS + more})


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds that would have been slept before each retry."""
    slept = []
    monkeypatch.setattr("bot.github.client.transport.sleep", slept.append)
    monkeypatch.setattr("bot.github.clone.sleep", slept.append)
    return slept
