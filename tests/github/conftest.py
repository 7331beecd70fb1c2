import pytest

from bot.github.client.api import Api
from bot.github.client.transport import Transport
from bot.github.clone import Clone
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
