import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.command import EXECUTABLE, Ran
from tests.support.github_project import FIXED, SETTINGS, SHELL_CALC, fix
from tests.support.model import Fault, call, plan, reflection, submit
from tests.support.projects import ISSUE, commit, make_repository

pytestmark = pytest.mark.slow
STATES = ["prepare", "plan", "reproduce", "implement", "validate", "prove", "reflect"]
# One for each request. The slow commands and linter keep the run in each state until it is killed there.
PAUSE = call("run", command="sleep 0.3")
REPLIES = [
    [PAUSE, plan()],
    [PAUSE, *fix()[1:3]],
    [call("write", path="calc.sh", content=FIXED.replace("* 2", "* 3")), PAUSE, submit()],
    reflection(rollback=True),
    fix()[3:],
]
KILL_AT = {"prepare": "", "plan": "Running", "reproduce": "Running", "implement": "Running", "reflect": "Likely cause"}


@pytest.fixture
def calc(tmp_path):
    return make_repository(
        tmp_path / "calc", SHELL_CALC | {".github/miracle.yml": SETTINGS + "lint: {command: sleep 0.3}"}
    )


def interrupted(miracle, state, words, signal_number):
    line, out = miracle.line("fix", ISSUE)
    environment = os.environ | {"TMPDIR": str(out.parent)}  # A killed process cannot remove its copies.
    with subprocess.Popen([EXECUTABLE, *line], stdout=subprocess.PIPE, text=True, env=environment) as process:
        assert any(text.startswith(state) and words in text for text in process.stdout)
        process.send_signal(signal_number)
        printed = process.stdout.read()
    return Ran(process.returncode, out, printed)


def checkpoint_file():
    [path] = Path(os.environ["XDG_STATE_HOME"]).rglob("checkpoint.json")
    return path


@pytest.mark.parametrize("state", STATES)
def test_a_run_killed_in_any_state_resumes_to_the_same_result_and_pays_for_no_request_twice(miracle, state):
    miracle.model.script(*REPLIES)
    assert interrupted(miracle, state, KILL_AT.get(state, ""), signal.SIGKILL).exit_code == -signal.SIGKILL

    ran = miracle("fix", ISSUE, "--resume")

    assert (ran.ending, ran["proof"]["fixed"]) == (("patched", "proven", 0), ["test_add"])
    assert "$1 + $2" in ran.read("patch.diff") and "* 3" not in ran.read("patch.diff")
    assert len(miracle.model.requests) == ran["usage"]["requests"] == len(REPLIES)
    assert (ran["attempts"], ran.read("transcript.jsonl").count('"type": "reply"')) == (2, len(REPLIES))


def test_a_cancelled_run_leaves_its_files_and_no_copies_and_resumes_without_the_text(miracle):
    miracle.model.script([plan(), call("run", command="test -e ~/never || sleep 3")], fix()[1:])

    cancelled = interrupted(miracle, "reproduce", "Running", signal.SIGTERM)

    assert (cancelled.ending, cancelled["error"]) == (("error", None, 1), "cancelled")
    assert not list(cancelled.out.parent.glob("miracle*"))
    assert miracle("fix", "--resume")["verdict"] == "proven"
    assert len(miracle.model.requests) == 2


def test_a_run_that_was_out_of_budget_or_lost_its_model_goes_on_where_it_stopped(miracle):
    assert miracle.fix([plan()], flags=["--max-requests", "1"])["outcome"] == "out_of_budget"
    assert miracle.fix(fix()[1:3], Fault(401), flags=["--resume", "--max-requests", "2"])["outcome"] == "error"

    ran = miracle.fix(fix()[3:], flags=["--resume"])
    again = miracle.fix(flags=["--resume"])

    assert (ran["verdict"], ran["usage"]["requests"]) == ("proven", 3)
    assert (again["usage"], again.read("patch.diff")) == (ran["usage"], ran.read("patch.diff"))


@pytest.mark.parametrize("change", ["new commit", "damaged file"])
def test_a_checkpoint_that_does_not_fit_is_not_used(miracle, change):
    miracle.fix([plan()], flags=["--max-requests", "1"])
    if change == "new commit":
        commit(miracle.repository, {"README.md": "New.\n"})
    else:
        checkpoint_file().write_text('{"format": 1, "task"')

    ran = miracle.fix(flags=["--resume"])

    assert "starts from the beginning" in ran.printed
    assert len(miracle.model.requests[-1]["messages"]) == 2


def test_a_checkpoint_from_a_newer_version_is_refused_and_kept(miracle):
    miracle.fix([plan()], flags=["--max-requests", "1"])
    checkpoint_file().write_text(json.dumps({"format": 2}))

    ran = miracle.fix(flags=["--resume"])

    assert (ran.exit_code, checkpoint_file().read_text()) == (2, '{"format": 2}')
    assert "Upgrade Miracle" in ran.printed


def test_an_approval_allows_that_request_only(miracle):
    def install(name):
        return call("run", command=f"true || pip install {name}")

    first = miracle.fix([plan(), install("left-pad"), install("right-pad"), *fix()[1:]])
    [asked] = first["approvals"]
    assert (first.ending, first["commands_executed"]) == (("awaiting_approval", None, 1), [])
    assert "left-pad" in asked["request"] and f"--approve {asked['id']}" in first.printed

    second = miracle("fix", "--approve", asked["id"])
    [asked] = second["approvals"]
    assert "right-pad" in asked["request"]

    assert miracle("fix", "--approve", asked["id"])["verdict"] == "proven"
    assert len(miracle.model.requests) == 1


def test_a_new_dependency_waits_for_approval_before_anything_is_tested(miracle):
    requirement = call("write", path="requirements.txt", content="left-pad\n")
    ran = miracle.fix([*fix()[:-1], requirement, submit()])

    assert (ran["outcome"], ran["approvals"][0]["kind"], ran["proof"]["runs"]) == (
        "awaiting_approval",
        "dependency",
        [],
    )
    assert "left-pad" in ran.read("report.md")


@pytest.mark.parametrize("tool", ["run_tests", "submit_tests"])
def test_setup_never_runs_on_a_dependency_that_is_not_approved(miracle, tool):
    requirement = call("write", path="requirements.txt", content="left-pad\n")
    commit(miracle.repository, {".github/miracle.yml": SETTINGS + "setup: echo Installed"})
    ran = miracle.fix([plan(), fix()[1], requirement, call(tool)])

    assert (ran["outcome"], ran["approvals"][0]["kind"]) == ("awaiting_approval", "dependency")
    assert ran.printed.count("Running setup") == 1
