"""The action's step for extras, with the real pip and the pinned hashes, as a dry run."""

import os
import re
import subprocess

import pytest
import yaml

from tests.support.programs import ROOT, SAMPLE_PYTHON, require_wheels
from tests.support.projects import commit, git, make_repository

SETTINGS = ".github/miracle.yml"
WITH_MCP = "\ufeffmcp:\r\n  docs: {command: serve}\r\n"


@pytest.fixture
def extras(tmp_path):
    steps = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    [script] = [step["run"] for step in steps if "extras" in step["name"]]
    runner = {"RUNNER_TEMP": tmp_path, "GITHUB_ACTION_PATH": ROOT, "GITHUB_WORKSPACE": tmp_path / "workspace"}
    step = {"MIRACLE_PYTHON": SAMPLE_PYTHON / "bin/python", "MIRACLE_MODE": "all", "MIRACLE_BRANCH": "main"}
    pip = {"PIP_DRY_RUN": 1, "PIP_IGNORE_INSTALLED": 1, "PIP_LOG": tmp_path / "pip.log", "PIP_CONFIG_FILE": os.devnull}
    offline = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": require_wheels()}

    def install(**variables):
        (tmp_path / "pip.log").write_text("")
        environment = os.environ | {
            name: str(value) for name, value in (runner | step | pip | offline | variables).items()
        }
        printed = subprocess.check_output(["bash", "-eo", "pipefail", "-c", script], env=environment, text=True)
        installed = " ".join(re.findall(r"Would install.*", (tmp_path / "pip.log").read_text()))
        return set(re.findall(r" (mcp|psycopg)-\d", installed)), printed

    return install


@pytest.mark.parametrize("files", [{}, {SETTINGS: "# mcp:\nmodel: small\n"}])
def test_no_extra_is_installed_unasked(extras, tmp_path, files):
    checkout = make_repository(tmp_path / "workspace", files)
    git(checkout, "update-ref", "refs/remotes/origin/main", "HEAD")
    commit(checkout, {SETTINGS: WITH_MCP}, "Not on the default branch")

    assert extras() == (set(), "")


@pytest.mark.slow
def test_the_settings_call_for_mcp_and_a_memory_url_for_postgres(extras, tmp_path):
    make_repository(tmp_path / "workspace", {"ci/bot.yml": WITH_MCP})

    assert extras(MIRACLE_CONFIG="ci/bot.yml") == ({"mcp"}, "")
    assert extras(MIRACLE_CONFIG="ci/bot.yml", MIRACLE_MODE="publish", MIRACLE_MEMORY_URL="set") == ({"psycopg"}, "")


def test_with_no_checkout_mcp_is_tried_and_a_failure_only_warns(extras, tmp_path):
    installed, printed = extras(PIP_FIND_LINKS=tmp_path)

    assert installed == set()
    assert printed.startswith("::warning title=Miracle::The extra 'mcp' could not be installed.")
