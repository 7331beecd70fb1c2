"""Reading a conversation: its latest turn, when to shorten it, and whether the model is stuck."""

import re
from collections.abc import Sequence

from bot.agent.calls import Delete, Edit, Write
from bot.agent.work import Stuck, Work
from bot.core.text import one_line, short_digest
from bot.llm.protocol import Item, Message, Reply, ToolCall, ToolResult

MASKED = "[Old output removed. Call again if you need it.]"
KEPT_REPLIES = 4
MIN_MASKED = 600  # characters
MIN_BATCH = 60_000  # characters
# Writing a token to the cache costs about 25 times as much as reading it from there.
REWRITE_COST = 25
MAX_REPEATS = 4
MAX_SILENT_REPLIES = 3
MAX_FRUITLESS_REPLIES = 8
_FILE_TOOLS = (Edit.name, Write.name, Delete.name)


def latest_turn(conversation: Sequence[Item]) -> tuple[Reply, list[ToolResult]]:
    """The last reply, and the results that its calls have so far."""
    index = next((i for i in reversed(range(len(conversation))) if isinstance(conversation[i], Reply)), None)
    if index is None:
        return Reply(), []
    reply = conversation[index]
    assert isinstance(reply, Reply)
    return reply, [item for item in conversation[index:] if isinstance(item, ToolResult)]


def pending_calls(conversation: Sequence[Item]) -> tuple[ToolCall, ...]:
    reply, results = latest_turn(conversation)
    return reply.calls[len(results) :]


def mask_old_output(conversation: list[Item], requests_left: int) -> list[Item]:
    """Remove old, long tool output, but only if later requests will save more than rewriting the cache costs."""
    replies = [index for index, item in enumerate(conversation) if isinstance(item, Reply)]
    if len(replies) <= KEPT_REPLIES:
        return conversation
    stale = [
        index
        for index, item in enumerate(conversation[: replies[-KEPT_REPLIES]])
        if isinstance(item, ToolResult) and len(item.text) > MIN_MASKED
    ]
    removed = sum(_size(conversation[index]) for index in stale)
    if removed < MIN_BATCH:
        return conversation
    rewritten = sum(map(_size, conversation[stale[0] :])) - removed
    expected_requests = min(requests_left, len(replies))  # A run that has lasted long is likely to last as long again.
    if removed * expected_requests <= rewritten * REWRITE_COST:
        return conversation
    return [
        item.model_copy(update={"text": MASKED}) if index in stale else item for index, item in enumerate(conversation)
    ]


def recent_turns(conversation: Sequence[Item], count: int) -> list[tuple[ToolCall, str]]:
    """The last calls, each with its result."""
    calls = [call for item in conversation if isinstance(item, Reply) for call in item.calls]
    results = [item.text for item in conversation if isinstance(item, ToolResult)]
    return list(zip(calls, results, strict=False))[-count:]


def total_size(conversation: Sequence[Item]) -> int:
    return sum(map(_size, conversation))


def _size(item: Item) -> int:
    if isinstance(item, Message | ToolResult):
        return len(item.text)
    return len(item.text) + sum(len(call.arguments) for call in item.calls)


def count_repeat(work: Work, call: ToolCall, result: ToolResult) -> int:
    """Count this call, and return how often it has had this result with the files in the same state."""
    reply, results = latest_turn(work.conversation)
    earlier = zip(reply.calls, results, strict=False)
    edits = [each.arguments for each, answer in earlier if each.name in _FILE_TOOLS and not answer.failed]
    timeless = re.sub(r"\d+\.\d+ ?m?s\b|0x[0-9a-f]+", "", result.text)
    signature = short_digest(repr((work.tree, edits, call.name, call.arguments, timeless)))
    work.repeats[signature] = work.repeats.get(signature, 0) + 1
    return work.repeats[signature]


def check_repeats(call: ToolCall, result: ToolResult, repeats: int) -> None:
    if repeats >= MAX_REPEATS:
        answer = one_line(result.text.partition("\n")[0], 160).rstrip(".")
        raise Stuck(f"The model made the same `{call.name}` call {repeats} times, with the same result ({answer}).")


def check_progress(work: Work, reply: Reply, results: list[ToolResult]) -> None:
    """Raise `Stuck` if the model is getting nowhere. Call this once for each reply, after its last result."""
    work.fruitless_replies = work.fruitless_replies + 1 if all(result.failed for result in results) else 0
    latest = [item for item in work.conversation if isinstance(item, Reply)][-MAX_SILENT_REPLIES:]
    if reply.stop == "refused":
        raise Stuck(f"The model declined the task: {one_line(reply.text) or 'it gave no reason.'}")
    if len(latest) == MAX_SILENT_REPLIES and not any(each.calls for each in latest):
        said = f" It last said: {one_line(reply.text)}" if reply.text.strip() else ""
        raise Stuck(f"The model answered {len(latest)} times without calling a tool; choose one that can.{said}")
    if work.fruitless_replies >= MAX_FRUITLESS_REPLIES:
        raise Stuck(f"Every call in the model's last {MAX_FRUITLESS_REPLIES} replies failed or was refused.")
