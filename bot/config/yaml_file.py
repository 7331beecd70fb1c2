"""Reads YAML that people type. Errors name the line."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import yaml
from pydantic_core import ErrorDetails

from bot.core.errors import SetupError
from bot.core.text import one_line

MAX_VALUES = 10_000  # A few lines of YAML aliases can expand to billions of values.
_NO_BREAK_SPACE = "this line has a no-break space. Type an ordinary space."

KeyPath = tuple[str | int, ...]  # The keys and list indexes that lead to a value.
Entries = dict[str, tuple[int, yaml.Node]]  # The line and the value of each key of a table.


class YamlFile:
    """Turns YAML into plain values, and remembers the line of each."""

    def __init__(self, source: str, has_user_keys: Callable[[KeyPath], bool]) -> None:
        """Keys are normalised, except in tables where `has_user_keys` says that the user chooses them."""
        self.source, self._has_user_keys = source, has_user_keys
        self._scalars = yaml.SafeLoader("")
        self._entries = cache(self._read_entries)  # Anchors can merge each other many times over.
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
                return f"{self.source}, line {number}: {_NO_BREAK_SPACE}"
            if text.lstrip("\ufeff").startswith("```"):
                return f"{self.source}, line {number}: this is a Markdown fence. Remove it, and the one that closes it."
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
        for key, (line, value_node) in self._entries(node, self._has_user_keys(place)).items():
            self.lines[*place, key] = line
            values[key] = self._value(value_node, (*place, key))
        return {key: value for key, value in values.items() if value is not None}

    def _read_entries(self, node: yaml.MappingNode, has_user_keys: bool) -> Entries:
        """A table's own keys beat those that it merges with `<<`, and an earlier anchor beats a later one."""
        own: Entries = {}
        for key_node, value_node in node.value:
            key, line = one_line(str(key_node.value)), key_node.start_mark.line + 1
            if any(map(_starts_with_no_break_space, (key_node, value_node))):
                raise SetupError(f"{self.source}, line {line}: {_NO_BREAK_SPACE}")
            if own and node.flow_style and not has_user_keys and _lacks_colon(key_node, value_node):
                raise SetupError(
                    f"{self.source}, line {line}: inside `{{…}}` a comma ends the value, so `{key}` is left over. "
                    "Put a list in `[…]`, and text in quotes."
                )
            key = key if has_user_keys else normalise_key(key)
            if key in own:
                remedy = "Write `<<: [*first, *second]`." if key == "<<" else "Keep one."
                raise SetupError(f"{self.source}, line {line}: `{key}` is already set on line {own[key][0]}. {remedy}")
            own[key] = line, value_node
        if "<<" not in own:
            return own
        line, merged = own.pop("<<")
        for table in merged.value if isinstance(merged, yaml.SequenceNode) else [merged]:
            if not isinstance(table, yaml.MappingNode):
                raise SetupError(f"{self.source}, line {line}: `<<` takes an anchor of keys. Write `<<: *name`.")
            own |= {key: entry for key, entry in self._entries(table, has_user_keys).items() if key not in own}
        return own


def _starts_with_no_break_space(node: yaml.Node) -> bool:
    """YAML takes it for a letter, so an indented key would land in another table."""
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value.startswith("\xa0")


def _lacks_colon(key: yaml.Node, value: yaml.Node) -> bool:
    return ":" not in (key.end_mark.buffer or ":")[key.end_mark.pointer : value.start_mark.pointer]


def normalise_key(key: str) -> str:
    return key.lower().replace("-", "_")


def describe_wrong_value(name: str, problem: ErrorDetails) -> str:
    if problem["type"] == "missing":
        return f"`{name}` is missing. Add it."
    demand = problem["msg"].removeprefix("Value error, ").replace("Input should", "must").replace("tuple", "list")
    return f"`{name}` is {one_line(repr(problem['input']), 60)}, but {demand.split(', unable')[0]}."
