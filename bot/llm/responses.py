"""OpenAI's Responses API."""

from collections.abc import Sequence
from dataclasses import asdict

from bot.config.settings import ModelSettings
from bot.core.result import Usage
from bot.llm.apis import content_parts, replayable, tool_call
from bot.llm.costs import openai_usage
from bot.llm.failures import BadSample
from bot.llm.protocol import Item, Json, Message, Reply, Tool, ToolCall, ToolResult


class ResponsesApi:
    path = "/responses"

    def options(self, name: str, settings: ModelSettings) -> Json:
        return {
            "stream": True,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "temperature": settings.temperature,
            "reasoning": {"effort": settings.effort} if settings.effort else None,
        }

    def request(self, conversation: Sequence[Item], tools: Sequence[Tool], marks_cache: bool) -> Json:
        return {
            # Strict mode would make the optional arguments required.
            "tools": [{"type": "function", **asdict(tool), "strict": False} for tool in tools],
            "input": [entry for item in conversation for entry in _entries(item)],
        }

    def assembly(self) -> "ResponsesAssembly":
        return ResponsesAssembly()

    def reply(self, body: Json) -> Reply:
        if body.get("status") in ("failed", "cancelled", "in_progress", "queued"):
            raise BadSample(f"the response's status is {body['status']}")
        output = body["output"]
        calls: list[ToolCall] = []
        for entry in output:
            if entry["type"] == "function_call":
                calls.append(tool_call(entry.get("call_id"), entry.get("name"), entry.get("arguments"), calls))
                entry.update(replayable(calls[-1]), call_id=calls[-1].id)
        while output and output[-1]["type"] == "reasoning":
            output.pop()  # The API refuses a reasoning item that no message or call follows.
        parts = [part for entry in output if entry["type"] == "message" for part in entry["content"]]
        filtered = (body.get("incomplete_details") or {}).get("reason") == "content_filter"
        refused = filtered or any(part.get("type") == "refusal" for part in parts)
        return Reply(
            text="".join(part.get("text") or part.get("refusal") or "" for part in parts),
            calls=tuple(calls),
            stop="refused" if refused else "cut_off" if body.get("status") == "incomplete" else "done",
            api="responses",
            raw=tuple(output),
        )

    def usage(self, reported: Json) -> Usage:
        return openai_usage(reported)


def _entries(item: Item) -> list[Json]:
    if isinstance(item, Message):
        parts = content_parts(item, "input_text", _image)
        # The `instructions` field is not cached, so the system prompt goes first in the input.
        role = "developer" if item.role == "system" else "user"
        return [{"role": role, "content": parts if item.images else item.text}]
    if isinstance(item, ToolResult):
        return [{"type": "function_call_output", "call_id": item.call_id, "output": item.text}]
    if item.api == "responses":
        return list(item.raw)
    text = [{"role": "assistant", "content": item.text}] if item.text else []
    return [*text, *({"type": "function_call", "call_id": call.id, **replayable(call)} for call in item.calls)]


def _image(media_type: str, data: str) -> Json:
    return {"type": "input_image", "image_url": f"data:{media_type};base64,{data}", "detail": "auto"}


class ResponsesAssembly:
    """Deltas are not needed: each item comes whole when it is done, and again in the last event."""

    def __init__(self) -> None:
        self.usage: Json = {}
        self.has_ended = False
        self._response: Json = {}
        self._items: list[Json] = []

    def add(self, event: Json) -> None:
        kind = event.get("type")
        self.usage = (event.get("response") or {}).get("usage") or self.usage
        if kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._response = {"status": kind.removeprefix("response.")} | event["response"]
            self.has_ended = True

    def body(self, said_done: bool) -> Json | None:
        if not self.has_ended:
            return None
        # Some servers leave the items, or fields of theirs, out of the last event.
        done = {item.get("id"): item for item in self._items if item.get("id")}
        output = [
            done.get(item.get("id"), {}) | {key: value for key, value in item.items() if value is not None}
            for item in self._response.get("output") or self._items
        ]
        return self._response | {"output": output}
