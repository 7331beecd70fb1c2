"""`miracle demo`: a whole run on a small bundled project."""

import os
import shutil
import subprocess
import tempfile
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from bot.cli.local import run_locally
from bot.cli.terminal import Terminal
from bot.core.errors import SetupError
from bot.core.rendering import template_path
from bot.core.result import Result
from bot.core.task import Task
from bot.run.job import Job
from bot.run.solve import solve
from bot.sandbox import open_sandbox


def demo(options: Namespace) -> int:
    with tempfile.TemporaryDirectory(prefix="miracle-demo-") as scratch:
        options.repo = _committed_copy(Path(scratch, "invoices"))
        state = Path(scratch, "state")
        return run_locally(options, lambda job, terminal: _show(replace(job, state=state, memory=None), terminal))


def _show(job: Job, terminal: Terminal) -> Result:
    issue = template_path("demo/issue.md").read_text()
    terminal.say(f"The issue: {issue}", "bold")
    if job.api_key or job.base_url:
        terminal.say(f"Asking {job.settings.model.name} to fix it.\n")
        return solve(Task(issue), job)
    terminal.say(
        "No OPENAI_API_KEY or OPENAI_BASE_URL is set, so the model's part is replayed from a bundled, scripted "
        "transcript. The test runs and the proof are real.\n"
    )
    return solve(Task(issue), _with_a_sandbox_that_runs(job, terminal), replay=template_path("demo/transcript.jsonl"))


def _with_a_sandbox_that_runs(job: Job, terminal: Terminal) -> Job:
    """Only the bundled replay may do without one, since all that it runs ships with Miracle."""
    if job.settings.sandbox.kind:
        return job
    try:
        with open_sandbox(job.settings.sandbox, job.checkout):
            return job
    except SetupError as error:
        terminal.say(f"{error}\nThe bundled replay will run with no sandbox (`none`). A real run would stop here.\n")
    sandbox = job.settings.sandbox.model_copy(update={"kind": "none"})
    return replace(job, settings=job.settings.model_copy(update={"sandbox": sandbox}))


def _committed_copy(project: Path) -> Path:
    if not shutil.which("git"):
        raise SetupError("Miracle needs git, which is not on PATH. Install it.")
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(template_path("demo/project"), project, ignore=ignore, copy_function=shutil.copyfile)
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    git = ["git", "-c", "user.name=Miracle", "-c", "user.email=demo@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--message=Split invoices"]):
        subprocess.run([*git, *step], cwd=project, env=env, check=True, capture_output=True)
    return project
