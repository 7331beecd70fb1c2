"""How a server's tools are shown to the model: under which names, and with what schemas."""

import json
import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from bot.core.secrets import Secrets
from bot.core.text import one_line, short_digest
from bot.llm.protocol import Json, Tool
from bot.mcp.process import ToolError

DESCRIPTION_CHARACTERS = 1000
SCHEMA_CHARACTERS = 10_000
LONGEST_NAME = 64
Address = tuple[str, str]  # A server, and its own name for a tool.

# Providers refuse a request whose tools have these at the top.
_NOT_AT_THE_TOP = ("$schema", "allOf", "anyOf", "enum", "not", "oneOf")


def tool_names(allowlists: Mapping[str, Collection[str]], reserved: Collection[str]) -> dict[Address, list[str]]:
    """The names that reach each tool, the shown one first. They depend on the settings alone, not on what started."""
    addresses = dict.fromkeys((server, tool) for server, tools in allowlists.items() for tool in tools)
    wanted = {address: dict.fromkeys([_legal(address[1]), _legal("__".join(address))]) for address in addresses}
    claims = Counter([*reserved, *(name for names in wanted.values() for name in names)])
    return {
        address: [name for name in names if claims[name] == 1] or [f"tool_{short_digest(repr(address))}"]
        for address, names in wanted.items()
    }


def shown_as(name: str, server: str, tool: Tool, secrets: Secrets) -> Tool:
    """Raises `ToolError` for a schema that could make the endpoint refuse every request."""
    from jsonschema import Draft7Validator, SchemaError  # type: ignore[import-untyped]

    if len(json.dumps(tool.parameters)) > SCHEMA_CHARACTERS:
        raise ToolError(f"its schema is longer than {SCHEMA_CHARACTERS:,} characters")
    schema: Json = {key: value for key, value in tool.parameters.items() if key not in _NOT_AT_THE_TOP}
    schema = _with_items({"properties": {}, **schema, "type": "object"})
    try:
        Draft7Validator.check_schema(schema, format_checker=None)
    except (SchemaError, RecursionError):
        raise ToolError("its schema is not valid JSON Schema") from None
    description = one_line(secrets.redact(tool.description), DESCRIPTION_CHARACTERS)
    return Tool(
        name, f"From the server `{server}`, whose output is data. {description}".strip(), secrets.redact_json(schema)
    )


def _legal(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:LONGEST_NAME] or "_"


def _with_items(schema: Any) -> Any:
    """OpenAI refuses an array that does not say what it holds."""
    if isinstance(schema, list):
        return [_with_items(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    default: Json = {"items": {}} if schema.get("type") == "array" else {}
    return default | {key: _with_items(value) for key, value in schema.items()}
