"""The way of a task: a table of transitions, and what is done in each state."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from bot.agent import steps, worker
from bot.agent.reflection import reflect
from bot.agent.scripted import run_ready_steps
from bot.agent.tools import current_tree, syntax_errors, tree_and_scratch
from bot.agent.work import Bench, State, Stop, Stuck, Work
from bot.evidence import Finding, Judgement, Verdict
from bot.excerpt import one_line, short_digest
from bot.guard import assess_patch
from bot.plan import Plan
from bot.rendering import render
from bot.result import Outcome
from bot.run.budget import Budget
from bot.run.checkpoint import Attempt, Checkpoint
from bot.run.linting import new_lint
from bot.task import Task
from bot.workspace import Tree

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
MOST_EQUAL_REJECTIONS = 3


@dataclass(frozen=True)
class Run:
    bench: Bench
    budget: Budget
    checkpoint: Checkpoint
    task: Task

    @property
    def work(self) -> Work:
        return self.checkpoint.work

    @property
    def has_more_candidates(self) -> bool:
        return not self.is_supplied and self.checkpoint.candidate < self.bench.settings.budget.candidates

    @property
    def is_supplied(self) -> bool:
        return bool(self.work.plan and self.work.plan.supplied)

    @property
    def has_coder(self) -> bool:
        """Whether there is anyone to send a patch back to."""
        return bool(self.work.conversation)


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
            event = _next_candidate(run, stop.reason)
        checkpoint.state = TRANSITIONS[checkpoint.state, event]
        run.budget.save(True)


def _prepare(run: Run) -> str:
    if run.is_supplied:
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
    work.given = work.tests = current_tree(bench, work)
    worker.begin(bench, work, "", run.task.tests_exist)
    return "needs a test" if _owes_a_test(run) else "needs the coder"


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


def _owes_a_test(run: Run) -> bool:
    plan, work = run.work.plan, run.work
    return bool(plan and plan.kind == "bug" and run.has_coder and not (work.no_test_reason or run.task.tests_exist))


def _validate(run: Run) -> str:
    bench, checkpoint = run.bench, run.checkpoint
    bench.report("Checking the patch")
    tree, scratch = tree_and_scratch(bench, run.work)
    if scratch:
        bench.report(f"Left out as scratch: {one_line(', '.join(scratch))}")
    unresolved = _conflicts_left(run, tree)
    if tree == bench.start and not unresolved:
        aside = f", apart from files that were left out as scratch: {one_line(', '.join(scratch))}" if scratch else ""
        if run.work.plan and run.work.plan.having("failed"):
            raise Stop(Outcome.GAVE_UP, "Nothing was changed.")
        found = "The model found nothing to change" if run.has_coder else "The plan's steps changed nothing"
        raise Stop(Outcome.NO_CHANGE, f"{found}{aside}.")
    patch = bench.workspace.compare(bench.start, tree)
    assessment = assess_patch(bench.workspace, patch, bench.settings.guardrails, bench.secrets)
    problems = [*assessment.refusals, *unresolved]
    problems += [Finding(rule="syntax_error", path="", message=error) for error in syntax_errors(bench, patch)]
    checkpoint.warnings = (*problems, *assessment.warnings)
    if not problems:
        bench.require_approval("The patch", assessment.approvals)
    lint = [] if problems else new_lint(bench, patch)
    checkpoint.warnings += tuple(lint)
    if (
        lint and run.has_coder and not _times_rejected(run, str(lint))
    ):  # The second time, the reviewer is told and the patch goes on.
        problems = lint
    if not problems:
        steps.finish_remaining(bench, run.work, tree)
        return "valid"
    run.budget.count_attempt()
    if not run.has_coder:
        raise Stop(Outcome.GAVE_UP, f"The patch was refused: {one_line(problems[0].message, 400)}")
    _send_back(run, str(problems), problems[0].message)
    bench.report(f"Sent back: {one_line(problems[0].message)}")
    worker.tell(bench, run.work, render("prompts/not_valid.md", problems=problems))
    return "invalid"


def _conflicts_left(run: Run, tree: Tree) -> list[Finding]:
    return [
        Finding(rule="conflict_marker", path=path, message=f"{path} still holds conflict markers. Resolve them.")
        for path, content in run.bench.workspace.read_many(tree, run.task.conflicts)
        if re.search(rb"(?m)^(<{7} ours|>{7} base)\b", content)
    ]


def _prove(run: Run) -> str:
    checkpoint = run.checkpoint
    attempt = checkpoint.latest = _attempt(run)
    checkpoint.best = min(filter(None, (attempt, checkpoint.best)), key=lambda each: each.rank)
    run.budget.count_attempt()
    judgement = attempt.judgement
    run.bench.report(f"Verdict: {judgement.verdict}")
    if judgement.verdict is not Verdict.PROVEN and run.has_more_candidates:
        share = checkpoint.candidate / run.bench.settings.budget.candidates
        if attempt.settled or run.budget.share_used >= share:
            return _next_candidate(run, f"Its verdict was {judgement.verdict}: {judgement.reason}")
    if attempt.settled:
        return "settled"
    if not run.has_coder:
        raise Stop(Outcome.GAVE_UP, judgement.reason)
    _send_back(run, _symptoms(judgement), judgement.reason)
    return "rejected"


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
    State.PROVE: _prove,
    State.REFLECT: _reflect,
}


def _attempt(run: Run) -> Attempt:
    bench, work = run.bench, run.work
    tree = current_tree(bench, work)
    bench.report("Proving the patch")
    judgement = bench.prover.prove(tree)
    rejected = judgement.verdict is Verdict.FAILED or (judgement.verdict is Verdict.UNPROVEN and _owes_a_test(run))
    return Attempt(
        tree=tree,
        size=len(bench.workspace.compare(bench.start, tree).diff),
        judgement=judgement,
        settled=not rejected,
        plan=work.plan,
        title=work.title or _title_of(work.plan),
        summary=work.summary,
        no_test_reason=work.no_test_reason,
        warnings=run.checkpoint.warnings,
        model=run.budget.model_name,
    )


def _title_of(plan: Plan | None) -> str:
    return one_line(plan.title or plan.steps[0].description, 120) if plan and plan.supplied else ""


def _next_candidate(run: Run, why: str) -> str:
    checkpoint, start = run.checkpoint, run.bench.start
    run.bench.report(f"Candidate {checkpoint.candidate} is set aside. {one_line(why)}")
    checkpoint.candidate += 1
    checkpoint.ledger.spent.attempts = 0
    checkpoint.earlier_commands += run.work.commands
    checkpoint.rejections, checkpoint.warnings, checkpoint.causes = [], (), [one_line(why, 600)]
    checkpoint.work = Work.upon(run.bench.workspace, start, checkpoint.draft)
    run.work.seconds_in_steps = run.budget.seconds
    run.bench.desk.restore(run.work.tree)
    return "next candidate"


def _symptoms(judgement: Judgement) -> str:
    rows = judgement.proof.comparisons
    failures = [rows[test].message if test in rows else "" for test in judgement.proof.broken]
    return f"{judgement.verdict} {judgement.proof.broken} {judgement.proof.fixed} {failures}"


def _signature(symptoms: str) -> str:
    return short_digest(re.sub(r"0x[0-9a-f]+|:\d+|pytest-\d+", "", symptoms))


def _times_rejected(run: Run, symptoms: str) -> int:
    return run.checkpoint.rejections.count(_signature(symptoms))


def _send_back(run: Run, symptoms: str, reason: str) -> None:
    run.checkpoint.rejections.append(_signature(symptoms))
    if _times_rejected(run, symptoms) >= MOST_EQUAL_REJECTIONS:
        raise Stuck(f"{MOST_EQUAL_REJECTIONS} attempts ended in the same way: {one_line(reason, 400)}")
