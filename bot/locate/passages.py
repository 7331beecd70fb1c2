"""Scores files by their functions and classes. They are cut by pattern, since parsing so many files takes too long."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from bot.locate.files import definitions, is_code
from bot.locate.query import Query, TermCounter, TermCounts, bm25, scaled

_PROSE_PASSAGE = 2000
_CALL = re.compile(rb"\b(\w++)\(")


class CodePassage(NamedTuple):
    path: str
    name: str
    owner: str  # The definition that it is indented under.
    text: bytes


def passages_of(path: str, content: bytes) -> Iterator[CodePassage]:
    starts = definitions(path, content) if is_code(path) else [("", n) for n in range(0, len(content), _PROSE_PASSAGE)]
    outer = ""
    for (name, start), (_, end) in pairwise([("", 0), *starts, ("", len(content))]):
        is_member = content[start : start + 1].isspace()
        outer = outer if is_member else name
        yield CodePassage(path, name, outer if is_member else "", content[start:end])


def best_passages(
    counter: TermCounter, weights: Mapping[str, float], passages: Sequence[CodePassage]
) -> dict[str, float]:
    """Score each file by its best definition. Words in its name, or close together, count more than scattered ones."""
    bodies = bm25({i: counter.count(each.text) for i, each in enumerate(passages)}, weights)
    headings = (counter.count(f"{each.owner} {each.name}".encode()).counts for each in passages)
    by_heading = bm25({i: TermCounts(counts, 1) for i, counts in enumerate(headings)}, weights)
    scores: dict[str, float] = defaultdict(float)
    for i, each in enumerate(passages):
        scores[each.path] = max(scores[each.path], bodies[i] + by_heading[i])
    return scaled(scores)


def callees(query: Query, passages: Sequence[CodePassage], definers: Mapping[str, list[str]]) -> dict[str, float]:
    """Score the files that the issue's functions call into. People name what they call, and the fault lies below."""
    scores: dict[str, float] = defaultdict(float)
    for each in passages:
        if (weight := query.names.get(name := each.name.strip("_"), 0)) < 1 or name not in definers:
            continue
        if query.names.get(each.owner, 0) < 1:  # Without its class, the name may mean any of its namesakes.
            weight /= len(definers[name])
        reached: dict[str, float] = defaultdict(float)
        for paths in (definers.get(called.decode().strip("_"), []) for called in set(_CALL.findall(each.text))):
            for path in paths:
                reached[path] = max(reached[path], weight / len(paths))
        for path in reached.keys() - {each.path}:
            scores[path] += reached[path]
    return {path: score / (score + 2) for path, score in scores.items()}
