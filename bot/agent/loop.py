"""The agent loop: one conversation in which the model plans, tests and fixes.

The model is asked, its tool calls are carried out in order, and their results go into the next request.
After a failed attempt, a reflector gives a second opinion, in a new conversation that has not seen the first.
"""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from bot.agent import calls, steps
from bot.agent.calls import Refusal
from bot.agent.instructions import warn_of_cut_instructions
from bot.agent.scaffold import describe_tests
from bot.agent.tools import current_tree, execute
from bot.agent.work import RunContext, State, Stuck, Work
from bot.core.evidence import Finding, Judgement, Verdict
from bot.core.lesson import Setback
from bot.core.omissions import shortened
from bot.core.rendering import render
from bot.core.text import excerpt, one_line, short_digest
from bot.llm.protocol import ContextOverflow, Item, Message, Reply, ToolCall, ToolResult
from bot.locate import brief, readable_files
from bot.mcp import ToolError
from bot.workspace import PathError, Tree

_ENDED_BY = {State.PLAN: "submit_plan", State.REPRODUCE: "submit_tests", State.IMPLEMENT: "submit_fix"}
BRIEF_TOKENS = 3500
TASK_CHARACTERS = 400_000  # Room for an issue and a description of GitHub's largest size, each with its discussion.
LEAST_TASK_CHARACTERS = 3000  # In a context that is too small for more.
MASKED = "[Old output removed. Call again if you need it.]"
KEPT_REPLIES = 4
MIN_MASKED = 600  # characters
MIN_BATCH = 60_000  # characters
# Writing a token to the cache costs about 25 times as much as reading it from there.
REWRITE_COST = 25
MAX_REPEATS = 4
MAX_SILENT_REPLIES = 3
MAX_FRUITLESS_REPLIES = 8
_FILE_TOOLS = (calls.Edit.name, calls.Write.name, calls.Delete.name)

log = logging.getLogger(__name__)


def run_until_submitted(context: RunContext, work: Work, state: State) -> None:
    """Loop until this state's `submit_` call is accepted. Later calls of that reply wait for the next state."""
    while True:
        for call in _pending_calls(work.conversation):
            if _answer(context, work, state, call) and call.name == _ENDED_BY[state]:
                return
        _close_turn(context, work, state)
        _ask(context, work, state)


def tell(context: RunContext, work: Work, text: str) -> None:
    """Add a message from Miracle. Every call before it must have a result, or the endpoint refuses the request."""
    for call in _pending_calls(work.conversation):
        _add(context, work, ToolResult(call_id=call.id, text="Refused: it came after submit_fix."))
    _add(context, work, Message(text=text))


def begin(context: RunContext, work: Work, earlier: str, tests_exist: bool) -> None:
    """Start the conversation. `earlier` says why the previous candidate failed, if there was one."""
    files = readable_files(context.workspace, context.start)
    briefing = brief(context.task, files, BRIEF_TOKENS)
    warn_of_cut_instructions(files, briefing)
    text = render(
        "prompts/task.md",
        task=excerpt(context.task, TASK_CHARACTERS),
        runner=describe_tests(context),
        brief=briefing,
        existing_patch=context.diff_text(context.base, context.start),
        given=context.diff_text(context.start, work.given or context.start),
        plan=work.plan,
        earlier=earlier,
        lessons=context.recall(None),
        tests_exist=tests_exist,
        guidance=context.guidance(),
    )
    _add(context, work, Message(role="system", text=render("prompts/system.md")))
    _add(context, work, Message(text=text))


def _add(context: RunContext, work: Work, item: Item) -> None:
    work.conversation.append(item)
    context.budget.record(item)


def _close_turn(context: RunContext, work: Work, state: State) -> None:
    """Check the latest reply, and prompt the model if it called no tool or has few requests left."""
    if isinstance(work.conversation[-1], Message):
        return
    reply, results = _latest_turn(work.conversation)
    _check_progress(work, reply, results)
    if reply.stop == "cut_off" or not reply.calls:
        tell(context, work, render("prompts/nudge.md", cut_off=reply.stop == "cut_off", state=state))
    elif context.budget.requests_left == 3 and len(work.conversation) > 20:
        tell(context, work, "Three requests are left. Submit what you have, or give up.")


def _check_progress(work: Work, reply: Reply, results: list[ToolResult]) -> None:
    """Raise `Stuck` if the model is getting nowhere."""
    work.fruitless_replies = work.fruitless_replies + 1 if all(result.failed for result in results) else 0
    latest = [item for item in work.conversation if isinstance(item, Reply)][-MAX_SILENT_REPLIES:]
    if reply.stop == "refused":
        raise Stuck(f"The model declined the task: {one_line(reply.text) or 'it gave no reason.'}")
    if len(latest) == MAX_SILENT_REPLIES and not any(each.calls for each in latest):
        said = f" It last said: {one_line(reply.text)}" if reply.text.strip() else ""
        raise Stuck(f"The model answered {len(latest)} times without calling a tool; choose one that can.{said}")
    if work.fruitless_replies >= MAX_FRUITLESS_REPLIES:
        raise Stuck(f"Every call in the model's last {MAX_FRUITLESS_REPLIES} replies failed or was refused.")


def _ask(context: RunContext, work: Work, state: State) -> None:
    """Add the model's next reply to the conversation, which is shortened first if that pays or is needed."""
    _mask_old_output(work.conversation, context.budget.requests_left)
    context.report("Asking the model")
    work.failed_on = None
    tools = [*map(calls.describe, calls.WORKER_CALLS), *context.toolbox.tools]
    shorter_forms = _compacted_forms(context, work, state)
    while True:
        try:
            work.conversation.append(context.budget.ask(work.conversation, tools))
            return
        except ContextOverflow:
            size = _size(work.conversation)
            shorter, is_cut = next((each for each in shorter_forms if _size(each[0]) < size), (None, False))
            if shorter is None:
                if context.budget.withhold_images():
                    continue
                raise
            context.report("The conversation outgrew the model's context, and was compacted")
            if is_cut:
                work.note_omissions(_did_not_fit("the model"))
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


def _answer(context: RunContext, work: Work, state: State, call: ToolCall) -> bool:
    """Carry out a call, and add its result to the conversation. Return whether it was accepted."""
    submits, (reply, results) = call.name.startswith("submit_"), _latest_turn(work.conversation)
    if reply.was_accepted:
        work.failed_on = None
    if submits and any(result.failed for result in results):
        result = ToolResult(call_id=call.id, text="Refused: an earlier call in this reply failed.", failed=True)
        _add(context, work, result)
        return False
    try:
        text, failed = _execute(context, work, state, call), False
    except (Refusal, PathError) as refusal:
        text, failed = f"Refused: {refusal}", True
        context.report(f"Refused {one_line(call.name, 40)}: {one_line(str(refusal).partition(chr(10))[0], 120)}")
    text = text.encode(errors="replace").decode()
    # Repeated submissions are limited by `budget.attempts` instead.
    repeats = 0 if submits and not failed else _count_repeat(work, call, text)
    warning = "\n[You have had this result before. Do something else, or give up.]" if repeats > 1 else ""
    _add(context, work, ToolResult(call_id=call.id, text=text + warning, failed=failed))
    log.debug("Called %.40s", call.name, extra={"data": {"arguments": call.arguments[:2000], "failed": failed}})
    if repeats >= MAX_REPEATS:
        answer = one_line(text.partition("\n")[0], 160).rstrip(".")
        raise Stuck(f"The model made the same `{call.name}` call {repeats} times, with the same result ({answer}).")
    return not failed


def _count_repeat(work: Work, call: ToolCall, result: str) -> int:
    """Count this call, and return how often it has had this result with the files in the same state."""
    reply, results = _latest_turn(work.conversation)
    earlier = zip(reply.calls, results, strict=False)
    edits = [each.arguments for each, answer in earlier if each.name in _FILE_TOOLS and not answer.failed]
    timeless = re.sub(r"\d+\.\d+ ?m?s\b|0x[0-9a-f]+", "", result)
    signature = short_digest(repr((work.tree, edits, call.name, call.arguments, timeless)))
    work.repeats[signature] = work.repeats.get(signature, 0) + 1
    return work.repeats[signature]


def _latest_turn(conversation: Sequence[Item]) -> tuple[Reply, list[ToolResult]]:
    """The last reply, and the results that its calls have so far."""
    for index, item in reversed(list(enumerate(conversation))):
        if isinstance(item, Reply):
            return item, [later for later in conversation[index:] if isinstance(later, ToolResult)]
    return Reply(), []


def _pending_calls(conversation: Sequence[Item]) -> tuple[ToolCall, ...]:
    reply, results = _latest_turn(conversation)
    return reply.calls[len(results) :]


def _mask_old_output(conversation: list[Item], requests_left: int) -> None:
    """Remove old, long tool output, but only if later requests will save more than rewriting the cache costs."""
    replies = [index for index, item in enumerate(conversation) if isinstance(item, Reply)]
    old = conversation[: replies[-KEPT_REPLIES]] if len(replies) > KEPT_REPLIES else []
    stale = [index for index, item in enumerate(old) if isinstance(item, ToolResult) and len(item.text) > MIN_MASKED]
    removed = sum(len(old[index].text) for index in stale)
    if removed < MIN_BATCH:
        return
    rewritten = _size(conversation[stale[0] :]) - removed
    expected_requests = min(requests_left, len(replies))  # A run that has lasted long is likely to last as long again.
    if removed * expected_requests > rewritten * REWRITE_COST:
        for index in stale:
            conversation[index] = old[index].model_copy(update={"text": MASKED})


def _calls_in(conversation: Sequence[Item]) -> list[ToolCall]:
    return [call for item in conversation if isinstance(item, Reply) for call in item.calls]


def _size(conversation: Sequence[Item]) -> int:
    return sum(len(item.text) for item in conversation) + sum(len(call.arguments) for call in _calls_in(conversation))


def _shorter_tasks(task: str) -> Iterator[str]:
    """Yield the task as it was first given, and then ever less of it. Only a refusal shows how much a model takes."""
    limit = min(len(task), TASK_CHARACTERS)
    yield excerpt(task, limit)
    while (limit := limit * 2 // 3) >= LEAST_TASK_CHARACTERS:
        yield excerpt(task, limit)


def _did_not_fit(reader: str) -> Finding:
    remedy = "Split it, or choose a model with a larger context."
    return shortened(f"The task did not fit the context, so {reader} went on without its middle. {remedy}")


def _compacted_forms(context: RunContext, work: Work, state: State) -> Iterator[tuple[list[Item], bool]]:
    """Yield ever shorter conversations that sum up the work so far, and whether each cuts the task, which goes last."""
    system, latest = work.conversation[0], work.conversation[-1]
    results = [item.text for item in work.conversation if isinstance(item, ToolResult)]
    recent = list(zip(_calls_in(work.conversation), results, strict=False))[-6:]
    lessons, guidance = context.recall(None), context.guidance()
    patch = context.diff_text(context.start, current_tree(context, work))
    whole, *parts = _shorter_tasks(context.task)
    for task, room in ((whole, 8000), *((task, 1500) for task in (whole, *parts))):
        text = render(
            "prompts/compacted.md",
            task=task,
            runner=describe_tests(context),
            plan=work.plan,
            state=state,
            lessons=excerpt(lessons, room // 2),
            guidance=excerpt(guidance, room),
            patch=excerpt(patch, room),
            recent=recent,
            advice=latest.text if recent and isinstance(latest, Message) else "",
            room=room // 8,
        )
        yield [system, Message(text=text)], task != whole


def reflect(context: RunContext, work: Work, tree: Tree, judgement: Judgement, earlier_causes: list[str]) -> str | None:
    """Tell the coder what went wrong, roll back if the reflector says so, and return the cause that it named."""
    evidence = partial(
        render,
        "prompts/attempt.md",
        plan=work.plan,
        patch=context.diff_text(context.base, tree),
        judgement=judgement,
        earlier_causes=earlier_causes,
        lessons=context.recall(judgement),
    )
    reflection = _ask_reflector(context, work, evidence)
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


def _ask_reflector(context: RunContext, work: Work, evidence: Callable[..., str]) -> calls.SubmitReflection | None:
    """Without advice the coder still gets the failures, so an unusable reply is not worth another request."""
    system = Message(role="system", text=render("prompts/reflector.md"))
    context.budget.record(system)
    for cuts, task in enumerate(_shorter_tasks(context.task)):
        message = Message(text=evidence(task=task))
        context.budget.record(message)
        try:
            reply = context.budget.ask([system, message], [calls.describe(calls.SubmitReflection)])
        except ContextOverflow:
            continue
        if cuts:
            work.note_omissions(_did_not_fit("the second opinion"))
        with suppress(Refusal):
            if reply.calls:
                return calls.parse(reply.calls[0], (calls.SubmitReflection,))
        break
    context.report("There is no second opinion, so the model gets only the failures")
    return None
