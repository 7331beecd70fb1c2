"""The versions that manifests pin, and the same files with others in their place. Pure."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from bot.guard.manifests import dependencies, normal_name

_MANIFEST = re.compile(
    r"(^|/)(package\.json|pyproject\.toml|[^/]*(requirements|constraints)[^/]*\.txt|requirements/[^/]+\.txt)$"
)
_NOT_OURS = re.compile(r"(^|/)(node_modules|vendor|third_party|fixtures?|__fixtures__|test_?data)/")
_PYTHON = (
    r"(?P<name>[A-Za-z0-9][\w.-]*)[ \t]*(?:\[[\w., -]*\][ \t]*)?==[ \t]*(?P<version>\d+(?:\.\d+)*(?:\.?[a-z]+\d+)*)"
)
_MARKER = r"[ \t]*(?:;(?P<marker>[^#\r\n]*?))?"
_REQUIREMENT = re.compile(rf"^\ufeff?[ \t]*{_PYTHON}{_MARKER}(?:\r?$|(?<=[ \t])#)", re.MULTILINE | re.ASCII)
_QUOTED_REQUIREMENT = re.compile(rf"""(?P<quote>["']){_PYTHON}{_MARKER}(?<!\\)(?P=quote)""", re.ASCII)
_FOR_OLD_PYTHON = re.compile(r"python_(full_)?version *(<=?|==|~=|in)\W*[23]")
_NPM_TABLE = re.compile(r'"(?:d|devD|optionalD)ependencies"\s*:\s*\{[^{}]*\}')
_NPM = re.compile(r'"(?P<name>(?:@[\w.-]+/)?\w[\w.-]*)"\s*:\s*"(?P<range>[~^]?)(?P<version>\d+\.\d+\.\d+(?:-[\w.]+)?)"')
_PRERELEASE = re.compile(r"[\d.]+(-|a|b|c|rc|dev)")
NPM_LOCKS = ("package-lock.json", "npm-shrinkwrap.json")
_OTHER_LOCKS = {
    "package.json": ("yarn.lock", "pnpm-lock.yaml", "bun.lock", "bun.lockb"),
    "pyproject.toml": ("uv.lock", "poetry.lock", "pdm.lock"),
}


@dataclass(frozen=True)
class Pin:
    ecosystem: Literal["Python", "npm"]
    name: str
    version: str
    path: str
    at: int  # Where the version starts in the file's text.

    @property
    def folder(self) -> str:
        return str(PurePosixPath(self.path).parent)


def is_manifest(path: str) -> bool:
    return bool(_MANIFEST.search(path)) and not _NOT_OURS.search(path)


def pins_in(path: str, content: bytes, paths: Collection[str]) -> Iterator[Pin]:
    """None of a file whose lock belongs to another tool, and would go stale."""
    text, name = _text(content), PurePosixPath(path).name
    if nearest(path, _OTHER_LOCKS.get(name, ()), paths) or "--hash=" in text:
        return
    if name == "package.json":
        is_locked = nearest(path, NPM_LOCKS, paths)  # Without a lock, a range pins nothing.
        for table in _NPM_TABLE.finditer(text):
            entries = (found for found in _NPM.finditer(text, *table.span()) if is_locked or not found["range"])
            yield from (Pin("npm", found["name"], found["version"], path, found.start("version")) for found in entries)
        return
    is_toml = name == "pyproject.toml"
    declared = {each.name for each in dependencies(path, content) or ()} if is_toml else None
    pins = _python_pins(path, (_QUOTED_REQUIREMENT if is_toml else _REQUIREMENT).finditer(text))
    yield from (pin for pin in pins if declared is None or pin.name in declared)


def repinned(content: bytes, versions: Mapping[Pin, str]) -> bytes:
    """Every other byte stays."""
    text = _text(content)
    for pin in sorted(versions, key=lambda pin: -pin.at):
        text = text[: pin.at] + versions[pin] + text[pin.at + len(pin.version) :]
    return text.encode(errors="surrogateescape")


def is_newer(version: str, than: str) -> bool:
    return not _PRERELEASE.match(version) and _rank(version) > _rank(than)


def nearest(path: str, names: Collection[str], paths: Collection[str]) -> str | None:
    """One of these files, beside the path or else above it."""
    places = (str(folder / name) for folder in PurePosixPath(path).parents for name in names)
    return next((place for place in places if place in paths), None)


def _python_pins(path: str, matches: Iterable[re.Match[str]]) -> Iterator[Pin]:
    """Not those that a marker holds back on purpose: for an old Python, or apart from another version."""
    markers = {
        Pin("Python", normal_name("Python", found["name"]), found["version"], path, found.start("version")): found[
            "marker"
        ]
        for found in matches
    }
    versions = Counter(name for name, _ in {(pin.name, pin.version) for pin in markers})
    for pin, marker in markers.items():
        if not marker or not (versions[pin.name] > 1 or _FOR_OLD_PYTHON.search(marker)):
            yield pin


def _rank(version: str) -> tuple[list[int], bool, int]:
    release = re.split(r"[^\d.]", version)[0].rstrip(".")
    numbers = [int(number) for number in re.sub(r"(\.0+)+$", "", release).split(".")]
    post = re.search(r"post(\d+)", version)
    return numbers, not _PRERELEASE.match(version), int(post[1]) if post else -1


def _text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")
