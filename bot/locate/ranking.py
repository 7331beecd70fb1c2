"""Ranks files by how likely a fix for the issue is to change them."""

import heapq
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from bot.locate.clues import Clues, read_clues
from bot.locate.definitions import definitions
from bot.locate.kinds import Kind, is_code, kind_of, module_parts
from bot.locate.narrowing import narrowed
from bot.locate.words import Query, Tally, bm25, scaled

Scores = dict[str, float]

SHORTLIST = 40
# Each signal gives a file from 0 to 1.
WEIGHTS = {"text": 1, "passage": 1, "path": 0.5, "defines": 0.75, "mentioned": 2, "module": 1, "quoted": 0.25}
PRIORS = {Kind.SOURCE: 1, Kind.OTHER: 0.5, Kind.EXAMPLE: 0.5, Kind.TEST: 0.4, Kind.VENDORED: 0.4}
# Doctests and imports read just like a reporter's example, wherever the fault lies.
_MERE_USE = re.compile(rb"\n(?:[ \t]*+>>> |from [\w.]++ import |import )[^\n]*")


@dataclass(frozen=True)
class Ranked:
    path: str
    score: float


def rank_files(issue: str, files: Mapping[str, bytes]) -> list[Ranked]:
    """Best first. A file that has nothing in common with the issue is left out."""
    clues = read_clues(issue)
    scores = _combine(signals(clues, narrowed(clues, files)))
    ranked = (Ranked(path, round(score, 4)) for path, score in scores.items() if score > 0)
    return sorted(ranked, key=lambda each: (-each.score, each.path))


def signals(clues: Clues, files: Mapping[str, bytes]) -> dict[str, Scores]:
    files = {path: _MERE_USE.sub(b"", b"\n" + content) for path, content in files.items()}
    query = Query(clues.terms)
    tallies = {path: query.tally(content) for path, content in files.items()}
    weights = query.weigh(tallies.values())
    source = {path: content for path, content in files.items() if kind_of(path) is Kind.SOURCE}
    found = {
        "text": scaled(bm25(tallies, weights)),
        "path": _named_like(clues, files),
        "defines": _defining(clues, source),
        "mentioned": _mentioned(clues, files),
        "module": _imported(clues, source),
    }
    rough = _combine(found)
    shortlist = {path: files[path] for path in heapq.nlargest(SHORTLIST, sorted(rough), key=rough.__getitem__)}
    return {**found, "passage": _best_passage(query, weights, shortlist), "quoted": _quoting(clues, shortlist)}


def _combine(found: Mapping[str, Scores]) -> Scores:
    totals: Scores = defaultdict(float)
    for signal, scores in found.items():
        for path, score in scores.items():
            totals[path] += WEIGHTS[signal] * score
    return {path: total * PRIORS[kind_of(path)] for path, total in totals.items()}


def _named_like(clues: Clues, files: Mapping[str, bytes]) -> Scores:
    """The issue's words in the path, above all in the file's own name."""
    query = Query(clues.terms)
    tallies = {}
    for path in files:
        parts = module_parts(path)
        tallies[path] = query.tally(" ".join([*parts, parts[-1]]).encode(errors="replace"))
    return scaled(bm25(tallies, query.weigh(tallies.values())))


def _defining(clues: Clues, files: Mapping[str, bytes]) -> Scores:
    """A name's weight is shared among the files that define it."""
    definers = defaultdict(list)
    for path, content in files.items():
        for name in sorted(clues.names.keys() & {name.strip("_") for name, _ in definitions(path, content)}):
            definers[name].append(path)
    scores: Scores = defaultdict(float)
    for name, paths in definers.items():
        for path in paths:
            scores[path] += clues.names[name] / len(paths)
    return {path: score / (score + 2) for path, score in scores.items()}


def _mentioned(clues: Clues, files: Mapping[str, bytes]) -> Scores:
    by_name = defaultdict(list)
    for path in files:
        by_name[path.rpartition("/")[2]].append(path)
    scores: Scores = {}
    for mention in clues.mentions:
        parts = mention.path.replace("\\", "/").split("/")
        shared = {path: _shared_ending(parts, path.split("/")) for path in by_name.get(parts[-1], ())}
        longest = max(shared.values(), default=0)
        best = [path for path, length in shared.items() if length == longest]
        for path in best:
            # The same name in another folder is most often the reporter's own file.
            if longest > 1 or len(parts) == 1 or "/" not in path.removeprefix("src/"):
                scores[path] = max(scores.get(path, 0), mention.weight / len(best))
    return scores


def _shared_ending(first: list[str], second: list[str]) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return next((count for count, (one, other) in enumerate(pairs) if one != other), min(len(first), len(second)))


def _imported(clues: Clues, files: Mapping[str, bytes]) -> Scores:
    """Modules named in a dotted name, by their last two parts at least."""
    by_ending = defaultdict(list)
    for path in files:
        by_ending[tuple(module_parts(path)[-2:])].append(path)
    scores: Scores = {}
    for dotted, weight in clues.dotted.items():
        paths = next((by_ending[pair] for pair in reversed(list(pairwise(dotted.split(".")))) if pair in by_ending), [])
        scores.update({path: max(scores.get(path, 0), weight / len(paths)) for path in paths})
    return scores


def _best_passage(query: Query, weights: Mapping[str, float], files: Mapping[str, bytes]) -> Scores:
    """Words that meet in one function say more than the same words spread over a file."""
    passages: dict[tuple[str, int], Tally] = {}
    for path, content in files.items():
        starts = [offset for _, offset in definitions(path, content)] if is_code(path) else range(0, len(content), 2000)
        for start, end in pairwise([0, *starts, len(content)]):
            passages[path, start] = query.tally(content[start:end])
    scores: Scores = {}
    for (path, _), score in bm25(passages, weights).items():
        scores[path] = max(score, scores.get(path, 0))
    return scaled(scores)


def _quoting(clues: Clues, files: Mapping[str, bytes]) -> Scores:
    scores: Scores = defaultdict(float)
    for phrase in (phrase.encode(errors="replace") for phrase in clues.phrases):
        holders = [path for path, content in files.items() if phrase in content]
        for path in holders:
            scores[path] += 1 / len(holders)
    return {path: min(score, 1) for path, score in scores.items()}
