"""The bundled rules, and a repository's changes to them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import yaml

from bot.guard.assessment import Risk


@dataclass(frozen=True)
class Rules:
    format: int
    protected_paths: list[str]
    commands: dict[str, str]
    system_folders: list[str]
    installers: dict[str, list[str]]
    fetchers: list[str]
    copiers: list[str]
    calls: dict[str, str]
    bandit: dict[str, str]


@cache
def bundled() -> Rules:
    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader  # The first is ten times as fast.
    return Rules(**yaml.load(files("bot.templates").joinpath("guardrails.yml").read_bytes(), loader))


def levels(defaults: Mapping[str, str], overrides: Mapping[str, str]) -> dict[str, Risk]:
    return {name: Risk(level) for name, level in {**defaults, **overrides}.items()}
