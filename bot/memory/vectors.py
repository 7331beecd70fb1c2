"""Embeddings as one signed byte for each dimension, and the search among them."""

import heapq
import math
from array import array
from base64 import b64encode
from binascii import a2b_base64
from collections.abc import Mapping, Sequence
from operator import mul

from bot.errors import MiracleError

SHORTLIST = 60
_SAMPLE = 512  # Characters, which hold the first 384 dimensions.
_SIGNS = int.from_bytes(b"\x80" * 384)


def pack(values: Sequence[float]) -> str:
    """Scaling leaves the cosine as it is, and rounding moves it by about a thousandth."""
    scale = 127 / (max(map(abs, values)) or 1)
    return b64encode(array("b", (round(value * scale) for value in values))).decode()


def unpack(vector: str) -> Sequence[int]:
    return array("b", a2b_base64(vector))


def cosine(one: Sequence[int], other: Sequence[int]) -> float:
    product: int = sum(map(mul, one, other))
    return product / (math.hypot(*one) * math.hypot(*other) or 1)


def closest(vector: str, vectors: Mapping[str, str], count: int) -> dict[str, float]:
    """Thousands of cosines are too slow in Python, so the number of signs that differ makes a shortlist first."""
    asked, bits = unpack(vector), int.from_bytes(a2b_base64(vector[:_SAMPLE]))
    alike = [(key, other) for key, other in vectors.items() if len(other) == len(vector)]
    try:
        signs = [
            (((int.from_bytes(a2b_base64(other[:_SAMPLE])) ^ bits) & _SIGNS).bit_count(), key) for key, other in alike
        ]
        similarities = {key: cosine(asked, unpack(vectors[key])) for _, key in heapq.nsmallest(SHORTLIST, signs)}
    except ValueError:
        raise MiracleError("A stored vector is damaged. Forget the lesson that was edited by hand.") from None
    return dict(heapq.nlargest(count, similarities.items(), key=lambda item: item[1]))
