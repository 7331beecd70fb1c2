"""Ranks the functions, classes and constants of the likeliest files, by the chance that a fix changes each."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from posixpath import basename

from bot.locate.files import Source
from bot.locate.query import Query, TermCounter, bm25, scaled
from bot.syntax.base import Block

Place = tuple[Source, Block]

# What each signal adds to a block's log odds, fitted to real commits.
_FITTED = {
    "file": 3,
    "body": 3,
    "heading": 1.6,
    "named": 0.9,
    "owner": 1.5,
    "quoted": 0.9,
    "size": 0.2,
    "branches": 0.7,
    "function": 2.8,
}
WEIGHTS = _FITTED | {"traced": 3, "operator": 2}  # Commit messages hold too few of these two to fit them.
_BRANCH = re.compile(r"\b(?:if|for|while|case)\b")


@dataclass(frozen=True)
class RankedBlock:
    source: Source
    block: Block
    chance: float  # The chances of all blocks add up to 1.
    is_named: bool  # The issue's own sentences name it as code, and no other block has that name.


def rank_blocks(query: Query, sources: Mapping[Source, float]) -> list[RankedBlock]:
    """Return the files' blocks, best first. `sources` gives each file's own score, from 0 to 1."""
    places = [(source, block) for source in sources for block in source.blocks]
    signals = _signals(query, sources, places)
    odds = [math.exp(sum(WEIGHTS[name] * row[name] for name in WEIGHTS)) for row in signals]
    total = sum(odds)
    ranked = (
        RankedBlock(*place, each / total, row["named"] == 1)
        for place, each, row in zip(places, odds, signals, strict=True)
    )
    return sorted(ranked, key=lambda each: -each.chance)


def _signals(query: Query, sources: Mapping[Source, float], places: list[Place]) -> list[dict[str, float]]:
    counter = TermCounter(query.terms)
    texts = [source.text([n for n in block.lines if n not in block.docstring]) for source, block in places]
    bodies = {i: counter.count(text.encode()) for i, text in enumerate(texts)}
    headings = {i: counter.count(f"{block.owner} {block.name}".encode()) for i, (_, block) in enumerate(places)}
    weights = counter.weigh(bodies.values())
    by_body, by_heading = scaled(bm25(bodies, weights)), scaled(bm25(headings, weights))
    namesakes = Counter(block.name for _, block in places)
    holders = {phrase: sum(phrase in text for text in texts) for phrase in query.phrases}
    return [
        {
            "file": sources[source],
            "body": by_body[i],
            "heading": by_heading[i],
            "named": min(query.names.get(block.name.strip("_"), 0), 1) / namesakes[block.name],
            "owner": min(query.names.get(block.owner, 0), 1),
            "branches": math.log1p(min(len(_BRANCH.findall(texts[i])), 50)),
            "size": math.log1p(min(texts[i].count("\n"), 200)),
            "function": bool(block.name) and not block.is_constant,
            "traced": _traced(query, source, block),
            "quoted": min(sum(1 / count for phrase, count in holders.items() if count and phrase in texts[i]), 1),
            "operator": _defines_operator(query, block, texts[i]),
        }
        for i, (source, block) in enumerate(places)
    ]


def _traced(query: Query, source: Source, block: Block) -> float:
    """Weigh the stack frames that point here. A frame may be from another release, so its name beats its line."""
    weight = 0.0
    for mention in query.mentions:
        if mention.line and basename(mention.path) == basename(source.path):
            named = [each for each in source.blocks if each.name in mention.beside]
            nearest = min(named, key=lambda each: _distance(mention.line, each.lines), default=None)
            if block is nearest or (not nearest and mention.line in block.lines):
                weight = max(weight, (mention.depth or 1) ** -0.5)
    return weight


def _distance(line: int, lines: range) -> int:
    return max(lines.start - line, line - lines[-1], 0)


def _defines_operator(query: Query, block: Block, text: str) -> bool:
    assigned = () if block.name else (line.partition("=")[0].strip() for line in text.splitlines())
    return not query.operators.isdisjoint([block.name, *assigned])
