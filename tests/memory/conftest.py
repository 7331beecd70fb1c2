import pytest

from tests.support.github_project import SHELL_CALC
from tests.support.postgres import running_postgres
from tests.support.projects import make_repository


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def calc(tmp_path):
    return make_repository(tmp_path / "calc", SHELL_CALC)
