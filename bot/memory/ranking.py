"""Decides which lessons fit a task or a failure."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, pairwise

from bot.core.lesson import Lesson
from bot.memory.lessons import names_an_error, plain_words, signatures, terms

# These five were chosen on benchmarks/recall_pairs.yml.
LEAST_OVERLAP = 0.13
EASING = 0.65  # How much farther a vector may be than the threshold allows, at that overlap.
ASIDE = 0.5  # The weight of a word that is in neither the title nor an error.
COMMONPLACE = 0.5  # The weight of a word in the list below.
WEIGHT_OF_WORDS = 2  # Against the similarity of vectors, in the order of the lessons.
QUERY_CHARACTERS = 8000
SAMPLE = 500
# A small store cannot show that these are common in all failures and issues.
_COMMONPLACE = terms(
    "above add already argument attribute bad before below call cannot case cause class code create cure data down "
    "each empty error example exist field find first found function get give instance invalid key list make method "
    "missing module must name need new null number object operation other out over parameter read result return run "
    "runtime set solved still string type unable undefined under unexpected unknown up use using valid value work "
    "write wrong AttributeError Errno IOError KeyError OSError RuntimeError TypeError ValueError"
)
# All of a project's tests have much the same folders, and all of a library's errors the same package.
_FOLDERS = re.compile(r"(?m)(?<=^FAILED )[^\s:]*[./\\](?=[^\s:]*::)")
_PACKAGE = re.compile(r"\b(?:\w{1,40}(?:\.|::|\\)){1,8}(?=[A-Z]\w{0,60}(?:Error|Exception)\b)")
_SHORT_CLASS = re.compile(r"\b[A-Z]{1,3}[a-z]*(?:Error|Exception)\b")  # `TypeError` is one word in common, not two.


def rank(query: str, lessons: Sequence[Lesson], similarities: Mapping[str, float], threshold: float) -> list[Lesson]:
    """Return the lessons with the same error, enough of the same words or a close enough vector, best first."""
    errors, asked = signatures(query), _weighted_terms(query)
    weight = {term: asked[term] * rarity for term, rarity in _rarity(set(asked), lessons).items()}.get
    length, telling = sum(asked.values()) or 1, asked.keys() - _COMMONPLACE
    found = []
    for lesson in lessons:
        own = lesson.terms.split(" ")
        shared = list(filter(None, map(weight, own)))
        overlap = sum(shared) / math.sqrt(length * len(own))  # Much like the cosine of the two sets of words.
        same_error = not errors.isdisjoint(lesson.signatures.split())
        similarity = similarities.get(lesson.id)
        is_close = similarity is not None and _is_close(similarity, overlap, threshold)
        same_words = overlap >= LEAST_OVERLAP and len(shared) >= 2 and not telling.isdisjoint(own)
        if same_error or is_close or same_words:
            score = same_error + (similarity or 0) + WEIGHT_OF_WORDS * overlap
            found.append((score, lesson.learned, lesson.id, lesson))
    return [lesson for *_, lesson in sorted(found, reverse=True)]


def _is_close(similarity: float, overlap: float, threshold: float) -> bool:
    """The more words a lesson shares, the farther its vector may be."""
    least = 1 - (1 - threshold) * (1 + EASING * min(overlap / LEAST_OVERLAP, 1))
    return round(similarity, 2) >= round(least, 2)  # A stored vector is no more exact.


def _weighted_terms(query: str) -> dict[str, float]:
    """Weigh most the words that say what went wrong: those of the title, and of each failure's message."""
    text = _PACKAGE.sub("", _FOLDERS.sub("", query[:QUERY_CHARACTERS]))
    lines = _SHORT_CLASS.sub(lambda name: name[0].lower(), text).strip().splitlines()
    weights: dict[str, float] = {}
    for number, (line, following) in enumerate(pairwise([*lines, ""])):
        if line.startswith("FAILED "):  # Only the words of a test's name count here; the whole name is a signature.
            weights = dict.fromkeys(terms(plain_words(line)), ASIDE) | weights
        elif number == 0 or following.startswith("FAILED ") or names_an_error(line):
            weights |= dict.fromkeys(terms(line), 1.0)
        else:
            weights = dict.fromkeys(terms(line), ASIDE) | weights
    return weights


def _rarity(asked: set[str], lessons: Sequence[Lesson]) -> dict[str, float]:
    """Weigh each term: 1 at most, and less the more lessons have it. Among many lessons, a sample is used."""
    sample = lessons[:: len(lessons) // SAMPLE or 1]
    holders = Counter(chain.from_iterable(asked.intersection(lesson.terms.split()) for lesson in sample))
    estimates = {term: math.log1p(len(sample) / count) / math.log1p(len(lessons)) for term, count in holders.items()}
    return {term: estimates.get(term, 1) * (COMMONPLACE if term in _COMMONPLACE else 1) for term in asked}
