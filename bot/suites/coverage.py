"""Finds the lines that did not run, in LCOV and Cobertura files."""

import re
from collections.abc import Iterable, Iterator, Mapping
from html import unescape

from bot.core.globs import matches_ending
from bot.suites.cases import Uncovered
from bot.suites.execution import Execution, read_text, walk

LineHit = tuple[str, int, bool]  # File, line, whether it ran.

_NAMES = ("lcov.info", "*.lcov", "lcov.dat", "coverage.xml", "*cobertura*.xml")
_COBERTURA = re.compile(r"<(class|line)\s([^<>]*)>")
_ATTRIBUTE = re.compile(r"\b(filename|number|hits)=[\"']([^\"']*)")


def lcov(text: str) -> Iterator[LineHit]:
    file = ""
    for line in text.splitlines():
        if line.startswith("SF:"):
            file = line[3:]
        elif found := re.match(r"DA:(\d{1,9}),(\d+)", line):
            yield file, int(found[1]), found[2] != "0"


def cobertura(text: str) -> Iterator[LineHit]:
    file = ""
    for element in _COBERTURA.finditer(text):
        attributes = dict(_ATTRIBUTE.findall(element[2]))
        if element[1] == "class":
            file = unescape(attributes.get("filename", ""))
        elif re.fullmatch(r"\d{1,9}", attributes.get("number", "")):
            yield file, int(attributes["number"]), attributes.get("hits", "0") != "0"


def uncovered(execution: Execution, hits: Iterable[LineHit]) -> Uncovered | None:
    """Return the lines that did not run, in the files to cover. A tool may write paths from any folder."""
    files: dict[str, dict[int, bool]] = {}
    for file, line, ran in hits:
        lines = files.setdefault(file, {})
        lines[line] = ran or lines.get(line, False)
    exact = {execution.tree_path(file): file for file in files}
    result = {}
    for path in execution.cover:
        alike = [exact[path]] if path in exact else [file for file in files if f"/{path}".endswith(f"/{file}")]
        if len(alike) == 1:
            result[path] = frozenset(line for line, ran in files[alike[0]].items() if not ran)
    return result or None


def coverage_files(execution: Execution) -> dict[str, int]:
    """Return when each coverage file in the tree was last written."""
    files = [file for file in walk(execution.dirs.tree) if matches_ending(file, _NAMES)] if execution.cover else []
    return {file: (execution.dirs.tree / file).lstat().st_ctime_ns for file in files}


def read_coverage(execution: Execution, before: Mapping[str, int]) -> Uncovered | None:
    """Read the coverage files that this run wrote. `before` is from `coverage_files`."""
    fresh = [file for file, written in coverage_files(execution).items() if before.get(file) != written]
    readers = ((cobertura if file.endswith(".xml") else lcov)(read_text(execution.dirs.tree, file)) for file in fresh)
    return uncovered(execution, (hit for hits in readers for hit in hits))
