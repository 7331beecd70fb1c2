"""The one row of a job's matrix that Miracle's workflow is modelled on."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from typing import Any

from bot.adopt.expressions import Partial, Unknown, evaluate, interpolate, text

Row = dict[str, Any]

MOST_ROWS = 256  # GitHub's own limit.
OTHER_SYSTEM = re.compile(r"windows|macos|darwin|msvc|\barm|aarch|i686|musl", re.IGNORECASE)
_UNUSUAL = re.compile(
    r"pypy|graal|nightly|beta|alpha|canary|insiders|\b(dev|tip|head|main|master|next|ea|pre|rc|x86)\b|\d(a|b|rc)\d|\dt\b"
    r"|lowest|oldest|\bmin(imal|imum)?\b|msrv|lint|docs|typing|style|experimental=true|allow.fail\w*=true",
    re.IGNORECASE,
)
_TOOLCHAIN = re.compile(r"py|node|^go|java|jdk|rust|toolchain", re.IGNORECASE)


def choose_row(matrix: Any, context: Partial) -> Row:
    """On Linux, with the newest released toolchain. Where rows tie, the first."""
    matrix = _worked_out(matrix, context)
    if not isinstance(matrix, dict):
        return Partial()
    matrix = {key: _worked_out(values, context) for key, values in matrix.items()}
    row = max(_rows(matrix), key=_merit)
    is_whole = all(isinstance(values, list) for values in matrix.values())
    return (dict if is_whole else Partial)({key: _filled(value, context) for key, value in row.items()})


def _worked_out(value: Any, context: Partial) -> Any:
    with suppress(Unknown):
        if isinstance(value, str):
            return evaluate(value.strip().removeprefix("${{").removesuffix("}}"), context)
    return value


def _filled(value: Any, context: Partial) -> Any:
    """Expressions in a row are worked out, so that no secret travels in one."""
    if isinstance(value, dict):
        return {key: _filled(inner, context) for key, inner in value.items()}
    if isinstance(value, list):
        return [_filled(inner, context) for inner in value]
    try:
        return interpolate(text(value), context)
    except Unknown as unknown:
        return unknown


def _rows(matrix: dict[str, Any]) -> list[Row]:
    lists = {key: values for key, values in matrix.items() if isinstance(values, list)}
    includes, excludes = (
        [row for row in lists.pop(key, ()) if isinstance(row, dict)] for key in ("include", "exclude")
    )
    combinations = islice(product(*lists.values()), MOST_ROWS) if lists else ()
    rows = [dict(zip(lists, values, strict=True)) for values in combinations]
    rows = [row for row in rows if not any(all(row.get(k) == v for k, v in out.items()) for out in excludes)]
    added = []
    for extra in includes:
        fitting = [row for row in rows if all(row[key] == value for key, value in extra.items() if key in lists)]
        for row in fitting:
            row.update(extra)
        if not fitting:
            added.append(extra)
    return rows + added or [{}]


def _merit(row: Row) -> tuple[bool, int, list[list[int]]]:
    facts = list(_facts(row))
    said = " ".join(value if value not in ("true", "false") else f"{key}={value}" for key, value in facts)
    versions = [_version(value) for key, value in facts if _TOOLCHAIN.search(key)]
    others = [_version(value) for key, value in facts if re.fullmatch(r"[\d.x]+", value)]
    return not OTHER_SYSTEM.search(said), -len(_UNUSUAL.findall(said)), [max(versions, default=[]), *others]


def _facts(row: Row) -> Iterator[tuple[str, str]]:
    for key, value in row.items():
        yield from _facts(value) if isinstance(value, dict) else [(key, text(value))]


def _version(value: str) -> list[int]:
    return [999] if value in ("stable", "lts/*") else [int(number) for number in re.findall(r"\d{1,6}", value)]
