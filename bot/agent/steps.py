"""A plan's steps: recording those that the model finishes, and running the scripted ones, which need no model."""

import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import PurePosixPath

from bot.agent import files
from bot.agent.calls import Refusal
from bot.agent.work import RunContext, Work
from bot.core.plan import Step
from bot.core.scripts import stopping_at_failure
from bot.core.text import excerpt, one_line
from bot.guard import Assessment, assess_command
from bot.sandbox import Finished
from bot.workspace import PathError, Tree, WorkingCopy

MAX_PARALLEL_STEPS = 4
PROBLEM_CHARACTERS = 2000


def finish_step(context: RunContext, work: Work, step_id: str, tree: Tree) -> None:
    steps = {step.id: step for step in work.plan.steps} if work.plan else {}
    if step_id not in steps:
        raise Refusal(f"the plan has no step {step_id!r}. Its steps: {', '.join(steps)}.")
    step = steps[step_id]
    if step.status == "for_maintainer":
        raise Refusal(f"step {step_id!r} is a deployment, or needs one: it is left to the maintainer.")
    if step.status == "skipped":
        raise Refusal(f"step {step_id!r} is skipped. {step.problem}")
    if step.is_scripted:
        return  # Code carries it out, and keeps its record.
    if waiting := [need for need in step.needs if steps[need].status != "done"]:
        raise Refusal(f"step {step_id!r} needs {', '.join(waiting)}, which must be finished first.")
    _mark_done(context, work, [step], tree)


def finish_remaining(context: RunContext, work: Work, tree: Tree) -> None:
    """Finish the model's pending steps. If there are none, add the new changes to its finished steps."""
    steps = [step for step in _in_order(work) if step.status in ("pending", "done") and not step.is_scripted]
    _mark_done(context, work, [step for step in steps if step.status == "pending"] or steps, tree)


def finish_ready(context: RunContext, work: Work, tree: Tree) -> None:
    """Finish the model's steps that do not wait for a scripted step."""
    assert work.plan
    waiting = work.plan.with_dependents({step.id for step in work.plan.having("pending") if step.is_scripted})
    _mark_done(context, work, [step for step in work.plan.having("pending") if step.id not in waiting], tree)


def reopen_after(work: Work, step_id: str, start: Tree) -> Tree:
    """Mark as pending the steps that a rollback undoes, and return the tree to roll back to."""
    steps = _in_order(work)
    if any(step.is_scripted for step in steps):
        step_id = ""  # Such steps finish in no fixed order, so a snapshot does not tell which of them it holds.
    target = next((Tree(step.snapshot) for step in steps if step.id == step_id and step.snapshot), work.tests)
    kept = max((index for index, step in enumerate(steps) if step.snapshot == target), default=-1)
    undone = [step for step in steps[kept + 1 :] if step.status == "done" and not step.before_coder]
    work.update_steps(undone, status="pending", snapshot=None)
    work.last_step = target if kept >= 0 else work.given or start
    return target


def _in_order(work: Work) -> list[Step]:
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
    for step in steps:
        files = [*(step.files if step.status == "done" else ()), *(path for path in changed if step in owners(path))]
        record = {"files": tuple(dict.fromkeys(files)), "seconds": step.seconds or 0.0}
        if step is main:
            record["commands"] = (*step.commands, *work.commands[work.commands_in_steps :])
            record["seconds"] = round((step.seconds or 0) + seconds - work.seconds_in_steps, 1)
        work.update_steps([step], status="done", snapshot=step.snapshot or tree, **record)
    work.last_step, work.commands_in_steps, work.seconds_in_steps = tree, len(work.commands), seconds


def run_ready_steps(context: RunContext, work: Work) -> list[Step]:
    """Run scripted steps until none is ready, and return those that ran."""
    ran: set[str] = set()
    alone: set[str] = set()
    while work.plan and (ready := [step for step in work.plan.ready_steps() if step.is_scripted]):
        group = _parallel_group(context, ready, alone)
        for step in group:
            context.require_approval(f"Step {step.id}", _assess(context, step).approvals)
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


def _assess(context: RunContext, step: Step) -> Assessment:
    return assess_command(step.command or "", context.settings.guardrails)


def _parallel_group(context: RunContext, ready: list[Step], alone: set[str]) -> list[Step]:
    """Return the first ready step, and the steps right after it that can run in parallel with it."""
    group: list[Step] = []
    for step in ready[:MAX_PARALLEL_STEPS]:
        if step.id in alone or not (step.command and step.files) or step.type in ("testing", "preparation", "cleanup"):
            break  # These types read, or change, more than they name.
        if step.content is not None:
            break  # A running command could swap its folder for a link while the controller writes.
        if _assess(context, step).approvals or any(_overlaps(each, step) or _overlaps(step, each) for each in group):
            break
        group.append(step)
    return group or ready[:1]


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
    # Write the steps' files again. Otherwise snapshots skip one whose name looks like a report or a credential.
    for path in files_not_in(context, context.working_copy.snapshot(), (path for step in group for path in step.files)):
        with suppress(PathError):
            context.working_copy.write(path, context.working_copy.read(path) or b"")
    changed = context.workspace.compare(before, after := context.working_copy.snapshot()).paths
    own = {step.id: [path for path in changed if len(group) == 1 or _names_path(step, path)] for step in group}
    if any(result.problem for result in results) or sum(map(len, own.values())) < len(changed):
        _roll_back(context.working_copy, before)
        if len(group) > 1:  # A step that failed may have written to its neighbour's files.
            return False
    for result in results:
        _record(context, work, result, own[result.id], after)
    return True


def _roll_back(working_copy: WorkingCopy, tree: Tree) -> None:
    working_copy.restore(tree)
    working_copy.restore(tree)  # The first may have undone a change to .gitignore that hid the step's new files.


def _run(context: RunContext, step: Step) -> Step:
    """Carry a step out. Return it with its commands, its seconds and any problem."""
    began, assessment, limit = time.monotonic(), _assess(context, step), context.settings.test.timeout
    record: dict[str, object] = {"commands": (), "problem": None}
    try:
        if assessment.refusals:
            raise Refusal(assessment.refusals[0].message)
        if step.content is not None:
            files.write(context.working_copy, step.files[0], step.content, append=False)
        if step.command:
            network = any(each.kind == "network" for each in assessment.approvals)
            script = stopping_at_failure(step.command)
            done = context.sandbox.run(script, context.working_copy.dirs, timeout=limit, network=network)
            record |= {"commands": (step.command,), "problem": _problem(context, done)}
    except (Refusal, PathError) as refusal:
        record["problem"] = str(refusal)
    return step.model_copy(update=record | {"seconds": round(time.monotonic() - began, 1)})


def _problem(context: RunContext, done: Finished) -> str | None:
    if done.exit_code == 0 and not done.timed_out:
        return None
    limit = context.settings.test.timeout
    how = f"was stopped after {limit:g} s (`test.timeout`)" if done.timed_out else f"ended with {done.exit_code}"
    return f"The command {how}.\n{excerpt(context.secrets.redact(done.output), PROBLEM_CHARACTERS)}".strip()


def _record(context: RunContext, work: Work, step: Step, changed: list[str], tree: Tree) -> None:
    assert work.plan
    work.commands += step.commands
    work.commands_in_steps, work.seconds_in_steps = len(work.commands), context.budget.seconds
    if step.problem:
        context.report(f"Step {step.id} failed, and was rolled back: {one_line(step.problem)}")
        blocked = work.plan.with_dependents({step.id})
        skipped = [each for each in work.steps("pending", "for_maintainer") if each.id in blocked]
        work.update_steps(skipped, status="skipped", problem=f"It needs step {step.id}, which failed.")
        work.update_steps([step], status="failed")
        return
    work.written.update(changed)
    if step.type != "testing":  # A testing step's other files are probably scratch.
        work.planned.update(changed)
    work.last_step = context.workspace.graft(work.last_step, tree, changed)
    named = step.files if step.content is not None else files_not_in(context, tree, step.files)
    work.update_steps([step], status="done", snapshot=tree, files=tuple(dict.fromkeys((*named, *changed))))
