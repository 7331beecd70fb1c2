import pytest

from tests.support.github import GitHub
from tests.support.github_events import Runners
from tests.support.github_project import FIX_FILES, SETTINGS, SHELL_CALC
from tests.support.programs import require


@pytest.fixture
def github(tmp_path):
    """With issue 1 open. The default branch is `trunk`, and there is no `main`."""
    with GitHub(tmp_path, SHELL_CALC, branch="trunk") as github:
        github.add_issue("add subtracts", "`add 2 3` prints -1.")
        yield github


@pytest.fixture
def run(github, model, tmp_path):
    require("bwrap")
    return Runners(github, model, tmp_path)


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
