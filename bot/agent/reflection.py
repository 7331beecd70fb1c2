"""Reflection: a second opinion on a failed attempt, from a new conversation that has not seen the first."""

from contextlib import suppress

from bot.agent import calls, steps
from bot.agent.loop import tell
from bot.agent.work import RunContext, Work
from bot.core.evidence import Judgement, Verdict
from bot.core.lesson import Setback
from bot.core.rendering import render
from bot.core.text import excerpt, one_line
from bot.llm.protocol import ContextOverflow, Message
from bot.workspace import Tree


def reflect(context: RunContext, work: Work, tree: Tree, judgement: Judgement, earlier_causes: list[str]) -> str | None:
    """Tell the coder what went wrong, roll back if the reflector says so, and return the cause that it named."""
    evidence = render(
        "prompts/attempt.md",
        task=context.task,
        plan=work.plan,
        patch=context.diff_text(context.base, tree),
        judgement=judgement,
        earlier_causes=earlier_causes,
        lessons=context.recall(judgement),
    )
    reflection = _ask_reflector(context, evidence)
    undone: list[str] = []
    if reflection:
        context.report(f"Likely cause: {one_line(reflection.cause, 160)}")
        work.setbacks.append(_setback(context, judgement, reflection))
    if reflection and reflection.rollback:
        target = steps.reopen_after(work, reflection.to_step, context.start)
        undone = list(context.workspace.compare(tree, target).paths)
        context.working_copy.restore(target)
        work.repeats.clear()
    tell(context, work, render("prompts/not_proven.md", judgement=judgement, reflection=reflection, undone=undone))
    return reflection.cause if reflection else None


def _setback(context: RunContext, judgement: Judgement, reflection: calls.SubmitReflection) -> Setback:
    test = next(iter(judgement.proof.broken), "")
    if row := judgement.proof.comparisons.get(test):
        message = row.message
    else:
        message = judgement.test_output if judgement.verdict is Verdict.FAILED else judgement.reason
    cure = reflection.lesson or reflection.next_step
    return Setback(test=test, message=excerpt(context.secrets.redact(message), 4000), cause=reflection.cause, cure=cure)


def _ask_reflector(context: RunContext, evidence: str) -> calls.SubmitReflection | None:
    conversation = [Message(role="system", text=render("prompts/reflector.md")), Message(text=evidence)]
    for message in conversation:
        context.budget.record(message)
    # Without advice the coder still gets the failures, so an unusable reply is not worth another request.
    with suppress(ContextOverflow, calls.Refusal):
        reply = context.budget.ask(conversation, [calls.describe(calls.SubmitReflection)])
        if reply.calls:
            return calls.parse(reply.calls[0], (calls.SubmitReflection,))
    return None
