"""Accepting a plan, and recording its steps as they are finished."""

from pydantic import ValidationError

from bot.agent.calls import Refusal, SubmitPlan, problems
from bot.agent.work import RunContext, Work
from bot.core.plan import Plan, Step
from bot.workspace import Tree


def accepted_plan(call: SubmitPlan) -> Plan:
    try:
        return Plan.model_validate(call.model_dump()).without_deploying()
    except ValidationError as error:
        raise Refusal(f"{problems(error)}.") from None


def finish_step(bench: RunContext, work: Work, step_id: str, tree: Tree) -> None:
    steps = {step.id: step for step in work.plan.steps} if work.plan else {}
    if step_id not in steps:
        raise Refusal(f"the plan has no step {step_id!r}. Its steps: {', '.join(steps)}.")
    if steps[step_id].status == "for_maintainer":
        raise Refusal(f"step {step_id!r} is a deployment, or needs one: it is left to the maintainer.")
    if steps[step_id].status == "skipped":
        raise Refusal(f"step {step_id!r} is skipped. {steps[step_id].problem}")
    if steps[step_id].is_scripted:
        return  # Code carries it out, and keeps its record.
    if waiting := [need for need in steps[step_id].needs if steps[need].status != "done"]:
        raise Refusal(f"step {step_id!r} needs {', '.join(waiting)}, which must be finished first.")
    _close(bench, work, [steps[step_id]], tree)


def finish_remaining(bench: RunContext, work: Work, tree: Tree) -> None:
    """With none left, as in a second attempt, what was done since is added to the finished steps."""
    steps = [step for step in _steps(work) if step.status in ("pending", "done") and not step.is_scripted]
    _close(bench, work, [step for step in steps if step.status == "pending"] or steps, tree)


def finish_ready(bench: RunContext, work: Work, tree: Tree) -> None:
    """The coder's steps, as far as they wait for no scripted one."""
    assert work.plan
    waiting = work.plan.with_dependents({step.id for step in work.plan.having("pending") if step.is_scripted})
    _close(bench, work, [step for step in work.plan.having("pending") if step.id not in waiting], tree)


def reopen_after(work: Work, step_id: str, start: Tree) -> Tree:
    """Undo the record of what a rollback takes away, and return the tree to go back to."""
    steps = _steps(work)
    if any(step.is_scripted for step in steps):
        step_id = ""  # Such steps finish in no fixed order, so a snapshot does not tell which of them it holds.
    target = next((Tree(step.snapshot) for step in steps if step.id == step_id and step.snapshot), work.tests)
    kept = max((index for index, step in enumerate(steps) if step.snapshot == target), default=-1)
    undone = [step for step in steps[kept + 1 :] if step.status == "done" and not step.before_coder]
    _update(work, [step.model_copy(update={"status": "pending", "snapshot": None}) for step in undone])
    work.last_step = target if kept >= 0 else work.given or start
    return target


def hand_to_coder(work: Work, tree: Tree) -> None:
    work.given = work.tests = tree
    _update(work, [step.model_copy(update={"before_coder": True}) for step in _steps(work) if step.status == "done"])


def _steps(work: Work) -> list[Step]:
    return work.plan.ordered_steps() if work.plan else []


def _close(bench: RunContext, work: Work, steps: list[Step], tree: Tree) -> None:
    """Each step gets the changed files that it named. Of the rest, tests go to a testing step, others to the main."""
    if not steps:
        return
    main = next((step for step in steps if step.type == "code_generation"), steps[-1])
    tester = next((step for step in steps if step.type == "testing"), main)

    def owners(path: str) -> list[Step]:
        return [step for step in steps if path in step.files] or [tester if bench.prover.is_test_side(path) else main]

    changed = bench.workspace.compare(work.last_step, tree).paths
    seconds = bench.meter.seconds
    closed = []
    for step in steps:
        files = [*(step.files if step.status == "done" else ()), *(path for path in changed if step in owners(path))]
        record = {
            "status": "done",
            "snapshot": step.snapshot or tree,
            "files": tuple(dict.fromkeys(files)),
            "seconds": step.seconds or 0.0,
        }
        if step is main:
            record["commands"] = (*step.commands, *work.commands[work.commands_in_steps :])
            record["seconds"] = round((step.seconds or 0) + seconds - work.seconds_in_steps, 1)
        closed.append(step.model_copy(update=record))
    _update(work, closed)
    work.last_step, work.commands_in_steps, work.seconds_in_steps = tree, len(work.commands), seconds


def _update(work: Work, steps: list[Step]) -> None:
    if work.plan:
        work.plan = work.plan.with_steps(steps)
