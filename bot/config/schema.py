"""The JSON Schema of the settings, for editors. `make schema` writes it to docs/settings.schema.json.

Pydantic's own schema is too strict: the settings file also accepts short forms and any letter case. This widens it.
"""

import json
from typing import Any

from bot.config.settings import Settings
from bot.config.settings_file import ANCHOR_KEYS

Schema = dict[str, Any]

_STRICT = Settings.model_json_schema()
_TEXT = ["string", "number", "boolean"]  # In a text setting, `3.10` and `true` are read as text.
_COMMANDS = ("setup", "test.command", "suites.command", "lint.command", "lint.fix")  # Each may be a list of commands.
_SHORT_FORMS = {"model": "name", "chores": "kind"}  # `model: X` is short for `model: {name: X}`.


def settings_schema() -> Schema:
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Miracle's settings",
        **_field(_STRICT, "", "#"),
    }


def _any_spelling(word: str) -> str:
    """Return a regex that matches the word in any letter case, with `-` or `_`."""
    letters = ("[-_]" if each in "-_" else f"[{each}{each.upper()}]" if each.isalpha() else each for each in word)
    return "".join(letters)


def _field(strict: Schema, name: str, at: str) -> Schema:
    """Widen one setting. `name` is its dotted name, and `at` is the JSON pointer to the returned schema."""
    [shape] = [each for each in strict.get("anyOf", [strict]) if each.get("type") != "null"]
    annotations: Schema = {"description": strict["description"]} if "description" in strict else {}
    if isinstance(strict.get("default"), str | int | float):
        annotations["default"] = strict["default"]
    return annotations | {"anyOf": [*_forms(shape, name, f"{at}/anyOf/0"), {"type": "null"}]}


def _forms(shape: Schema, name: str, at: str) -> list[Schema]:
    if "$ref" in shape:
        shape = _STRICT["$defs"][shape["$ref"].rpartition("/")[2]]
    if "properties" in shape:
        short = [{"$ref": f"{at}/properties/{_SHORT_FORMS[name]}"}] if name in _SHORT_FORMS else []
        return [_section(shape, name, at), *short]
    if "enum" in shape:
        pattern = f"^({'|'.join(_any_spelling(str(each).lower()) for each in shape['enum'])})$"
        return [{"enum": shape["enum"]}, {"type": "string", "pattern": pattern}]
    if shape["type"] == "array":
        items = {"anyOf": _forms(shape["items"], name, f"{at}/items/anyOf/0")}
        alone = {"type": _TEXT, "allOf": [{"$ref": f"{at}/items"}]}  # A list of one may be written as its item.
        joined = [{"type": "string", "pattern": ","}] if name in ("sandbox.ports", "chores") else []
        return [{"type": "array", "items": items}, alone, *joined]
    if shape["type"] == "object":
        [values] = shape.get("patternProperties", {}).values() or [shape["additionalProperties"]]
        forms = _forms(values, name, f"{at}/additionalProperties/anyOf/0")
        return [{"type": "object", "additionalProperties": {"anyOf": forms}}]
    if shape["type"] == "string":
        return [{"type": _TEXT}, *([{"type": "array", "items": {"type": _TEXT}}] if name in _COMMANDS else [])]
    return [{key: value for key, value in shape.items() if key not in ("title", "default", "description")}]


def _section(shape: Schema, name: str, at: str) -> Schema:
    fields = shape["properties"]
    return {
        "type": "object",
        "properties": {
            key: _field(strict, f"{name}.{key}".lstrip("."), f"{at}/properties/{key}") for key, strict in fields.items()
        },
        "patternProperties": {f"^(?!{key}$){_any_spelling(key)}$": {"$ref": f"{at}/properties/{key}"} for key in fields}
        | ({} if name else {ANCHOR_KEYS: {}}),
        "additionalProperties": False,
    } | ({"required": shape["required"]} if "required" in shape else {})


if __name__ == "__main__":
    print(json.dumps(settings_schema(), indent=1))
