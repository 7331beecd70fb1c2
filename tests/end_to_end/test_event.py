"""`miracle event` as a process of its own, as a runner starts and stops it."""

import signal
import subprocess
import sys
import threading

import pytest

from tests.support.github import GitHub
from tests.support.github_events import Event, Runners, commented, labelled
from tests.support.github_http import Fault as GitHubFault
from tests.support.github_project import SHELL_CALC, fix, meanwhile
from tests.support.model import Fault
from tests.support.programs import require

HEAVY = {"openai", "github", "pydantic", "jinja2", "rich", "yaml", "docker"}


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path, SHELL_CALC) as github:
        github.add_issue("add subtracts")
        yield github


@pytest.fixture
def run(github, model, tmp_path):
    return Runners(github, model, tmp_path)


@pytest.mark.parametrize(
    "make",
    [
        lambda github: commented(github, "thanks"),
        lambda github: labelled(github, label="bug"),
        lambda github: Event("schedule", {}),
    ],
)
def test_a_skipped_event_imports_no_heavy_library(github, run, make):
    _, environ = run.prepare(make(github))
    program = "import sys; from bot.cli.main import main; print(main(['event']), *sys.modules)"

    done = subprocess.run([sys.executable, "-c", program], env=environ, capture_output=True, text=True)

    skipped, ending = done.stdout.splitlines()
    assert "Skipped" in skipped
    assert ending.startswith("0 ")
    assert not HEAVY & set(ending.split())


def start_and_stop(run, event, model, stop):
    """Stop the job while it waits for the model's second reply."""
    require("bwrap")
    waiting = threading.Event()
    model.script(fix()[:3], meanwhile(waiting.set, Fault(500, stall=120)), fix()[3:])
    folder, environ = run.prepare(event)
    with subprocess.Popen(["miracle", "event"], env=environ | {"TMPDIR": str(folder)}) as job:
        try:
            assert waiting.wait(60)
            stop(job)
            return job.wait(60)
        finally:
            job.kill()


@pytest.mark.slow
def test_a_cancelled_job_corrects_its_status_and_the_next_fix_resumes(github, model, run):
    assert start_and_stop(run, labelled(github), model, lambda job: job.send_signal(signal.SIGINT)) == 1
    assert "cancelled" in github.status()
    assert "is working" not in github.status()

    github.push("main", {"NEWS": "Later.\n"})
    job = run(commented(github, "/miracle fix"))

    assert job.outputs["verdict"] == "proven"
    assert len(model.requests) == 3


@pytest.mark.slow
def test_a_cancelled_job_does_not_wait_for_a_failing_github(github, model, run):
    before = []

    def stop(job):
        before.append(len(github.api_calls))
        github.fault = lambda index, call: GitHubFault(429, headers={"Retry-After": "100"})
        job.terminate()

    assert start_and_stop(run, labelled(github), model, stop) == 1
    assert len(github.api_calls) == before[0] + 1


@pytest.mark.slow
def test_after_a_kill_the_next_fix_takes_the_status_over(github, model, run):
    start_and_stop(run, commented(github, "/miracle fix"), model, lambda job: job.kill())
    model.script(fix())

    assert run(commented(github, "/miracle fix")).outputs["verdict"] == "proven"
    assert "Proven" in github.status()
