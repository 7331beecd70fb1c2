"""Noticing that the model goes round in circles."""

import re

from bot.agent.calls import Delete, Edit, Write
from bot.agent.conversation import latest_turn
from bot.agent.work import Stuck, Work
from bot.core.text import one_line, short_digest
from bot.llm.protocol import Reply, ToolCall, ToolResult

MOST_REPEATS = 4
MOST_SILENT_REPLIES = 3
MOST_FRUITLESS_REPLIES = 8
_FILE_TOOLS = (Edit.name, Write.name, Delete.name)


def count_repeat(work: Work, call: ToolCall, result: ToolResult) -> int:
    """How often this call has had this result on the same files: those that the reply began with, and its edits."""
    reply, results = latest_turn(work.conversation)
    earlier = zip(reply.calls, results, strict=False)
    edits = [each.arguments for each, answer in earlier if each.name in _FILE_TOOLS and not answer.failed]
    timeless = re.sub(r"\d+\.\d+ ?m?s\b|0x[0-9a-f]+", "", result.text)
    signature = short_digest(repr((work.tree, edits, call.name, call.arguments, timeless)))
    work.repeats[signature] = work.repeats.get(signature, 0) + 1
    return work.repeats[signature]


def check_repeats(call: ToolCall, result: ToolResult, repeats: int) -> None:
    if repeats >= MOST_REPEATS:
        answer = one_line(result.text.partition("\n")[0], 160).rstrip(".")
        raise Stuck(f"The model made the same `{call.name}` call {repeats} times, with the same result ({answer}).")


def check_progress(work: Work, reply: Reply, results: list[ToolResult]) -> None:
    """Call once for each reply, when all its calls have their results."""
    work.fruitless_replies = work.fruitless_replies + 1 if all(result.failed for result in results) else 0
    latest = [item for item in work.conversation if isinstance(item, Reply)][-MOST_SILENT_REPLIES:]
    if reply.stop == "refused":
        raise Stuck(f"The model declined the task: {one_line(reply.text) or 'it gave no reason.'}")
    if len(latest) == MOST_SILENT_REPLIES and not any(each.calls for each in latest):
        said = f" It last said: {one_line(reply.text)}" if reply.text.strip() else ""
        raise Stuck(f"The model answered {len(latest)} times without calling a tool; choose one that can.{said}")
    if work.fruitless_replies >= MOST_FRUITLESS_REPLIES:
        raise Stuck(f"Every call in the model's last {MOST_FRUITLESS_REPLIES} replies failed or was refused.")
