"""Gets embeddings from the model's endpoint, packs each dimension into one byte, and finds the closest."""

import heapq
import math
import re
from array import array
from base64 import b64encode
from binascii import a2b_base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import mul

from bot.core.errors import MiracleError
from bot.core.lesson import Lesson
from bot.llm.endpoint import openai_client

SECONDS = 5
MOST_CHARACTERS = 1000  # Small models read no more, and some servers refuse what they cannot read.
SHORTLIST = 60
_SAMPLE = 512  # Characters of base64, which hold the first 384 dimensions.
_SIGNS = int.from_bytes(b"\x80" * 384)


@dataclass(frozen=True)
class Embedder:
    model: str
    base_url: str
    api_key: str = field(default="", repr=False)

    def embed(self, texts: Sequence[str]) -> list[str]:
        """Return a packed vector for each text. It tries once and waits little, since a run works without them."""
        import openai

        url = re.sub(r"(?<=://)[^/]*@", "", self.base_url, count=1)  # An error could quote the password.
        inputs = [text[:MOST_CHARACTERS] for text in texts]
        try:
            with openai_client(self.api_key, url) as client:
                reply = client.embeddings.create(
                    model=self.model, input=inputs, encoding_format="float", timeout=SECONDS
                )
            rows = sorted(reply.data, key=lambda row: row.index or 0)
            return [pack(row.embedding) for row, _ in zip(rows, texts, strict=True)]
        except openai.APIStatusError as error:
            problem = f"status {error.status_code}"
        except openai.OpenAIError as error:
            problem = str(error).rstrip(".")
        except Exception:  # The SDK validates no reply, and its error for a malformed address has no class of its own.
            problem = "its address is malformed, or its reply held no vectors"
        raise MiracleError(
            f"The endpoint gave no embeddings from `{self.model}` ({problem}). Check `memory.embeddings`."
        )


def pack(values: Sequence[float]) -> str:
    """Encode a vector as base64 of signed bytes. The rounding moves a cosine by about a thousandth."""
    scale = 127 / (max(map(abs, values)) or 1)
    return b64encode(array("b", (round(value * scale) for value in values))).decode()


def unpack(vector: str) -> Sequence[int]:
    return array("b", _decoded(vector))


def cosine(one: Sequence[int], other: Sequence[int]) -> float:
    product: int = sum(map(mul, one, other))
    return product / (math.hypot(*one) * math.hypot(*other) or 1)


def closest(vector: str, model: str, lessons: Iterable[Lesson], count: int) -> dict[str, float]:
    """Return the closest lessons' ids and cosines. Thousands of cosines are slow, so signs pick a shortlist first."""
    asked, bits = unpack(vector), int.from_bytes(_decoded(vector[:_SAMPLE]))

    def differing_signs(lesson: Lesson) -> float:
        if len(lesson.vector) != len(vector):
            return math.inf
        return ((int.from_bytes(_decoded(lesson.vector[:_SAMPLE])) ^ bits) & _SIGNS).bit_count()

    shortlist = heapq.nsmallest(SHORTLIST, (each for each in lessons if each.embedded_by == model), differing_signs)
    vectors = {lesson.id: unpack(lesson.vector) for lesson in shortlist}
    similarities = {key: cosine(asked, other) for key, other in vectors.items() if len(other) == len(asked)}
    return dict(heapq.nlargest(count, similarities.items(), key=lambda item: item[1]))


def _decoded(vector: str) -> bytes:
    """Return no bytes for a damaged vector. Its lesson can still be found by its words."""
    try:
        return a2b_base64(vector)
    except ValueError:
        return b""
