"""The Chat Completions API's requests and replies."""

from collections.abc import Sequence
from dataclasses import asdict
from uuid import uuid4

from bot.config.settings import ModelSettings
from bot.llm.protocol import Item, Json, Message, Reply, Tool, ToolResult
from bot.llm.wire import sendable, tool_call, usage_of

PATH = "/chat/completions"


def request(conversation: Sequence[Item], tools: Sequence[Tool]) -> Json:
    return {
        "tools": [{"type": "function", "function": asdict(tool)} for tool in tools],
        "messages": [_message(item) for item in conversation],
    }


def options(settings: ModelSettings) -> Json:
    return {"temperature": settings.temperature, "reasoning_effort": settings.effort}


def reply(body: Json) -> Reply:
    choice = body["choices"][0]
    message = {key: value for key, value in choice["message"].items() if value not in (None, [])}
    calls = []
    for entry in message.get("tool_calls", []):
        calls.append(tool_call(entry.get("id") or f"call_{uuid4().hex[:12]}", entry["function"]))
        entry.update(id=calls[-1].id, type="function", function=entry["function"] | sendable(calls[-1]))
    content = message.get("content", "")
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    refused = message.get("refusal") or choice.get("finish_reason") == "content_filter"
    return Reply(
        text=message.get("refusal") or text,
        calls=tuple(calls),
        stop="refused" if refused else "cut_off" if choice.get("finish_reason") == "length" else "done",
        usage=usage_of(body.get("usage")),
        api="chat",
        raw=({"role": "assistant", "content": None} | message,) if calls or text else (),
    )


def _message(item: Item) -> Json:
    if isinstance(item, Message):
        return {"role": item.role, "content": item.text}
    if isinstance(item, ToolResult):
        return {"role": "tool", "tool_call_id": item.call_id, "content": item.text}
    if item.api == "chat" and item.raw:
        return item.raw[0]
    calls = [{"id": call.id, "type": "function", "function": sendable(call)} for call in item.calls]
    return {"role": "assistant", "content": item.text or "(no text)"} | ({"tool_calls": calls} if calls else {})
