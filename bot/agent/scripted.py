"""Carrying out the steps of a supplied plan that need no model."""

import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from bot.agent import files
from bot.agent.calls import Refusal
from bot.agent.work import RunContext, Work
from bot.core.plan import Step
from bot.core.text import excerpt, one_line
from bot.guard import assess_command
from bot.workspace import PathError, Tree, WorkingCopy

MOST_AT_ONCE = 4
PROBLEM_CHARACTERS = 2000


@dataclass(frozen=True)
class _Ended:
    step: Step
    seconds: float
    problem: str | None
    ran: bool = False


def run_ready_steps(bench: RunContext, work: Work) -> list[Step]:
    """Until each step that is left waits for the coder. Returns the record of those that ran."""
    ran: set[str] = set()
    alone: set[str] = set()
    while work.plan and (ready := [step for step in work.plan.ready_steps() if step.is_scripted]):
        group = _group(bench, ready, alone)
        for step in group:
            bench.require_approval(
                f"Step {step.id}", assess_command(step.command or "", bench.settings.guardrails).approvals
            )
        if _run_group(bench, work, group):
            ran |= {step.id for step in group}
            bench.meter.save(True)
        else:
            bench.report("A step failed, or changed a file that it does not name, so these run again, one at a time")
            alone |= {step.id for step in group}
    return [step for step in work.plan.steps if step.id in ran] if work.plan else []


def files_beyond(bench: RunContext, tree: Tree, paths: Iterable[str]) -> tuple[str, ...]:
    """Those that are files on the desk, and that the tree lacks."""
    known, found = set(bench.workspace.paths(tree)), []
    for path in dict.fromkeys(paths):
        with suppress(PathError):
            if not known & {path, bench.working_copy.relative(path)} and bench.working_copy.read(path) is not None:
                found.append(path)
    return tuple(found)


def _group(bench: RunContext, ready: list[Step], alone: set[str]) -> list[Step]:
    """The first step, and those after it that can run beside it. The listed order holds among all others."""

    def may_share(step: Step) -> bool:
        if step.id in alone or not (step.command and step.files) or step.type in ("testing", "preparation", "cleanup"):
            return False  # These types read, or change, more than they name.
        if step.content is not None:
            return False  # A running command could swap its folder for a link while the controller writes.
        return not assess_command(step.command, bench.settings.guardrails).approvals

    group = ready[:1]
    for step in ready[1:MOST_AT_ONCE]:
        if not (may_share(group[0]) and may_share(step)) or any(_meets(a, step) or _meets(step, a) for a in group):
            break
        group.append(step)
    return group


def _meets(step: Step, other: Step) -> bool:
    return any(_names(step, path) or PurePosixPath(path).name in (step.command or "") for path in other.files)


def _names(step: Step, path: str) -> bool:
    return any(PurePosixPath(path).is_relative_to(named) for named in step.files)


def _run_group(bench: RunContext, work: Work, group: list[Step]) -> bool:
    """False, with everything undone, if a change cannot surely be put down to one step."""
    before = bench.working_copy.snapshot()
    bench.report("; ".join(f"Step {step.id}: {one_line(step.description, 80)}" for step in group))
    with ThreadPoolExecutor(len(group)) as pool:
        try:
            endings = list(pool.map(lambda step: _run(bench, step), group))
        except BaseException:
            bench.sandbox.stop()  # Or the pool would wait for the commands.
            pool.shutdown()
            _roll_back(bench.working_copy, before)
            raise
    _claim_named_files(bench, group)
    changed = bench.workspace.compare(before, after := bench.working_copy.snapshot()).paths
    own = {step.id: [path for path in changed if len(group) == 1 or _names(step, path)] for step in group}
    if any(ended.problem for ended in endings) or sum(map(len, own.values())) < len(changed):
        _roll_back(bench.working_copy, before)
        if len(group) > 1:  # A step that failed may have written to its neighbour's files.
            return False
    for ended in endings:
        _record(bench, work, ended, own[ended.step.id], after)
    return True


def _claim_named_files(bench: RunContext, group: list[Step]) -> None:
    """Snapshots pass over a file named like a report or a credential, unless it was written through the desk."""
    for path in files_beyond(bench, bench.working_copy.snapshot(), (path for step in group for path in step.files)):
        with suppress(PathError):
            bench.working_copy.write(path, bench.working_copy.read(path) or b"")


def _roll_back(working_copy: WorkingCopy, tree: Tree) -> None:
    working_copy.restore(tree)
    working_copy.restore(tree)  # The first may have undone a change to .gitignore that hid the step's new files.


def _run(bench: RunContext, step: Step) -> _Ended:
    began, problem, ran = time.monotonic(), None, False
    try:
        for refusal in assess_command(step.command or "", bench.settings.guardrails).refusals:
            raise Refusal(refusal.message)
        if step.content is not None:
            files.write(bench.working_copy, step.files[0], step.content, append=False)
        if step.command:
            problem, ran = _run_command(bench, step.command), True
    except (Refusal, PathError) as refusal:
        problem = str(refusal)
    return _Ended(step, round(time.monotonic() - began, 1), problem, ran)


def _run_command(bench: RunContext, command: str) -> str | None:
    network = any(each.kind == "network" for each in assess_command(command, bench.settings.guardrails).approvals)
    limit = bench.settings.test.timeout
    done = bench.sandbox.run(command, bench.working_copy.dirs, timeout=limit, network=network)
    if done.exit_code == 0 and not done.timed_out:
        return None
    how = f"was stopped after {limit:g} s (`test.timeout`)" if done.timed_out else f"ended with {done.exit_code}"
    return f"The command {how}.\n{excerpt(bench.secrets.redact(done.output), PROBLEM_CHARACTERS)}".strip()


def _record(bench: RunContext, work: Work, ended: _Ended, changed: list[str], tree: Tree) -> None:
    assert work.plan
    step, commands = ended.step, (ended.step.command or "",) * ended.ran
    record: dict[str, object] = {"commands": commands, "seconds": ended.seconds, "problem": ended.problem}
    work.commands += commands
    work.commands_in_steps, work.seconds_in_steps = len(work.commands), bench.meter.seconds
    if not ended.problem:
        work.written.update(changed)
        if step.type != "testing":  # What such a step does not name may well be scratch.
            work.planned.update(changed)
        work.last_step = bench.workspace.graft(work.last_step, tree, changed)
        named = step.files if step.content is not None else files_beyond(bench, tree, step.files)
        record |= {"status": "done", "snapshot": tree, "files": tuple(dict.fromkeys((*named, *changed)))}
        work.plan = work.plan.with_steps([step.model_copy(update=record)])
        return
    bench.report(f"Step {step.id} failed, and was rolled back: {one_line(ended.problem)}")
    blocked = work.plan.with_dependents({step.id})
    skip = {"status": "skipped", "problem": f"It needs step {step.id}, which failed."}
    waiting = work.plan.having("pending", "for_maintainer")
    skipped = [each.model_copy(update=skip) for each in waiting if each.id in blocked]
    work.plan = work.plan.with_steps([*skipped, step.model_copy(update=record | {"status": "failed"})])
