"""Reading `.github/miracle.yml`, with errors that name the line and the remedy."""

import logging
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from bot.errors import SetupError
from bot.excerpt import one_line
from bot.settings import Settings

SETTINGS_PATH = ".github/miracle.yml"
MAX_BYTES = 100_000
MAX_VALUES = 10_000  # A few lines of YAML aliases can stand for billions.
_RESERVED = ("chores", "memory", "mcp")
_PATTERN_TABLES = {("guardrails", "commands"), ("guardrails", "calls")}  # Their keys are the user's, and stay as typed.

Place = tuple[str | int, ...]
log = logging.getLogger(__name__)


def parse_settings(content: bytes | None, source: str, overrides: Mapping[str, object] | None = None) -> Settings:
    """`overrides` has dotted keys, such as `model.name`. Those that are None or empty were not given."""
    reader = _Reader(source)
    values = reader.read(content or b"")
    if isinstance(values.get("model"), str):
        values["model"] = {"name": values["model"]}
    for dotted, value in (overrides or {}).items():
        section, key = dotted.split(".")
        if value not in (None, "") and isinstance(values.setdefault(section, {}), dict):
            values[section][key] = value
            reader.lines.pop((section, key), None)
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        raise SetupError("\n".join(reader.explain(problem) for problem in error.errors()[:5])) from None
    for name in _RESERVED:
        if getattr(settings, name):
            log.warning("%s: `%s` is reserved, and has no effect in this version.", source, name)
    return settings


class _Reader:
    """Turns YAML into plain values, and remembers the line of each."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._scalars = yaml.SafeLoader("")
        self.lines: dict[Place, int] = {}

    def read(self, content: bytes) -> dict[str, Any]:
        if len(content) > MAX_BYTES:
            raise SetupError(f"{self._source} is larger than {MAX_BYTES:,} bytes. Is it the right file?")
        try:
            root = yaml.compose(content, yaml.SafeLoader)
            values = self._value(root, ()) if root else None
        except yaml.MarkedYAMLError as error:
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            raise SetupError(
                f"{self._source}{line}: this is not valid YAML ({error.problem}). "
                "Indent with spaces, and put quotes around a value that holds `:`, `*` or `{`."
            ) from None
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            raise SetupError(f"{self._source} cannot be read: {one_line(str(error))}. Save it as UTF-8 YAML.") from None
        if not isinstance(values, dict | None):
            raise SetupError(f"{self._source} must hold `key: value` lines, such as `setup: pip install -e .`")
        return values or {}

    def _value(self, node: yaml.Node, place: Place) -> Any:
        if len(self.lines) > MAX_VALUES:
            raise SetupError(f"{self._source} holds more than {MAX_VALUES:,} values. Remove its repeated aliases.")
        self.lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*place, index)) for index, item in enumerate(node.value)]
        if not isinstance(node, yaml.MappingNode):
            scalar = self._scalars.construct_object(node)
            # The model decides each type, so that the version 3.10 or the command `true` stays as it was typed.
            return None if scalar is None else node.value
        values = {}
        for key_node, value_node in node.value:
            key, line = one_line(str(key_node.value)), key_node.start_mark.line + 1
            if place not in _PATTERN_TABLES:
                key = key.lower().replace("-", "_")
            if earlier := self.lines.get((*place, key)):
                raise SetupError(f"{self._source}, line {line}: `{key}` is already set on line {earlier}. Keep one.")
            self.lines[*place, key] = line
            values[key] = self._value(value_node, (*place, key))
        return {key: value for key, value in values.items() if value is not None}

    def explain(self, problem: ErrorDetails) -> str:
        place = problem["loc"]
        name = ".".join(part for part in place if isinstance(part, str))
        line = self.lines.get(place) or self.lines.get(place[:-1] if isinstance(place[-1], int) else place)
        where = f"{self._source}, line {line}: " if line else ""
        if problem["type"] == "extra_forbidden":
            return f"{where}there is no setting `{name}`. {_suggestion(name)}"
        if problem["type"] == "model_type":
            return f"{where}`{name}` holds other settings. Put any of these under it: {_keys_under(name)}."
        if problem["type"] == "missing":
            return f"{self._source}: `{name}` is missing. Add it."
        demand = problem["msg"].removeprefix("Value error, ").replace("Input should", "must").replace("tuple", "list")
        return f"{where}`{name}` is {one_line(repr(problem['input']), 60)}, but {demand.split(', unable')[0]}."


def setting_names(section: type[BaseModel] = Settings, prefix: str = "") -> list[str]:
    """Every dotted key, sections included."""
    names = []
    for key, field in section.model_fields.items():
        names.append(prefix + key)
        for kind in (field.annotation, *getattr(field.annotation, "__args__", ())):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                names += setting_names(kind, f"{prefix}{key}.")
    return names


def _keys_under(section: str) -> str:
    siblings = (name.rpartition(".") for name in setting_names())
    return ", ".join(f"`{key}`" for parent, _, key in siblings if parent == section)


def _suggestion(name: str) -> str:
    section, _, key = name.rpartition(".")
    if name in setting_names():
        outer, inner = name.split(".", 1)
        return f"Write it as `{outer}: {{{inner}: …}}`."
    misplaced = [known for known in setting_names() if known.endswith(f".{key}") or known == key]
    if nearest := misplaced or get_close_matches(name, setting_names(), 1, cutoff=0.75):
        return f"Did you mean `{nearest[0]}`?"
    return f"The settings here are {_keys_under(section)}."
