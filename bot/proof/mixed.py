"""Splits the files that hold both sides of a patch."""

import json
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from bot.proof.sides import Role
from bot.proof.syntax.inline import python_places, rust_places, swap_tests, tests_in

_HEADER = re.compile(r"^(?=[ \t]*\[[^\n=,]*\][ \t]*(?:[#;].*)?\r?$)", re.MULTILINE)
_RUNNER_SECTION = re.compile(
    r"\s*\[+\s*((tool[.:]\s*)?[\"']?(pytest|coverage)\b|dev-dependencies|test\]\]|profile\.test)"
)
_RUNNER_KEYS = ("jest", "mocha", "vitest", "c8", "nyc")
_RUNNER_SCRIPT = re.compile(r"(pre|post)?test(:.*)?")

# Takes two versions of a file, and gives the first with the test side of the second.
Swap = Callable[[str, str], str]


@dataclass(frozen=True)
class Halves:
    role: Role
    tests_only: bytes | None  # The old file with the new test side.
    source_only: bytes | None  # The new file with the old test side.
    separable: bool = True


def split_mixed(path: str, old: bytes | None, new: bytes | None, *, doctests: bool) -> Halves | None:
    """None if the change to this file has no test side."""
    before, after = ((content or b"").decode("utf-8-sig", "surrogateescape") for content in (old, new))
    try:
        role, test_side, swap = _splitter(PurePosixPath(path), doctests)
        if test_side(before) == test_side(after):
            return None
        tests_only, source_only = swap(before, after), swap(after, before)
        separable = role is Role.INLINE or test_side(source_only) == test_side(before)
        only_tests = swap(before, before) == source_only
    except (LookupError, ValueError, SyntaxError, RecursionError):
        return None  # A file that cannot be parsed fails the runs by itself.
    return Halves(
        role,
        None if old is None and role is Role.INLINE else tests_only.encode("utf-8", "surrogateescape"),
        old if only_tests else None if new is None else source_only.encode("utf-8", "surrogateescape"),
        separable,
    )


def _splitter(path: PurePosixPath, doctests: bool) -> tuple[Role, Callable[[str], object], Swap]:
    by_name: dict[str, tuple[Role, Callable[[str], object], Swap]] = {
        "pyproject.toml": (Role.CONFIG, _runner_tables, _swap_sections),
        "setup.cfg": (Role.CONFIG, _runner_words, _swap_sections),
        "Cargo.toml": (Role.CONFIG, _runner_words, _swap_sections),
        "package.json": (Role.CONFIG, lambda text: _package_parts(text)[1], _swap_package),
    }
    if path.suffix == ".rs" or (path.suffix == ".py" and doctests):
        find = rust_places if path.suffix == ".rs" else python_places
        return Role.INLINE, partial(tests_in, find=find), partial(swap_tests, find=find)
    return by_name[path.name]


def _runner_tables(text: str) -> object:
    tools = tomllib.loads(text).get("tool")
    return [tools.get(name) if isinstance(tools, dict) else None for name in ("pytest", "coverage")]


def _runner_words(text: str) -> object:
    return "".join(_sections(text, runner=True)).split()


def _sections(text: str, *, runner: bool) -> list[str]:
    return [part.rstrip() + "\n\n" for part in _HEADER.split(text) if bool(_RUNNER_SECTION.match(part)) == runner]


def _swap_sections(text: str, donor: str) -> str:
    return "".join(_sections(text, runner=False) + _sections(donor, runner=True))


def _package_parts(text: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The rest of a package.json, and what it says about tests."""
    rest = json.loads(text or "{}")
    if not isinstance(rest, dict) or not isinstance(rest.setdefault("scripts", {}), dict):
        raise ValueError("not a package")
    tests = {key: rest.pop(key) for key in _RUNNER_KEYS if key in rest}
    tests["scripts"] = {key: rest["scripts"].pop(key) for key in list(rest["scripts"]) if _RUNNER_SCRIPT.fullmatch(key)}
    return rest, tests


def _swap_package(text: str, donor: str) -> str:
    rest, tests = _package_parts(text)[0], _package_parts(donor)[1]
    return json.dumps(rest | tests | {"scripts": rest["scripts"] | tests["scripts"]}, indent=2) + "\n"
