"""Reading YAML that people type, and explaining what is wrong with it by line."""

from collections.abc import Callable
from typing import Any

import yaml
from pydantic_core import ErrorDetails

from bot.core.errors import SetupError
from bot.core.text import one_line

MAX_VALUES = 10_000  # A few lines of YAML aliases can stand for billions.

Place = tuple[str | int, ...]


class YamlFile:
    """Turns YAML into plain values, and remembers the line of each."""

    def __init__(self, source: str, has_own_keys: Callable[[Place], bool]) -> None:
        """Keys are read in lower case with `_` for `-`, but for the tables whose keys are the user's own."""
        self._source, self._has_own_keys = source, has_own_keys
        self._scalars = yaml.SafeLoader("")
        self.lines: dict[Place, int] = {}

    def read(self, content: bytes, limit: int) -> Any:
        if len(content) > limit:
            raise SetupError(f"{self._source} is larger than {limit:,} bytes. Is it the right file?")
        try:
            root = yaml.compose(content, yaml.SafeLoader)
            return self._value(root, ()) if root else None
        except yaml.MarkedYAMLError as error:
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            raise SetupError(
                f"{self._source}{line}: this is not valid YAML ({error.problem}). "
                "Indent with spaces, and put quotes around a value that holds `:`, `*` or `{`."
            ) from None
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            raise SetupError(f"{self._source} cannot be read: {one_line(str(error))}. Save it as UTF-8 YAML.") from None

    def where(self, place: Place) -> str:
        """Empty for a value that is not in the file."""
        line = self.lines.get(place) or self.lines.get(place[:-1] if place and isinstance(place[-1], int) else place)
        return f"{self._source}, line {line}: " if line else ""

    def _value(self, node: yaml.Node, place: Place) -> Any:
        if len(self.lines) > MAX_VALUES:
            raise SetupError(f"{self._source} holds more than {MAX_VALUES:,} values. Remove its repeated aliases.")
        self.lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*place, index)) for index, item in enumerate(node.value)]
        if not isinstance(node, yaml.MappingNode):
            scalar = self._scalars.construct_object(node)
            # The caller decides each type, so that the version 3.10 or the command `true` stays as it was typed.
            return None if scalar is None else node.value
        values = {}
        for key_node, value_node in node.value:
            key, line = one_line(str(key_node.value)), key_node.start_mark.line + 1
            if not self._has_own_keys(place):
                key = usual_key(key)
            if earlier := self.lines.get((*place, key)):
                raise SetupError(f"{self._source}, line {line}: `{key}` is already set on line {earlier}. Keep one.")
            self.lines[*place, key] = line
            values[key] = self._value(value_node, (*place, key))
        return {key: value for key, value in values.items() if value is not None}


def usual_key(key: str) -> str:
    return key.lower().replace("-", "_")


def wrong_value(name: str, problem: ErrorDetails) -> str:
    demand = problem["msg"].removeprefix("Value error, ").replace("Input should", "must").replace("tuple", "list")
    return f"`{name}` is {one_line(repr(problem['input']), 60)}, but {demand.split(', unable')[0]}."
