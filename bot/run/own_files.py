"""Tells Miracle's files in `--out` from the user's, which may have the same names."""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from bot.core.atomic import change_files
from bot.core.errors import SetupError
from bot.run.earlier import copy_of, earlier_copies, is_among
from bot.run.outputs import LOG, OUTPUTS, PATCH, REPORT, RESULT, SAVED_EDITS, TRANSCRIPT
from bot.workspace import find_checkout
from bot.workspace.checkout import Repository

# How each file begins when Miracle wrote it.
_BEGINNINGS = {
    RESULT: rb'\{\s*"format": \d+,\s*"outcome"',
    LOG: rb'\{("time": "[^"]+", "level": "\w+", "state"|"level": "info", "message")',
    TRANSCRIPT: rb'\{"format": \d+\}',
    SAVED_EDITS: rb"diff --git ",
    "plan.json": rb'\{"format": \d+, "kind"',
    "summary.md": rb"\s*## Maintenance summary",
}
_WRITTEN_WITH = {REPORT: (RESULT,), PATCH: (RESULT, LOG)}


def own_files(out: Path) -> set[Path]:
    """Return the paths that are no part of the project, even if `out` is in the checkout."""
    paths = [out.resolve() / name for name in {*OUTPUTS, *_BEGINNINGS}]
    own = {path for path in paths if path.name in OUTPUTS or _is_own(path)}
    return own.union(*map(earlier_copies, paths))


def claim(out: Path, names: Iterable[str], project: Path, inputs: Collection[Path] = ()) -> None:
    """Make sure that writing these files in `out` destroys nothing of the user's.

    In a checkout, refuse a file that is not Miracle's. Elsewhere keep a copy of it, as of each of the `inputs`.
    """
    paths = [out / name for name in names]
    foreign = [path for path in paths if os.path.lexists(path) and not _is_own(path)]
    if checkout := _checkout_of(out):
        remedy = "Miracle would write over it, so nothing was done. Choose another --out."
        if checkout == _checkout_of(project):
            listing = ("--literal-pathspecs", "ls-files", "-z", "--", *map(str, paths))
            if tracked := Repository.at(checkout).git.within(checkout).fields(*listing):
                raise SetupError(f"{checkout / tracked[0]} is tracked by git. {remedy}")
        if foreign:
            raise SetupError(f"{foreign[0]} is not from a run of Miracle. {remedy}")
    for path in (path for path in paths if path.name not in (PATCH, SAVED_EDITS)):  # Their writers keep them.
        if path in foreign or is_among(path, inputs):
            change_files(copy_of(path))


def _checkout_of(folder: Path) -> Path | None:
    with suppress(SetupError):
        return find_checkout(folder)
    return None


def _is_own(path: Path) -> bool:
    if (start := _start_of(path)) is None:
        return False
    marked = [path.with_name(name) for name in _WRITTEN_WITH.get(path.name, [path.name])]
    return not start or any(re.match(_BEGINNINGS[each.name], _start_of(each) or b"") for each in marked)


def _start_of(path: Path) -> bytes | None:
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                return file.read(200)
    return None
