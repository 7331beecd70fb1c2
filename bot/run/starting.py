"""Where a run starts: at a checkpoint that still fits the task, or at the beginning."""

import logging
from collections.abc import Collection

from bot.agent.work import State, Work
from bot.plan import Plan, Step
from bot.run.budget import Spent
from bot.run.checkpoint import CHECKPOINT, SAVED_PLAN, Checkpoint, load, rebuild_trees
from bot.run.job import Job
from bot.task import Task
from bot.workspace import Workspace

log = logging.getLogger(__name__)


def starting_point(task: Task, job: Job, workspace: Workspace, resume: bool, approved: Collection[str]) -> Checkpoint:
    new = _beginning(task, job, workspace)
    saved = load(Checkpoint, job.state / CHECKPOINT) if resume else None
    if saved and _fits(saved, new, bool(approved), task.plan) and rebuild_trees(saved, workspace):
        if saved.work.plan and saved.work.plan.supplied:
            saved.task = new.task
            _take_up_steps(saved, task.plan or saved.work.plan)
        log.info("Resuming at %s", saved.state, extra={"progress": True})
        saved.approved |= set(approved)
        if saved.out_of_budget:
            saved.ledger.spent, saved.out_of_budget = Spent(), False
        return saved
    if resume:
        log.warning("There is no checkpoint for this task and this code, so the run starts from the beginning.")
    return new


def _beginning(task: Task, job: Job, workspace: Workspace) -> Checkpoint:
    if revisions := task.revisions:
        base, start = (workspace.commit_tree(ref, revisions.repository) for ref in (revisions.base, revisions.start))
    else:
        base = start = workspace.tracked_tree()
    draft = workspace.apply(start, task.draft) if task.draft else None
    work = Work.upon(workspace, start, draft)
    if plan := task.plan or (None if task.plan_only else load(Plan, job.state / SAVED_PLAN)):
        work.adopt(plan)
    text = job.secrets.redact(task.text)
    return Checkpoint(task=text, base=base, start=start, draft=draft, work=work)


def _fits(saved: Checkpoint, new: Checkpoint, approves: bool, supplied: Plan | None) -> bool:
    if (saved.base, saved.start, saved.draft) != (new.base, new.start, new.draft):
        return False
    if not supplied:
        return saved.task == new.task or approves
    if not (saved.work.plan and saved.work.plan.supplied):
        return False
    # The plan may have been mended since, but not in what is finished.
    wanted = {step.id: _order(step) for step in supplied.steps}
    return all(wanted.get(step.id) == _order(step) for step in saved.work.plan.having("done"))


def _order(step: Step) -> object:
    if not step.is_scripted:
        return step.description
    return step.command, step.content, step.files[0] if step.content is not None else None


def _take_up_steps(saved: Checkpoint, plan: Plan) -> None:
    """Finished steps stand. Those that failed, or were skipped, get another try."""
    assert saved.work.plan
    again = {"status": "pending", "problem": None}
    plan = plan.with_steps([step.model_copy(update=again) for step in plan.having("failed", "skipped")])
    before = saved.work.plan
    saved.work.adopt(plan.without_deploying().with_steps(before.having("done")))
    coder_is_at_work = saved.work.conversation and before.having("pending")
    if saved.work.plan != before and not coder_is_at_work:
        saved.state, saved.best, saved.latest = State.STEPS, None, None
