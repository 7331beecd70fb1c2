"""A second look at a failed attempt, in a context that has not seen the reasoning behind it."""

from contextlib import suppress

from bot.agent import calls, steps
from bot.agent.prompts import diff_text
from bot.agent.work import RunContext, Work
from bot.agent.worker import tell
from bot.core.evidence import Judgement, Verdict
from bot.core.lesson import Setback
from bot.core.rendering import render
from bot.core.text import excerpt, one_line
from bot.llm.protocol import ContextOverflow, Message
from bot.workspace import Tree


def reflect(bench: RunContext, work: Work, tree: Tree, judgement: Judgement, earlier_causes: list[str]) -> str | None:
    """Tell the coder what went wrong, roll back if the reflector says so, and return the cause that it named."""
    reflection = _ask_reflector(bench, work, tree, judgement, earlier_causes)
    undone: list[str] = []
    if reflection:
        bench.report(f"Likely cause: {one_line(reflection.cause, 160)}")
        work.setbacks.append(_setback(bench, judgement, reflection))
    if reflection and reflection.rollback:
        target = steps.reopen_after(work, reflection.to_step, bench.start)
        undone = list(bench.workspace.compare(tree, target).paths)
        bench.working_copy.restore(target)
        work.repeats.clear()
    tell(bench, work, render("prompts/not_proven.md", judgement=judgement, reflection=reflection, undone=undone))
    return reflection.cause if reflection else None


def _setback(bench: RunContext, judgement: Judgement, reflection: calls.SubmitReflection) -> Setback:
    test = next(iter(judgement.proof.broken), "")
    if row := judgement.proof.comparisons.get(test):
        message = row.message
    else:
        message = judgement.test_output if judgement.verdict is Verdict.FAILED else judgement.reason
    cure = reflection.lesson or reflection.next_step
    return Setback(test=test, message=excerpt(bench.secrets.redact(message), 4000), cause=reflection.cause, cure=cure)


def _ask_reflector(
    bench: RunContext, work: Work, tree: Tree, judgement: Judgement, earlier_causes: list[str]
) -> calls.SubmitReflection | None:
    evidence = render(
        "prompts/attempt.md",
        task=bench.task,
        plan=work.plan,
        patch=diff_text(bench, bench.base, tree),
        judgement=judgement,
        earlier_causes=earlier_causes,
        lessons=bench.recall(judgement),
    )
    conversation = [Message(role="system", text=render("prompts/reflector.md")), Message(text=evidence)]
    for message in conversation:
        bench.meter.record(message)
    # Without advice the coder still gets the failures, so an unusable reply is not worth another request.
    with suppress(ContextOverflow, calls.Refusal):
        reply = bench.meter.ask(conversation, [calls.describe(calls.SubmitReflection)])
        for call in reply.calls[:1]:
            reflection = calls.parse(call, (calls.SubmitReflection,))
            assert isinstance(reflection, calls.SubmitReflection)
            return reflection
    return None
