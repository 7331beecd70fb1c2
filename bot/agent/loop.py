"""The agent loop: one conversation in which the model plans, tests and fixes.

The model is asked, its tool calls are carried out in order, and their results go into the next request.
"""

import logging
from collections.abc import Iterator
from functools import cache

from bot.agent import calls
from bot.agent.calls import Refusal
from bot.agent.conversation import (
    check_progress,
    check_repeats,
    count_repeat,
    latest_turn,
    mask_old_output,
    pending_calls,
    recent_turns,
    total_size,
)
from bot.agent.scaffold import describe_tests
from bot.agent.tools import current_tree, execute
from bot.agent.work import RunContext, State, Work
from bot.core.rendering import render
from bot.core.text import excerpt, one_line
from bot.llm.protocol import ContextOverflow, Item, Message, Reply, Tool, ToolCall, ToolResult
from bot.locate import brief, readable_files
from bot.mcp import ToolError
from bot.workspace import PathError, Tree

_ENDED_BY = {
    State.PLAN: calls.SubmitPlan.name,
    State.REPRODUCE: calls.SubmitTests.name,
    State.IMPLEMENT: calls.SubmitFix.name,
}
log = logging.getLogger(__name__)
BRIEF_TOKENS = 3500
TASK_CHARACTERS = 30_000


def run_until_submitted(context: RunContext, work: Work, state: State) -> None:
    """Loop until this state's `submit_` call is accepted. Later calls of that reply wait for the next state."""
    while True:
        for call in pending_calls(work.conversation):
            if not _answer(context, work, state, call).failed and call.name == _ENDED_BY[state]:
                return
        _close_turn(context, work, state)
        _ask(context, work, state)


def tell(context: RunContext, work: Work, text: str) -> None:
    """Add a message from Miracle. Every call before it must have a result, or the endpoint refuses the request."""
    for call in pending_calls(work.conversation):
        _add(context, work, ToolResult(call_id=call.id, text="Refused: it came after submit_fix."))
    _add(context, work, Message(text=text))


def begin(context: RunContext, work: Work, earlier: str, tests_exist: bool) -> None:
    """Start the conversation. `earlier` says why the previous candidate failed, if there was one."""
    for item in _first_messages(context, work, earlier, tests_exist):
        _add(context, work, item)


@cache
def _tools() -> list[Tool]:
    return [calls.describe(kind) for kind in calls.WORKER_CALLS]


def _add(context: RunContext, work: Work, item: Item) -> None:
    work.conversation.append(item)
    context.budget.record(item)


def _close_turn(context: RunContext, work: Work, state: State) -> None:
    """Check the latest reply, and prompt the model if it called no tool or has few requests left."""
    if isinstance(work.conversation[-1], Message):
        return
    reply, results = latest_turn(work.conversation)
    check_progress(work, reply, results)
    if reply.stop == "cut_off" or not reply.calls:
        tell(context, work, render("prompts/nudge.md", cut_off=reply.stop == "cut_off", state=state))
    elif context.budget.requests_left == 3 and len(work.conversation) > 20:
        tell(context, work, "Three requests are left. Submit what you have, or give up.")


def _ask(context: RunContext, work: Work, state: State) -> None:
    work.conversation = mask_old_output(work.conversation, context.budget.requests_left)
    context.report("Asking the model")
    reply = _reply(context, work, state)  # It may replace the conversation.
    work.conversation.append(reply)


def _reply(context: RunContext, work: Work, state: State) -> Reply:
    shorter_forms = _compacted_forms(context, work, state)
    while True:
        try:
            return context.budget.ask(work.conversation, [*_tools(), *context.toolbox.tools])
        except ContextOverflow:
            shorter = next((form for form in shorter_forms if total_size(form) < total_size(work.conversation)), None)
            if shorter is None:
                raise
            context.report("The conversation outgrew the model's context, and was compacted")
            work.conversation = shorter
            work.repeats.clear()
            context.budget.record(shorter[-1])


def _execute(context: RunContext, work: Work, state: State, call: ToolCall) -> str:
    if not context.toolbox.offers(call.name):
        return execute(context, work, state, calls.parse(call, calls.WORKER_CALLS))
    context.report(f"Calling {call.name}")
    try:
        return context.toolbox.call(call.name, call.arguments, context.working_copy.snapshot())
    except ToolError as error:  # Not a refusal, which would also block this reply's `submit_` calls.
        context.report(f"{call.name} failed: {one_line(str(error))}")
        return f"Error: {error}"


def _answer(context: RunContext, work: Work, state: State, call: ToolCall) -> ToolResult:
    earlier_call_failed = any(result.failed for result in latest_turn(work.conversation)[1])
    try:
        if earlier_call_failed and call.name.startswith("submit_"):
            result = ToolResult(call_id=call.id, text="Refused: an earlier call in this reply failed.", failed=True)
            _add(context, work, result)
            return result
        text, failed = _execute(context, work, state, call), False
    except (Refusal, PathError) as refusal:
        text, failed = f"Refused: {refusal}", True
        context.report(f"Refused {one_line(call.name, 40)}: {one_line(str(refusal).partition(chr(10))[0], 120)}")
    result = ToolResult(call_id=call.id, text=text.encode(errors="replace").decode(), failed=failed)
    # Repeated submissions are limited by `budget.attempts` instead.
    repeats = 0 if call.name.startswith("submit_") and not failed else count_repeat(work, call, result)
    warning = "\n[You have had this result before. Do something else, or give up.]" if repeats > 1 else ""
    _add(context, work, result.model_copy(update={"text": result.text + warning}))
    log.debug("Called %.40s", call.name, extra={"data": {"arguments": call.arguments[:2000], "failed": failed}})
    check_repeats(call, result, repeats)
    return result


def _first_messages(context: RunContext, work: Work, earlier: str, tests_exist: bool) -> list[Item]:
    text = render(
        "prompts/task.md",
        task=excerpt(context.task, TASK_CHARACTERS),
        runner=describe_tests(context),
        brief=brief(context.task, readable_files(context.workspace, context.start), BRIEF_TOKENS),
        existing_patch=diff_text(context, context.base, context.start),
        given=diff_text(context, context.start, work.given or context.start),
        plan=work.plan,
        earlier=earlier,
        lessons=context.recall(None),
        tests_exist=tests_exist,
    )
    return [Message(role="system", text=render("prompts/system.md")), Message(text=text)]


def _compacted_forms(context: RunContext, work: Work, state: State) -> Iterator[list[Item]]:
    """Yield ever shorter conversations that sum up the work so far. No model is needed to write them."""
    system, latest = work.conversation[0], work.conversation[-1]
    recent = recent_turns(work.conversation, 6)
    lessons = context.recall(None)
    for room in (8000, 1500):
        text = render(
            "prompts/compacted.md",
            task=excerpt(context.task, room * 2),
            runner=describe_tests(context),
            plan=work.plan,
            state=state,
            lessons=excerpt(lessons, room // 2),
            patch=excerpt(diff_text(context, context.start, current_tree(context, work)), room),
            recent=recent,
            advice=latest.text if recent and isinstance(latest, Message) else "",
            room=room // 8,
        )
        yield [system, Message(text=text)]


def diff_text(context: RunContext, old: Tree, new: Tree) -> str:
    return context.workspace.compare(old, new).diff.decode(errors="replace") if old != new else ""
