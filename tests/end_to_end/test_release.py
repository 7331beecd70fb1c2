"""The release workflow's own steps, against a local repository."""

import os
import subprocess
import tomllib

import pytest
import yaml

from tests.support.programs import ROOT
from tests.support.projects import commit, git, make_repository


@pytest.fixture
def origin(tmp_path):
    return make_repository(tmp_path / "origin", {})


def tag(origin, name):
    released = commit(origin, {}, name)
    git(origin, "tag", "--annotate", "--message", name, name)
    return released


def move(origin, name, checkout=None):
    """From a checkout of one commit, as the workflow has."""
    if checkout is None:
        checkout = origin.with_name(name)
        git(origin, "clone", "--depth=1", "--branch", name, origin.as_uri(), checkout)
    return subprocess.run([ROOT / ".ci/move-major-tag", name], cwd=checkout, capture_output=True, text=True)


def test_the_major_tag_follows_the_latest_release_of_its_own_major_version(origin):
    expected = {}
    for name in ("v1.9.0", "v10.0.0", "v2.0.0", "v1.10.0"):
        expected[name.partition(".")[0]] = tag(origin, name)
        tag(origin, f"{name}1-rc")

        assert move(origin, name).returncode == 0
        assert {major: git(origin, "rev-parse", major) for major in expected} == expected


def test_a_fix_to_an_older_minor_version_or_a_second_run_moves_nothing(origin):
    latest = tag(origin, "v1.10.0")
    move(origin, "v1.10.0")
    tag(origin, "v1.9.1")

    older, again = move(origin, "v1.9.1"), move(origin, "v1.10.0", origin.with_name("v1.10.0"))

    assert (older.returncode, again.returncode, git(origin, "rev-parse", "v1")) == (0, 0, latest)
    assert "v1.10.0 is later" in older.stdout


@pytest.mark.parametrize(
    ("name", "said"), [("v1", "no release tag"), ("v1.1.0-rc1", "no release tag"), ("v1.1.0", "Push it first")]
)
def test_only_a_pushed_release_moves_the_major_tag(origin, tmp_path, name, said):
    git(origin, "clone", origin, tmp_path / "checkout")
    git(tmp_path / "checkout", "tag", name)

    refused = move(origin, name, tmp_path / "checkout")

    assert refused.returncode != 0 and said in refused.stderr
    assert git(origin, "tag") == ""


def test_a_tag_must_match_the_packages_version():
    steps = yaml.safe_load((ROOT / ".github/workflows/release.yml").read_text())["jobs"]["build"]["steps"]
    [check] = [step["run"] for step in steps if step.get("name") == "Check the version"]
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]

    def exit_code(name):
        return subprocess.run(["bash", "-ec", check], cwd=ROOT, env=os.environ | {"GITHUB_REF_NAME": name}).returncode

    assert (exit_code(f"v{version}"), exit_code(f"v{version}1")) == (0, 1)
