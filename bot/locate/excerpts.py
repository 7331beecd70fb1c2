"""Picks the lines of code that an issue is most likely about, within a budget of characters."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from posixpath import basename

from bot.languages import language_of
from bot.locate.files import Source
from bot.locate.query import Query, TermCounter, bm25, scaled
from bot.syntax.base import Block

_LONGEST_DOCSTRING = 6
_SMALLEST_GAP = 4  # A shorter gap costs less to show than to mark.
_HEADING_COST = 40
_FILES_WITH_IMPORTS = 2
_MARGIN = 6
_IMPORT = re.compile(r"(import|from|use|using|package|require|#include)\b|(const|let|var) .*\brequire\(")


@dataclass(frozen=True)
class RankedBlock:
    source: Source
    block: Block
    score: float


def rank_blocks(query: Query, sources: Mapping[Source, float]) -> list[RankedBlock]:
    """Return the files' blocks, best first. `sources` gives each file's own score, from 0 to 1."""
    blocks = [(source, block) for source in sources for block in source.blocks]
    counter = TermCounter(query.terms)
    bodies = {i: counter.count(source.text(_code_lines(block)).encode()) for i, (source, block) in enumerate(blocks)}
    titles = {i: counter.count(f"{block.owner} {block.name}".encode()) for i, (_, block) in enumerate(blocks)}
    weights = counter.weigh(bodies.values())
    by_body, by_title = scaled(bm25(bodies, weights)), scaled(bm25(titles, weights))
    namesakes = Counter(block.name for _, block in blocks)
    best_in_class: dict[tuple[str, str], float] = defaultdict(float)
    for i, (source, block) in enumerate(blocks):
        best_in_class[source.path, block.owner] = max(best_in_class[source.path, block.owner], by_body[i])
    candidates = []
    for i, (source, block) in enumerate(blocks):
        named = min(query.names.get(block.name.strip("_"), 0), 1) / namesakes[block.name]
        pointed_at = max(_lines_pointed_at(query, source, block).values(), default=0)
        neighbours = best_in_class[source.path, block.owner] if block.owner else by_body[i]
        score = by_body[i] + pointed_at + (by_title[i] + named + neighbours) / 2
        weight = 2 if _defines_operator(query, source, block) else _logic_weight(block)
        candidates.append(RankedBlock(source, block, score * weight * sources[source] ** 0.5))
    return sorted(candidates, key=lambda candidate: -candidate.score)


def _defines_operator(query: Query, source: Source, block: Block) -> bool:
    assigned = () if block.name else (line.partition("=")[0].strip() for line in source.text(block.lines).splitlines())
    return not query.operators.isdisjoint([block.name, *assigned])


def _logic_weight(block: Block) -> float:
    """Weigh declarations and short wrappers less: their words match, but faults are where the logic is."""
    size = min(1, 0.5 + (len(block.lines) - len(block.docstring)) / 20)
    return size if block.name and not block.is_constant else size * 0.75


def choose_lines(query: Query, candidates: Sequence[RankedBlock], budget: int) -> dict[Source, set[int]]:
    """Choose the lines to show. A long block is shortened, so that one wrong guess cannot take the whole budget."""
    chosen: dict[Source, set[int]] = {}
    left = budget
    for source in (each.source for each in candidates[:1] if len(each.source.content) <= budget * 0.6):
        chosen[source] = set(range(1, len(source.lines) + 1))  # Gaps in a small file would cost a request.
        left -= cost_of(source, chosen[source])
    for candidate in candidates:
        if left < budget / 20 or candidate.score <= candidates[0].score * 0.45:
            break
        source, block = candidate.source, candidate.block
        lines = shortened(query, source, block, min(left, budget // (5 if chosen else 3)))
        lines |= _definitions_used(source, block, lines, min(budget // 8, left - cost_of(source, lines)))
        if lines and source not in chosen and len(chosen) < _FILES_WITH_IMPORTS:
            lines |= import_lines(source, min(budget // 30, left - cost_of(source, lines)))
        cost = cost_of(source, lines - chosen.get(source, set()))
        if lines and cost <= left:
            chosen.setdefault(source, set()).update(lines)
            left -= cost
    return chosen


def shortened(query: Query, source: Source, block: Block, limit: int) -> set[int]:
    """Return the block and its class's first line. If that is too long, keep its start and its best-matching part."""
    lines = _code_lines(block)
    context = {block.owner_line} if block.owner_line else set()
    if cost_of(source, {*context, *lines}) <= limit:
        return {*context, *lines}
    counter, pointed_at = TermCounter(query.terms), _lines_pointed_at(query, source, block)
    counts = {number: counter.count(source.lines[number - 1].encode()) for number in lines}
    scores = scaled(bm25(counts, counter.weigh(counts.values())))
    context.update(lines[:2])
    room = limit - cost_of(source, context) - _HEADING_COST
    scores = {number: score + 100 * pointed_at.get(number, 0) for number, score in scores.items()}
    stretch = _best_stretch(source, scores, room)
    return {*context, *stretch} if stretch else set()


def import_lines(source: Source, limit: int) -> set[int]:
    """Return the lines of the imports. If not all fit, keep the last ones."""
    named = (block for block in source.blocks if block.owner or (block.name and not block.is_constant))
    first_name = next((block.lines.start for block in named), len(source.lines) + 1)
    starts = [number for number in range(1, first_name) if _IMPORT.match(source.lines[number - 1])]
    if not starts:
        return set()
    end = starts[-1]
    if source.lines[end - 1].rstrip().endswith(("(", "{")):
        end = next((n for n in range(end, first_name) if source.lines[n - 1].startswith((")", "}"))), end)
    lines: set[int] = set()
    for number in range(end, starts[0] - 1, -1):
        if cost_of(source, {*lines, number}) > limit:
            break
        lines.add(number)
    return lines


def _definitions_used(source: Source, user: Block, lines: set[int], limit: int) -> set[int]:
    """Return the constants, short helpers and constructor that the lines use. The fault is often there."""
    near = (block for block in source.blocks if block.name and block.owner in ("", user.owner))
    definitions = sorted(near, key=lambda block: (not block.is_constant, len(block.lines)))
    found: set[int] = set()
    for _ in range(2 if lines else 0):
        used = {language_of(source.path).hints.constructor, *re.findall(r"\w+", source.text(sorted(lines | found)))}
        for block in definitions:
            if block.name in used and cost_of(source, {*found, *block.lines} - lines) <= limit:
                found.update(block.lines)
    return found


def cost_of(source: Source, lines: set[int]) -> int:
    headings = sum(number - 1 not in lines for number in lines)
    return headings * (_HEADING_COST + len(source.path)) + sum(len(source.lines[number - 1]) + 1 for number in lines)


def show(source: Source, lines: set[int]) -> str:
    """Format the lines word for word and without line numbers, so that an edit can quote them."""
    shown = set(lines)
    for number in lines:
        after = next((n for n in range(number + 1, number + _SMALLEST_GAP) if n in lines), number)
        if len(source.text(gap := range(number + 1, after))) < _HEADING_COST:
            shown.update(gap)
    parts = []
    for _, run in groupby(enumerate(sorted(shown)), key=lambda pair: pair[1] - pair[0]):
        numbers = [number for _, number in run]
        ending = ", the end of the file" if not "".join(source.lines[numbers[-1] :]).strip() else ""
        parts.append(f"--- {source.path} lines {numbers[0]}-{numbers[-1]}{ending}\n{source.text(numbers)}")
    return "\n".join(parts)


def _code_lines(block: Block) -> list[int]:
    skipped = block.docstring if len(block.docstring) > _LONGEST_DOCSTRING else range(0)
    return [number for number in block.lines if number not in skipped]


def _lines_pointed_at(query: Query, source: Source, block: Block) -> dict[int, float]:
    in_block = (mention for mention in query.mentions if mention.line in block.lines)
    return {mention.line: mention.weight for mention in in_block if basename(mention.path) == basename(source.path)}


def _best_stretch(source: Source, scores: Mapping[int, float], room: int) -> list[int]:
    numbers = list(scores)
    # Add the scores of nearby lines, so that the best lines do not end up at an edge.
    scores = {n: sum(scores.get(n + step, 0) for step in range(-_MARGIN, _MARGIN + 1)) for n in numbers}
    best, best_total = range(0), -1.0
    start, size, total = 0, 0, 0.0
    for end, number in enumerate(numbers):
        size, total = size + len(source.lines[number - 1]) + 1, total + scores[number]
        while size > room and start <= end:
            size, total = size - len(source.lines[numbers[start] - 1]) - 1, total - scores[numbers[start]]
            start += 1
        if total >= best_total:
            best, best_total = range(start, end + 1), total
    relevant = [index for index in best if scores[numbers[index]] >= max(scores.values()) / 4]
    return numbers[relevant[0] : relevant[-1] + 1] if relevant else []
