"""The JSON Schema of the settings, for editors. `make schema` writes it.

Shapes and defaults come from the settings' classes, and descriptions from the table on their page.
"""

import json
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bot.config.settings import Settings

Schema = dict[str, Any]

_TEXT = ["string", "number", "boolean"]  # The reader takes `3.10` and `true` as they were typed.
_COMMANDS = ("setup", "test.command", "lint.command", "lint.fix")  # Each may be a list of commands.
_SHORT_FORMS = {"model": "name", "chores": "kind"}  # A section that may be written as this key's value.


def settings_schema(page: str) -> Schema:
    plain = Settings.model_json_schema()
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Miracle's settings",
        **_Writer(plain["$defs"], _descriptions(page)).field(plain, "", "#"),
    }


def _descriptions(page: str) -> dict[str, str]:
    rows = re.findall(r"^\| (`.*?) \|.*\| (.*) \|$", page, re.MULTILINE)
    return {
        name: re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", meaning)
        for names, meaning in rows
        for name in re.findall(r"`(.*?)`", names)
    }


def _any_spelling(word: str) -> str:
    letters = ("[-_]" if each in "-_" else f"[{each}{each.upper()}]" if each.isalpha() else each for each in word)
    return "".join(letters)


class _Writer:
    """Widens pydantic's schema to the spellings that the reader takes. `at` is the pointer to what is returned."""

    def __init__(self, sections: Mapping[str, Schema], descriptions: Mapping[str, str]) -> None:
        self._sections, self._descriptions = sections, descriptions

    def field(self, plain: Schema, name: str, at: str) -> Schema:
        [shape] = [each for each in plain.get("anyOf", [plain]) if each.get("type") != "null"]
        facts: Schema = {"description": self._descriptions[name]} if name in self._descriptions else {}
        if isinstance(plain.get("default"), str | int | float):
            facts["default"] = plain["default"]
        return facts | {"anyOf": [*self._forms(shape, name, f"{at}/anyOf/0"), {"type": "null"}]}

    def _forms(self, shape: Schema, name: str, at: str) -> list[Schema]:
        if "$ref" in shape:
            shape = self._sections[shape["$ref"].rpartition("/")[2]]
        if "properties" in shape:
            short = [{"$ref": f"{at}/properties/{_SHORT_FORMS[name]}"}] if name in _SHORT_FORMS else []
            return [self._section(shape, name, at), *short]
        if "enum" in shape:
            pattern = f"^({'|'.join(map(_any_spelling, shape['enum']))})$"
            return [{"enum": shape["enum"]}, {"type": "string", "pattern": pattern}]
        if shape["type"] == "array":
            items = {"anyOf": self._forms(shape["items"], name, f"{at}/items/anyOf/0")}
            alone = {"type": _TEXT, "allOf": [{"$ref": f"{at}/items"}]}  # A list of one may be written as its item.
            return [{"type": "array", "items": items}, alone]
        if shape["type"] == "object":
            [values] = shape.get("patternProperties", {}).values() or [shape["additionalProperties"]]
            forms = self._forms(values, name, f"{at}/additionalProperties/anyOf/0")
            return [{"type": "object", "additionalProperties": {"anyOf": forms}}]
        if shape["type"] == "string":
            return [{"type": _TEXT}, *([{"type": "array", "items": {"type": _TEXT}}] if name in _COMMANDS else [])]
        return [{key: value for key, value in shape.items() if key not in ("title", "default", "description")}]

    def _section(self, shape: Schema, name: str, at: str) -> Schema:
        fields = shape["properties"]
        return {
            "type": "object",
            "properties": {
                key: self.field(plain, f"{name}.{key}".lstrip("."), f"{at}/properties/{key}")
                for key, plain in fields.items()
            },
            "patternProperties": {
                f"^(?!{key}$){_any_spelling(key)}$": {"$ref": f"{at}/properties/{key}"} for key in fields
            },
            "additionalProperties": False,
        } | ({"required": shape["required"]} if "required" in shape else {})


if __name__ == "__main__":
    print(json.dumps(settings_schema(Path(sys.argv[1]).read_text("utf-8")), indent=1))
