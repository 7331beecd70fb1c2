"""The Responses API's requests and replies."""

from collections.abc import Sequence
from dataclasses import asdict

from bot.config.settings import ModelSettings
from bot.llm.protocol import Item, Json, Message, Reply, Tool, ToolResult
from bot.llm.wire import sendable, tool_call, usage_of

PATH = "/responses"


def request(conversation: Sequence[Item], tools: Sequence[Tool]) -> Json:
    return {
        # Strict mode would make the optional arguments required.
        "tools": [{"type": "function", **asdict(tool), "strict": False} for tool in tools],
        "input": [entry for item in conversation for entry in _entries(item)],
    }


def options(settings: ModelSettings) -> Json:
    return {
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "temperature": settings.temperature,
        "reasoning": {"effort": settings.effort} if settings.effort else None,
    }


def reply(body: Json) -> Reply:
    if body.get("error") or body.get("status") == "failed":
        raise ValueError("the response failed")
    output = body["output"]
    calls = []
    for entry in output:
        if entry["type"] == "function_call":
            calls.append(tool_call(entry["call_id"], entry))
            entry.update(sendable(calls[-1]))
    while output and output[-1]["type"] == "reasoning":
        output.pop()  # Reasoning that led to nothing is refused when it is sent back.
    parts = [part for entry in output if entry["type"] == "message" for part in entry["content"]]
    filtered = (body.get("incomplete_details") or {}).get("reason") == "content_filter"
    refused = filtered or any(part.get("type") == "refusal" for part in parts)
    return Reply(
        text="".join(part.get("text") or part.get("refusal") or "" for part in parts),
        calls=tuple(calls),
        stop="refused" if refused else "cut_off" if body.get("status") == "incomplete" else "done",
        usage=usage_of(body.get("usage")),
        api="responses",
        raw=tuple(output),
    )


def _entries(item: Item) -> list[Json]:
    if isinstance(item, Message):
        # The `instructions` field is not cached, so the system prompt goes first in the input.
        return [{"role": "developer" if item.role == "system" else "user", "content": item.text}]
    if isinstance(item, ToolResult):
        return [{"type": "function_call_output", "call_id": item.call_id, "output": item.text}]
    if item.api == "responses":
        return list(item.raw)
    text = [{"role": "assistant", "content": item.text}] if item.text else []
    return [*text, *({"type": "function_call", "call_id": call.id, **sendable(call)} for call in item.calls)]
