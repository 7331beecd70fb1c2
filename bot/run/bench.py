"""Setting out what a run works with: the prover, the desk and the tools of MCP servers."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

from bot.agent.calls import WORKER_CALLS, SubmitReflection
from bot.agent.work import Meter, RunContext
from bot.core.errors import SetupError
from bot.core.task import Task
from bot.guard import assess_patch
from bot.mcp import open_toolbox
from bot.proof import Prover
from bot.run.checkpoint import Checkpoint
from bot.run.job import Job
from bot.run.learning import recall
from bot.sandbox import Sandbox
from bot.workspace import Environment, Workspace


@contextmanager
def open_bench(
    task: Task,
    job: Job,
    workspace: Workspace,
    sandbox: Sandbox,
    meter: Meter,
    checkpoint: Checkpoint,
    report: Callable[[str], None],
) -> Iterator[RunContext]:
    with ExitStack() as stack:
        prover = stack.enter_context(
            closing(Prover(workspace, sandbox, job.settings, checkpoint.base, job.cache, report))
        )
        stack.callback(workspace.stop)  # First, so that nothing waits for a copy that is no longer needed.
        if not task.plan_only:
            prover.start_base()
        environment = _environment(job, workspace, prover, checkpoint)
        working_copy = workspace.working_copy(checkpoint.work.tree, environment)
        servers = job.settings.mcp if task.needs_model else {}
        own_tools = [kind.name for kind in (*WORKER_CALLS, SubmitReflection)]
        toolbox = open_toolbox(
            servers, sandbox, workspace, environment, checkpoint.start, secrets=job.secrets, reserved=own_tools
        )
        yield RunContext(
            task=checkpoint.task,
            settings=job.settings,
            secrets=job.secrets,
            workspace=workspace,
            sandbox=sandbox,
            prover=prover,
            working_copy=working_copy,
            base=checkpoint.base,
            start=checkpoint.start,
            meter=meter,
            approved=frozenset(checkpoint.approved),
            report=report,
            toolbox=stack.enter_context(toolbox),
            recall=partial(recall, job, workspace, checkpoint),
        )


def _environment(job: Job, workspace: Workspace, prover: Prover, checkpoint: Checkpoint) -> Environment:
    """With the versions that a draft pins, unless it names packages that nobody has approved."""
    if checkpoint.draft and job.settings.setup:
        draft = workspace.compare(checkpoint.start, checkpoint.draft)
        assessment = assess_patch(workspace, draft, job.settings.guardrails, job.secrets)
        if not (assessment.refusals or assessment.approvals):
            with suppress(SetupError):  # The proof will say so, and the coder may be able to mend it.
                return prover.environment_for(checkpoint.draft)
    return prover.environment
