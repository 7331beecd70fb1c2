"""Reads YAML that people type. Errors name the line."""

import re
from collections.abc import Callable
from typing import Any

import yaml
from pydantic_core import ErrorDetails

from bot.core.errors import SetupError
from bot.core.text import one_line

MAX_VALUES = 10_000  # A few lines of YAML aliases can expand to billions of values.

KeyPath = tuple[str | int, ...]  # The keys and list indexes that lead to a value.


class YamlFile:
    """Turns YAML into plain values, and remembers the line of each."""

    def __init__(self, source: str, has_user_keys: Callable[[KeyPath], bool]) -> None:
        """Keys are normalised, except in tables where `has_user_keys` says that the user chooses them."""
        self.source, self._has_user_keys = source, has_user_keys
        self._scalars = yaml.SafeLoader("")
        self.lines: dict[KeyPath, int] = {}

    def read(self, content: bytes, limit: int) -> Any:
        if len(content) > limit:
            raise SetupError(f"{self.source} is larger than {limit:,} bytes. Is it the right file?")
        try:
            root = yaml.compose(content, yaml.SafeLoader)
            return self._value(root, ()) if root else None
        except yaml.MarkedYAMLError as error:
            raise SetupError(self._describe_syntax_error(error)) from None
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            raise SetupError(f"{self.source} cannot be read: {one_line(str(error))}. Save it as UTF-8 YAML.") from None

    def where(self, place: KeyPath) -> str:
        """Return "FILE, line N: " to start a message, or "" if the value is not in the file."""
        line = self.lines.get(place) or self.lines.get(place[:-1] if place and isinstance(place[-1], int) else place)
        return f"{self.source}, line {line}: " if line else ""

    def _describe_syntax_error(self, error: yaml.MarkedYAMLError) -> str:
        mark = error.problem_mark
        # Text copied from a web page often has no-break spaces. They look like spaces, so name them.
        for number, text in enumerate((mark.buffer or "").splitlines()[: mark.line + 1] if mark else (), 1):
            if re.match(r"[ -]*(\w+:)?\xa0", text):
                return f"{self.source}, line {number}: this line has a no-break space. Type an ordinary space."
        line = f", line {mark.line + 1}" if mark else ""
        return (
            f"{self.source}{line}: this is not valid YAML ({error.problem}). "
            "Indent with spaces, and put quotes around a value that holds `:`, `*` or `{`."
        )

    def _value(self, node: yaml.Node, place: KeyPath) -> Any:
        if len(self.lines) > MAX_VALUES:
            raise SetupError(f"{self.source} holds more than {MAX_VALUES:,} values. Remove its repeated aliases.")
        self.lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*place, index)) for index, item in enumerate(node.value)]
        if not isinstance(node, yaml.MappingNode):
            scalar = self._scalars.construct_object(node)
            # Keep scalars as text, so that the version `3.10` and the command `true` stay as typed.
            return None if scalar is None else node.value
        values = {}
        for key_node, value_node in node.value:
            key, line = one_line(str(key_node.value)), key_node.start_mark.line + 1
            if not self._has_user_keys(place):
                key = normalise_key(key)
            if earlier := self.lines.get((*place, key)):
                raise SetupError(f"{self.source}, line {line}: `{key}` is already set on line {earlier}. Keep one.")
            self.lines[*place, key] = line
            values[key] = self._value(value_node, (*place, key))
        return {key: value for key, value in values.items() if value is not None}


def normalise_key(key: str) -> str:
    return key.lower().replace("-", "_")


def describe_wrong_value(name: str, problem: ErrorDetails) -> str:
    if problem["type"] == "missing":
        return f"`{name}` is missing. Add it."
    demand = problem["msg"].removeprefix("Value error, ").replace("Input should", "must").replace("tuple", "list")
    return f"`{name}` is {one_line(repr(problem['input']), 60)}, but {demand.split(', unable')[0]}."
