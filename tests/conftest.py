import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.command import Miracle
from tests.support.github_project import SHELL_CALC
from tests.support.model import ModelServer
from tests.support.programs import SAMPLE_PYTHON, path_with
from tests.support.projects import CALC, make_repository
from tests.support.registry import open_registry

settings.register_profile(
    "seeded", derandomize=True, max_examples=100, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# The sample projects have no environment of their own, so they find pytest on PATH, as they would in a workflow.
os.environ["PATH"] = path_with(SAMPLE_PYTHON / "bin", Path(sys.executable).parent)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each `miracle` that a test starts compiles the program again.
os.environ["PIP_INDEX_URL"] = "file:///nonexistent"  # A sample that lacks a package must not fetch it from outside.
for name in list(os.environ):
    if name.startswith(("OPENAI_", "ANTHROPIC_", "GITHUB_", "RUNNER_", "MIRACLE_")) and not name.startswith(
        "MIRACLE_TEST_"
    ):
        del os.environ[name]


def pytest_collection_finish():
    """What is loaded by now stays, so the garbage collector need not go through it again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def private_user_folders(tmp_path_factory, monkeypatch):
    """No test sees the checkpoints or cached runs of another, or of the person who runs it."""
    folder = tmp_path_factory.mktemp("user")
    monkeypatch.setenv("XDG_STATE_HOME", str(folder / "state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The user's home folder, with nothing in it."""
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def registry(home, monkeypatch):
    """The only registry that installers know. It has the first release of `tiny`."""
    with open_registry() as registry:
        registry.add_tools()
        registry.publish(0)
        for name, value in registry.variables.items():
            monkeypatch.setenv(name, value)
        yield registry


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def full_python(monkeypatch):
    """Projects find the tests' own Python on PATH, with coverage.py and pytest's plugins."""
    monkeypatch.setenv("PATH", path_with(Path(sys.executable).parent))


@pytest.fixture
def calc(tmp_path, request):
    return make_repository(tmp_path / "calc", SHELL_CALC if request.node.get_closest_marker("shell") else CALC)


@pytest.fixture
def miracle(calc, model, tmp_path, monkeypatch, capsys):
    return Miracle(calc, model, tmp_path, monkeypatch, capsys)
