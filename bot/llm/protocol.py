"""The `Model` protocol, and the items of a conversation, which are the same for every endpoint."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol

from pydantic import BaseModel, Field

from bot.core.errors import MiracleError
from bot.core.result import Usage
from bot.core.task import Image

Json = dict[str, Any]


class Message(BaseModel, frozen=True):
    type: Literal["message"] = "message"
    role: Literal["system", "user"] = "user"
    text: str
    images: tuple[Image, ...] = Field(default=(), exclude=True)  # Added for one request, and never stored.


class ToolCall(BaseModel, frozen=True):
    id: str
    name: str
    arguments: str  # As the model wrote them, so perhaps not valid JSON.


class Reply(BaseModel, frozen=True):
    type: Literal["reply"] = "reply"
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: Literal["done", "cut_off", "refused"] = "done"
    usage: Usage = Usage(requests=1)
    model: str = ""
    api: str = ""
    raw: tuple[Json, ...] = ()  # Sent back whole, since providers keep reasoning and signatures in it.
    was_accepted: bool = False  # In a replay: the recorded run refused none of its calls, so it is not held back.


class ToolResult(BaseModel, frozen=True):
    type: Literal["result"] = "result"
    call_id: str
    text: str
    failed: bool = False  # A refusal or a failed edit.


Item = Annotated[Message | Reply | ToolResult, Field(discriminator="type")]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Json


class ModelError(MiracleError):
    """A request got no reply. `usage` is what its failed tries cost all the same."""

    def __init__(self, message: str, usage: Usage) -> None:
        super().__init__(message)
        self.usage = usage


class ContextOverflow(ModelError):
    """The conversation is longer than the model takes."""


class ImagesRefused(ModelError):
    """The endpoint refused a request, perhaps because it had images."""


class Model(Protocol):
    def reply(self, name: str, conversation: Sequence[Item], tools: Sequence[Tool], seconds: float) -> Reply:
        """Return the next reply of the model `name` within `seconds`, or raise `MiracleError`."""
