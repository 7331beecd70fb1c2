"""Embeddings as one signed byte for each dimension, and the search among them."""

import heapq
import math
from array import array
from base64 import b64encode
from binascii import a2b_base64
from collections.abc import Iterable, Sequence
from operator import mul

from bot.memory.entry import Entry

SHORTLIST = 60
_SAMPLE = 512  # Characters, which hold the first 384 dimensions.
_SIGNS = int.from_bytes(b"\x80" * 384)


def pack(values: Sequence[float]) -> str:
    """Scaling leaves the cosine as it is, and rounding moves it by about a thousandth."""
    scale = 127 / (max(map(abs, values)) or 1)
    return b64encode(array("b", (round(value * scale) for value in values))).decode()


def unpack(vector: str | bytes) -> Sequence[int]:
    return array("b", _decoded(vector))


def cosine(one: Sequence[int], other: Sequence[int]) -> float:
    product: int = sum(map(mul, one, other))
    return product / (math.hypot(*one) * math.hypot(*other) or 1)


def closest(vector: str, model: str, entries: Iterable[Entry], count: int) -> dict[str, float]:
    """Thousands of cosines are too slow in Python, so the number of signs that differ makes a shortlist first."""
    asked, bits = unpack(vector), int.from_bytes(_decoded(vector[:_SAMPLE]))

    def differing_signs(entry: Entry) -> float:
        other = entry.vector
        if len(other) != len(vector):
            return math.inf
        return ((int.from_bytes(_decoded(other[:_SAMPLE])) ^ bits) & _SIGNS).bit_count()

    shortlist = heapq.nsmallest(SHORTLIST, (each for each in entries if each.embedded_by == model), differing_signs)
    vectors = {entry.id: unpack(entry.vector) for entry in shortlist}
    similarities = {key: cosine(asked, other) for key, other in vectors.items() if len(other) == len(asked)}
    return dict(heapq.nlargest(count, similarities.items(), key=lambda item: item[1]))


def _decoded(vector: str | bytes) -> bytes:
    """A damaged vector is none, and costs only its own lesson the recall by meaning."""
    try:
        return a2b_base64(vector)
    except ValueError:
        return b""
