"""The states of a task. Each state is a function that returns an event, and one table names the next state."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from bot.agent import loop, steps
from bot.agent.tools import current_tree, syntax_errors, tree_and_scratch
from bot.agent.work import RunContext, State, Stop, Stuck, Work
from bot.core.evidence import Finding, Judgement, Verdict
from bot.core.rendering import render
from bot.core.result import Outcome
from bot.core.task import Task
from bot.core.text import one_line, short_digest
from bot.guard import Assessment, assess_patch
from bot.proof.formatting import Formatting, note
from bot.run.budget import Budget
from bot.run.checkpoint import Attempt, Checkpoint
from bot.run.outputs import RunLog
from bot.workspace import Tree

MAX_EQUAL_REJECTIONS = 3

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


@dataclass(frozen=True)
class TaskRun:
    """What every state is given. All that a resumed run needs is in the checkpoint."""

    task: Task
    context: RunContext
    budget: Budget
    checkpoint: Checkpoint
    log: RunLog
    as_written: dict[Tree, Tree] = field(default_factory=dict)  # From a formatted tree, to the one that was submitted.

    @cached_property
    def formatting(self) -> Formatting:
        return Formatting(self.context.prover.executor, self.context.report)

    @property
    def work(self) -> Work:
        return self.checkpoint.work

    @property
    def has_coder(self) -> bool:
        """Whether a model is at work. A plan of scripted steps has none to send a patch back to."""
        return bool(self.work.conversation)

    @property
    def has_more_candidates(self) -> bool:
        return not self.work.has_supplied_plan and self.checkpoint.candidate < self.budget.limits.candidates

    @property
    def needs_new_test(self) -> bool:
        is_bug = bool(self.work.plan and self.work.plan.kind == "bug")
        return is_bug and self.has_coder and not (self.work.no_test_reason or self.task.tests_exist)

    def rejects(self, judgement: Judgement) -> bool:
        return judgement.verdict is Verdict.FAILED or (judgement.verdict is Verdict.UNPROVEN and self.needs_new_test)


def run_states(run: TaskRun) -> None:
    """Go from state to state until `done`, and save a checkpoint after each. Any other ending raises."""
    checkpoint = run.checkpoint
    run.work.note_omissions(*run.task.omissions)
    while checkpoint.state is not State.DONE:
        try:
            event = _ACTIONS[checkpoint.state](run)
        except Stop as stop:
            out_of_attempts = stop.outcome is Outcome.OUT_OF_BUDGET and run.budget.attempts_left <= 0
            if not (run.has_more_candidates and (stop.outcome is Outcome.GAVE_UP or out_of_attempts)):
                raise
            event = _next_candidate(run, stop.reason)
        checkpoint.state = TRANSITIONS[checkpoint.state, event]
        run.log.enter(checkpoint.state)
        run.context.save_checkpoint()


def _prepare(run: TaskRun) -> str:
    if run.work.has_supplied_plan:
        return "was given a plan"
    earlier = run.checkpoint.causes[-1] if run.checkpoint.causes else ""
    loop.begin(run.context, run.work, earlier, run.task.tests_exist)
    return "has a plan" if run.work.plan else "ready"


def _steps(run: TaskRun) -> str:
    """Run the scripted steps of a supplied plan, and give the other steps to the model."""
    _stop_if_only_planning(run)
    context, work = run.context, run.work
    ran = steps.run_ready_steps(context, work)
    assert work.plan
    if not (ready := work.plan.ready_steps()):
        return "finished"
    if run.has_coder:
        loop.tell(context, work, render("prompts/steps_left.md", ran=ran, ready=ready, plan=work.plan))
        return "needs the coder"
    work.given = work.tests = current_tree(context, work)  # No rollback goes back further than this.
    work.update_steps(work.steps("done"), before_coder=True)
    loop.begin(context, work, "", run.task.tests_exist)
    return "needs a test" if run.needs_new_test else "needs the coder"


def _converse(run: TaskRun) -> str:
    """Let the model plan, reproduce or implement, until it submits."""
    _stop_if_only_planning(run)
    run.budget.check_attempts()
    state, work = run.checkpoint.state, run.work
    loop.run_until_submitted(run.context, work, state)
    if state is State.PLAN and run.task.tests_exist:
        return "has tests"
    if state is State.IMPLEMENT and any(step.is_scripted for step in work.steps("pending")):
        steps.finish_ready(run.context, work, current_tree(run.context, work))
        return "has steps left"
    return "submitted"


def _validate(run: TaskRun) -> str:
    """Make the checks that need no test run: guardrails, conflict markers, syntax and lint. Format on the way."""
    context, work = run.context, run.work
    context.report("Checking the patch")
    tree, scratch = tree_and_scratch(context, work)
    if work.plan and work.plan.supplied:
        made = (path for step in work.plan.having("done") if step.is_scripted and step.snapshot for path in step.files)
        work.plan = work.plan.model_copy(update={"left_out": steps.files_not_in(context, tree, made)})
    if scratch:
        context.report(f"Left out as scratch: {', '.join(scratch)}")
    if tree == context.start and not _conflict_markers(run, tree):
        raise _nothing_changed(run, scratch)
    if not (problems := _problems(run, tree)):
        tree = _format(run, tree)
        problems = _complaints(run, tree)
    if not problems:
        steps.finish_remaining(context, work, tree)
        return "valid"
    run.budget.count_attempt()
    _reject(run, str(problems), problems[0].message)
    context.report(f"Sent back: {one_line(problems[0].message)}")
    loop.tell(context, work, render("prompts/not_valid.md", problems=problems, formatted=_formatted_paths(run, tree)))
    return "invalid"


def _prove(run: TaskRun) -> str:
    """Get a verdict on the patch, and keep the best attempt so far."""
    context, checkpoint = run.context, run.checkpoint
    tree = current_tree(context, run.work)
    context.report("Proving the patch")
    judgement = context.prover.prove(tree, stops_at_break=run.has_coder)
    if tree in run.as_written and (run.rejects(judgement) or judgement.verdict is Verdict.NEEDS_REVIEW):
        tree, judgement = _without_formatting(run, tree, judgement)
    attempt = checkpoint.latest = _attempt(run, tree, judgement)
    checkpoint.best = min(filter(None, (attempt, checkpoint.best)), key=lambda each: each.rank)
    run.budget.count_attempt()
    context.report(f"Verdict: {judgement.verdict}")
    if judgement.verdict is not Verdict.PROVEN and run.has_more_candidates:
        # Each candidate gets an equal share of the budget, plus what earlier ones left.
        share = checkpoint.candidate / run.budget.limits.candidates
        if attempt.settled or run.budget.share_used >= share:
            return _next_candidate(run, f"Its verdict was {judgement.verdict}: {judgement.reason}")
    if attempt.settled:
        return "settled"
    proof = judgement.proof
    failures = [proof.comparisons[test].message if test in proof.comparisons else "" for test in proof.broken]
    _reject(run, f"{judgement.verdict} {proof.broken} {proof.fixed} {failures}", judgement.reason)
    return "rejected"


def _reflect(run: TaskRun) -> str:
    run.budget.check_attempts()
    attempt = run.checkpoint.latest
    assert attempt
    run.context.report("Asking for a second opinion")
    if cause := loop.reflect(run.context, run.work, attempt.tree, attempt.judgement, run.checkpoint.causes):
        run.checkpoint.causes.append(cause)
    if formatted := _formatted_paths(run, attempt.tree):
        loop.tell(run.context, run.work, render("prompts/formatted.md", formatted=formatted))
    return "advised"


_ACTIONS: dict[State, Callable[[TaskRun], str]] = {
    State.PREPARE: _prepare,
    State.STEPS: _steps,
    State.PLAN: _converse,
    State.REPRODUCE: _converse,
    State.IMPLEMENT: _converse,
    State.VALIDATE: _validate,
    State.PROVE: _prove,
    State.REFLECT: _reflect,
}


def _stop_if_only_planning(run: TaskRun) -> None:
    if run.task.plan_only and run.work.plan:
        raise Stop(Outcome.PLANNED, "The plan is ready, and nothing was changed.")


def _problems(run: TaskRun, tree: Tree) -> list[Finding]:
    """Return what the model must fix before the proof. Raises `Stop` if the patch needs approval."""
    problems, assessment = _assess(run, tree)
    run.checkpoint.warnings = (*problems, *assessment.warnings)
    if not problems:
        run.context.require_approval("The patch", assessment.approvals)
    return problems


def _assess(run: TaskRun, tree: Tree) -> tuple[list[Finding], Assessment]:
    context = run.context
    patch = context.workspace.compare(context.start, tree)
    assessment = assess_patch(context.workspace, patch, context.settings.guardrails, context.secrets)
    errors = [Finding(rule="syntax_error", path="", message=error) for error in syntax_errors(context, patch)]
    return [*assessment.refusals, *_conflict_markers(run, tree), *errors], assessment


def _format(run: TaskRun, written: Tree) -> Tree:
    """Format the changed files, in the working copy too. The guardrails have the last word on the result."""
    context, checkpoint = run.context, run.checkpoint
    formatted = run.formatting.format(context.start, written)
    if formatted.tree == written:
        checkpoint.warnings += formatted.notes
        return written
    problems, assessment = _assess(run, formatted.tree)
    unapproved = [each for each in assessment.approvals if each.id not in context.approved]
    if problems or unapproved:
        why = problems[0].message if problems else "It would need a maintainer's approval."
        checkpoint.warnings += (*formatted.notes, note(f"The formatters' work was undone. {why}"))
        return written
    checkpoint.warnings = (*assessment.warnings, *formatted.notes)
    run.as_written[formatted.tree] = written
    paths = _formatted_paths(run, formatted.tree)
    context.report(f"Formatted {one_line(', '.join(paths))}")
    run.work.written.update(paths)  # They are in the patch, and must not be taken for scratch now that they differ.
    _take_files(run, formatted.tree, paths)
    return formatted.tree


def _without_formatting(run: TaskRun, tree: Tree, failed: Judgement) -> tuple[Tree, Judgement]:
    """A formatter can change what code does, and would do so after every attempt. So try the patch as written."""
    written = run.as_written[tree]
    run.context.report("Proving the patch as it was before formatting")
    judgement = run.context.prover.prove(written, stops_at_break=run.has_coder)
    if run.rejects(judgement) or judgement.verdict in (failed.verdict, Verdict.INCONCLUSIVE):
        return tree, failed
    _take_files(run, written, _formatted_paths(run, tree))
    run.checkpoint.warnings += (note(f"The formatters' work was undone, since it failed the proof. {failed.reason}"),)
    return written, judgement


def _formatted_paths(run: TaskRun, tree: Tree) -> list[str]:
    return [change.path for change in run.context.workspace.changes(run.as_written.get(tree, tree), tree)]


def _take_files(run: TaskRun, source: Tree, paths: list[str]) -> None:
    working_copy = run.context.working_copy
    working_copy.restore(run.context.workspace.graft(working_copy.snapshot(), source, paths))


def _complaints(run: TaskRun, tree: Tree) -> list[Finding]:
    """Return what the project's linters find that is new."""
    checkpoint = run.checkpoint
    complaints = [each for each in run.context.prover.check(tree).findings if each.rule != "check_failed"]
    checkpoint.warnings += tuple(complaints)
    # The same complaints are sent back only once, and then left to the reviewer. A broken build fails the proof.
    return complaints if run.has_coder and _signature(str(complaints)) not in checkpoint.rejections else []


def _conflict_markers(run: TaskRun, tree: Tree) -> list[Finding]:
    return [
        Finding(rule="conflict_marker", path=path, message=f"{path} still holds conflict markers. Resolve them.")
        for path, content in run.context.workspace.read_many(tree, run.task.conflicts)
        if re.search(rb"(?m)^(<{7} ours|>{7} base)\b", content)
    ]


def _nothing_changed(run: TaskRun, scratch: list[str]) -> Stop:
    if run.work.steps("failed"):
        return Stop(Outcome.GAVE_UP, "Nothing was changed.")
    found = "The model found nothing to change" if run.has_coder else "The plan's steps changed nothing"
    aside = f", apart from files that were left out as scratch: {one_line(', '.join(scratch))}" if scratch else ""
    return Stop(Outcome.NO_CHANGE, f"{found}{aside}.")


def _attempt(run: TaskRun, tree: Tree, judgement: Judgement) -> Attempt:
    context, work, plan = run.context, run.work, run.work.plan
    plan_title = one_line(plan.title or plan.steps[0].description, 120) if plan and plan.supplied else ""
    return Attempt(
        tree=tree,
        size=len(context.workspace.compare(context.start, tree).diff),
        judgement=judgement,
        settled=not run.rejects(judgement),
        plan=plan,
        title=work.title or plan_title,
        summary=work.summary,
        no_test_reason=work.no_test_reason,
        warnings=run.checkpoint.warnings,
        model=run.budget.model_name,
    )


def _reject(run: TaskRun, symptoms: str, reason: str) -> None:
    """Record a rejected attempt. Raises `Stop` if another attempt would not help."""
    if not run.has_coder:
        raise Stop(Outcome.GAVE_UP, f"The plan's patch was not accepted. {one_line(reason, 400)}")
    signature = _signature(symptoms)
    run.checkpoint.rejections.append(signature)
    if run.checkpoint.rejections.count(signature) >= MAX_EQUAL_REJECTIONS:
        raise Stuck(f"{MAX_EQUAL_REJECTIONS} attempts ended in the same way: {one_line(reason, 400)}")


def _signature(symptoms: str) -> str:
    """A digest that ignores what differs between equal failures: addresses, line numbers and numbered folders."""
    return short_digest(re.sub(r"0x[0-9a-f]+|:\d+|(?<=/)[a-z]+-\d+(?=/)", "", symptoms))


def _next_candidate(run: TaskRun, why: str) -> str:
    """Start again from the beginning. The best attempt so far is kept."""
    context, checkpoint = run.context, run.checkpoint
    context.report(f"Candidate {checkpoint.candidate} is set aside. {one_line(why)}")
    checkpoint.candidate += 1
    checkpoint.ledger.spent.attempts = 0
    checkpoint.earlier_commands += run.work.commands
    checkpoint.rejections, checkpoint.warnings, checkpoint.causes = [], (), [one_line(why, 600)]
    omissions = run.work.omissions
    checkpoint.work = Work.starting_at(context.workspace, checkpoint.start, checkpoint.draft, run.budget.seconds)
    run.work.note_omissions(*omissions)
    context.working_copy.restore(run.work.tree)
    return "next candidate"
