"""Picks the definitions that are worth their length in the first message, and shows them whole."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from bot.languages import language_of
from bot.locate.blocks import RankedBlock
from bot.locate.files import Source
from bot.syntax.base import Block

# A block earns this many characters if it is sure to be changed, and fewer in step with its chance.
_WORTH = 25_000
_MOST_BLOCKS = 8
_MOST_NAMED, _LONGEST_NAMED = 3, 3000  # A model reads what the issue names, whether or not it will change it.
_SMALL_REST = 600  # If no more of a file is left out, it is shown whole: a gap may cost a request.
_LONGEST_HELPERS = 400
_LONGEST_IMPORTS = 500
_HEADING_COST = 20
_IMPORT = re.compile(r"(import|from|use|using|package|require|#include)\b|(const|let|var) .*\brequire\(")
_IMPORTED_NAME = re.compile(r"""(\w+)(?=["'>]? *(?:[,;=)}]|from\b|$))""", re.MULTILINE)


def choose_lines(candidates: Sequence[RankedBlock], budget: int) -> dict[Source, set[int]]:
    """Choose whole blocks, likeliest first. An unsure ranking spreads its chances thin, so fewer earn their place."""
    chosen: dict[Source, set[int]] = {}

    def add(source: Source, lines: set[int]) -> None:
        more = chosen | {source: chosen.get(source, set()) | lines}
        if sum(len(show(*each)) + 1 for each in more.items()) <= budget:
            chosen.update(more)

    worthy = [
        each for each in candidates[:_MOST_BLOCKS] if cost_of(each.source, lines_of(each.block)) <= each.chance * _WORTH
    ]
    named = (
        each for each in candidates if each.is_named and cost_of(each.source, lines_of(each.block)) <= _LONGEST_NAMED
    )
    for each in (*worthy, *islice(named, _MOST_NAMED)):
        add(each.source, lines_of(each.block))
    if worthy and (source := worthy[0].source) in chosen:
        add(source, _definitions_used(source, worthy[0].block))
        add(source, surroundings(source, chosen[source]))
    return chosen


def lines_of(block: Block) -> set[int]:
    """Return the block's lines, and the first line of its class."""
    return {*block.lines, block.owner_line or block.lines.start}


def surroundings(source: Source, lines: set[int]) -> set[int]:
    """Return the rest of a small file, or else its imports. Of many imports, keep those that the lines use."""
    if len("\n".join(source.lines)) - cost_of(source, lines) <= _SMALL_REST:
        return set(range(1, len(source.lines) + 1))
    statements = list(_imports(source))
    if cost_of(source, found := {number for each in statements for number in each}) <= _LONGEST_IMPORTS:
        return found
    found, used = set(), _words(source, lines)
    for each in reversed(statements):
        is_used = not used.isdisjoint(_IMPORTED_NAME.findall(source.text(each)))
        if is_used and cost_of(source, {*found, *each}) <= _LONGEST_IMPORTS:
            found.update(each)
    return found


def _imports(source: Source) -> Iterator[range]:
    """Yield the lines of each import above the first function or class."""
    named = (block for block in source.blocks if block.owner or (block.name and not block.is_constant))
    stop = next((block.lines.start for block in named), len(source.lines) + 1)
    for start in (number for number in range(1, stop) if _IMPORT.match(source.lines[number - 1])):
        closing = (number for number in range(start, stop) if source.lines[number - 1].startswith((")", "}")))
        is_open = source.lines[start - 1].rstrip().endswith(("(", "{"))
        yield range(start, (next(closing, start) if is_open else start) + 1)


def _definitions_used(source: Source, user: Block) -> set[int]:
    """Return the constants, short helpers and constructor that a block uses. The fault is often there."""
    near = (block for block in source.blocks if block.name and block.owner in ("", user.owner) and block is not user)
    definitions = sorted(near, key=lambda block: (not block.is_constant, len(block.lines)))
    found: set[int] = set()
    for _ in range(2):
        used = {language_of(source.path).hints.constructor, *_words(source, {*user.lines, *found})}
        for block in definitions:
            if block.name in used and cost_of(source, {*found, *block.lines}) <= _LONGEST_HELPERS:
                found.update(block.lines)
    return found


def _words(source: Source, lines: set[int]) -> set[str]:
    return set(re.findall(r"\w+", source.text(sorted(lines))))


def cost_of(source: Source, lines: set[int]) -> int:
    return sum(len(source.lines[number - 1]) + 1 + _HEADING_COST * (number - 1 not in lines) for number in lines)


def show(source: Source, lines: set[int]) -> str:
    """Format the lines word for word and without line numbers, so that an edit can quote them."""
    shown = set(lines)
    for number in lines:
        gap = range(number + 1, next((n for n in range(number + 1, number + 4) if n in lines), number))
        if not source.text(gap).strip():
            shown.update(gap)
    parts: list[str] = []
    for _, run in groupby(enumerate(sorted(shown)), key=lambda pair: pair[1] - pair[0]):
        numbers = [number for _, number in run]
        path = "" if parts else f"{source.path} "
        ending = "" if any(map(str.strip, source.lines[numbers[-1] :])) else ", the end of the file"
        parts.append(f"--- {path}lines {numbers[0]}-{numbers[-1]}{ending}\n{source.text(numbers)}")
    return "\n".join(parts)
