"""Chooses the code for each kind of chore, and keeps a record so that the same work is not paid for twice."""

import shutil
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from pydantic import BaseModel

from bot.chores.context import ChoreContext, open_context
from bot.chores.dependencies import find_upgrades
from bot.chores.finding import ChoreFinding, NothingToDo, still_wanted
from bot.chores.lint import find_lint
from bot.chores.maintenance import MaintenanceRun, summarise
from bot.chores.suite import find_failing, find_flaky
from bot.config.plan_file import plan_as_task, template_plan
from bot.config.settings import Chore
from bot.core.rendering import render
from bot.core.result import Outcome, Result, Usage
from bot.core.task import Task
from bot.core.text import one_line, short_digest
from bot.proof.judge import discount_flaky
from bot.run.checkpoint import load, store
from bot.run.job import Job
from bot.run.outputs import TRANSCRIPT, read_outputs, write_outputs
from bot.run.solve import solve

RECORD_FILE = "chore.json"


class ChoreAttempt(BaseModel, frozen=True):
    situation: str = ""  # A digest of the code and the settings.
    subject: str = ""  # The finding's `subject`.
    items: tuple[str, ...] = ()
    ending: str = ""


class ChoreRecord(BaseModel, frozen=True):
    """What is stored about one chore between maintenance runs."""

    format: Literal[1] = 1
    last: ChoreAttempt = ChoreAttempt()
    proposals: dict[str, ChoreAttempt] = {}  # What each pull request holds, by its number.

    def without(self, items: set[str]) -> "ChoreRecord":
        kept = {
            number: each.model_copy(update={"items": tuple(item for item in each.items if item not in items)})
            for number, each in self.proposals.items()
        }
        return ChoreRecord(last=self.last, proposals=kept)


class Unchanged(NothingToDo):
    """The last attempt already covered this work."""

    def __init__(self, last: ChoreAttempt) -> None:
        super().__init__(f"Nothing has changed since the last try, which ended: {last.ending}")


@dataclass(frozen=True)
class DueChore:
    """A chore that has work to do."""

    finding: ChoreFinding
    situation: str

    def ended(self, result: Result) -> ChoreAttempt:
        finding, ending = self.finding, one_line(f"`{result.outcome}`. {result.reason}", 300)
        return ChoreAttempt(situation=self.situation, subject=finding.subject, items=finding.items, ending=ending)


def _find_requested(chore: Chore, context: ChoreContext, declined: Collection[str]) -> ChoreFinding:
    """A `prompt` or `plan` chore always counts as work: only doing it shows whether it was needed."""
    if chore.kind == "prompt":
        task = Task(render("chores/prompt.md", prompt=chore.prompt), revisions=context.revisions)
        wording = " ".join((chore.prompt or "").split())
    else:
        plan = template_plan(partial(context.workspace.read, context.tree), chore.plan or "", chore.variables)
        task = Task(plan_as_task(plan), revisions=context.revisions, plan=plan)
        wording = repr([(step.description, step.files, step.command, step.content) for step in plan.steps])
    items = still_wanted([short_digest(wording)], declined, if_none="")
    return ChoreFinding(items, lambda job: solve(task, job), detail=context.tree)


# Each finder gets the items that maintainers declined, and removes from that set those that have since been fixed.
_FINDERS: dict[str, Callable[[Chore, ChoreContext, set[str]], ChoreFinding]] = {
    "failing-tests": find_failing,
    "flaky-tests": find_flaky,
    "lint": find_lint,
    "dependencies": find_upgrades,
    "prompt": _find_requested,
    "plan": _find_requested,
}


def find_work(chore: Chore, context: ChoreContext, last: ChoreAttempt, declined: set[str]) -> DueChore:
    """Find the chore's work. Raises `NothingToDo` if there is none, or if the last attempt covered it."""
    job = context.job
    situation = short_digest(repr((context.tree, job.settings.model_dump(exclude_defaults=True), job.has_key)))
    is_unchanged = situation == last.situation
    if is_unchanged and chore.kind == "flaky-tests":
        context.record_flaky(last.items)
    if is_unchanged and chore.kind != "dependencies":  # New releases can appear while the code stays the same.
        raise Unchanged(last)
    finding = _FINDERS[chore.kind](chore, context, declined)
    if is_unchanged and (finding.subject == last.subject or finding.adds_nothing_to(last.items)):
        raise Unchanged(last)

    def fix(job: Job) -> Result:
        return discount_flaky(finding.fix(job), context.flaky or ())

    return DueChore(replace(finding, fix=fix), situation)


def is_worth_remembering(result: Result) -> bool:
    """False for an attempt that should be repeated: it hit an error, was skipped, or had no budget to start."""
    never_began = result.outcome is Outcome.OUT_OF_BUDGET and not result.usage.requests
    return result.outcome not in (Outcome.ERROR, Outcome.SKIPPED) and not never_began


def run_chores(job: Job, chores: Sequence[Chore]) -> MaintenanceRun:
    """A maintenance run on a local checkout. It publishes nothing."""
    run = MaintenanceRun(replace(job, state=job.state / short_digest(str(job.checkout)) / "chores"))
    with open_context(job) as context:
        for chore in chores:
            run.attempt(chore.title, partial(_run_chore, chore, context))
        summarise(run, context)
    return run


def _run_chore(chore: Chore, context: ChoreContext, job: Job) -> Result:
    """Keep a result that cost model requests, and return it again while nothing has changed."""
    if chore.kind not in _FINDERS:
        reason = "This chore needs GitHub. Set GITHUB_TOKEN and GITHUB_REPOSITORY."
        return Result(outcome=Outcome.SKIPPED, reason=reason)
    kept = job.state / "kept"
    try:
        due = find_work(chore, context, (load(ChoreRecord, kept / RECORD_FILE) or ChoreRecord()).last, set())
    except Unchanged:
        context.report(f"Nothing has changed, so this is the earlier result. To try anew, delete {kept}")
        shutil.copytree(kept, job.out, dirs_exist_ok=True, ignore=shutil.ignore_patterns(RECORD_FILE))
        return read_outputs(kept).model_copy(update={"usage": Usage()})
    result = due.finding.fix(job)
    if result.usage.requests and is_worth_remembering(result):
        write_outputs(result, kept, job.secrets)
        shutil.copyfile(job.out / TRANSCRIPT, kept / TRANSCRIPT)
        store(ChoreRecord(last=due.ended(result)), kept / RECORD_FILE, job.secrets)
    return result
