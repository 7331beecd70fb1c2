"""What the expressions in a CI job can be worked out from, and the job's steps in that light."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from bot.adopt import variables
from bot.adopt.ci import CiJob, WorkflowStep, default_inputs, read_action
from bot.adopt.expressions import Partial, Unknown, holds
from bot.adopt.matrix import choose_row
from bot.adopt.variables import resolved_table
from bot.suites.project import dig

WORKSPACE = "${{ github.workspace }}"
_DEEPEST_ACTION = 3


def context_of(ci: CiJob) -> Partial:
    """As for a pull request, on which CI tests and does not deploy. `env` holds the job's variables."""
    github = Partial(event_name="pull_request", workspace=WORKSPACE)
    secrets = variables.stand_in_secrets(ci.job.services)
    context = Partial(github=github, runner=Partial(os="Linux", arch="X64"), env={}, inputs={}, secrets=secrets)
    inputs = default_inputs(dig(ci.workflow.on, "workflow_call", "inputs"))
    context["matrix"] = choose_row(dig(ci.caller and ci.caller.strategy, "matrix") or {}, context)
    context["inputs"] = resolved_table(inputs | (ci.caller.inputs if ci.caller else {}), context)
    context["matrix"] = choose_row(dig(ci.job.strategy, "matrix") or {}, context)
    context["env"] = resolved_table(ci.workflow.env, context)
    services = Partial()
    for name, service in ci.job.services.items():
        with suppress(Unknown):
            services[name] = Partial(ports=variables.published_ports(service, context))
    context["job"] = Partial(services=services)
    for table in (ci.job.container.env if ci.job.container else {}, ci.job.env):
        context["env"] |= resolved_table(table, context)
    return context


def steps_that_run(
    steps: Iterable[WorkflowStep], context: Partial, checkout: Path, depth: int = _DEEPEST_ACTION
) -> Iterator[tuple[WorkflowStep, Partial]]:
    """Each step with its context, and in place of the project's own actions, their steps."""
    for step in steps:
        with suppress(Unknown):
            # No cache is carried over, so a step that asks whether one was hit runs.
            if not holds(step.condition, Partial(context, steps={})):
                continue
        own = Partial(context, env=context["env"] | resolved_table(step.env, context))
        if step.uses.startswith("./") and depth:
            action = read_action(checkout, step.uses)
            inputs = resolved_table(default_inputs(action.inputs) | step.inputs, own)
            yield from steps_that_run(action.runs.steps, Partial(own, inputs=inputs), checkout, depth - 1)
        else:
            yield step, own
