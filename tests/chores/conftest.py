import pytest

from tests.support.chores import Schedule
from tests.support.github import GitHub
from tests.support.github_project import SHELL_CALC
from tests.support.programs import require


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path, SHELL_CALC, branch="trunk") as github:
        yield github


@pytest.fixture
def schedule(github, model, tmp_path):
    require("bwrap")
    return Schedule(github, model, tmp_path)
