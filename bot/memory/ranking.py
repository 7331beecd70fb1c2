"""Which lessons fit a task or a failure. Nothing here reads or writes."""

import math
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import chain

from bot.lesson import Lesson
from bot.memory.cues import signatures, terms

LEAST_OVERLAP = 0.15
LONGEST_QUERY = 40  # Terms. A long issue is not held against a lesson that fits a part of it.
QUERY_CHARACTERS = 8000
CHARACTERS_PER_TOKEN = 4
_FRAME = 20  # Characters around each lesson in a prompt.


def has_faded(lesson: Lesson, paths: Container[str]) -> bool:
    if lesson.state in ("closed", "forgotten"):
        return True
    awaits_them = lesson.state == "open" and lesson.files_are_new
    return bool(lesson.files) and not awaits_them and not any(path in paths for path in lesson.files)


def rank(query: str, lessons: Sequence[Lesson], similarities: Mapping[str, float], threshold: float) -> list[Lesson]:
    """Those with the same error, enough of the same words, or a close enough vector: the best first."""
    errors = signatures(query)
    found = []
    for lesson, overlap in zip(lessons, _overlaps(terms(query[:QUERY_CHARACTERS]), lessons), strict=True):
        same_error = not errors.isdisjoint(lesson.signatures)
        similarity = similarities.get(lesson.id)
        if same_error or overlap >= LEAST_OVERLAP or (similarity is not None and similarity >= threshold):
            found.append((same_error + overlap + (similarity or 0), lesson.learned, lesson))
    return [lesson for *_, lesson in sorted(found, key=lambda each: each[:2], reverse=True)]


def within(tokens: int, lessons: Iterable[Lesson]) -> list[Lesson]:
    """As many as fit, in order, and no text twice."""
    room, chosen = tokens * CHARACTERS_PER_TOKEN, dict[str, Lesson]()
    for lesson in lessons:
        size = len(lesson.text) + len(lesson.source) + _FRAME
        if size <= room and lesson.text not in chosen:
            chosen[lesson.text] = lesson
            room -= size
    return list(chosen.values())


def _overlaps(asked: set[str], lessons: Sequence[Lesson]) -> list[float]:
    """The cosine between two sets of terms, in which a shared term counts for less the more lessons have it."""
    shared = [tuple(asked.intersection(lesson.terms.split())) for lesson in lessons]
    holders = Counter(chain.from_iterable(shared))
    rarity = {term: math.log1p(len(lessons) / count) / math.log1p(len(lessons)) for term, count in holders.items()}
    length = min(len(asked), LONGEST_QUERY)
    return [
        sum(map(rarity.__getitem__, words)) / math.sqrt(length * (lesson.terms.count(" ") + 1))
        if len(words) >= 2
        else 0
        for lesson, words in zip(lessons, shared, strict=True)
    ]
