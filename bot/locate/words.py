"""Identifiers, the terms in them, and BM25 over those terms."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

Key = TypeVar("Key")

_SEPARATORS = bytes(byte if chr(byte).isalnum() or byte == ord("_") or byte > 127 else 32 for byte in range(256))
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\x00-\x7f]+")
_ENDING = re.compile(r"(?<=...)(ations?|ators?|at(e[sd]?|ing)|ings?|ions?|ers?|ie[sd]|e[sd]?|(?<!s)s|y)$")
_FILLER = """
    a about after all also am an and any are as at be because been but by can could did do does for from had has
    have how i if in into is it its just like may me more my no not of on one only or our same should so some such
    than that the their them then there these they this to too us very was we were what when where which while who
    why will with would you your
"""
_STOP_WORDS = frozenset(_FILLER.split())
_SATURATION, _LENGTH_PENALTY = 1.2, 0.75  # BM25's usual k1 and b.


def identifiers(content: bytes) -> list[bytes]:
    return content.translate(_SEPARATORS).split()


def terms_of(identifier: str) -> list[str]:
    """The stems of its words, and for a name of several words, the whole too."""
    words = [part.lower() for part in _PART.findall(identifier)]
    stems = [_stem(word) for word in words if len(word) > 1 and word not in _STOP_WORDS]
    return [*stems, _ENDING.sub("", "".join(words))] if len(words) > 1 else stems


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    return _ENDING.sub("", word)


def terms_in(text: str) -> list[str]:
    return [term for identifier in re.findall(r"\w+", text) for term in terms_of(identifier)]


@dataclass(frozen=True)
class Tally:
    counts: Mapping[str, int]  # Of the query's terms only.
    length: int


class Query:
    """Weighted terms. It remembers which identifiers hold any, so that each is taken apart once."""

    def __init__(self, weights: Mapping[str, float]) -> None:
        self.weights = weights
        self._seen: set[bytes] = set()
        self._terms: dict[bytes, list[str]] = {}

    def tally(self, content: bytes) -> Tally:
        words = identifiers(content)
        occurrences = Counter(words)
        for word in [word for word in occurrences if word not in self._seen]:
            self._seen.add(word)
            if terms := [term for term in terms_of(word.decode(errors="replace")) if term in self.weights]:
                self._terms[word] = terms
        counts: dict[str, int] = {}
        for word in filter(self._terms.__contains__, occurrences):
            for term in self._terms[word]:
                counts[term] = counts.get(term, 0) + occurrences[word]
        return Tally(counts, len(words))

    def weigh(self, tallies: Iterable[Tally]) -> dict[str, float]:
        """Each term's weight, times how rare it is in these texts."""
        texts = list(tallies)
        holders = Counter(term for tally in texts for term in tally.counts)
        return {
            term: weight * math.log(1 + (len(texts) - holders[term] + 0.5) / (holders[term] + 0.5))
            for term, weight in self.weights.items()
        }


def bm25(tallies: Mapping[Key, Tally], weights: Mapping[str, float]) -> dict[Key, float]:
    mean_length = sum(tally.length for tally in tallies.values()) / max(len(tallies), 1) or 1
    scores = {}
    for key, tally in tallies.items():
        damping = _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * tally.length / mean_length)
        scores[key] = sum(weights[term] * count / (count + damping) for term, count in tally.counts.items())
    return scores


def scaled(scores: Mapping[Key, float]) -> dict[Key, float]:
    """So that the best is 1."""
    best = max(scores.values(), default=0) or 1
    return {key: score / best for key, score in scores.items()}
