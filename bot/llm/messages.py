"""Anthropic's Messages API."""

from collections.abc import Sequence
from typing import Literal

from bot.config.settings import ModelSettings
from bot.core.result import Usage
from bot.llm.apis import CACHE_MARK, NO_TEXT, cache_breakpoints, content_parts, not_blank, parsed_arguments, tool_call
from bot.llm.costs import anthropic_usage, with_counts
from bot.llm.deltas import joined, merge
from bot.llm.failures import BadSample
from bot.llm.protocol import Item, Json, Message, Reply, Tool, ToolCall, ToolResult

_STOPS: dict[str, Literal["cut_off", "refused"]] = {
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "refusal": "refused",
}


class MessagesApi:
    path = "/v1/messages"

    def options(self, name: str, settings: ModelSettings) -> Json:
        return {
            "stream": True,
            "temperature": settings.temperature,
            "thinking": {"type": "adaptive"} if settings.effort else None,
            "output_config": {"effort": settings.effort} if settings.effort else None,
            "cache_control": True,
        }

    def request(self, conversation: Sequence[Item], tools: Sequence[Tool], marks_cache: bool) -> Json:
        marked = cache_breakpoints(conversation) if marks_cache else ()
        system: list[Json] = []
        turns: list[Json] = []
        for index, item in enumerate(conversation):
            blocks = _blocks(item)
            if index in marked:
                blocks[-1]["cache_control"] = CACHE_MARK
            role = "assistant" if isinstance(item, Reply) else "user"
            if isinstance(item, Message) and item.role == "system":
                system += blocks
            elif turns and turns[-1]["role"] == role:  # All results of a reply must be in the one next turn.
                turns[-1]["content"] += blocks
            else:
                turns.append({"role": role, "content": blocks})
        described = [
            {"name": each.name, "description": each.description, "input_schema": each.parameters} for each in tools
        ]
        return {key: value for key, value in {"tools": described, "system": system, "messages": turns}.items() if value}

    def assembly(self) -> "MessagesAssembly":
        return MessagesAssembly()

    def reply(self, body: Json) -> Reply:
        reason = body.get("stop_reason") or ""
        if reason == "schema_enforcement_failed":
            raise BadSample(f"the reply ended with {reason}")
        blocks = body["content"]
        if reason in _STOPS and blocks and blocks[-1]["type"] == "tool_use":
            blocks.pop()  # Its input may parse, and yet be only a part of what the model meant.
        blocks = [block for block in blocks if _can_go_back(block)]
        while blocks and blocks[-1]["type"].endswith("thinking"):
            blocks.pop()  # The API refuses a turn that ends in a thought.
        calls: list[ToolCall] = []
        for block in blocks:
            if block["type"] == "tool_use":
                calls.append(tool_call(block.get("id"), block.get("name"), block.get("input"), calls))
                block.update(_tool_use(calls[-1]))
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        raw = tuple(blocks) if calls or text else ()
        return Reply(text=text, calls=tuple(calls), stop=_STOPS.get(reason, "done"), api="anthropic", raw=raw)

    def usage(self, reported: Json) -> Usage:
        return anthropic_usage(reported)


def _can_go_back(block: Json) -> bool:
    """The API refuses a blank text, though it writes them."""
    return block["type"] != "text" or bool(block["text"].strip())


def _blocks(item: Item) -> list[Json]:
    if isinstance(item, Message):
        return content_parts(item, "text", _image)
    if isinstance(item, ToolResult):
        result = {"type": "tool_result", "tool_use_id": item.call_id, "content": not_blank(item.text)}
        return [result | {"is_error": True} if item.failed else result]
    if item.api == "anthropic" and item.raw:
        return list(item.raw)
    text = item.text.strip() or ("" if item.calls else NO_TEXT)
    return [*([{"type": "text", "text": text}] if text else []), *map(_tool_use, item.calls)]


def _image(media_type: str, data: str) -> Json:
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def _tool_use(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": parsed_arguments(call.arguments) or {}}


class MessagesAssembly:
    def __init__(self) -> None:
        self.usage: Json = {}
        self.has_ended = False
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}

    def add(self, event: Json) -> None:
        kind = event.get("type")
        counts = event.get("usage") or (event.get("message") or {}).get("usage") or {}
        self.usage = with_counts(self.usage, counts)
        if kind == "content_block_start":
            start = event["content_block"]
            self._blocks[event["index"]] = dict(start)
            merge(self._blocks[event["index"]], {key: start.get(key) for key in ("text", "thinking") if start.get(key)})
        elif kind == "content_block_delta":
            delta = event["delta"]
            pieces = {key: delta.get(key) for key in ("text", "thinking", "signature")}
            merge(self._blocks[event["index"]], pieces | {"arguments": delta.get("partial_json")})
        elif kind == "message_delta":
            self._message |= event["delta"]
        elif kind == "message_stop":
            self.has_ended = True

    def body(self, said_done: bool) -> Json | None:
        if not self.has_ended:
            return None
        blocks = joined(list(self._blocks.values()))
        for block in blocks:
            if arguments := block.pop("arguments", ""):
                block["input"] = arguments
        return self._message | {"content": blocks}
