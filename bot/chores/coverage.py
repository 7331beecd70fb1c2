"""The share of lines that the tests run, where the project's own test command measures it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from posixpath import normpath

from bot.core.markdown import printable
from bot.core.sandbox_dirs import SandboxDirs
from bot.suites.coverage import cobertura, lcov
from bot.workspace import PathError, read_inside

_FILES = ("coverage.xml", "lcov.info", "coverage/lcov.info", "coverage/cobertura-coverage.xml")
_LARGEST_FILE = 50_000_000
# The totals of coverage.py, and of the tables of Istanbul and Node.
_TOTAL = re.compile(r"(?mi)^TOTAL(?: +\d+)+ +(\d+(?:\.\d+)?)%|^\W*All files *\| *(\d+(?:\.\d+)?) *\|")


def report_files(dirs: SandboxDirs, directory: str) -> dict[str, bytes]:
    found = {}
    for name in _FILES:
        with suppress(PathError):
            if content := read_inside(dirs.tree, normpath(f"{directory}/{name}"), _LARGEST_FILE):
                found[name] = content
    return found


def coverage_percent(output: str, files: Mapping[str, bytes]) -> float | None:
    """The tool's own total comes first, since that is the figure that the project knows."""
    if totals := _TOTAL.findall(printable(output)):
        return float("".join(totals[-1]))
    for name, content in sorted(files.items()):
        hits = list((cobertura if name.endswith(".xml") else lcov)(content.decode(errors="replace")))
        if lines := {(file, line) for file, line, _ in hits}:
            return 100 * len({(file, line) for file, line, ran in hits if ran}) / len(lines)
    return None
