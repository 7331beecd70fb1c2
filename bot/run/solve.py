"""`solve`: from a task to a result. This sets the run up and takes it down; `states.py` has its steps."""

import logging
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bot.agent.calls import WORKER_CALLS, SubmitReflection
from bot.agent.tools import current_tree
from bot.agent.work import RunContext, Stop
from bot.core.errors import MiracleError, OutOfTime, SetupError
from bot.core.result import Outcome, Result
from bot.core.signals import uninterrupted
from bot.core.task import Task
from bot.guard import assess_patch
from bot.llm.endpoint import Endpoint
from bot.llm.protocol import Model
from bot.llm.transcript import Replay, write_transcript
from bot.mcp import open_toolbox
from bot.proof import Clock, Prover
from bot.proof.setup import SetupFailed
from bot.run.budget import Budget, out_of_time, stopping_at
from bot.run.checkpoint import CHECKPOINT, SAVED_PLAN, Checkpoint, starting_point, store
from bot.run.guidance import guidance
from bot.run.job import Job
from bot.run.learning import learn, recall
from bot.run.outputs import LOG, TRANSCRIPT, RunLog, log_error
from bot.run.own_files import own_files
from bot.run.results import error_fields, final_result, with_absent_submodules, with_what_went_unheard
from bot.run.states import TaskRun, run_states
from bot.sandbox import Sandbox, open_sandbox
from bot.workspace import Environment, Workspace, open_workspace

COMMAND_START_SECONDS = 1  # A mistyped test command fails within this time, before a request is paid for.
_RESUMABLE = (Outcome.PATCHED, Outcome.ERROR, Outcome.OUT_OF_BUDGET, Outcome.AWAITING_APPROVAL)

log = logging.getLogger(__name__)


def solve(
    task: Task, job: Job, *, resume: bool = False, approved: Collection[str] = (), replay: Path | None = None
) -> Result:
    """Work on the task, reporting to `job.progress`. Never raises: an error is a result too.

    The result is also written to `job.out`. With `replay`, the model's replies come from that transcript.
    """
    run_log, result = RunLog(job), Result(outcome=Outcome.ERROR, reason="")
    try:
        with run_log.recording(keep=(replay, job.out / LOG if resume else None)):
            model: Model | None = Replay(replay) if replay else None
            if task.needs_model and not replay:
                model = Endpoint(job.settings.model, job.api_key, job.base_url, job.secrets, job.anthropic)
            run_log.report("Copying the checkout")
            with (
                open_workspace(job.checkout, partial(own_files, job.out)) as workspace,
                open_sandbox(job.settings.sandbox, job.checkout) as sandbox,
            ):
                checkpoint = starting_point(task, job, workspace, resume, approved, run_log.report)
                run_log.enter(checkpoint.state)
                if isinstance(model, Replay):
                    model.skip(checkpoint.ledger.usage.requests)
                solver = _Solver(task, job, run_log, model, workspace, sandbox, checkpoint)
                with ExitStack() as stack:
                    run, ending = solver.run(stack)
                    with uninterrupted():
                        result = solver.achieved(run, ending)
                result = learn(task, job, workspace, checkpoint, result)
            _update_state_folder(result, job)
            facts = {
                "model": result.model or job.settings.model.name if isinstance(model, Endpoint) else None,
                "replayed": replay is not None,
                "sandbox": sandbox.kind,
                "base_commit": task.revisions.base if task.revisions else workspace.head,
            }
            result = result.model_copy(update=facts)
    except (Exception, KeyboardInterrupt) as error:
        result = result.model_copy(update=error_fields(error))  # A late failure or cancel keeps the patch.
    return run_log.finish(result)


@dataclass(frozen=True)
class _Solver:
    task: Task
    job: Job
    log: RunLog
    model: Model | None
    workspace: Workspace
    sandbox: Sandbox
    checkpoint: Checkpoint

    def run(self, stack: ExitStack) -> tuple[TaskRun | None, BaseException | None]:
        """Go through the states until the task is done. Also return what stopped it before that, if anything did."""
        job, limits = self.job, self.job.settings.budget
        began = self.log.began - self.checkpoint.ledger.spent.seconds
        deadline = began + limits.minutes * 60
        run = None
        try:
            stack.enter_context(stopping_at(deadline, self.sandbox))
            run = self._open(stack, began, Clock.until(deadline, self.log.tally))
            if job.settings.test.command and not self.task.plan_only:
                run.context.prover.check_command(COMMAND_START_SECONDS)
            run_states(run)
        except (Exception, KeyboardInterrupt) as error:
            was_stopped = isinstance(error, MiracleError) and not isinstance(error, SetupFailed)
            timed_out = isinstance(error, OutOfTime) or (was_stopped and time.monotonic() >= deadline)
            return run, out_of_time(limits) if timed_out else error
        return run, None

    def achieved(self, run: TaskRun | None, ending: BaseException | None) -> Result:
        """Keep what was achieved, however the run ended."""
        job, checkpoint = self.job, self.checkpoint
        if not isinstance(ending, Stop | None):
            log_error(ending)
        if job.out / TRANSCRIPT not in job.inputs:
            with _warning("The transcript is not saved."):
                write_transcript(job.out / TRANSCRIPT, checkpoint.ledger.transcript, job.secrets)
        working_tree = checkpoint.work.tree
        if run:
            with _warning("The edits since the last checkpoint are not saved."):
                working_tree = current_tree(run.context, run.work)
            if isinstance(ending, Stop):  # An error may come in the middle of a step, which must not be saved.
                checkpoint.out_of_budget = ending.outcome is Outcome.OUT_OF_BUDGET
                with _warning("The checkpoint is not saved."):
                    run.context.save_checkpoint()
        result = final_result(checkpoint, ending, self.workspace, working_tree)
        if run and result.usage.requests:
            result = with_what_went_unheard(result, checkpoint, result.model or run.budget.model_name)
        return with_absent_submodules(result, self.workspace, checkpoint.start)

    def _open(self, stack: ExitStack, began: float, clock: Clock) -> TaskRun:
        """Start the prover, make the model's working copy, and connect to the MCP servers."""
        job, workspace, sandbox, checkpoint = self.job, self.workspace, self.sandbox, self.checkpoint
        prover = Prover(workspace, sandbox, job.settings, checkpoint.base, job.cache, self.log.report, clock)
        stack.callback(prover.close)
        stack.callback(workspace.stop)  # Runs before the prover closes, so that it waits for no unneeded copy.
        if not self.task.plan_only:
            prover.start_base()
        environment = self._environment(prover)
        working_copy = workspace.working_copy(checkpoint.work.tree, environment)
        servers = job.settings.mcp if self.task.needs_model else {}
        own_tools = [kind.name for kind in (*WORKER_CALLS, SubmitReflection)]
        toolbox = open_toolbox(
            servers, sandbox, workspace, environment, checkpoint.start, secrets=job.secrets, reserved=own_tools
        )
        budget = Budget(job, self.model, checkpoint, workspace, working_copy, began)
        context = RunContext(
            task=checkpoint.task,
            settings=job.settings,
            secrets=job.secrets,
            workspace=workspace,
            sandbox=sandbox,
            prover=prover,
            working_copy=working_copy,
            base=checkpoint.base,
            start=checkpoint.start,
            budget=budget,
            approved=frozenset(checkpoint.approved),
            report=self.log.report,
            save_checkpoint=budget.save_checkpoint,
            toolbox=stack.enter_context(toolbox),
            recall=partial(recall, job, workspace, checkpoint),
            guidance=partial(guidance, self.task, job, workspace, checkpoint.base),
        )
        return TaskRun(self.task, context, budget, checkpoint, self.log)

    def _environment(self, prover: Prover) -> Environment:
        """Return the environment to work in. It has a draft's dependencies, if the guardrails allow them."""
        job, draft = self.job, self.checkpoint.draft
        if draft and job.settings.installs_patches:
            patch = self.workspace.compare(self.checkpoint.start, draft)
            assessment = assess_patch(self.workspace, patch, job.settings.guardrails, job.secrets)
            if not (assessment.refusals or assessment.approvals):
                with suppress(SetupError):  # The proof reports this failure, and the model may be able to fix it.
                    return prover.environment_for(draft)
        return prover.environment


@contextmanager
def _warning(loss: str) -> Iterator[None]:
    """On a full disk, the result matters more than any other file."""
    try:
        yield
    except (MiracleError, OSError) as error:
        log.warning("%s %s", loss, error_fields(error)["reason"])


def _update_state_folder(result: Result, job: Job) -> None:
    """Keep the checkpoint if the run can be resumed, and the plan if the next run is to carry it out."""
    has_steps_to_retry = result.plan and result.plan.supplied and result.outcome is Outcome.GAVE_UP
    if result.outcome not in _RESUMABLE and not has_steps_to_retry:
        (job.state / CHECKPOINT).unlink(missing_ok=True)
    if result.outcome is Outcome.PLANNED and result.plan:
        for folder in (job.out,) if result.plan.supplied else (job.state, job.out):
            if folder / SAVED_PLAN not in job.inputs:
                store(result.plan, folder / SAVED_PLAN, job.secrets)
    elif result.outcome is not Outcome.ERROR:
        (job.state / SAVED_PLAN).unlink(missing_ok=True)
