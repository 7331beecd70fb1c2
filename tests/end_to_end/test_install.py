"""Miracle as pip installs it, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.command import KEY
from tests.support.github_project import SHELL_CALC, fix
from tests.support.programs import ROOT, SAMPLE_PYTHON, require, require_wheels
from tests.support.projects import ISSUE, git, make_repository

pytestmark = pytest.mark.slow


def run(*command, cwd=None, **variables):
    done = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(*arguments):
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(require_wheels()), "PIP_CONFIG_FILE": os.devnull}
    return run(SAMPLE_PYTHON / "bin/python", "-m", "pip", *arguments, **offline)


@pytest.fixture
def source(tmp_path):
    """What a commit of the checkout would hold for the build."""
    for folder in ("bot", "templates"):
        shutil.copytree(ROOT / folder, tmp_path / "source" / folder, ignore=shutil.ignore_patterns("__pycache__"))
    files = {name: (ROOT / name).read_bytes() for name in ("pyproject.toml", "README.md", ".gitignore")}
    return make_repository(tmp_path / "source", files)


def check_installation(environment, source, model, folder):
    [packages] = environment.glob("lib/python3*/site-packages")
    shipped = [*git(source, "ls-files", "bot").splitlines()]
    shipped += [f"bot/{path}" for path in git(source, "ls-files", "templates").splitlines()]
    assert [path for path in shipped if not (packages / path).is_file()] == []

    miracle, project = environment / "bin/miracle", make_repository(folder / "calc", SHELL_CALC)
    model.script(fix())
    run(miracle, "demo", "--out", folder / "demo", cwd=folder)
    run(miracle, "fix", ISSUE, "--out", folder / "fix", cwd=project, OPENAI_API_KEY=KEY, OPENAI_BASE_URL=model.url)

    demo, fixed = (json.loads((folder / name / "result.json").read_text()) for name in ("demo", "fix"))
    assert (demo["verdict"], demo["replayed"]) == ("proven", True)
    assert (fixed["verdict"], fixed["replayed"], fixed["proof"]["fixed"]) == ("proven", False, ["test_add"])


def test_the_wheel_and_a_git_address_each_give_a_miracle_that_runs_the_demo_and_a_fix(source, model, tmp_path):
    """One test, so that the dependencies are installed once."""
    require("bwrap")
    environment = tmp_path / "environment"
    into = f"--python={environment}"
    run(sys.executable, "-m", "venv", "--without-pip", environment)

    pip("wheel", "--no-deps", "--wheel-dir", tmp_path / "dist", source)
    pip(into, "install", "--no-compile", *(tmp_path / "dist").glob("*.whl"))
    check_installation(environment, source, model, tmp_path / "from-wheel")
    assert {"mcp", "psycopg"}.isdisjoint(path.name for path in environment.glob("lib/*/site-packages/*"))

    pip(into, "uninstall", "--yes", "miracle-bot")
    assert not (environment / "bin/miracle").exists()
    pip(into, "install", "--no-compile", f"git+{source.as_uri()}")
    check_installation(environment, source, model, tmp_path / "from-git")
