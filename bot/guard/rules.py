"""The bundled rules, a repository's changes to them, and the paths and links that they forbid."""

import posixpath
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import dropwhile

import yaml

from bot.config.settings import GuardrailSettings
from bot.core import globs
from bot.languages.manifests import DOWNLOAD_COMMANDS


@dataclass(frozen=True)
class Rules:
    """The contents of templates/guardrails.yml, and the package managers of every language."""

    format: int
    protected_paths: list[str]
    commands: dict[str, str]
    system_folders: list[str]
    installers: dict[str, Sequence[str]]
    fetchers: list[str]
    copiers: list[str]


@cache
def bundled() -> Rules:
    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader  # The first is ten times as fast.
    rules = yaml.load(files("bot.templates").joinpath("guardrails.yml").read_bytes(), loader)
    return Rules(installers=rules.pop("installers") | DOWNLOAD_COMMANDS, **rules)


def is_protected(path: str, settings: GuardrailSettings) -> bool:
    """Whether a patch must not touch this path. Patterns are those of `.gitignore`, without `!`, and ignore case."""
    parts = _parts(path)
    if parts == [".github"]:  # As a link, it would bring in workflows from an unprotected folder.
        return True
    patterns = (*bundled().protected_paths, *settings.protected_paths)
    return globs.matches("/".join(parts), (glob for pattern in patterns for glob in _protected_globs(pattern.strip())))


def link_escapes(path: str, target: str) -> bool:
    """Whether a link may lead out of the tree. `..` after a name counts, since that name may itself be a link."""
    steps = [step for step in target.replace("\\", "/").split("/") if step not in ("", ".")]
    names = list(dropwhile(lambda step: step == "..", steps))
    is_absolute = re.match(r"[/\\]|[A-Za-z]:", target) is not None
    climbs_out = len(steps) - len(names) > path.count("/")
    return is_absolute or climbs_out or ".." in names or ".git" in _parts(target)


def _parts(path: str) -> list[str]:
    """Split a path as Windows or macOS would see it: in one case, and without dots or spaces at the end of a name."""
    folded = unicodedata.normalize("NFC", path).casefold().replace("\\", "/")
    return [part.rstrip(". ") or part for part in posixpath.normpath(folded).split("/") if part not in ("", ".")]


@cache
def _protected_globs(pattern: str) -> tuple[str, ...]:
    """The globs for what a pattern names and for all that lies below it, spelled as `_parts` spells paths."""
    is_anchored = "/" in pattern.replace("\\", "/").rstrip("/")
    glob = re.sub(r"(/\*\*)+\Z", "", "/".join(["" if is_anchored else "/**", *_parts(pattern)]))
    return (glob, f"{glob}/**") if pattern else ()
