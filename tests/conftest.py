import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.command import Miracle
from tests.support.model import ModelServer
from tests.support.projects import CALC, make_repository

settings.register_profile(
    "seeded", derandomize=True, max_examples=100, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# The sample projects have no environment of their own, so they find pytest on PATH, as they would in a workflow.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
for name in list(os.environ):
    if name.startswith(("OPENAI_", "GITHUB_", "RUNNER_")) or name == "MIRACLE_MODEL":
        del os.environ[name]


@pytest.fixture(autouse=True)
def private_user_folders(tmp_path_factory, monkeypatch):
    """No test sees the checkpoints or cached runs of another, or of the person who runs it."""
    folder = tmp_path_factory.mktemp("user")
    monkeypatch.setenv("XDG_STATE_HOME", str(folder / "state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def calc(tmp_path):
    # The plugins that Miracle's own tests use would double the time of each of this project's runs.
    options = 'addopts = "-p no:anyio -p no:hypothesispytest -p no:pytest_cov -p no:rerunfailures -p no:xdist"\n'
    return make_repository(tmp_path / "calc", CALC | {"pyproject.toml": CALC["pyproject.toml"] + options})


@pytest.fixture
def miracle(calc, model, tmp_path, monkeypatch, capsys):
    return Miracle(calc, model, tmp_path, monkeypatch, capsys)
