import json
import os
import shutil
import tempfile
import threading
from pathlib import Path

import pytest

from bot.core.secrets import Secrets
from bot.core.task import Task
from bot.run.job import Job
from bot.run.solve import solve
from tests.support.command import KEY, cancel_when_running
from tests.support.github_project import FIXED, SETTINGS, SHELL_CALC, fix, write
from tests.support.model import Fault, ModelServer, call, plan, reflection, submit
from tests.support.programs import require
from tests.support.projects import ISSUE, commit, make_repository
from tests.support.task_runner import shell_settings

pytestmark = [pytest.mark.slow, pytest.mark.shell]
LOOK = call("run", command="ls")
REPLIES = [
    [LOOK, plan()],
    [LOOK, *fix()[1:3]],
    [write("calc.sh", FIXED.replace("* 2", "* 3")), LOOK, submit()],
    reflection(rollback=True),
    fix()[3:],
]
# For each state, the progress line at which the run is taken to be killed.
KILLED_AT = {
    "prepare": "Copying the checkout",
    "plan": "Running ls",
    "reproduce": "Running ls",
    "implement": "Running ls",
    "validate": "Checking the patch",
    "prove": "Proving the patch",
    "reflect": "Likely cause: Wrong operator.",
}


def solve_in(folder, checkout, model, resume=False, **more):
    job = Job(checkout, folder / "out", folder / "state", shell_settings(), Secrets([KEY]), KEY, model.url, **more)
    return solve(Task(ISSUE), job, resume=resume)


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """The checkout and, for each state, what a kill would leave: the state folder, and the number of requests made."""
    require("bwrap")
    folder, left = tmp_path_factory.mktemp("killed"), {}
    checkout = make_repository(folder / "calc", SHELL_CALC)
    (folder / "state").mkdir()

    def copy_state(progress):
        if progress.message == KILLED_AT.get(progress.state) and progress.state not in left:
            left[progress.state] = shutil.copytree(folder / "state", folder / progress.state), len(model.requests)

    with ModelServer() as model:
        model.script(*REPLIES[:-1])
        solve_in(folder, checkout, model, progress=copy_state, cache=folder / "cache")
    return checkout, left


def checkpoint_file():
    [path] = Path(os.environ["XDG_STATE_HOME"]).rglob("checkpoint.json")
    return path


@pytest.mark.parametrize("state", KILLED_AT)
def test_a_run_killed_in_any_state_resumes_and_pays_for_no_request_twice(killed, model, tmp_path, state):
    checkout, left = killed
    saved, paid = left[state]
    shutil.copytree(saved, tmp_path / "state")
    # A run that has not yet made the wrong edit goes straight to the right one.
    replies, attempts = (REPLIES, 2) if paid > 2 else ([*REPLIES[:2], REPLIES[-1]], 1)
    model.script(*replies[paid:])

    result = solve_in(tmp_path, checkout, model, resume=True)

    assert (result.outcome, result.verdict, result.proof.fixed) == ("patched", "proven", ("test_add",))
    assert b"$1 + $2" in result.patch and b"* 3" not in result.patch
    assert paid + len(model.requests) == result.usage.requests == len(replies)
    assert (tmp_path / "out/transcript.jsonl").read_text().count('"type": "reply"') == len(replies)
    assert result.attempts == attempts


def test_a_cancelled_run_leaves_its_files_and_no_copies_and_resumes_without_the_text(miracle, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    sleep = f"sleep 290.{os.getpid()}"
    (miracle.repository / "slow").touch()
    threading.Thread(target=cancel_when_running, args=[sleep], daemon=True).start()

    cancelled = miracle.fix([plan(), call("run", command=f"test -e slow && {sleep}", timeout=300)], fix()[1:])

    assert (cancelled.ending, cancelled["error"]) == (("error", None, 1), "cancelled")
    assert not list(temporary.iterdir())
    (miracle.repository / "slow").unlink()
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
