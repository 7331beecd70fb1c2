import os
import subprocess

import pytest

from tests.support.projects import commit, git, make_repository, write_files


@pytest.fixture
def calc(tmp_path):
    """The checkout for the fixture `miracle`. A test fills it through `clone`."""
    return tmp_path / "clone"


@pytest.fixture
def clone(tmp_path, calc, registry):
    """Make a fresh clone of a project. `lock` writes its lock file, before a newer `tiny` is released."""

    def make(files, lock="true"):
        origin, home = make_repository(tmp_path / "origin", files), tmp_path / "author"
        home.mkdir()
        variables = {"HOME": str(home), "XDG_CACHE_HOME": str(home / "cache"), "CI": "false"}
        done = subprocess.run(lock, shell=True, cwd=origin, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        write_files(origin, {".git/info/exclude": ".venv\nvendor\ntarget\n"})
        commit(origin, {})
        registry.publish(1)
        registry.requests.clear()
        git(tmp_path, "clone", origin, calc)
        return calc

    return make
