"""Which lessons fit a task or a failure. Nothing here reads or writes."""

import math
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import chain

from bot.lesson import Lesson
from bot.memory.cues import signatures, terms
from bot.memory.entry import Entry

# These three were chosen on the tuning set of benchmarks/recall_pairs.yml.
LEAST_OVERLAP = 0.11
WEIGHT_OF_WORDS = 3
AGREEMENT = 0.75  # The share of the threshold that is enough when words and vector point the same way.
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
    errors, asked = signatures(query), terms(query[:QUERY_CHARACTERS])
    rarity = _rarity(asked, entries).__getitem__
    length = min(len(asked), LONGEST_QUERY) or 1
    found = []
    for entry in entries:
        own = entry.terms.split(" ")
        shared = asked.intersection(own)
        overlap = sum(map(rarity, shared)) / math.sqrt(length * len(own))  # A cosine too.
        same_error = not errors.isdisjoint(entry.signatures.split())
        is_match = same_error or (overlap >= LEAST_OVERLAP and len(shared) >= 2)
        closeness = WEIGHT_OF_WORDS * overlap
        if entry.id in similarities:
            closeness += similarities[entry.id]
            is_match |= closeness >= (AGREEMENT * threshold if shared else threshold)
        if is_match:
            found.append((same_error + closeness, entry.learned, entry))
    return [entry for _, _, entry in sorted(found, reverse=True)]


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
