"""Checkpoints: all that a run needs to go on elsewhere, and deciding whether a saved one still fits.

The names of the fields are stored keys, and must not change. `Budget.save_checkpoint` writes them.
"""

import json
import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel

from bot.agent.work import State, Work
from bot.core.atomic import write_file
from bot.core.errors import SetupError
from bot.core.evidence import Finding, Judgement, Verdict
from bot.core.lesson import Note
from bot.core.plan import Plan, Step
from bot.core.result import Usage
from bot.core.secrets import Secrets
from bot.core.task import Image, Task
from bot.git import GitError
from bot.llm.protocol import Item, Reply
from bot.run.job import Job
from bot.workspace import Tree, Workspace

CHECKPOINT = "checkpoint.json"
SAVED_PLAN = "plan.json"

Stored = TypeVar("Stored", bound=BaseModel)
log = logging.getLogger(__name__)


class Spent(BaseModel):
    """What counts against the limits. It starts again when a run that was out of budget is resumed."""

    requests: int = 0
    attempts: int = 0  # Of the current candidate.
    seconds: float = 0
    dollars: float = 0  # Of the requests whose price is known.


class UsageLog(BaseModel):
    """All that a task has used, over all its runs."""

    usage: Usage = Usage()
    attempts: int = 0
    spent: Spent = Spent()
    transcript: list[Item] = []
    unused_reply: Reply | None = None  # Paid for, but not yet in the conversation.


class Attempt(BaseModel, frozen=True):
    """A patch that has a verdict."""

    tree: Tree
    size: int
    judgement: Judgement
    settled: bool  # The verdict is accepted, so no further attempt is needed.
    plan: Plan | None
    title: str
    summary: str
    no_test_reason: str | None
    warnings: tuple[Finding, ...]
    model: str

    @property
    def rank(self) -> tuple[int, ...]:
        """A sort key: the best attempt comes first."""
        verdict, proof = self.judgement.verdict, self.judgement.proof
        # A failed patch that names no broken test broke something larger: a suite, or the build.
        harm = (not proof.broken, len(proof.broken), -len(proof.fixed)) if verdict is Verdict.FAILED else ()
        return list(Verdict).index(verdict), not self.settled, *harm, self.size


class Checkpoint(BaseModel):
    format: Literal[1] = 1
    task: str
    base: Tree
    start: Tree
    draft: Tree | None = None
    work: Work
    state: State = State.PREPARE
    ledger: UsageLog = UsageLog()  # The name is a stored key.
    candidate: int = 1
    best: Attempt | None = None
    latest: Attempt | None = None
    rejections: list[str] = []  # A signature for each rejected attempt of this candidate.
    causes: list[str] = []  # Why earlier attempts failed.
    warnings: tuple[Finding, ...] = ()
    earlier_commands: list[str] = []  # Of the candidates before this one.
    lessons: list[Note] = []
    approved: set[str] = set()
    out_of_budget: bool = False
    images: tuple[Image, ...] = ()  # Stored without their content.
    blind_models: dict[str, str] = {}  # Why each of these is sent no images.
    patches: dict[Tree, str] = {}  # Each tree named above, as a diff from `start`, decoded as Latin-1.

    def trees(self) -> set[Tree]:
        steps = self.work.plan.steps if self.work.plan else ()
        named = {self.work.tree, self.work.tests, self.work.last_step, *filter(None, [self.draft, self.work.given])}
        named |= {Tree(step.snapshot) for step in steps if step.snapshot}
        return (named | {attempt.tree for attempt in (self.best, self.latest) if attempt}) - {self.start}


def store(value: BaseModel, path: Path, secrets: Secrets) -> None:
    """Write a model as JSON, without secrets."""
    write_file(path, json.dumps(secrets.redact_json(value.model_dump()), default=sorted).encode(), follow_link=False)


def load(kind: type[Stored], path: Path) -> Stored | None:
    """Read what `store` wrote. Return None if the file is missing or damaged."""
    if not path.exists():
        return None
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > 1:
            raise SetupError(f"{path} was written by a newer Miracle (format {fields['format']}). Upgrade Miracle.")
        return kind.model_validate(fields)
    except (ValueError, LookupError, TypeError):
        log.warning("%s is damaged, so the run starts without it.", path)
        return None


def starting_point(
    task: Task, job: Job, workspace: Workspace, resume: bool, approved: Collection[str], report: Callable[[str], None]
) -> Checkpoint:
    """Return the saved checkpoint if it is wanted and still fits the task and the code, or else a new one."""
    new = _new_checkpoint(task, job, workspace)
    if saved := load(Checkpoint, job.state / CHECKPOINT) if resume else None:
        saved.approved |= set(approved)
        saved.images = task.images
        same_task = _has_finished_steps_of(saved, task.plan) if task.plan else saved.task == new.task or approved
        same_code = (saved.base, saved.start, saved.draft) == (new.base, new.start, new.draft)
        keeps_steps = same_task and task.plan and not (task.revisions or task.draft)
        if keeps_steps and _is_applied(saved, new.start, workspace):
            report("The finished steps are in the checkout already")
            return _with_finished_steps(new, saved, None)
        if same_task and same_code and _rebuild_trees(saved, workspace):
            if saved.work.plan and saved.work.plan.supplied:
                saved.task = new.task
                _resume_steps(saved, task.plan or saved.work.plan)
            report(f"Resuming at {saved.state}")
            if saved.out_of_budget:
                saved.ledger.spent, saved.out_of_budget = Spent(), False
            return saved
        if keeps_steps and (tree := _finished_steps_on(new.start, saved, workspace)):
            report("Resuming after the finished steps, whose files have not changed")
            return _with_finished_steps(new, saved, tree)
    if resume:
        log.warning("There is no checkpoint for this task and this code, so the run starts from the beginning.")
    return new


def _new_checkpoint(task: Task, job: Job, workspace: Workspace) -> Checkpoint:
    if revisions := task.revisions:
        base, start = (workspace.commit_tree(ref, revisions.repository) for ref in (revisions.base, revisions.start))
    else:
        base = start = workspace.tracked_tree()
    draft = workspace.apply(start, task.draft) if task.draft else None
    work = Work.starting_at(workspace, start, draft)
    if plan := task.plan or (None if task.plan_only else load(Plan, job.state / SAVED_PLAN)):
        work.adopt(plan)
    return Checkpoint(
        task=job.secrets.redact(task.text), base=base, start=start, draft=draft, work=work, images=task.images
    )


def _has_finished_steps_of(saved: Checkpoint, supplied: Plan) -> bool:
    """Whether each finished step is unchanged in the supplied plan. The other steps may have been edited."""
    wanted = {step.id: _instructions(step) for step in supplied.steps}
    unchanged = all(wanted.get(step.id) == _instructions(step) for step in saved.work.steps("done"))
    return saved.work.has_supplied_plan and unchanged


def _instructions(step: Step) -> object:
    if not step.is_scripted:
        return step.description
    return step.command, step.content, step.files[0] if step.content is not None else None


def _resume_steps(saved: Checkpoint, plan: Plan) -> None:
    """Keep the finished steps, and retry those that failed or were skipped."""
    work, before = saved.work, saved.work.plan
    coder_is_at_work = work.conversation and work.steps("pending")
    work.adopt(_with_failures_reset(plan).with_steps(work.steps("done")))
    if work.plan != before and not coder_is_at_work:
        saved.state, saved.best, saved.latest = State.STEPS, None, None


def _with_failures_reset(plan: Plan) -> Plan:
    reset = {"status": "pending", "problem": None}
    again = [step.model_copy(update=reset) for step in plan.having("failed", "skipped")]
    return plan.with_steps(again).without_deploying()


def _with_finished_steps(new: Checkpoint, saved: Checkpoint, tree: Tree | None) -> Checkpoint:
    """Copy the finished steps to a new checkpoint. `tree` has their changes, or is None if the checkout has them."""
    work, earlier = new.work, saved.work
    assert work.plan
    work.plan = _with_failures_reset(work.plan)
    work.update_steps(earlier.steps("done"), snapshot=tree)
    work.tree = work.last_step = tree or new.start
    work.planned |= earlier.planned
    work.written |= earlier.written
    new.approved = saved.approved
    return new


def _rebuild_trees(saved: Checkpoint, workspace: Workspace) -> bool:
    """Apply the saved patches. Return False if one does not give its tree, as when a secret was removed from it."""
    return all(_patched(saved.start, diff, workspace) == tree for tree, diff in saved.patches.items())


def _is_applied(saved: Checkpoint, start: Tree, workspace: Workspace) -> bool:
    """Whether the user has applied the earlier run's patch to the checkout."""
    diff = saved.patches.get(saved.best.tree) if saved.best and saved.state is State.DONE else None
    if not diff:
        return False
    # Not if it still applies. New files do not count: once applied they are untracked, so `start` lacks them.
    tree = _patched_exactly(start, diff, workspace)
    if tree and any(change.status != "added" for change in workspace.changes(start, tree)):
        return False
    with suppress(GitError, UnicodeEncodeError), workspace.index() as git:
        git.within(workspace.checkout).run("apply", "--reverse", "--check", stdin=diff.encode("latin-1"))
        return True
    return False


def _finished_steps_on(start: Tree, saved: Checkpoint, workspace: Workspace) -> Tree | None:
    """Apply the finished steps to a checkout that has changed, as when a failing script was fixed."""
    done = saved.work.steps("done")
    if not (done and all(step.snapshot for step in done)):
        return None
    return _patched_exactly(start, saved.patches.get(saved.work.last_step, ""), workspace)


def _patched_exactly(start: Tree, diff: str, workspace: Workspace) -> Tree | None:
    """Apply a diff. Return None unless each of its files is exactly as it was when the diff was made."""
    tree = _patched(start, diff, workspace)
    return tree if tree and workspace.compare(start, tree).diff.decode("latin-1") == diff else None


def _patched(start: Tree, diff: str, workspace: Workspace) -> Tree | None:
    with suppress(SetupError, UnicodeEncodeError):
        return workspace.apply(start, diff.encode("latin-1"))
    return None
