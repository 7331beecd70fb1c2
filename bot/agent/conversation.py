"""Reading a conversation, and the rare times when it is worth shortening."""

from collections.abc import Sequence

from bot.llm.protocol import Item, Message, Reply, ToolCall, ToolResult

MASKED = "[Old output removed. Call again if you need it.]"
KEPT_REPLIES = 4
SMALLEST_MASKED = 600  # characters
SMALLEST_BATCH = 60_000  # characters
# Writing a token to the cache costs about 25 times as much as reading it from there.
REWRITE_COST = 25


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


def masked_if_it_pays(conversation: list[Item], requests_left: int) -> list[Item]:
    """Without its old, long tool output, if the requests still to come will save more than a new cache costs."""
    replies = [index for index, item in enumerate(conversation) if isinstance(item, Reply)]
    if len(replies) <= KEPT_REPLIES:
        return conversation
    stale = [
        index
        for index, item in enumerate(conversation[: replies[-KEPT_REPLIES]])
        if isinstance(item, ToolResult) and len(item.text) > SMALLEST_MASKED
    ]
    removed = sum(_size(conversation[index]) for index in stale)
    if removed < SMALLEST_BATCH:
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
