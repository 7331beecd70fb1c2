"""Keeps the formatting of only the lines that a patch touched."""

import re

from bot.core.matching import matched_runs


def format_touched_lines(old: bytes, new: bytes, formatted: bytes) -> bytes:
    """Return `new`, with what the formatter made of the lines that `old` lacks. The caller must check the result."""
    if new.count(b"\r\n") * 2 > new.count(b"\n"):
        formatted = re.sub(rb"\r?\n", b"\r\n", formatted)
    lines, wanted = new.splitlines(keepends=True), formatted.splitlines(keepends=True)
    untouched = {
        index for run in matched_runs(old.splitlines(keepends=True), lines) if run.is_same for index in run.new
    }
    pieces = _pieces(lines, wanted)
    # In a file that is indented in another way, a line must stay in step with its neighbours.
    keeps_indents = any(_reindents(lines[at.start : at.stop], made) for at, made in pieces if at.start in untouched)
    result = []
    for at, made in pieces:
        written = lines[at.start : at.stop]
        beside = {index for index in (at.start - 1, at.start) if 0 <= index < len(lines)}
        is_touched = untouched.isdisjoint(at) if at else not beside <= untouched
        result += made if is_touched and not (keeps_indents and _reindents(written, made)) else written
    return b"".join(result)


def _pieces(lines: list[bytes], wanted: list[bytes]) -> list[tuple[range, list[bytes]]]:
    """Each run of lines, with what replaces it. A line that differs only in spaces and quotes is a run of its own."""
    old, new = ([re.sub(rb"""[\s'";,]""", b"", line) for line in each] for each in (lines, wanted))
    pieces: list[tuple[range, list[bytes]]] = []
    for is_same, at, made in matched_runs(old, new):
        if is_same:
            pieces += [(range(index, index + 1), [wanted[other]]) for index, other in zip(at, made, strict=True)]
        else:
            pieces.append((at, wanted[made.start : made.stop]))
    return pieces


def _reindents(written: list[bytes], made: list[bytes]) -> bool:
    indents = {line.removesuffix(line.lstrip()) for line in (*written[:1], *made[:1]) if line.strip()}
    return len(indents) > 1
