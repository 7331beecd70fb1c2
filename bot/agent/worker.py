"""The one conversation in which the model plans, tests and fixes."""

import logging
from functools import cache

from bot.agent import breaker, calls, prompts
from bot.agent.calls import Refusal
from bot.agent.conversation import latest_turn, masked_if_it_pays, pending_calls, total_size
from bot.agent.tools import carry_out
from bot.agent.work import RunContext, State, Work
from bot.core.rendering import render
from bot.core.text import one_line
from bot.llm.protocol import ContextOverflow, Item, Message, Reply, Tool, ToolCall, ToolResult
from bot.mcp import ToolError
from bot.workspace import PathError

_ENDED_BY = {
    State.PLAN: calls.SubmitPlan.name,
    State.REPRODUCE: calls.SubmitTests.name,
    State.IMPLEMENT: calls.SubmitFix.name,
}
log = logging.getLogger(__name__)


def work_through(bench: RunContext, work: Work, state: State) -> None:
    """Until the state's own `submit_` call is accepted. Later calls of that reply wait for the next state."""
    while True:
        for call in pending_calls(work.conversation):
            if not _answer(bench, work, state, call).failed and call.name == _ENDED_BY[state]:
                return
        _close_turn(bench, work, state)
        _ask(bench, work, state)


def tell(bench: RunContext, work: Work, text: str) -> None:
    """Add a message from Miracle. Every call before it must have a result, or the endpoint refuses the request."""
    for call in pending_calls(work.conversation):
        _add(bench, work, ToolResult(call_id=call.id, text="Refused: it came after submit_fix."))
    _add(bench, work, Message(text=text))


def begin(bench: RunContext, work: Work, earlier: str, tests_exist: bool) -> None:
    for item in prompts.opening(bench, work, earlier, tests_exist):
        _add(bench, work, item)


@cache
def _tools() -> list[Tool]:
    return [calls.describe(kind) for kind in calls.WORKER_CALLS]


def _add(bench: RunContext, work: Work, item: Item) -> None:
    work.conversation.append(item)
    bench.meter.record(item)


def _close_turn(bench: RunContext, work: Work, state: State) -> None:
    if isinstance(work.conversation[-1], Message):
        return
    reply, results = latest_turn(work.conversation)
    breaker.check_progress(work, reply, results)
    if reply.stop == "cut_off" or not reply.calls:
        tell(bench, work, render("prompts/nudge.md", cut_off=reply.stop == "cut_off", state=state))
    elif bench.meter.requests_left == 3 and len(work.conversation) > 20:
        tell(bench, work, "Three requests are left. Submit what you have, or give up.")


def _ask(bench: RunContext, work: Work, state: State) -> None:
    work.conversation = masked_if_it_pays(work.conversation, bench.meter.requests_left)
    bench.report("Asking the model")
    reply = _reply(bench, work, state)  # It may replace the conversation.
    work.conversation.append(reply)


def _reply(bench: RunContext, work: Work, state: State) -> Reply:
    shorter_forms = prompts.compactions(bench, work, state)
    while True:
        try:
            return bench.meter.ask(work.conversation, [*_tools(), *bench.toolbox.tools])
        except ContextOverflow:
            shorter = next((form for form in shorter_forms if total_size(form) < total_size(work.conversation)), None)
            if shorter is None:
                raise
            bench.report("The conversation outgrew the model's context, and was compacted")
            work.conversation = shorter
            work.repeats.clear()
            bench.meter.record(shorter[-1])


def _carry_out(bench: RunContext, work: Work, state: State, call: ToolCall) -> str:
    if not bench.toolbox.offers(call.name):
        return carry_out(bench, work, state, calls.parse(call, calls.WORKER_CALLS))
    bench.report(f"Calling {call.name}")
    try:
        return bench.toolbox.call(call.name, call.arguments, bench.working_copy.snapshot())
    except ToolError as error:  # No refusal, so that a dead server does not spoil this reply's submissions.
        bench.report(f"{call.name} failed: {one_line(str(error))}")
        return f"Error: {error}"


def _answer(bench: RunContext, work: Work, state: State, call: ToolCall) -> ToolResult:
    spoiled = any(result.failed for result in latest_turn(work.conversation)[1])
    try:
        if spoiled and call.name.startswith("submit_"):
            result = ToolResult(call_id=call.id, text="Refused: an earlier call in this reply failed.", failed=True)
            _add(bench, work, result)
            return result
        text, failed = _carry_out(bench, work, state, call), False
    except (Refusal, PathError) as refusal:
        text, failed = f"Refused: {refusal}", True
        bench.report(f"Refused {one_line(call.name, 40)}: {one_line(str(refusal).partition(chr(10))[0], 120)}")
    result = ToolResult(call_id=call.id, text=text.encode(errors="replace").decode(), failed=failed)
    # A fix that is handed in again and again is for the attempts to count.
    repeats = 0 if call.name.startswith("submit_") and not failed else breaker.count_repeat(work, call, result)
    warning = "\n[You have had this result before. Do something else, or give up.]" if repeats > 1 else ""
    _add(bench, work, result.model_copy(update={"text": result.text + warning}))
    log.debug("Called %.40s", call.name, extra={"data": {"arguments": call.arguments[:2000], "failed": failed}})
    breaker.check_repeats(call, result, repeats)
    return result
