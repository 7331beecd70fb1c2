import pytest

from tests.support.projects import make_repository
from tests.support.suites import open_suite


@pytest.fixture(scope="module")
def suite_of(tmp_path_factory):
    """Makes a suite from files and settings. A module's suites share one workspace and sandbox."""
    with open_suite(make_repository(tmp_path_factory.mktemp("empty"), {})) as empty:
        yield empty.with_files
