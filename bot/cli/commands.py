"""The commands that work on a local checkout with a sandbox: `fix`, `verify`, `demo` and `mcp`."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bot.cli.arguments import read_input, typed_issue
from bot.cli.local import local_job, output_folder, write_error
from bot.cli.terminal import Terminal
from bot.config.plan_file import MAX_BYTES, plan_as_task, read_plan, template_plan
from bot.core.errors import MiracleError, SetupError
from bot.core.plan import Plan
from bot.core.rendering import template_path
from bot.core.result import Outcome, Result
from bot.core.task import Task
from bot.core.text import short_digest
from bot.mcp import require_package
from bot.run.checkpoint import CHECKPOINT, Checkpoint, load
from bot.run.job import Job
from bot.run.outputs import write_outputs
from bot.run.results import error_fields
from bot.run.solve import solve
from bot.run.verify import verify as verify_change
from bot.sandbox import open_sandbox
from bot.workspace import apply_to_checkout, read_committed

MAX_PATCH_BYTES = 100_000_000


def fix(options: Namespace) -> int:
    out = output_folder(options.out)
    with Terminal() as terminal:
        try:
            result = _fix(options, local_job(options, terminal, out=out), terminal)
        except MiracleError as error:
            result = write_error(error, out, spare=options.replay)
    terminal.show(result, out, applied=options.apply and result.outcome is Outcome.PATCHED)
    return result.exit_code


def _fix(options: Namespace, job: Job, terminal: Terminal) -> Result:
    resume = options.resume or bool(options.approve)
    task, state = _task(options, job, resume)
    job = replace(job, state=state)
    result = solve(task, job, resume=resume, approved=options.approve, replay=options.replay)
    while result.outcome is Outcome.AWAITING_APPROVAL and terminal.approves(result.approvals):
        result = solve(task, job, resume=True, approved=[each.id for each in result.approvals], replay=options.replay)
    if options.apply and result.outcome is Outcome.PATCHED:
        return _apply(result, job)
    return result


def _task(options: Namespace, job: Job, resume: bool) -> tuple[Task, Path]:
    """Return the task that the flags describe, and the folder that holds its state."""
    tasks = job.state / short_digest(str(job.checkout))
    plan, text = _supplied_plan(options, job), _issue_text(options, job)
    if plan:  # The folder is named after the plan's path, so that an edited plan can be resumed.
        name = f"{options.plan.resolve()} {options.var} {text}"
        task = Task(text or plan_as_task(plan), options.issue, plan_only=options.dry_run, plan=plan)
        return task, tasks / short_digest(job.secrets.redact(name))
    if text:
        return Task(text, options.issue, plan_only=options.dry_run), tasks / short_digest(job.secrets.redact(text))
    if resume:
        return _latest_task(tasks, options.dry_run)
    raise SetupError(
        'There is no issue to fix. Give its text (miracle fix "…"), --issue-file F, --issue N or --plan F.'
    )


def _issue_text(options: Namespace, job: Job) -> str:
    if not options.issue:
        return typed_issue(options)
    from bot.github.task import fetch_issue_text

    return f"{fetch_issue_text(job.checkout, options.issue, os.environ)}\n\n{typed_issue(options)}".strip()


def _supplied_plan(options: Namespace, job: Job) -> Plan | None:
    if malformed := [pair for pair in options.var if "=" not in pair or not options.plan]:
        raise SetupError(f"--var {malformed[0]} is not understood. Give --plan F --var NAME=VALUE.")
    if not options.plan:
        return None
    variables = dict(pair.split("=", 1) for pair in options.var)
    if options.plan.is_file() or not re.fullmatch(r"\w[\w-]*", str(options.plan)):
        return read_plan(read_input(options.plan, "--plan", MAX_BYTES), str(options.plan), variables)
    return template_plan(lambda path: read_committed(job.checkout, "HEAD", path), str(options.plan), variables)


def _latest_task(tasks: Path, plan_only: bool) -> tuple[Task, Path]:
    latest = max(tasks.glob(f"*/{CHECKPOINT}"), key=lambda path: path.stat().st_mtime, default=None)
    checkpoint = load(Checkpoint, latest) if latest else None
    if not (latest and checkpoint):
        raise SetupError("There is no run to resume in this checkout. Start one by giving the issue.")
    plan = checkpoint.work.plan
    return Task(checkpoint.task, plan_only=plan_only, plan=plan if plan and plan.supplied else None), latest.parent


def _apply(result: Result, job: Job) -> Result:
    """Apply the patch to the checkout. If that fails, the result becomes an error."""
    try:
        apply_to_checkout(job.checkout, result.patch)
    except MiracleError as error:
        result = result.model_copy(update=error_fields(error))
        write_outputs(result, job.out, job.secrets)
    return result


def verify(options: Namespace) -> int:
    out = output_folder(options.out)
    with Terminal() as terminal:
        try:
            job = local_job(options, terminal, settings_ref=options.base, out=out)
            patch = read_input(options.patch, "--patch", MAX_PATCH_BYTES) if options.patch else None
            result = verify_change(job, base=options.base, patch=patch)
        except MiracleError as error:
            result = write_error(error, out)
    terminal.show(result, out)
    return result.exit_code


def demo(options: Namespace) -> int:
    out = output_folder(options.out)
    with tempfile.TemporaryDirectory(prefix="miracle-demo-") as scratch, Terminal() as terminal:
        checkout = _demo_repository(Path(scratch, "invoices"))
        try:
            job = local_job(options, terminal, out=out, checkout=checkout)
            result = _solve_demo(replace(job, state=Path(scratch, "state"), memory=None), terminal)
        except MiracleError as error:
            result = write_error(error, out)
    terminal.show(result, out)
    return result.exit_code


def _solve_demo(job: Job, terminal: Terminal) -> Result:
    issue = template_path("demo/issue.md").read_text()
    terminal.say(f"The issue: {issue}", "bold")
    if job.api_key or job.base_url:
        terminal.say(f"Asking {job.settings.model.name} to fix it.\n")
        return solve(Task(issue), job)
    terminal.say(
        "No OPENAI_API_KEY or OPENAI_BASE_URL is set, so the model's part is replayed from a bundled, scripted "
        "transcript. The test runs and the proof are real.\n"
    )
    return solve(Task(issue), _with_working_sandbox(job, terminal), replay=template_path("demo/transcript.jsonl"))


def _with_working_sandbox(job: Job, terminal: Terminal) -> Job:
    """Fall back to no sandbox. That is safe only for the replay, since all that it runs ships with Miracle."""
    if job.settings.sandbox.kind:
        return job
    try:
        with open_sandbox(job.settings.sandbox, job.checkout):
            return job
    except SetupError as error:
        terminal.say(f"{error}\nThe bundled replay will run with no sandbox (`none`). A real run would stop here.\n")
    sandbox = job.settings.sandbox.model_copy(update={"kind": "none"})
    return replace(job, settings=job.settings.model_copy(update={"sandbox": sandbox}))


def _demo_repository(project: Path) -> Path:
    if not shutil.which("git"):
        raise SetupError("Miracle needs git, which is not on PATH. Install it.")
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(template_path("demo/project"), project, ignore=ignore, copy_function=shutil.copyfile)
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    git = ["git", "-c", "user.name=Miracle", "-c", "user.email=demo@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--message=Split invoices"]):
        subprocess.run([*git, *step], cwd=project, env=env, check=True, capture_output=True)
    return project


def mcp(options: Namespace) -> int:
    require_package("`miracle mcp`")
    if options.config == "-":
        raise SetupError("Standard input carries the protocol. Give --config the path of a file.")
    log = Terminal(sys.stderr)  # Standard output carries the protocol.
    job = local_job(options, log)
    from bot.serve.server import serve

    if sys.stdin.isatty():
        log.say("This is a server for an editor to start. It is waiting for MCP messages; Ctrl-C ends it.")
    serve(job, may_apply=options.apply, approved=options.approve)
    if not options.out:
        with suppress(OSError):  # Editors start servers that they never use.
            job.out.rmdir()
    return 0
