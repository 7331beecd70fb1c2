"""Chat Completions, as OpenAI and the many servers that imitate it speak it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from bot.config.settings import ModelSettings
from bot.core.result import Usage
from bot.llm.apis import (
    CACHE_MARK,
    NO_TEXT,
    cache_breakpoints,
    content_parts,
    not_blank,
    parsed_arguments,
    replayable,
    tool_call,
)
from bot.llm.costs import openai_usage, with_counts
from bot.llm.deltas import joined, merge
from bot.llm.failures import BadSample
from bot.llm.protocol import Item, Json, Message, Reply, Tool, ToolCall, ToolResult

# Mistral refuses a user's message straight after a tool's, and many chat templates refuse two in a row.
_BRIDGE = {"role": "assistant", "content": "Noted."}
_FAILED_ENDINGS = ("error", "abort", "malformed_function_call", "insufficient_system_resource")


class ChatApi:
    path = "/chat/completions"

    def options(self, name: str, settings: ModelSettings) -> Json:
        return {
            "stream": True,
            "stream_options": {"include_usage": True},
            "temperature": settings.temperature,
            "reasoning_effort": settings.effort,
            "cache_control": "anthropic/" in name.lower() or None,  # OpenRouter's name for Claude.
        }

    def request(self, conversation: Sequence[Item], tools: Sequence[Tool], marks_cache: bool) -> Json:
        marked = cache_breakpoints(conversation) if marks_cache else ()
        messages: list[Json] = []
        for index, item in enumerate(conversation):
            message = _assistant(item) if isinstance(item, Reply) else _told(item, as_parts=marks_cache)
            if index in marked:
                texts = [part for part in message["content"] if part["type"] == "text"]
                texts[-1]["cache_control"] = CACHE_MARK
            if message["role"] == "user" and messages and messages[-1]["role"] in ("tool", "user"):
                messages.append(_BRIDGE)
            messages.append(message)
        has_reasoned = False  # From then on, DeepSeek and Kimi want the field in each of the assistant's messages.
        for index, message in enumerate(messages):
            has_reasoned |= "reasoning_content" in message
            if has_reasoned and message["role"] == "assistant" and "reasoning_content" not in message:
                messages[index] = message | {"reasoning_content": NO_TEXT}
        return {"tools": [{"type": "function", "function": asdict(tool)} for tool in tools], "messages": messages}

    def assembly(self) -> "ChatAssembly":
        return ChatAssembly()

    def reply(self, body: Json) -> Reply:
        choice = body["choices"][0]
        ending = str(choice.get("finish_reason")).lower()
        if ending.endswith(_FAILED_ENDINGS):
            raise BadSample(f"the reply ended with {choice.get('native_finish_reason') or ending}")
        message = {key: value for key, value in choice["message"].items() if value not in (None, [])}
        calls: list[ToolCall] = []
        for entry in message.get("tool_calls", []):
            function = entry["function"]
            calls.append(tool_call(entry.get("id"), function.get("name"), function.get("arguments"), calls))
            entry.update(id=calls[-1].id, type="function", function=function | replayable(calls[-1]))
        content = message.get("content", "")
        text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        refused = message.get("refusal") or ending == "content_filter"
        return Reply(
            text=message.get("refusal") or text,
            calls=tuple(calls),
            stop="refused" if refused else "cut_off" if ending in ("length", "model_length") else "done",
            api="chat",
            raw=(message | {"role": "assistant", "content": content or None},) if calls or text else (),
        )

    def usage(self, reported: Json) -> Usage:
        return openai_usage(reported)


def _told(item: Message | ToolResult, as_parts: bool) -> Json:
    """Plain text where it will do, since some servers take nothing else. Only a part can carry a cache mark."""
    if isinstance(item, ToolResult):
        content = [{"type": "text", "text": not_blank(item.text)}] if as_parts else item.text
        return {"role": "tool", "tool_call_id": item.call_id, "content": content}
    parts = content_parts(
        item, "text", lambda kind, data: {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}
    )
    return {"role": item.role, "content": parts if as_parts or item.images else item.text}


def _assistant(reply: Reply) -> Json:
    if reply.api == "chat" and reply.raw:
        return reply.raw[0]
    calls = [{"id": call.id, "type": "function", "function": replayable(call)} for call in reply.calls]
    return {"role": "assistant", "content": reply.text or NO_TEXT} | ({"tool_calls": calls} if calls else {})


@dataclass
class _Call:
    index: Any
    id: Any = None
    fields: Json = field(default_factory=lambda: {"function": {}})

    @property
    def arguments(self) -> Any:
        return joined(self.fields["function"].get("arguments", ""))

    @property
    def is_complete(self) -> bool:
        return isinstance(self.arguments, dict) or parsed_arguments(self.arguments) is not None

    def add(self, delta: Json) -> None:
        self.id = self.id or delta.get("id")
        if self._is_restated_by(delta):
            del self.fields["function"]["arguments"]
        merge(self.fields, {key: value for key, value in delta.items() if key not in ("index", "id")})

    def _is_restated_by(self, delta: Json) -> bool:
        """Some servers open with `{}` for the arguments, and some send them all once more at the end."""
        piece = (delta.get("function") or {}).get("arguments")
        if not (isinstance(piece, str) and piece.startswith("{") and isinstance(self.arguments, str)):
            return False
        own = parsed_arguments(self.arguments)
        return own is not None and own in ({}, parsed_arguments(piece))

    def is_followed_by(self, delta: Json) -> bool:
        """Whether the delta starts another call. Some servers number all calls 0, and some repeat the name."""
        function, own_name = delta.get("function") or {}, self.fields["function"].get("name")
        if not (function.get("name") and own_name):
            return False
        if delta.get("id") and self.id and delta["id"] != self.id:
            return True
        if function["name"] != own_name:
            return bool(self.arguments) or delta.get("index") is None
        is_repeat = delta.get("id") and self._is_restated_by(delta)
        return bool(function.get("arguments")) and self.is_complete and not is_repeat


class ChatAssembly:
    def __init__(self) -> None:
        self.usage: Json = {}
        self.has_ended = False  # Never: the usage follows the reason for finishing.
        self._message: Json = {}
        self._calls: list[_Call] = []
        self._ending: Json = {}

    def add(self, event: Json) -> None:
        for holder in (event, event.get("x_groq"), *(event.get("choices") or [])[:1]):  # Kimi uses the choice.
            self.usage = with_counts(self.usage, (holder or {}).get("usage") or {})
        for choice in (event.get("choices") or [])[:1]:
            # Some gateways send the whole message as one event.
            is_whole = "delta" not in choice and not (self._message or self._calls)
            delta = dict(choice.get("message" if is_whole else "delta") or {})
            for entry in delta.pop("tool_calls", None) or []:
                self._call_for(entry).add(entry)
            merge(self._message, delta)
            if choice.get("finish_reason"):
                self._ending = choice

    def body(self, said_done: bool) -> Json | None:
        # Two of three signs will do. Some servers leave one out, and a gateway may add `[DONE]` to a broken stream.
        has_content = bool(self._calls or joined(self._message.get("content")))
        looks_whole = has_content and all(call.is_complete for call in self._calls)
        if sum((bool(self._ending), said_done or bool(self._ending and self.usage), looks_whole)) < 2:
            return None
        calls = [{"id": call.id, **call.fields} for call in self._calls]
        return {"choices": [self._ending | {"message": joined(self._message | {"tool_calls": calls})}]}

    def _call_for(self, delta: Json) -> _Call:
        index, call_id = delta.get("index"), delta.get("id")
        candidates = [call for call in self._calls if index in (None, call.index)]
        if not candidates and not (delta.get("function") or {}).get("name"):
            candidates = [call for call in self._calls if not call_id or call.id == call_id]
        candidates = [call for call in candidates if call_id and call.id == call_id] or candidates
        if candidates and not candidates[-1].is_followed_by(delta):
            return candidates[-1]
        self._calls.append(_Call(index))
        return self._calls[-1]
