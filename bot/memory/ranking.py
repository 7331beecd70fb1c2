"""Which lessons fit a task or a failure. Nothing here reads or writes."""

import math
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import chain

from bot.core.lesson import Lesson
from bot.memory.cues import signatures, telling_terms
from bot.memory.entry import Entry

# These four were chosen on the tuning set of benchmarks/recall_pairs.yml.
WEIGHT_OF_WORDS = 3
LEAST_OVERLAP = 0.11
SOME_OVERLAP = 0.05  # Too little by itself,
LEEWAY = 1.8  # but it lets a vector be this many times as far away as the threshold allows.
LONGEST_QUERY = 40  # Terms. A long issue is not held against a lesson that fits a part of it.
QUERY_CHARACTERS = 8000
SAMPLE = 500
CHARACTERS_PER_TOKEN = 4
_FRAME = 20  # Characters around each lesson in a prompt.


def has_faded(lesson: Lesson, paths: Container[str]) -> bool:
    if lesson.state in ("closed", "forgotten"):
        return True
    awaits_them = lesson.state == "open" and lesson.files_are_new
    return bool(lesson.files) and not awaits_them and not any(path in paths for path in lesson.files)


def rank(query: str, entries: Sequence[Entry], similarities: Mapping[str, float], threshold: float) -> list[Entry]:
    """Those with the same error, enough of the same words, or a close enough vector: the best first."""
    errors, asked = signatures(query), telling_terms(query[:QUERY_CHARACTERS])
    rarity = _rarity(asked, entries).get
    length = min(len(asked), LONGEST_QUERY) or 1
    found = []
    for entry in entries:
        own = entry.terms.split(" ")
        shared = list(filter(None, map(rarity, own)))
        overlap = sum(shared) / math.sqrt(length * len(own))  # A cosine too.
        same_error = not errors.isdisjoint(entry.signatures.split())
        similarity = similarities.get(entry.id)
        is_close = similarity is not None and _is_close(similarity, threshold, overlap)
        if same_error or is_close or (overlap >= LEAST_OVERLAP and len(shared) >= 2):
            found.append((same_error + (similarity or 0) + WEIGHT_OF_WORDS * overlap, entry.learned, entry.id, entry))
    return [entry for *_, entry in sorted(found, reverse=True)]


def _is_close(similarity: float, threshold: float, overlap: float) -> bool:
    least = round(1 - LEEWAY * (1 - threshold), 2) if overlap >= SOME_OVERLAP else threshold
    return round(similarity, 2) >= least  # A stored vector is no more exact than that.


def within(tokens: int, lessons: Iterable[Lesson]) -> list[Lesson]:
    """As many as fit, in order, and no text twice."""
    room, chosen = tokens * CHARACTERS_PER_TOKEN, dict[str, Lesson]()
    for lesson in lessons:
        size = len(lesson.text) + len(lesson.source) + _FRAME
        if size <= room and lesson.text not in chosen:
            chosen[lesson.text] = lesson
            room -= size
    return list(chosen.values())


def _rarity(asked: set[str], entries: Sequence[Entry]) -> dict[str, float]:
    """1 for a term that a single lesson has, and less the more have it. Among many, a sample tells well enough."""
    sample = entries[:: len(entries) // SAMPLE or 1]
    holders = Counter(chain.from_iterable(asked.intersection(entry.terms.split()) for entry in sample))
    estimates = {term: math.log1p(len(sample) / count) / math.log1p(len(entries)) for term, count in holders.items()}
    return dict.fromkeys(asked, 1.0) | estimates
