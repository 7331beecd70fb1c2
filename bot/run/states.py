"""The way of a task: a table of transitions, and the states that hand the work to the model."""

from collections.abc import Callable

from bot.agent import steps, worker
from bot.agent.reflection import reflect
from bot.agent.scripted import files_beyond, run_ready_steps
from bot.agent.tools import current_tree
from bot.agent.work import State, Stop
from bot.core.rendering import render
from bot.core.result import Outcome
from bot.run.proving import prove
from bot.run.run import Run
from bot.run.validating import validate

TRANSITIONS = {
    (State.PREPARE, "ready"): State.PLAN,
    (State.PREPARE, "has a plan"): State.REPRODUCE,
    (State.PREPARE, "was given a plan"): State.STEPS,
    (State.STEPS, "needs a test"): State.REPRODUCE,
    (State.STEPS, "needs the coder"): State.IMPLEMENT,
    (State.STEPS, "finished"): State.VALIDATE,
    (State.PLAN, "submitted"): State.REPRODUCE,
    (State.PLAN, "has tests"): State.IMPLEMENT,
    (State.REPRODUCE, "submitted"): State.IMPLEMENT,
    (State.IMPLEMENT, "submitted"): State.VALIDATE,
    (State.IMPLEMENT, "has steps left"): State.STEPS,
    (State.VALIDATE, "valid"): State.PROVE,
    (State.VALIDATE, "invalid"): State.IMPLEMENT,
    (State.PROVE, "settled"): State.DONE,
    (State.PROVE, "rejected"): State.REFLECT,
    (State.REFLECT, "advised"): State.IMPLEMENT,
    **{(state, "next candidate"): State.PREPARE for state in State},
}


def drive(run: Run) -> None:
    """Until the task is done. Every other ending is a `Stop` or an error."""
    checkpoint, models = run.checkpoint, run.bench.settings.model
    while checkpoint.state is not State.DONE:
        run.budget.model_name = (checkpoint.candidate > 1 and models.escalate) or models.name
        try:
            event = _ACTIONS[checkpoint.state](run)
        except Stop as stop:
            out_of_attempts = stop.outcome is Outcome.OUT_OF_BUDGET and run.budget.attempts_left <= 0
            if not (run.has_more_candidates and (stop.outcome is Outcome.GAVE_UP or out_of_attempts)):
                raise
            event = run.next_candidate(stop.reason)
        checkpoint.state = TRANSITIONS[checkpoint.state, event]
        run.budget.save(True)


def _prepare(run: Run) -> str:
    if run.has_supplied_plan:
        return "was given a plan"
    earlier = run.checkpoint.causes[-1] if run.checkpoint.causes else ""
    worker.begin(run.bench, run.work, earlier, run.task.tests_exist)
    return "has a plan" if run.work.plan else "ready"


def _steps(run: Run) -> str:
    _stop_if_only_planning(run)
    bench, work = run.bench, run.work
    ran = run_ready_steps(bench, work)
    assert work.plan
    if not (ready := work.plan.ready_steps()):
        return "finished"
    if run.has_coder:
        worker.tell(bench, work, render("prompts/steps_left.md", ran=ran, ready=ready, plan=work.plan))
        return "needs the coder"
    steps.hand_to_coder(work, current_tree(bench, work))
    worker.begin(bench, work, "", run.task.tests_exist)
    return "needs a test" if run.owes_a_test else "needs the coder"


def _converse(run: Run) -> str:
    _stop_if_only_planning(run)
    run.budget.check_attempts()
    state, work = run.checkpoint.state, run.work
    worker.work_through(run.bench, work, state)
    if state is State.PLAN and run.task.tests_exist:
        return "has tests"
    if state is State.IMPLEMENT and work.plan and any(step.is_scripted for step in work.plan.having("pending")):
        steps.finish_ready(run.bench, work, current_tree(run.bench, work))
        return "has steps left"
    return "submitted"


def _stop_if_only_planning(run: Run) -> None:
    if run.task.plan_only and run.work.plan:
        raise Stop(Outcome.PLANNED, "The plan is ready, and nothing was changed.")


def _validate(run: Run) -> str:
    bench, work = run.bench, run.work
    if work.plan and work.plan.supplied:
        made = (path for step in work.plan.having("done") if step.is_scripted and step.snapshot for path in step.files)
        left_out = files_beyond(bench, current_tree(bench, work), made)
        work.plan = work.plan.model_copy(update={"left_out": left_out})
    return validate(run)


def _reflect(run: Run) -> str:
    run.budget.check_attempts()
    attempt = run.checkpoint.latest
    assert attempt
    run.bench.report("Asking for a second opinion")
    if cause := reflect(run.bench, run.work, attempt.tree, attempt.judgement, run.checkpoint.causes):
        run.checkpoint.causes.append(cause)
    return "advised"


_ACTIONS: dict[State, Callable[[Run], str]] = {
    State.PREPARE: _prepare,
    State.STEPS: _steps,
    State.PLAN: _converse,
    State.REPRODUCE: _converse,
    State.IMPLEMENT: _converse,
    State.VALIDATE: _validate,
    State.PROVE: prove,
    State.REFLECT: _reflect,
}
