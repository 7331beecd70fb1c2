"""Reads `.github/miracle.yml`. Errors name the line and the remedy."""

import re
from collections.abc import Mapping
from difflib import get_close_matches

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from bot.config.settings import Settings
from bot.config.yaml_file import KeyPath, YamlFile, describe_wrong_value
from bot.core.errors import SetupError

SETTINGS_PATH = ".github/miracle.yml"
MAX_BYTES = 100_000
ANCHOR_KEYS = r"^([xX][-_]|\.)"  # These only hold anchors, as in Compose and GitLab files.


def parse_settings(content: bytes | None, source: str, overrides: Mapping[str, object] | None = None) -> Settings:
    """Parse the file, then apply `overrides`, which has dotted keys. None and empty overrides are ignored."""
    file = YamlFile(source, _has_user_keys)
    values = file.read(content or b"", MAX_BYTES) or {}
    if not isinstance(values, dict):
        raise SetupError(f"{source} must hold `key: value` lines, such as `setup: pip install -e .`")
    values = {key: value for key, value in values.items() if not re.match(ANCHOR_KEYS, key)}
    if isinstance(values.get("model"), str):
        values["model"] = {"name": values["model"]}
    for dotted, value in (overrides or {}).items():
        section, key = dotted.split(".")
        if value not in (None, "") and isinstance(values.setdefault(section, {}), dict):
            values[section][key] = value
            file.lines.pop((section, key), None)
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise SetupError("\n".join(_explain(file, problem) for problem in error.errors()[:5])) from None


def _has_user_keys(place: KeyPath) -> bool:
    return place in {("guardrails", "commands"), ("guardrails", "calls"), ("mcp",)} or place[2:] == ("variables",)


def _explain(file: YamlFile, problem: ErrorDetails) -> str:
    place = tuple(part for part in problem["loc"] if part != "[key]")
    # Leave out an MCP server's name: `mcp.docs.timeout` is the setting `mcp.timeout`.
    name = ".".join(part for part in (("mcp", *place[2:]) if place[:1] == ("mcp",) else place) if isinstance(part, str))
    if problem["type"] == "extra_forbidden":
        return f"{file.where(place)}there is no setting `{name}`. {_suggestion(name)}"
    if problem["type"] == "model_type":
        return f"{file.where(place)}`{name}` holds other settings. Put any of these under it: {_keys_under(name)}."
    return file.where(place[:-1] if problem["type"] == "missing" else place) + describe_wrong_value(name, problem)


def setting_names(section: type[BaseModel] = Settings, prefix: str = "") -> list[str]:
    """Return every dotted key, including those of sections."""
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
    anchors = "" if section else " A key that only holds an anchor must start with `x-`."
    return f"The settings here are {_keys_under(section)}.{anchors}"
