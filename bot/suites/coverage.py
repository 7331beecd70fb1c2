"""Lines that did not run, from LCOV, Cobertura and Go's profiles."""

import re
from collections.abc import Iterable, Iterator, Mapping
from html import unescape

from bot.suites.call import Call, read_text, walk
from bot.suites.runner import named

Hit = tuple[str, int, bool]  # File, line, whether it ran.
Uncovered = dict[str, frozenset[int]]

_NAMES = ("lcov.info", "*.lcov", "lcov.dat", "coverage.xml", "*cobertura*.xml")
_COBERTURA = re.compile(r"<(class|line)\s([^<>]*)>")
_ATTRIBUTE = re.compile(r"\b(filename|number|hits)=[\"']([^\"']*)")


def lcov(text: str) -> Iterator[Hit]:
    file = ""
    for line in text.splitlines():
        if line.startswith("SF:"):
            file = line[3:]
        elif found := re.match(r"DA:(\d{1,9}),(\d+)", line):
            yield file, int(found[1]), found[2] != "0"


def cobertura(text: str) -> Iterator[Hit]:
    file = ""
    for element in _COBERTURA.finditer(text):
        attributes = dict(_ATTRIBUTE.findall(element[2]))
        if element[1] == "class":
            file = unescape(attributes.get("filename", ""))
        elif re.fullmatch(r"\d{1,9}", attributes.get("number", "")):
            yield file, int(attributes["number"]), attributes.get("hits", "0") != "0"


def go_profile(text: str) -> Iterator[Hit]:
    for file, first, last, count in re.findall(r"^(.+):(\d{1,6})\.\d+,(\d{1,6})\.\d+ \d+ (\d+)$", text, re.MULTILINE):
        for line in range(int(first), int(last) + 1):
            yield file, line, count != "0"


def uncovered(call: Call, hits: Iterable[Hit]) -> Uncovered | None:
    """For the files that the call asks about. Tools write paths from wherever they think the root is."""
    files: dict[str, dict[int, bool]] = {}
    for file, line, ran in hits:
        lines = files.setdefault(file, {})
        lines[line] = ran or lines.get(line, False)
    exact = {call.tree_path(file): file for file in files}
    result = {}
    for path in call.cover:
        alike = [exact[path]] if path in exact else [file for file in files if f"/{path}".endswith(f"/{file}")]
        if len(alike) == 1:
            result[path] = frozenset(line for line, ran in files[alike[0]].items() if not ran)
    return result or None


def coverage_files(call: Call) -> dict[str, int]:
    """When each coverage file in the tree was last written."""
    files = [file for file in walk(call.dirs.tree) if named(file, _NAMES)] if call.cover else []
    return {file: (call.dirs.tree / file).lstat().st_ctime_ns for file in files}


def read_coverage(call: Call, before: Mapping[str, int]) -> Uncovered | None:
    """From the files that the run wrote."""
    fresh = [file for file, written in coverage_files(call).items() if before.get(file) != written]
    readers = ((cobertura if file.endswith(".xml") else lcov)(read_text(call.dirs, file)) for file in fresh)
    return uncovered(call, (hit for hits in readers for hit in hits))
