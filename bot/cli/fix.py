"""`miracle fix`."""

import os
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from bot.cli.inputs import typed_issue
from bot.cli.local import run_locally
from bot.cli.terminal import Terminal
from bot.errors import MiracleError, SetupError
from bot.excerpt import short_digest
from bot.result import Outcome, Result
from bot.run.checkpoint import CHECKPOINT, Checkpoint, load
from bot.run.endings import error_fields
from bot.run.job import Job
from bot.run.outputs import write_outputs
from bot.run.solve import solve
from bot.task import Task
from bot.workspace import apply_to_checkout


def fix(options: Namespace) -> int:
    return run_locally(options, lambda job, terminal: _fix(options, job, terminal))


def _fix(options: Namespace, job: Job, terminal: Terminal) -> Result:
    resume = options.resume or bool(options.approve)
    tasks = job.state / short_digest(str(job.checkout))
    text = _issue_text(options, job) or (_latest_task(tasks) if resume else "")
    if not text:
        raise SetupError('There is no issue to fix. Give its text (miracle fix "…"), --issue-file F or --issue N.')
    job = replace(job, state=tasks / short_digest(job.secrets.redact(text)))
    task = Task(text, issue=options.issue, plan_only=options.dry_run)
    result = solve(task, job, resume=resume, approved=options.approve, replay=options.replay)
    while result.outcome is Outcome.AWAITING_APPROVAL and terminal.approves(result.approvals):
        result = solve(task, job, resume=True, approved=[each.id for each in result.approvals], replay=options.replay)
    if options.apply and result.outcome is Outcome.PATCHED:
        return _applied(result, job, terminal)
    return result


def _issue_text(options: Namespace, job: Job) -> str:
    if not options.issue:
        return typed_issue(options)
    from bot.github.issue_text import fetch_issue_text

    return f"{fetch_issue_text(job.checkout, options.issue, os.environ)}\n\n{typed_issue(options)}".strip()


def _latest_task(tasks: Path) -> str:
    latest = max(tasks.glob(f"*/{CHECKPOINT}"), key=lambda path: path.stat().st_mtime, default=None)
    checkpoint = load(Checkpoint, latest) if latest else None
    if not checkpoint:
        raise SetupError("There is no run to resume in this checkout. Start one by giving the issue.")
    return checkpoint.task


def _applied(result: Result, job: Job, terminal: Terminal) -> Result:
    try:
        apply_to_checkout(job.checkout, result.patch)
    except MiracleError as error:
        result = result.model_copy(update=error_fields(error))
        write_outputs(result, job.out, job.secrets)
    else:
        terminal.applied = True
    return result
