"""A round on a local checkout, which publishes nothing."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from bot.chores.attending import FINDERS, RECORD, Record, Unchanged, is_worth_remembering, look
from bot.chores.context import ChoreContext, open_context
from bot.chores.rounds import MaintenanceRun
from bot.chores.summary import summarise
from bot.config.settings import Chore
from bot.core.result import Outcome, Result, Usage
from bot.core.text import short_digest
from bot.run.checkpoint import load, store
from bot.run.job import Job
from bot.run.outputs import TRANSCRIPT, read_outputs, write_outputs


def run_round(job: Job, chores: Sequence[Chore]) -> MaintenanceRun:
    done = MaintenanceRun(replace(job, state=job.state / short_digest(str(job.checkout)) / "chores"))
    with open_context(job) as context:
        for chore in chores:
            done.attempt(chore.title, partial(_attend, chore, context))
        summarise(done, context)
    return done


def _attend(chore: Chore, context: ChoreContext, job: Job) -> Result:
    """A result that was paid for is kept, and handed out again while nothing has changed."""
    if chore.kind not in FINDERS:
        return Result(
            outcome=Outcome.SKIPPED, reason="This chore needs GitHub. Set GITHUB_TOKEN and GITHUB_REPOSITORY."
        )
    kept = job.state / "kept"
    try:
        due = look(chore, context, (load(Record, kept / RECORD) or Record()).last, set())
    except Unchanged:
        context.report(f"Nothing has changed, so this is the earlier result. To try anew, delete {kept}")
        shutil.copytree(kept, job.out, dirs_exist_ok=True, ignore=shutil.ignore_patterns(RECORD))
        return read_outputs(kept).model_copy(update={"usage": Usage()})
    result = due.need.meet(job)
    if result.usage.requests and is_worth_remembering(result):
        write_outputs(result, kept, job.secrets)
        shutil.copyfile(job.out / TRANSCRIPT, kept / TRANSCRIPT)
        store(Record(last=due.ended(result)), kept / RECORD, job.secrets)
    return result
