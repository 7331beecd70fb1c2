"""Turns a conversation into a request for each of the two APIs, and their answers into a `Reply`.

Answers are handled as plain dicts: the SDK does not validate them, and a provider's own fields must go back to it.
"""

import json
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import asdict
from uuid import uuid4

from bot.config.settings import ModelSettings
from bot.core.result import Usage
from bot.llm.protocol import Item, Json, Message, Reply, Tool, ToolCall, ToolResult


class ChatApi:
    def request(self, conversation: Sequence[Item], tools: Sequence[Tool]) -> Json:
        return {
            "tools": [{"type": "function", "function": asdict(tool)} for tool in tools],
            "messages": [self._message(item) for item in conversation],
        }

    def options(self, settings: ModelSettings) -> Json:
        return {"temperature": settings.temperature, "reasoning_effort": settings.effort}

    def reply(self, body: Json) -> Reply:
        choice = body["choices"][0]
        message = {key: value for key, value in choice["message"].items() if value not in (None, [])}
        calls = []
        for entry in message.get("tool_calls", []):
            calls.append(_tool_call(entry.get("id") or f"call_{uuid4().hex[:12]}", entry["function"]))
            entry.update(id=calls[-1].id, type="function", function=entry["function"] | _replayable(calls[-1]))
        content = message.get("content", "")
        text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        refused = message.get("refusal") or choice.get("finish_reason") == "content_filter"
        return Reply(
            text=message.get("refusal") or text,
            calls=tuple(calls),
            stop="refused" if refused else "cut_off" if choice.get("finish_reason") == "length" else "done",
            usage=_usage(body.get("usage")),
            api="chat",
            raw=({"role": "assistant", "content": None} | message,) if calls or text else (),
        )

    def _message(self, item: Item) -> Json:
        if isinstance(item, Message):
            content = _content(item, "text", lambda url: {"type": "image_url", "image_url": {"url": url}})
            return {"role": item.role, "content": content}
        if isinstance(item, ToolResult):
            return {"role": "tool", "tool_call_id": item.call_id, "content": item.text}
        if item.api == "chat" and item.raw:
            return item.raw[0]
        calls = [{"id": call.id, "type": "function", "function": _replayable(call)} for call in item.calls]
        return {"role": "assistant", "content": item.text or "(no text)"} | ({"tool_calls": calls} if calls else {})


class ResponsesApi:
    def request(self, conversation: Sequence[Item], tools: Sequence[Tool]) -> Json:
        return {
            # Strict mode would make the optional arguments required.
            "tools": [{"type": "function", **asdict(tool), "strict": False} for tool in tools],
            "input": [entry for item in conversation for entry in self._entries(item)],
        }

    def options(self, settings: ModelSettings) -> Json:
        return {
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "temperature": settings.temperature,
            "reasoning": {"effort": settings.effort} if settings.effort else None,
        }

    def reply(self, body: Json) -> Reply:
        if body.get("error") or body.get("status") == "failed":
            raise ValueError("the response failed")
        output = body["output"]
        calls = []
        for entry in output:
            if entry["type"] == "function_call":
                calls.append(_tool_call(entry["call_id"], entry))
                entry.update(_replayable(calls[-1]))
        while output and output[-1]["type"] == "reasoning":
            output.pop()  # The API refuses a reasoning item that no message or call follows.
        parts = [part for entry in output if entry["type"] == "message" for part in entry["content"]]
        filtered = (body.get("incomplete_details") or {}).get("reason") == "content_filter"
        refused = filtered or any(part.get("type") == "refusal" for part in parts)
        return Reply(
            text="".join(part.get("text") or part.get("refusal") or "" for part in parts),
            calls=tuple(calls),
            stop="refused" if refused else "cut_off" if body.get("status") == "incomplete" else "done",
            usage=_usage(body.get("usage")),
            api="responses",
            raw=tuple(output),
        )

    def _entries(self, item: Item) -> list[Json]:
        if isinstance(item, Message):
            content = _content(
                item, "input_text", lambda url: {"type": "input_image", "image_url": url, "detail": "auto"}
            )
            # The `instructions` field is not cached, so the system prompt goes first in the input.
            return [{"role": "developer" if item.role == "system" else "user", "content": content}]
        if isinstance(item, ToolResult):
            return [{"type": "function_call_output", "call_id": item.call_id, "output": item.text}]
        if item.api == "responses":
            return list(item.raw)
        text = [{"role": "assistant", "content": item.text}] if item.text else []
        return [*text, *({"type": "function_call", "call_id": call.id, **_replayable(call)} for call in item.calls)]


def _content(message: Message, text_type: str, image_part: Callable[[str], Json]) -> str | list[Json]:
    """Plain text if there is no image, since some servers take nothing else."""
    parts: list[Json] = [{"type": text_type, "text": message.text}]
    for image in message.images:
        parts.append({"type": text_type, "text": f"The image at {image.name}:"})
        parts.append(image_part(f"data:{image.media_type};base64,{b64encode(image.content).decode()}"))
    return parts if message.images else message.text


def _usage(reported: Json | None) -> Usage:
    """The two APIs have different names for the same counts."""
    counts = reported or {}
    details = counts.get("input_tokens_details") or counts.get("prompt_tokens_details") or {}
    return Usage(
        requests=1,
        input_tokens=counts.get("input_tokens") or counts.get("prompt_tokens") or 0,
        cached_tokens=details.get("cached_tokens") or 0,
        cache_write_tokens=details.get("cache_write_tokens") or 0,
        output_tokens=counts.get("output_tokens") or counts.get("completion_tokens") or 0,
    )


def _tool_call(call_id: str, function: Json) -> ToolCall:
    arguments = function.get("arguments") or "{}"
    as_text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(id=call_id, name=function.get("name") or "unnamed", arguments=as_text)


def _replayable(call: ToolCall) -> Json:
    """Return a call as it is sent back. Invalid arguments become `{}`, or some servers refuse the whole request."""
    try:
        parsed = json.loads(call.arguments)
    except (ValueError, RecursionError):
        parsed = None
    return {"name": call.name, "arguments": call.arguments if isinstance(parsed, dict) else "{}"}
