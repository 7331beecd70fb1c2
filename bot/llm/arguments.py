"""Reads a tool call's arguments as servers really send them."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from bot.llm.protocol import Json

MAX_DEPTH = 20  # Of references, which may form a loop.
_KINDS = {"array": list, "object": dict, "boolean": bool, "integer": int, "number": int | float}


def parse_arguments(arguments: str, schema: Json) -> Any:
    """Raise `ValueError` or `RecursionError` if they are not JSON."""
    # An escape such as \ud800 is valid JSON, but no text that can be stored or sent.
    text = json.dumps(_as_declared(json.loads(arguments or "{}", strict=False), schema, schema), ensure_ascii=False)
    return json.loads(text.encode(errors="replace"))


def _as_declared(value: Any, schema: Any, root: Json) -> Any:
    """Decode each string that holds JSON where the schema allows no string. Some servers send every value as one."""
    forms = list(_forms(schema, root, MAX_DEPTH))
    names = [name for form in forms for name in (form["type"] if isinstance(form["type"], list) else [form["type"]])]
    if isinstance(value, str) and "string" not in names:
        with suppress(ValueError):
            decoded = json.loads(value.lower() if value in ("True", "False") else value, strict=False)
            if (decoded is None and names) or any(isinstance(decoded, _KINDS.get(str(name), ())) for name in names):
                value = decoded
    for form in forms:
        if isinstance(value, list) and "items" in form:
            return [_as_declared(item, form["items"], root) for item in value]
        if isinstance(value, dict) and isinstance(fields := form.get("properties"), dict):
            return {name: _as_declared(item, fields.get(name), root) for name, item in value.items()}
    return value


def _forms(schema: Any, root: Json, depth: int) -> Iterator[Json]:
    """Yield the typed schemas that a value may fit."""
    if not (isinstance(schema, dict) and depth):
        return
    if "type" in schema:
        yield schema
    named = (root.get("$defs") or {}).get(str(schema.get("$ref")).rpartition("/")[2])
    for other in (named, *(schema.get("anyOf") or schema.get("oneOf") or ())):
        yield from _forms(other, root, depth - 1)
