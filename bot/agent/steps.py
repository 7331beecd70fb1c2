"""A plan's steps: recording those that the model finishes, and running the scripted ones, which need no model."""

import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from pydantic import ValidationError

from bot.agent import files
from bot.agent.calls import Refusal, SubmitPlan, problems
from bot.agent.work import RunContext, Work
from bot.core.plan import Plan, Step
from bot.core.text import excerpt, one_line
from bot.guard import assess_command
from bot.workspace import PathError, Tree, WorkingCopy

MAX_PARALLEL_STEPS = 4
PROBLEM_CHARACTERS = 2000


def accepted_plan(call: SubmitPlan) -> Plan:
    try:
        return Plan.model_validate(call.model_dump()).without_deploying()
    except ValidationError as error:
        raise Refusal(f"{problems(error)}.") from None


def finish_step(context: RunContext, work: Work, step_id: str, tree: Tree) -> None:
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
    _mark_done(context, work, [steps[step_id]], tree)


def finish_remaining(context: RunContext, work: Work, tree: Tree) -> None:
    """Finish the model's pending steps. If there are none, add the new changes to its finished steps."""
    steps = [step for step in _steps(work) if step.status in ("pending", "done") and not step.is_scripted]
    _mark_done(context, work, [step for step in steps if step.status == "pending"] or steps, tree)


def finish_ready(context: RunContext, work: Work, tree: Tree) -> None:
    """Finish the model's steps that do not wait for a scripted step."""
    assert work.plan
    waiting = work.plan.with_dependents({step.id for step in work.plan.having("pending") if step.is_scripted})
    _mark_done(context, work, [step for step in work.plan.having("pending") if step.id not in waiting], tree)


def reopen_after(work: Work, step_id: str, start: Tree) -> Tree:
    """Mark as pending the steps that a rollback undoes, and return the tree to roll back to."""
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
    """Make this tree the model's starting point, so that no rollback goes back further."""
    work.given = work.tests = tree
    _update(work, [step.model_copy(update={"before_coder": True}) for step in _steps(work) if step.status == "done"])


def _steps(work: Work) -> list[Step]:
    return work.plan.ordered_steps() if work.plan else []


def _mark_done(context: RunContext, work: Work, steps: list[Step], tree: Tree) -> None:
    """Mark steps as done, each with the changed files that it named.

    Other changed files go to the testing step if they are tests, or else to the main step.
    """
    if not steps:
        return
    main = next((step for step in steps if step.type == "code_generation"), steps[-1])
    tester = next((step for step in steps if step.type == "testing"), main)

    def owners(path: str) -> list[Step]:
        return [step for step in steps if path in step.files] or [tester if context.prover.is_test_side(path) else main]

    changed = context.workspace.compare(work.last_step, tree).paths
    seconds = context.budget.seconds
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


@dataclass(frozen=True)
class _StepResult:
    step: Step
    seconds: float
    problem: str | None
    ran: bool = False


def run_ready_steps(context: RunContext, work: Work) -> list[Step]:
    """Run scripted steps until none is ready, and return those that ran."""
    ran: set[str] = set()
    alone: set[str] = set()
    while work.plan and (ready := [step for step in work.plan.ready_steps() if step.is_scripted]):
        group = _parallel_group(context, ready, alone)
        for step in group:
            context.require_approval(
                f"Step {step.id}", assess_command(step.command or "", context.settings.guardrails).approvals
            )
        if _run_group(context, work, group):
            ran |= {step.id for step in group}
            context.save_checkpoint()
        else:
            context.report("A step failed, or changed a file that it does not name, so these run again, one at a time")
            alone |= {step.id for step in group}
    return [step for step in work.plan.steps if step.id in ran] if work.plan else []


def files_not_in(context: RunContext, tree: Tree, paths: Iterable[str]) -> tuple[str, ...]:
    """Return the paths that are files in the working copy, but not in the tree."""
    known, found = set(context.workspace.paths(tree)), []
    for path in dict.fromkeys(paths):
        with suppress(PathError):
            if not known & {path, context.working_copy.relative(path)} and context.working_copy.read(path) is not None:
                found.append(path)
    return tuple(found)


def _parallel_group(context: RunContext, ready: list[Step], alone: set[str]) -> list[Step]:
    """Return the first ready step, and the steps right after it that can run in parallel with it."""

    def may_be_parallel(step: Step) -> bool:
        if step.id in alone or not (step.command and step.files) or step.type in ("testing", "preparation", "cleanup"):
            return False  # These types read, or change, more than they name.
        if step.content is not None:
            return False  # A running command could swap its folder for a link while the controller writes.
        return not assess_command(step.command, context.settings.guardrails).approvals

    group = ready[:1]
    for step in ready[1:MAX_PARALLEL_STEPS]:
        if not (may_be_parallel(group[0]) and may_be_parallel(step)) or any(
            _overlaps(a, step) or _overlaps(step, a) for a in group
        ):
            break
        group.append(step)
    return group


def _overlaps(step: Step, other: Step) -> bool:
    return any(_names_path(step, path) or PurePosixPath(path).name in (step.command or "") for path in other.files)


def _names_path(step: Step, path: str) -> bool:
    return any(PurePosixPath(path).is_relative_to(named) for named in step.files)


def _run_group(context: RunContext, work: Work, group: list[Step]) -> bool:
    """Run the steps in parallel. If it is unclear which step made a change, undo them all and return False."""
    before = context.working_copy.snapshot()
    context.report("; ".join(f"Step {step.id}: {one_line(step.description, 80)}" for step in group))
    with ThreadPoolExecutor(len(group)) as pool:
        try:
            results = list(pool.map(lambda step: _run(context, step), group))
        except BaseException:
            context.sandbox.stop()  # Or the pool would wait for the commands.
            pool.shutdown()
            _roll_back(context.working_copy, before)
            raise
    _track_named_files(context, group)
    changed = context.workspace.compare(before, after := context.working_copy.snapshot()).paths
    own = {step.id: [path for path in changed if len(group) == 1 or _names_path(step, path)] for step in group}
    if any(result.problem for result in results) or sum(map(len, own.values())) < len(changed):
        _roll_back(context.working_copy, before)
        if len(group) > 1:  # A step that failed may have written to its neighbour's files.
            return False
    for result in results:
        _record(context, work, result, own[result.step.id], after)
    return True


def _track_named_files(context: RunContext, group: list[Step]) -> None:
    """Rewrite the steps' files. Otherwise snapshots skip a file whose name looks like a report or a credential."""
    for path in files_not_in(context, context.working_copy.snapshot(), (path for step in group for path in step.files)):
        with suppress(PathError):
            context.working_copy.write(path, context.working_copy.read(path) or b"")


def _roll_back(working_copy: WorkingCopy, tree: Tree) -> None:
    working_copy.restore(tree)
    working_copy.restore(tree)  # The first may have undone a change to .gitignore that hid the step's new files.


def _run(context: RunContext, step: Step) -> _StepResult:
    began, problem, ran = time.monotonic(), None, False
    try:
        for refusal in assess_command(step.command or "", context.settings.guardrails).refusals:
            raise Refusal(refusal.message)
        if step.content is not None:
            files.write(context.working_copy, step.files[0], step.content, append=False)
        if step.command:
            problem, ran = _run_command(context, step.command), True
    except (Refusal, PathError) as refusal:
        problem = str(refusal)
    return _StepResult(step, round(time.monotonic() - began, 1), problem, ran)


def _run_command(context: RunContext, command: str) -> str | None:
    network = any(each.kind == "network" for each in assess_command(command, context.settings.guardrails).approvals)
    limit = context.settings.test.timeout
    done = context.sandbox.run(command, context.working_copy.dirs, timeout=limit, network=network)
    if done.exit_code == 0 and not done.timed_out:
        return None
    how = f"was stopped after {limit:g} s (`test.timeout`)" if done.timed_out else f"ended with {done.exit_code}"
    return f"The command {how}.\n{excerpt(context.secrets.redact(done.output), PROBLEM_CHARACTERS)}".strip()


def _record(context: RunContext, work: Work, result: _StepResult, changed: list[str], tree: Tree) -> None:
    assert work.plan
    step, commands = result.step, (result.step.command or "",) * result.ran
    record: dict[str, object] = {"commands": commands, "seconds": result.seconds, "problem": result.problem}
    work.commands += commands
    work.commands_in_steps, work.seconds_in_steps = len(work.commands), context.budget.seconds
    if not result.problem:
        work.written.update(changed)
        if step.type != "testing":  # A testing step's other files are probably scratch.
            work.planned.update(changed)
        work.last_step = context.workspace.graft(work.last_step, tree, changed)
        named = step.files if step.content is not None else files_not_in(context, tree, step.files)
        record |= {"status": "done", "snapshot": tree, "files": tuple(dict.fromkeys((*named, *changed)))}
        work.plan = work.plan.with_steps([step.model_copy(update=record)])
        return
    context.report(f"Step {step.id} failed, and was rolled back: {one_line(result.problem)}")
    blocked = work.plan.with_dependents({step.id})
    skip = {"status": "skipped", "problem": f"It needs step {step.id}, which failed."}
    waiting = work.plan.having("pending", "for_maintainer")
    skipped = [each.model_copy(update=skip) for each in waiting if each.id in blocked]
    work.plan = work.plan.with_steps([*skipped, step.model_copy(update=record | {"status": "failed"})])
