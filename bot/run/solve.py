"""From a task to a result: setting the run up, and taking it down on every ending."""

import threading
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path

from bot.agent.tools import current_tree
from bot.agent.work import Stop
from bot.core.errors import MiracleError
from bot.core.result import Outcome, Result
from bot.core.task import Task
from bot.llm.endpoint import Endpoint
from bot.llm.protocol import Model
from bot.llm.transcript import Replay, write_transcript
from bot.run.bench import open_bench
from bot.run.budget import Budget
from bot.run.checkpoint import CHECKPOINT, SAVED_PLAN, Checkpoint, save_checkpoint, store
from bot.run.endings import conclude, with_absent_submodules
from bot.run.job import Job
from bot.run.journal import Journal, journalled, log_ending
from bot.run.learning import learn
from bot.run.outputs import LOG, TRANSCRIPT
from bot.run.run import Run
from bot.run.starting import starting_point
from bot.run.states import drive
from bot.sandbox import Sandbox, open_sandbox
from bot.workspace import PathError, Workspace, open_workspace

COMMAND_START_SECONDS = 1  # A mistyped test command fails within this, before a request is paid for.
_RESUMABLE = (Outcome.PATCHED, Outcome.ERROR, Outcome.OUT_OF_BUDGET, Outcome.AWAITING_APPROVAL)


def solve(
    task: Task, job: Job, *, resume: bool = False, approved: Collection[str] = (), replay: Path | None = None
) -> Result:
    """Every ending is a result, and is written to `job.out`."""

    def work(journal: Journal) -> Result:
        model = Replay(replay) if replay else _endpoint(task, job)
        journal.report("Copying the checkout")
        with ExitStack() as stack:
            workspace = stack.enter_context(open_workspace(job.checkout))
            sandbox = stack.enter_context(open_sandbox(job.settings.sandbox, job.checkout))
            checkpoint = starting_point(task, job, workspace, resume, approved)
            journal.state = lambda: checkpoint.state
            if isinstance(model, Replay):
                model.skip(checkpoint.ledger.usage.requests)
            result = _run(task, job, journal, model, workspace, sandbox, checkpoint)
            result = learn(task, job, workspace, checkpoint, result)
            facts = {
                "model": result.model or job.settings.model.name if isinstance(model, Endpoint) else None,
                "replayed": replay is not None,
                "sandbox": sandbox.kind,
                "base_commit": task.revisions.base if task.revisions else workspace.head,
            }
        _keep_state(result, job)
        return result.model_copy(update=facts)

    return journalled(job, work, spare=(replay, job.out / LOG if resume else None))


def _endpoint(task: Task, job: Job) -> Endpoint | None:
    return Endpoint(job.settings.model, job.api_key, job.base_url, job.secrets) if task.needs_model else None


def _run(
    task: Task,
    job: Job,
    journal: Journal,
    model: Model | None,
    workspace: Workspace,
    sandbox: Sandbox,
    checkpoint: Checkpoint,
) -> Result:
    budget = Budget(job.settings.budget, checkpoint.ledger, model, journal.began)
    deadline = threading.Timer(min(budget.seconds_left, threading.TIMEOUT_MAX), sandbox.stop)
    deadline.start()
    ending: BaseException | None = None
    run = None
    with ExitStack() as stack:
        stack.callback(deadline.cancel)
        try:
            bench = stack.enter_context(open_bench(task, job, workspace, sandbox, budget, checkpoint, journal.report))
            run = Run(bench, budget, checkpoint, task)
            budget.save = lambda with_files: _save(run, job, with_files)
            if job.settings.test.command and not task.plan_only:
                bench.prover.check_command(COMMAND_START_SECONDS)
            drive(run)
        except (Exception, KeyboardInterrupt) as error:
            ending = budget.out_of_time() if isinstance(error, MiracleError) and budget.seconds_left <= 0 else error
        if not isinstance(ending, Stop | None):
            log_ending(ending)
        working_tree = checkpoint.work.tree
        with suppress(MiracleError, OSError):  # The result matters more than the record, as on a full disk.
            write_transcript(job.out / TRANSCRIPT, checkpoint.ledger.transcript, job.secrets)
        with suppress(MiracleError, OSError):
            working_tree = current_tree(run.bench, run.work) if run else working_tree
            if isinstance(ending, Stop):  # Anything else may have come in the middle of a step.
                checkpoint.out_of_budget = ending.outcome is Outcome.OUT_OF_BUDGET
                budget.save(True)
        return with_absent_submodules(
            conclude(checkpoint, ending, workspace, working_tree), workspace, checkpoint.start
        )


def _save(run: Run, job: Job, with_files: bool) -> None:
    if with_files:
        with suppress(PathError):  # The model is told of a file that is too large when it submits.
            run.work.tree = run.bench.working_copy.snapshot()
    run.checkpoint.ledger.spent.seconds = run.budget.seconds
    save_checkpoint(run.checkpoint, job.state, run.bench.workspace, job.secrets)


def _keep_state(result: Result, job: Job) -> None:
    has_steps_to_retry = result.plan and result.plan.supplied and result.outcome is Outcome.GAVE_UP
    if result.outcome not in _RESUMABLE and not has_steps_to_retry:
        (job.state / CHECKPOINT).unlink(missing_ok=True)
    if result.outcome is Outcome.PLANNED and result.plan:
        for folder in (job.out,) if result.plan.supplied else (job.state, job.out):
            store(result.plan, folder / SAVED_PLAN, job.secrets)
    elif result.outcome is not Outcome.ERROR:
        (job.state / SAVED_PLAN).unlink(missing_ok=True)
