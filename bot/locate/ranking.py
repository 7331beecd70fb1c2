"""Ranks files by how likely a fix for the issue is to change them."""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from posixpath import basename, commonprefix

from bot.locate.files import Kind, definitions, is_code, kind_of, module_parts
from bot.locate.query import Query, TermCounter, TermCounts, bm25, parse_issue, scaled

Scores = dict[str, float]

SHORTLIST = 40
# Each signal gives a file from 0 to 1.
WEIGHTS = {"text": 1, "passage": 1, "path": 0.5, "defines": 0.75, "mentioned": 2, "module": 1, "quoted": 0.25}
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
    query = parse_issue(issue)
    scores = _combine(_signals(query, _prefilter(query, files)))
    ranked = (Ranked(path, round(score, 4)) for path, score in scores.items() if score > 0)
    return sorted(ranked, key=lambda each: (-each.score, each.path))


def _signals(query: Query, files: Mapping[str, bytes]) -> dict[str, Scores]:
    files = {path: _USAGE_LINES.sub(b"", b"\n" + content) for path, content in files.items()}
    counter = TermCounter(query.terms)
    counts = {path: counter.count(content) for path, content in files.items()}
    weights = counter.weigh(counts.values())
    source = {path: content for path, content in files.items() if kind_of(path) is Kind.SOURCE}
    found = {
        "text": scaled(bm25(counts, weights)),
        "path": _path_matches(query, files),
        "defines": _definition_matches(query, source),
        "mentioned": _mention_matches(query, files),
        "module": _module_matches(query, source),
    }
    rough = _combine(found)
    shortlist = {path: files[path] for path in heapq.nlargest(SHORTLIST, sorted(rough), key=rough.__getitem__)}
    return {**found, "passage": _best_passage(counter, weights, shortlist), "quoted": _phrase_matches(query, shortlist)}


def _combine(found: Mapping[str, Scores]) -> Scores:
    totals: Scores = defaultdict(float)
    for signal, scores in found.items():
        for path, score in scores.items():
            totals[path] += WEIGHTS[signal] * score
    return {path: total * PRIORS[kind_of(path)] for path, total in totals.items()}


def _path_matches(query: Query, files: Mapping[str, bytes]) -> Scores:
    """Score the issue's words in each path. The file's own name counts twice."""
    counter = TermCounter(query.terms)
    counts = {}
    for path in files:
        parts = module_parts(path)
        counts[path] = counter.count(" ".join([*parts, parts[-1]]).encode(errors="replace"))
    return scaled(bm25(counts, counter.weigh(counts.values())))


def _definition_matches(query: Query, files: Mapping[str, bytes]) -> Scores:
    """Score the files that define a name from the issue. They share that name's weight."""
    definers = defaultdict(list)
    for path, content in files.items():
        for name in sorted(query.names.keys() & {name.strip("_") for name, _ in definitions(path, content)}):
            definers[name].append(path)
    scores: Scores = defaultdict(float)
    for name, paths in definers.items():
        for path in paths:
            scores[path] += query.names[name] / len(paths)
    return {path: score / (score + 2) for path, score in scores.items()}


def _mention_matches(query: Query, files: Mapping[str, bytes]) -> Scores:
    by_name = defaultdict(list)
    for path in files:
        by_name[basename(path)].append(path)
    scores: Scores = {}
    for mention in query.mentions:
        backwards = mention.path.split("/")[::-1]
        shared = {path: len(commonprefix([backwards, path.split("/")[::-1]])) for path in by_name[backwards[0]]}
        longest = max(shared.values(), default=0)
        best = [path for path, length in shared.items() if length == longest]
        for path in best:
            # The same name in another folder is most often the reporter's own file.
            if longest > 1 or len(backwards) == 1 or "/" not in path.removeprefix("src/"):
                scores[path] = max(scores.get(path, 0), mention.weight / len(best))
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


def _best_passage(counter: TermCounter, weights: Mapping[str, float], files: Mapping[str, bytes]) -> Scores:
    """Score each file by its best function. Words close together count more than words spread over a file."""
    passages: dict[tuple[str, int], TermCounts] = {}
    for path, content in files.items():
        starts = [offset for _, offset in definitions(path, content)] if is_code(path) else range(0, len(content), 2000)
        for start, end in pairwise([0, *starts, len(content)]):
            passages[path, start] = counter.count(content[start:end])
    scores: Scores = {}
    for (path, _), score in bm25(passages, weights).items():
        scores[path] = max(score, scores.get(path, 0))
    return scaled(scores)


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
