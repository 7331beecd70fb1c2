"""`miracle fix`."""

import os
import re
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from bot.cli.inputs import read_input, typed_issue
from bot.cli.local import run_locally
from bot.cli.terminal import Terminal
from bot.config.plan_file import MAX_BYTES, plan_as_task, read_plan, template_plan
from bot.core.errors import MiracleError, SetupError
from bot.core.plan import Plan
from bot.core.result import Outcome, Result
from bot.core.task import Task
from bot.core.text import short_digest
from bot.run.checkpoint import CHECKPOINT, Checkpoint, load
from bot.run.endings import error_fields
from bot.run.job import Job
from bot.run.outputs import write_outputs
from bot.run.solve import solve
from bot.workspace import apply_to_checkout, read_committed


def fix(options: Namespace) -> int:
    return run_locally(options, lambda job, terminal: _fix(options, job, terminal))


def _fix(options: Namespace, job: Job, terminal: Terminal) -> Result:
    resume = options.resume or bool(options.approve)
    task, state = _task(options, job, resume)
    job = replace(job, state=state)
    result = solve(task, job, resume=resume, approved=options.approve, replay=options.replay)
    while result.outcome is Outcome.AWAITING_APPROVAL and terminal.approves(result.approvals):
        result = solve(task, job, resume=True, approved=[each.id for each in result.approvals], replay=options.replay)
    if options.apply and result.outcome is Outcome.PATCHED:
        return _applied(result, job, terminal)
    return result


def _task(options: Namespace, job: Job, resume: bool) -> tuple[Task, Path]:
    """Also the folder that holds its state."""
    tasks = job.state / short_digest(str(job.checkout))
    plan, text = _supplied_plan(options, job), _issue_text(options, job)
    if plan:  # Known by its file, so that a mended plan can be resumed.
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
    from bot.github.issue_text import fetch_issue_text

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


def _applied(result: Result, job: Job, terminal: Terminal) -> Result:
    try:
        apply_to_checkout(job.checkout, result.patch)
    except MiracleError as error:
        result = result.model_copy(update=error_fields(error))
        write_outputs(result, job.out, job.secrets)
    else:
        terminal.applied = True
    return result
