"""What act cannot show: it has no queues, and is no hosted runner."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.programs import require

ROOT = Path(__file__).parents[2]
IS_GREEN = "github.event.workflow_run.conclusion=='success'"


def load(path):
    return yaml.safe_load((ROOT / path).read_text())


def squeezed(expression):
    return "".join(expression.split())


def test_an_event_that_starts_no_job_can_neither_cancel_a_run_nor_displace_one():
    one, two = load("templates/workflows/miracle.yml"), load("templates/workflows/miracle-two-jobs.yml")
    [job] = one["jobs"].values()

    assert "concurrency" not in one
    assert job["concurrency"]["cancel-in-progress"] is two["concurrency"]["cancel-in-progress"] is False
    starts_work = squeezed(job["if"]).replace(f"||{IS_GREEN}", "")
    assert starts_work in squeezed(two["jobs"]["work"]["if"])
    assert f"({starts_work})&&" in squeezed(two["concurrency"]["group"])
    assert "github.run_id" in two["concurrency"]["group"]
    for group in (job["concurrency"]["group"], two["concurrency"]["group"]):
        assert f"({IS_GREEN}&&github.event.workflow_run.head_sha)||" in squeezed(group)


@pytest.mark.parametrize("workflow", ["miracle.yml", "miracle-two-jobs.yml", "verify.yml"])
def test_every_checkout_is_of_the_default_branch_and_keeps_no_token(workflow):
    steps = [step for job in load(f"templates/workflows/{workflow}")["jobs"].values() for step in job["steps"]]
    checkouts = [step["with"] for step in steps if step["uses"].startswith("actions/checkout")]

    assert checkouts
    for checkout in checkouts:
        assert checkout == {"persist-credentials": False, "ref": "${{ github.event.repository.default_branch }}"}


def test_in_the_two_job_form_no_job_can_both_push_and_see_the_key_or_the_code():
    jobs = load("templates/workflows/miracle-two-jobs.yml")["jobs"].values()
    [pusher] = [str(job) for job in jobs if job["permissions"]["contents"] == "write"]

    assert "secrets." not in pusher
    assert "actions/checkout" not in pusher


@pytest.mark.parametrize(
    ("runner", "has_bubblewrap", "expected"),
    [
        ("github-hosted", False, ["apt-get install", "sysctl -qw"]),
        ("github-hosted", True, ["sysctl -qw"]),
        ("self-hosted", True, []),
    ],
)
def test_the_action_changes_apparmor_only_on_a_hosted_runner(tmp_path, runner, has_bubblewrap, expected):
    """PATH holds only stand-ins, in which bubblewrap is blocked, so nothing on this machine can change."""
    require("bash")
    [step] = [step for step in load("action.yml")["runs"]["steps"] if step["name"] == "Set up bubblewrap"]
    record = f'echo "${{0##*/}} $1" >> {tmp_path}/ran'
    programs = {"id": "echo 1001", "sudo": 'shift; "$@"', "env": 'shift; "$@"', "apt-get": record, "sysctl": record}
    for name, script in (programs | ({"bwrap": "exit 1"} if has_bubblewrap else {})).items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "ran").touch()
    environ = {"PATH": str(tmp_path), "RUNNER_ENVIRONMENT": runner}

    subprocess.run([shutil.which("bash"), "-eo", "pipefail", "-c", step["run"]], env=environ, check=True)

    assert (tmp_path / "ran").read_text().splitlines() == expected
