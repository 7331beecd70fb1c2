"""From a task to a result: setting the run up, and taking it down on every ending."""

import logging
import threading
from collections.abc import Collection
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from bot.agent.tools import current_tree
from bot.agent.work import Bench, Stop, Work
from bot.errors import MiracleError
from bot.llm.endpoint import Endpoint
from bot.llm.protocol import Model
from bot.llm.transcript import Replay, write_transcript
from bot.plan import Plan
from bot.proof import Prover
from bot.result import Outcome, Result
from bot.run.budget import Budget, Spent
from bot.run.checkpoint import CHECKPOINT, SAVED_PLAN, Checkpoint, load, rebuild_trees, save_checkpoint, store
from bot.run.endings import conclude
from bot.run.job import Job
from bot.run.journal import Journal, journalled, log_ending
from bot.run.outputs import LOG, TRANSCRIPT
from bot.run.states import Run, drive
from bot.sandbox import Sandbox, open_sandbox
from bot.task import Task
from bot.workspace import PathError, Workspace, open_workspace

COMMAND_START_SECONDS = 1  # A mistyped test command fails within this, before a request is paid for.
_RESUMABLE = (Outcome.PATCHED, Outcome.ERROR, Outcome.OUT_OF_BUDGET, Outcome.AWAITING_APPROVAL)
log = logging.getLogger(__name__)


def solve(
    task: Task, job: Job, *, resume: bool = False, approved: Collection[str] = (), replay: Path | None = None
) -> Result:
    """Every ending is a result, and is written to `job.out`."""

    def work(journal: Journal) -> Result:
        model = Replay(replay) if replay else Endpoint(job.settings.model, job.api_key, job.base_url, job.secrets)
        journal.report("Copying the checkout")
        with ExitStack() as stack:
            workspace = stack.enter_context(open_workspace(job.checkout))
            sandbox = stack.enter_context(open_sandbox(job.settings.sandbox, job.checkout))
            checkpoint = _starting_point(task, job, workspace, resume, approved)
            journal.state = lambda: checkpoint.state
            if isinstance(model, Replay):
                model.skip(checkpoint.ledger.usage.requests)
            result = _run(task, job, journal, model, workspace, sandbox, checkpoint)
            facts = {
                "model": None if replay else result.model or job.settings.model.name,
                "replayed": replay is not None,
                "sandbox": sandbox.kind,
                "base_commit": task.revisions.base if task.revisions else workspace.head,
            }
        _keep_state(result, job)
        return result.model_copy(update=facts)

    return journalled(job, work, spare=(replay, job.out / LOG if resume else None))


def _starting_point(task: Task, job: Job, workspace: Workspace, resume: bool, approved: Collection[str]) -> Checkpoint:
    if revisions := task.revisions:
        base, start = (workspace.commit_tree(ref, revisions.repository) for ref in (revisions.base, revisions.start))
    else:
        base = start = workspace.tracked_tree()
    text = job.secrets.redact(task.text)
    saved = load(Checkpoint, job.state / CHECKPOINT) if resume else None
    same_task = saved and (saved.base, saved.start) == (base, start) and (saved.task == text or approved)
    if saved and same_task and rebuild_trees(saved, workspace):
        log.info("Resuming at %s", saved.state, extra={"progress": True})
        saved.approved |= set(approved)
        if saved.out_of_budget:
            saved.ledger.spent, saved.out_of_budget = Spent(), False
        return saved
    if resume:
        log.warning("There is no checkpoint for this task and this code, so the run starts from the beginning.")
    work = Work(tree=start, tests=start, last_step=start)
    if not task.plan_only and (plan := load(Plan, job.state / SAVED_PLAN)):
        work.adopt(plan)
    return Checkpoint(task=text, base=base, start=start, work=work)


def _run(
    task: Task, job: Job, journal: Journal, model: Model, workspace: Workspace, sandbox: Sandbox, checkpoint: Checkpoint
) -> Result:
    budget = Budget(job.settings.budget, checkpoint.ledger, model, journal.began)
    deadline = threading.Timer(min(budget.seconds_left, threading.TIMEOUT_MAX), sandbox.stop)
    deadline.start()
    ending: BaseException | None = None
    run = None
    with ExitStack() as stack:
        stack.callback(deadline.cancel)
        try:
            prover = Prover(workspace, sandbox, job.settings, checkpoint.base, job.cache, journal.report)
            stack.enter_context(closing(prover))
            stack.callback(workspace.stop)  # First, so that nothing waits for a copy that is no longer needed.
            if not task.plan_only:
                prover.start_base()
            run = Run(
                _bench(job, journal, workspace, sandbox, prover, budget, checkpoint), budget, checkpoint, task.plan_only
            )
            budget.save = lambda with_files: _save(run, job, with_files)
            if job.settings.test.command and not task.plan_only:
                prover.check_command(COMMAND_START_SECONDS)
            drive(run)
        except (Exception, KeyboardInterrupt) as error:
            ending = budget.out_of_time() if isinstance(error, MiracleError) and budget.seconds_left <= 0 else error
        if not isinstance(ending, Stop | None):
            log_ending(ending)
        desk_tree = checkpoint.work.tree
        with suppress(MiracleError, OSError):  # The result matters more than the record, as on a full disk.
            write_transcript(job.out / TRANSCRIPT, checkpoint.ledger.transcript, job.secrets)
        with suppress(MiracleError, OSError):
            desk_tree = current_tree(run.bench, run.work) if run else desk_tree
            if isinstance(ending, Stop):  # Anything else may have come in the middle of a step.
                checkpoint.out_of_budget = ending.outcome is Outcome.OUT_OF_BUDGET
                budget.save(True)
        return conclude(checkpoint, ending, workspace, desk_tree)


def _bench(
    job: Job,
    journal: Journal,
    workspace: Workspace,
    sandbox: Sandbox,
    prover: Prover,
    budget: Budget,
    checkpoint: Checkpoint,
) -> Bench:
    return Bench(
        task=checkpoint.task,
        settings=job.settings,
        secrets=job.secrets,
        workspace=workspace,
        sandbox=sandbox,
        prover=prover,
        desk=workspace.desk(checkpoint.work.tree, prover.environment),
        base=checkpoint.base,
        start=checkpoint.start,
        meter=budget,
        approved=frozenset(checkpoint.approved),
        report=journal.report,
    )


def _save(run: Run, job: Job, with_files: bool) -> None:
    if with_files:
        with suppress(PathError):  # The model is told of a file that is too large when it submits.
            run.work.tree = run.bench.desk.snapshot()
    run.checkpoint.ledger.spent.seconds = run.budget.seconds
    save_checkpoint(run.checkpoint, job.state, run.bench.workspace, job.secrets)


def _keep_state(result: Result, job: Job) -> None:
    if result.outcome not in _RESUMABLE:
        (job.state / CHECKPOINT).unlink(missing_ok=True)
    if result.outcome is Outcome.PLANNED and result.plan:
        for folder in (job.state, job.out):
            store(result.plan, folder / SAVED_PLAN, job.secrets)
    elif result.outcome is not Outcome.ERROR:
        (job.state / SAVED_PLAN).unlink(missing_ok=True)
