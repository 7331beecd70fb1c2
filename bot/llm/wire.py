"""What the two APIs have in common."""

import json
from typing import Any

from pydantic import AliasChoices, BaseModel, Field

from bot.core.result import Usage
from bot.llm.protocol import Json, ToolCall


class _Details(BaseModel):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class TokenCounts(BaseModel):
    sent: int | None = Field(None, validation_alias=AliasChoices("input_tokens", "prompt_tokens"))
    written: int | None = Field(None, validation_alias=AliasChoices("output_tokens", "completion_tokens"))
    details: _Details | None = Field(
        None, validation_alias=AliasChoices("input_tokens_details", "prompt_tokens_details")
    )


def usage_of(reported: Json | None) -> Usage:
    counts = TokenCounts.model_validate(reported or {})
    details = counts.details or _Details()
    return Usage(
        requests=1,
        input_tokens=counts.sent or 0,
        cached_tokens=details.cached_tokens or 0,
        cache_write_tokens=details.cache_write_tokens or 0,
        output_tokens=counts.written or 0,
    )


def tool_call(call_id: str, function: Json) -> ToolCall:
    arguments = function.get("arguments") or "{}"
    as_text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(id=call_id, name=function.get("name") or "unnamed", arguments=as_text)


def sendable(call: ToolCall) -> Json:
    """Some servers parse the arguments of earlier calls, and refuse the whole request if they cannot."""
    try:
        parsed: Any = json.loads(call.arguments)
    except (ValueError, RecursionError):
        parsed = None
    return {"name": call.name, "arguments": call.arguments if isinstance(parsed, dict) else "{}"}
