"""What the three APIs share. Each turns a conversation into a request, and an answer into a `Reply`.

Answers are handled as plain dicts: nothing validates them, and a provider's own fields must go back to it.
"""

import json
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol
from uuid import uuid4

from bot.config.settings import ModelSettings
from bot.core.result import Usage
from bot.llm.protocol import Item, Json, Message, Reply, Tool, ToolCall, ToolResult

CACHE_MARK = {"type": "ephemeral"}
NO_TEXT = "(no text)"  # Strict servers refuse an empty message.


class Assembly(Protocol):
    """Builds, from a stream's events, the body that a plain answer would have had."""

    usage: Json  # As reported so far.
    has_ended: bool  # The last event has come.

    def add(self, event: Json) -> None: ...

    def body(self, said_done: bool) -> Json | None:
        """Return None if the reply is incomplete. `said_done` is whether the stream ended with `[DONE]`."""


class ModelApi(Protocol):
    path: str

    def options(self, name: str, settings: ModelSettings) -> Json:
        """The parameters that a request can do without. `cache_control` stands for the marks in the messages."""

    def request(self, conversation: Sequence[Item], tools: Sequence[Tool], marks_cache: bool) -> Json: ...

    def assembly(self) -> Assembly: ...

    def reply(self, body: Json) -> Reply: ...

    def usage(self, reported: Json) -> Usage: ...


def cache_breakpoints(conversation: Sequence[Item]) -> set[int]:
    """Return the indexes of the items to mark, four at most: the system prompt, the task, and the last two ends.

    Anthropic looks only 20 blocks back from a mark, which one reply with many calls exceeds. So the end of the
    previous request is marked too.
    """
    previous_ends = [index - 1 for index, item in enumerate(conversation) if isinstance(item, Reply)]
    wanted = {0, 1, *previous_ends[-1:], len(conversation) - 1}
    return {index for index, item in enumerate(conversation) if index in wanted and not isinstance(item, Reply)}


def not_blank(text: str) -> str:
    return text if text.strip() else NO_TEXT


def with_plain_ids(conversation: Sequence[Item], api: str) -> Iterator[Item]:
    """Renumber the calls that came through another API, whose ids may repeat or have a shape that this one refuses."""
    ids: dict[str, str] = {}
    for index, item in enumerate(conversation):
        if isinstance(item, Reply):
            ids = {call.id: f"c{index:04}{n:04}" for n, call in enumerate(item.calls) if item.api != api}
            calls = tuple(call.model_copy(update={"id": ids.get(call.id, call.id)}) for call in item.calls)
            yield item.model_copy(update={"calls": calls})
        elif isinstance(item, ToolResult):
            yield item.model_copy(update={"call_id": ids.get(item.call_id, item.call_id)})
        else:
            yield item


def content_parts(message: Message, text_type: str, image_part: Callable[[str, str], Json]) -> list[Json]:
    """`image_part` is given the media type and the image in base64."""
    parts: list[Json] = [{"type": text_type, "text": not_blank(message.text)}]
    for image in message.images:
        parts.append({"type": text_type, "text": f"The image at {image.name}:"})
        parts.append(image_part(image.media_type, b64encode(image.content).decode()))
    return parts


def tool_call(call_id: Any, name: Any, arguments: Any, earlier: Sequence[ToolCall]) -> ToolCall:
    """A missing or repeated id is replaced, by one of the only shape that Mistral takes."""
    is_usable = isinstance(call_id, str) and call_id and all(call.id != call_id for call in earlier)
    as_text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return ToolCall(id=call_id if is_usable else uuid4().hex[:9], name=name or "unnamed", arguments=as_text or "{}")


def parsed_arguments(arguments: str) -> Json | None:
    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def replayable(call: ToolCall) -> Json:
    """Return a call as it is sent back. Invalid arguments become `{}`, or some servers refuse the whole request."""
    return {"name": call.name, "arguments": "{}" if parsed_arguments(call.arguments) is None else call.arguments}
