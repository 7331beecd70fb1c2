"""Separates the test side of a file from the rest: tests inside source, or the runner's settings in a manifest."""

import re
from collections.abc import Callable
from typing import NamedTuple

# The spans of a text's tests, by the definition that they belong to. An empty span is where tests could be put.
Places = dict[tuple[str, ...], list[tuple[int, int]]]
Finder = Callable[[str], Places]

_HEADER = re.compile(r"^(?=[ \t]*\[[^\n=,]*\][ \t]*(?:[#;].*)?\r?$)", re.MULTILINE)


class Splitter(NamedTuple):
    test_side: Callable[[str], object]  # Equal for two versions whose test sides are the same.
    swap: Callable[[str, str], str]  # Returns the first version, with the test side of the second.


def tests_in(text: str, find: Finder) -> dict[tuple[str, ...], str]:
    found = {key: "".join(text[start:end] for start, end in spans) for key, spans in find(text).items()}
    return {key: tests for key, tests in found.items() if tests}


def split_by_places(find: Finder) -> Splitter:
    """For source files with tests inside. Tests of a definition that a version lacks are left out of it."""

    def swap(text: str, donor: str) -> str:
        tests = tests_in(donor, find)
        edits = [
            (start, end, tests.get(key, "") if index == len(spans) - 1 else "")
            for key, spans in find(text).items()
            for index, (start, end) in enumerate(spans)
        ]
        parts, position = [], 0
        for start, end, replacement in sorted(edits):
            parts += [text[position:start], replacement]
            position = end
        return "".join([*parts, text[position:]])

    return Splitter(lambda text: tests_in(text, find), swap)


def split_by_sections(test_header: str) -> Splitter:
    """For TOML and INI files. `test_header` is a regular expression for the names of the runner's sections."""
    header = re.compile(rf"\s*\[+\s*({test_header})")

    def sections(text: str, *, tests: bool) -> str:
        return "".join(part.rstrip() + "\n\n" for part in _HEADER.split(text) if bool(header.match(part)) == tests)

    return Splitter(
        lambda text: sections(text, tests=True).split(),
        lambda text, donor: sections(text, tests=False) + sections(donor, tests=True),
    )
