"""The lines that a review remark is about. GitHub's hunk may hold only the last of them, so the file is read too."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from bot.core.errors import MiracleError
from bot.core.text import excerpt
from bot.github.client.records import LineAnchor
from bot.github.clone import Clone
from bot.github.reading.characters import as_code

CONTEXT_ROWS = 8  # At least so many of the hunk are shown.
_HEADER = re.compile(r"@@ -(\d+)\S* \+(\d+)")


@dataclass(frozen=True)
class ReviewLines:
    diff: str  # The hunk from the first of the lines, as a fenced block.
    whole: str  # Exactly those lines of the file, likewise. Empty if they cannot be read, or are not needed.
    is_complete: bool  # Whether either holds them all.


def lines_of(anchor: LineAnchor, clone: Clone, branch: str, *, exactly: bool, limit: int) -> ReviewLines:
    """`exactly` asks for the file's lines even if the hunk has them. `limit` is in characters."""
    rows = anchor.hunk.replace("\r\n", "\n").removesuffix("\n").split("\n") if anchor.hunk else []
    first, last = anchor.original_lines or (0, 0)
    start = next((at for at, number in _numbered(rows, anchor.starts_on_base) if number == first), None)
    is_in_hunk = start is not None or (first == last and bool(rows))
    shown = rows[max(0, min(len(rows) - CONTEXT_ROWS, start or (len(rows) if first == last else 0))) :]
    whole = _from_file(anchor, clone, branch) if exactly or first != last or not rows else []
    if not exactly and whole == [row[1:] for row in rows[start:] if not row.startswith(("-", "\\"))]:
        whole = []
    return ReviewLines(_fenced(shown, "diff", limit), _fenced(whole, "", limit), is_in_hunk or bool(whole))


def _numbered(rows: Sequence[str], on_base: bool) -> Iterator[tuple[int, int]]:
    """Yield the index and the line number of each row that is on one side of a hunk."""
    if header := _HEADER.match(rows[0] if rows else ""):
        skipped = ("\\", "+" if on_base else "-")
        on_side = (at for at, row in enumerate(rows) if at and not row.startswith(skipped))
        yield from ((at, number) for number, at in enumerate(on_side, int(header[1 if on_base else 2])))


def _from_file(anchor: LineAnchor, clone: Clone, branch: str) -> list[str]:
    """Read the branch's head or, for an outdated remark, the commit that was reviewed, if the clone has it."""
    if anchor.starts_on_base or anchor.ends_on_base or not (span := anchor.lines or anchor.original_lines):
        return []
    with suppress(MiracleError):
        commit = clone.fetch(f"refs/heads/{branch}") if anchor.lines else anchor.original_commit
        if commit and clone.has(commit) and (content := clone.read(commit, anchor.path)):
            lines = content.decode(errors="replace").replace("\r\n", "\n").removesuffix("\n").split("\n")
            return lines[span[0] - 1 : span[1]] if span[1] <= len(lines) else []
    return []


def _fenced(lines: Sequence[str], language: str, limit: int) -> str:
    """For the model. The `fenced` filter is for GitHub, and alters HTML comments."""
    content = excerpt(as_code("\n".join(lines)), limit)
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", content))])
    return f"{fence}{language}\n{content}\n{fence}" if lines else ""
