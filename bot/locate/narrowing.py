"""A quick first pass over a very large repository, so that only its most promising files are ranked in full."""

import heapq
import math
from collections import Counter
from collections.abc import Mapping

from bot.locate.clues import Clues

MOST_FILES = 5000
KEPT_FILES = 1500
_MOST_TERMS = 20
_LOWER_CASE = bytes(range(256)).lower()


def narrowed(clues: Clues, files: Mapping[str, bytes]) -> Mapping[str, bytes]:
    """By the issue's weightiest terms as plain substrings. A name that the issue gives counts as one more."""
    if len(files) <= MOST_FILES:
        return files
    terms = {term: term.encode() for term in heapq.nlargest(_MOST_TERMS, clues.terms, key=clues.terms.__getitem__)}
    held = {}
    for path, content in files.items():
        text = (path.encode(errors="replace") + b" " + content).translate(_LOWER_CASE, b"_")
        held[path] = [term for term, spelling in terms.items() if spelling in text]
    holders = Counter(term for found in held.values() for term in found)
    weights = {term: clues.terms[term] * math.log(len(files) / count) for term, count in holders.items()}
    heaviest = max([1, *weights.values()])
    named = {mention.path.replace("\\", "/").rpartition("/")[2] for mention in clues.mentions}

    def promise(path: str) -> tuple[float, str]:
        score = sum(map(weights.__getitem__, held[path]))
        return score + heaviest * (path.rpartition("/")[2] in named), path

    return {path: files[path] for path in heapq.nlargest(KEPT_FILES, files, key=promise)}
