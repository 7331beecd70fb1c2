"""Single lines that hold the issue's rarest words, as a search would have found them."""

from collections import Counter
from collections.abc import Iterable, Mapping

from bot.locate.blocks import Source
from bot.locate.clues import Clues
from bot.locate.words import Query

_RARE = 8  # Lines, in all the listed files together.
_PER_FILE = 3
_WIDEST = 120


def sightings(clues: Clues, sources: Iterable[Source], shown: Mapping[Source, set[int]], budget: int) -> str:
    query = Query(clues.terms)
    terms = {
        (source, number): found
        for source in sources
        for number, line in enumerate(source.lines, 1)
        if (found := query.tally(line.encode()).counts)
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
