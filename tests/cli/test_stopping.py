"""Real processes, stopped in the ways that people stop them."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from bot.config.settings import SandboxSettings
from bot.core.scratch import lasting_folder, scratch_folder
from bot.sandbox import open_sandbox
from tests.support.command import EXECUTABLE
from tests.support.processes import running, wait_until

pytestmark = pytest.mark.shell
SLEEP = f"sleep 270.{os.getpid()}"
HOLDER = """
import sys
from pathlib import Path
from bot.config.settings import SandboxSettings
from bot.core.sandbox_dirs import SandboxDirs
from bot.sandbox import open_sandbox
kind, image, checkout, command = sys.argv[1:]
with open_sandbox(SandboxSettings(kind=kind, image=image or None), Path(checkout)) as sandbox:
    (copy := sandbox.scratch / "copy").mkdir()
    sandbox.run(command, SandboxDirs(copy, copy, copy), timeout=300)
"""


@pytest.fixture
def stuck(miracle, temporary, tmp_path):
    """Start a `fix` that has made its edits, and waits in a command."""
    steps = [
        {"id": "fix", "type": "command_execution", "description": "Fix", "command": "sed -i 's/1 - /1 + /' calc.sh"},
        {"id": "wait", "type": "command_execution", "description": "Wait", "command": SLEEP, "needs": ["fix"]},
    ]
    (tmp_path / "steps.json").write_text(json.dumps({"steps": steps}))
    line, out = miracle.line("fix", "--plan", tmp_path / "steps.json")
    started = []

    def start(*prefix, **streams):
        started.append(process := subprocess.Popen([*prefix, EXECUTABLE, *line], **streams))
        wait_until(lambda: running(SLEEP), 120)
        return process

    def check():
        assert started[0].wait(60) == 1
        assert json.loads((out / "result.json").read_text())["error"] == "cancelled"
        assert "$1 + $2" in (out / "patch.diff").read_text()
        assert [name for _, _, names in os.walk(os.environ["XDG_STATE_HOME"]) for name in names] == ["checkpoint.json"]
        assert not running(SLEEP)
        wait_until(lambda: not any(temporary.iterdir()))

    yield start, check
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.slow
def test_a_terminal_that_closes_stops_the_run_as_sigterm_does(stuck):
    (start, check), (screen, device) = stuck, pty.openpty()
    start("setsid", "--ctty", stdin=device, stdout=device, stderr=device)
    os.close(device)

    os.close(screen)

    check()


@pytest.mark.slow
def test_under_nohup_sighup_is_ignored_but_a_closed_pipe_stops_the_run(stuck):
    start, check = stuck
    process = start("nohup", stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
        ignored = next(int(line.split()[1], 16) for line in status if line.startswith("SigIgn"))
    assert ignored & 1 << signal.SIGHUP - 1

    process.stdout.close()

    check()


def test_a_later_run_clears_what_a_killed_one_left_and_nothing_else(calc, temporary):
    with subprocess.Popen([sys.executable, "-c", HOLDER, "none", "", calc, SLEEP]) as killed:
        wait_until(lambda: running(SLEEP), 120)
        [left] = temporary.iterdir()
        with scratch_folder():
            assert left.exists()
        killed.kill()
    wait_until(lambda: not running(SLEEP))
    results = lasting_folder()
    (link := temporary / "miracle-linklink.tmp").symlink_to(results)

    with scratch_folder() as live, scratch_folder() as later:
        wait_until(lambda: not left.exists())
        assert set(temporary.iterdir()) == {results, link, live, later}


def test_another_users_folder_is_never_cleared(temporary, monkeypatch):
    (theirs := temporary / "miracle-abcdefgh.tmp").mkdir(0o700)
    monkeypatch.setattr(os, "geteuid", lambda: theirs.stat().st_uid + 1)

    with scratch_folder():
        assert theirs.exists()


@pytest.mark.slow
def test_a_later_run_removes_the_container_of_a_killed_one(calc, temporary, engine, docker_image):
    def states():
        return [
            each["State"] for each in engine.api.containers(all=True, filters={"label": f"miracle.checkout={calc}"})
        ]

    with subprocess.Popen([sys.executable, "-c", HOLDER, "docker", docker_image, calc, SLEEP]) as killed:
        wait_until(lambda: running(SLEEP), 120)
        killed.kill()
    wait_until(lambda: "running" not in states())

    with open_sandbox(SandboxSettings(kind="docker", image=docker_image), calc):
        assert states() == []
