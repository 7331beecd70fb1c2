"""Where a run starts: at a checkpoint that still fits the task, or at the beginning."""

import logging
from collections.abc import Collection

from bot.agent.work import State, Work
from bot.core.errors import SetupError
from bot.core.plan import Plan, Step
from bot.core.task import Task
from bot.run.budget import Spent
from bot.run.checkpoint import CHECKPOINT, SAVED_PLAN, Checkpoint, load, rebuild_trees
from bot.run.job import Job
from bot.workspace import Tree, Workspace
from bot.workspace.git import GitError

log = logging.getLogger(__name__)


def starting_point(task: Task, job: Job, workspace: Workspace, resume: bool, approved: Collection[str]) -> Checkpoint:
    new = _beginning(task, job, workspace)
    saved = load(Checkpoint, job.state / CHECKPOINT) if resume else None
    is_local = not (task.revisions or task.draft)
    keeps_steps = saved and task.plan and is_local and _has_finished_steps_of(saved, task.plan)
    if saved and keeps_steps and _is_applied(saved, new.start, workspace):
        log.info("The finished steps are in the checkout already", extra={"progress": True})
        return _with_finished_steps(new, saved, None, approved)
    if saved and _fits(saved, new, bool(approved), task.plan) and rebuild_trees(saved, workspace):
        if saved.work.plan and saved.work.plan.supplied:
            saved.task = new.task
            _take_up_steps(saved, task.plan or saved.work.plan)
        log.info("Resuming at %s", saved.state, extra={"progress": True})
        saved.approved |= set(approved)
        if saved.out_of_budget:
            saved.ledger.spent, saved.out_of_budget = Spent(), False
        return saved
    if saved and keeps_steps and (tree := _finished_steps_on(new.start, saved, workspace)):
        log.info("Resuming after the finished steps, whose files have not changed", extra={"progress": True})
        return _with_finished_steps(new, saved, tree, approved)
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
    return _has_finished_steps_of(saved, supplied) if supplied else saved.task == new.task or approves


def _has_finished_steps_of(saved: Checkpoint, supplied: Plan) -> bool:
    """The plan may have been mended since, but not in what is finished."""
    if not (saved.work.plan and saved.work.plan.supplied):
        return False
    wanted = {step.id: _order(step) for step in supplied.steps}
    return all(wanted.get(step.id) == _order(step) for step in saved.work.plan.having("done"))


def _order(step: Step) -> object:
    if not step.is_scripted:
        return step.description
    return step.command, step.content, step.files[0] if step.content is not None else None


def _take_up_steps(saved: Checkpoint, plan: Plan) -> None:
    """Finished steps stand. Those that failed, or were skipped, get another try."""
    assert saved.work.plan
    before = saved.work.plan
    saved.work.adopt(_to_try_again(plan).with_steps(before.having("done")))
    coder_is_at_work = saved.work.conversation and before.having("pending")
    if saved.work.plan != before and not coder_is_at_work:
        saved.state, saved.best, saved.latest = State.STEPS, None, None


def _to_try_again(plan: Plan) -> Plan:
    again = [
        step.model_copy(update={"status": "pending", "problem": None}) for step in plan.having("failed", "skipped")
    ]
    return plan.with_steps(again).without_deploying()


def _is_applied(saved: Checkpoint, start: Tree, workspace: Workspace) -> bool:
    """Whether the user has taken the patch that the earlier run ended with."""
    diff = saved.patches.get(saved.best.tree) if saved.best and saved.state is State.DONE else None
    if not diff:
        return False
    tree = _patched_exactly(start, diff, workspace)
    if tree and any(change.status != "added" for change in workspace.changes(start, tree)):
        return False  # New files say nothing here: once applied they are untracked, and no part of the start.
    try:
        with workspace.index() as git:
            git.within(workspace.checkout).run("apply", "--reverse", "--check", stdin=diff.encode("latin-1"))
    except (GitError, UnicodeEncodeError):
        return False
    return True


def _finished_steps_on(start: Tree, saved: Checkpoint, workspace: Workspace) -> Tree | None:
    """For a checkout that has changed since, as when the script that a step failed on was mended."""
    done = saved.work.plan.having("done") if saved.work.plan else []
    if not (done and all(step.snapshot for step in done)):
        return None
    return _patched_exactly(start, saved.patches.get(saved.work.last_step, ""), workspace)


def _patched_exactly(start: Tree, diff: str, workspace: Workspace) -> Tree | None:
    """None unless each file is, before and after, just what it was when the diff was made."""
    try:
        tree = workspace.apply(start, diff.encode("latin-1"))
    except (SetupError, UnicodeEncodeError):
        return None
    return tree if workspace.compare(start, tree).diff.decode("latin-1") == diff else None


def _with_finished_steps(
    new: Checkpoint, saved: Checkpoint, tree: Tree | None, approved: Collection[str]
) -> Checkpoint:
    """`tree` has their changes. None if the checkout has."""
    work, earlier = new.work, saved.work
    assert work.plan
    assert earlier.plan
    done = [step.model_copy(update={"snapshot": tree}) for step in earlier.plan.having("done")]
    work.plan = _to_try_again(work.plan).with_steps(done)
    work.tree = work.last_step = tree or new.start
    work.planned |= earlier.planned
    work.written |= earlier.written
    new.approved = saved.approved | set(approved)
    return new
