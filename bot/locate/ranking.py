"""Ranks files by how likely a fix for the issue is to change them."""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from posixpath import basename, commonprefix

from bot.locate.files import Kind, definitions, kind_of, module_parts
from bot.locate.passages import best_passages, callees, passages_of
from bot.locate.query import Query, TermCounter, bm25, parse_issue, scaled

Scores = dict[str, float]

SHORTLIST = 40
# Each signal gives a file from 0 to 1. benchmarks/locate_accuracy.py fits the weights.
# That of `mentioned` is raised above its fit, so that a bare stack trace leads to its innermost frame.
WEIGHTS = {
    "text": 3.3,
    "passage": 3.3,
    "path": 1.1,
    "defines": 1,
    "called": 3.3,
    "mentioned": 5,
    "module": 3.3,
    "quoted": 0.6,
}
PRIORS = {Kind.SOURCE: 1, Kind.OTHER: 0.5, Kind.EXAMPLE: 0.5, Kind.TEST: 0.4, Kind.VENDORED: 0.4}
# Examples in docstrings and imports are ignored: they match a reporter's example, wherever the fault is.
_USAGE_LINES = re.compile(rb"\n(?:[ \t]*+>>> |from [\w.]++ import |import )[^\n]*")

MOST_FILES = 5000
KEPT_FILES = 1500
_MOST_TERMS = 20
_LOWER_CASE = bytes(range(256)).lower()


@dataclass(frozen=True)
class Ranked:
    path: str
    score: float


def rank_files(issue: str, files: Mapping[str, bytes]) -> list[Ranked]:
    """Return the files, best first. A file that has nothing in common with the issue is left out."""
    return combined(signals(issue, files), WEIGHTS)


def signals(issue: str, files: Mapping[str, bytes]) -> dict[str, Scores]:
    """Return each signal's score for the files that it applies to. The costly ones look only at a shortlist."""
    query = parse_issue(issue)
    files = {path: _USAGE_LINES.sub(b"", b"\n" + content) for path, content in sorted(_prefilter(query, files).items())}
    counter = TermCounter(query.terms)
    counts = {path: counter.count(content) for path, content in files.items()}
    weights = counter.weigh(counts.values())
    source = {path: content for path, content in files.items() if kind_of(path) is Kind.SOURCE}
    definers = _definers(source)
    found = {
        "text": scaled(bm25(counts, weights)),
        "path": _path_matches(query, files),
        "defines": _definition_matches(query, definers),
        "mentioned": _mention_matches(query, files),
        "module": _module_matches(query, source),
    }
    shortlist = {each.path: files[each.path] for each in combined(found, dict.fromkeys(found, 1))[:SHORTLIST]}
    passages = [each for path, content in shortlist.items() for each in passages_of(path, content)]
    return found | {
        "passage": best_passages(counter, weights, passages),
        "called": callees(query, passages, definers),
        "quoted": _phrase_matches(query, shortlist),
    }


def combined(found: Mapping[str, Scores], weights: Mapping[str, float]) -> list[Ranked]:
    totals: Scores = defaultdict(float)
    for signal, scores in found.items():
        for path, score in scores.items():
            totals[path] += weights[signal] * score
    ranked = (Ranked(path, round(total * PRIORS[kind_of(path)], 4)) for path, total in totals.items() if total > 0)
    return sorted(ranked, key=lambda each: (-each.score, each.path))


def _path_matches(query: Query, files: Mapping[str, bytes]) -> Scores:
    """Score the issue's words in each path. The file's own name counts twice."""
    counter = TermCounter(query.terms)
    counts = {}
    for path in files:
        parts = module_parts(path)
        counts[path] = counter.count(" ".join([*parts, parts[-1]]).encode(errors="replace"))
    return scaled(bm25(counts, counter.weigh(counts.values())))


def _definers(files: Mapping[str, bytes]) -> dict[str, list[str]]:
    """Return the files that define each name."""
    definers: dict[str, list[str]] = {}
    for path, content in files.items():
        for name in {name.strip("_") for name, _ in definitions(path, content)}:
            definers.setdefault(name, []).append(path)
    return definers


def _definition_matches(query: Query, definers: Mapping[str, list[str]]) -> Scores:
    """Score the files that define a name from the issue. They share that name's weight."""
    scores: Scores = defaultdict(float)
    for name, weight in query.names.items():
        for path in definers.get(name, ()):
            scores[path] += weight / len(definers[name])
    return {path: score / (score + 2) for path, score in scores.items()}


def _mention_matches(query: Query, files: Mapping[str, bytes]) -> Scores:
    by_name = defaultdict(list)
    for path in files:
        by_name[basename(path)].append(path)
    scores: Scores = {}
    depth = 0
    for mention in query.mentions:
        backwards = mention.path.split("/")[::-1]
        shared = {path: len(commonprefix([backwards, path.split("/")[::-1]])) for path in by_name[backwards[0]]}
        longest = max(shared.values(), default=0)
        best = [path for path, length in shared.items() if length == longest]
        # The same name in another folder is most often the reporter's own file.
        own = [path for path in best if longest > 1 or len(backwards) == 1 or "/" not in path.removeprefix("src/")]
        depth += bool(own and mention.depth)  # Frames in other people's code do not count.
        for path in own:
            scores[path] = max(scores.get(path, 0), 1 / (depth if mention.depth else 1) / len(best))
    return scores


def _module_matches(query: Query, files: Mapping[str, bytes]) -> Scores:
    """Score the modules whose last two path parts occur in a dotted name."""
    by_ending = defaultdict(list)
    for path in files:
        by_ending[tuple(module_parts(path)[-2:])].append(path)
    scores: Scores = {}
    for dotted, weight in query.dotted.items():
        paths = next((by_ending[pair] for pair in reversed(list(pairwise(dotted.split(".")))) if pair in by_ending), [])
        scores.update({path: max(scores.get(path, 0), weight / len(paths)) for path in paths})
    return scores


def _phrase_matches(query: Query, files: Mapping[str, bytes]) -> Scores:
    scores: Scores = defaultdict(float)
    for phrase in (phrase.encode(errors="replace") for phrase in query.phrases):
        holders = [path for path, content in files.items() if phrase in content]
        for path in holders:
            scores[path] += 1 / len(holders)
    return {path: min(score, 1) for path, score in scores.items()}


def _prefilter(query: Query, files: Mapping[str, bytes]) -> Mapping[str, bytes]:
    """Cut a very large repository down to its most promising files, by a quick substring search."""
    if len(files) <= MOST_FILES:
        return files
    terms = {term: term.encode() for term in heapq.nlargest(_MOST_TERMS, query.terms, key=query.terms.__getitem__)}
    held = {}
    for path, content in files.items():
        text = (path.encode(errors="replace") + b" " + content).translate(_LOWER_CASE, b"_")
        held[path] = [term for term, spelling in terms.items() if spelling in text]
    holders = Counter(term for found in held.values() for term in found)
    weights = {term: query.terms[term] * math.log(len(files) / count) for term, count in holders.items()}
    heaviest = max([1, *weights.values()])
    named = {basename(mention.path) for mention in query.mentions}

    def rough_score(path: str) -> tuple[float, str]:
        score = sum(map(weights.__getitem__, held[path]))
        return score + heaviest * (basename(path) in named), path

    return {path: files[path] for path in heapq.nlargest(KEPT_FILES, files, key=rough_score)}
