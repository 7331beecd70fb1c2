"""Single lines that hold the issue's rarest words, as a search would have found them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from bot.locate.blocks import Source
from bot.locate.clues import Clues
from bot.locate.kinds import is_code
from bot.locate.words import Query

_PROSE = re.compile(r"\s*(#|//|/?\*|:param|>>>)|.*://")
_RARE = 8  # Lines, in all the listed files together.
_PER_FILE = 3
_WIDEST = 120


def sightings(clues: Clues, sources: Iterable[Source], shown: Mapping[Source, set[int]], budget: int) -> str:
    query = Query(clues.terms)
    terms = {
        (source, number): found
        for source in sources
        for number in _code_lines(source)
        if (found := query.tally(source.lines[number - 1].encode()).counts)
    }
    spread = Counter(term for found in terms.values() for term in found)
    scores = {
        (source, number): sum(clues.terms[term] / spread[term] ** 0.5 for term in found if spread[term] <= _RARE)
        for (source, number), found in terms.items()
        if number not in shown.get(source, ())
    }
    lines: list[str] = []
    taken: Counter[Source] = Counter()
    for source, number in sorted(filter(scores.get, scores), key=lambda place: -scores[place]):
        line = f"{source.path}:{number}: {source.lines[number - 1].strip()[:_WIDEST]}"
        if taken[source] < _PER_FILE and len(line) < budget:
            lines.append(line)
            taken[source] += 1
            budget -= len(line) + 1
    return "\n".join(lines)


def _code_lines(source: Source) -> list[int]:
    """Comments and docstrings are English, and so match an issue's words by chance."""
    numbers = (n for block in source.blocks for n in block.lines if n not in block.docstring)
    return [n for n in numbers if not _PROSE.match(source.lines[n - 1])] if is_code(source.path) else []
