"""Matches the lines of two versions of a text. `difflib` alone is quadratic in the number of changes, or worse."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

_MOST_PAIRS = 10_000  # Of lines. Up to here difflib is quick, whatever they hold.
_MOST_ROUNDS = 8

Lines = Sequence[Hashable]


class LineRun(NamedTuple):
    """Lines of the old version, with the lines that stand in their place."""

    is_same: bool
    old: range
    new: range


def matched_runs(old: Lines, new: Lines) -> list[LineRun]:
    """Return runs that cover both versions, in order. Same and changed ones take turns."""
    runs: list[LineRun] = []
    at = to = 0
    for left, right in (*_pairs(old, new, range(len(old)), range(len(new)), _MOST_ROUNDS), (len(old), len(new))):
        if (left, right) != (at, to):
            runs.append(LineRun(False, range(at, left), range(to, right)))
        at, to = left + 1, right + 1
        if left < len(old):
            if runs and runs[-1].is_same:
                longer = runs.pop()
                left, right = longer.old.start, longer.new.start
            runs.append(LineRun(True, range(left, at), range(right, to)))
    return runs


def _pairs(old: Lines, new: Lines, left: range, right: range, rounds: int) -> Iterator[tuple[int, int]]:
    """Yield the indexes of matching lines. A long stretch is first cut at lines that surely match."""
    if len(left) * len(right) <= _MOST_PAIRS:
        if left and right:
            matcher = SequenceMatcher(None, old[left.start : left.stop], new[right.start : right.stop], autojunk=False)
            for first, second, size in matcher.get_matching_blocks():
                yield from zip(left[first : first + size], right[second : second + size], strict=True)
        return
    anchors = _anchors(old, new, left, right) if rounds else []
    at, to = left.start, right.start
    for first, second in anchors:
        yield from _pairs(old, new, range(at, first), range(to, second), rounds - 1)
        yield first, second
        at, to = first + 1, second + 1
    if anchors:
        yield from _pairs(old, new, range(at, left.stop), range(to, right.stop), rounds - 1)


def _anchors(old: Lines, new: Lines, left: range, right: range) -> list[tuple[int, int]]:
    """The lines that both stretches start and end with, or else the rarest lines that they share, in one order."""
    ends = [*_alike(old, new, left, right)]
    ends += reversed([*_alike(old, new, left[len(ends) :][::-1], right[len(ends) :][::-1])])
    if ends:
        return ends
    places: dict[Hashable, list[int]] = defaultdict(list)
    for index in reversed(right):
        places[new[index]].append(index)
    counts = Counter(old[index] for index in left if old[index] in places)
    rarity = {line: (count != len(places[line]), max(count, len(places[line]))) for line, count in counts.items()}
    rarest = min(rarity.values(), default=None)
    chosen = {line for line in rarity if rarity[line] == rarest}
    return _rising([(index, places[old[index]].pop()) for index in left if old[index] in chosen and places[old[index]]])


def _alike(old: Lines, new: Lines, left: range, right: range) -> Iterator[tuple[int, int]]:
    for first, second in zip(left, right, strict=False):
        if old[first] != new[second]:
            return
        yield first, second


def _rising(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The longest choice of pairs in which the second index rises too."""
    lasts: list[int] = []  # The pair that ends the best choice of each length.
    before: list[int | None] = []
    for index, (_, second) in enumerate(pairs):
        length = bisect_left(lasts, second, key=lambda last: pairs[last][1])
        before.append(lasts[length - 1] if length else None)
        lasts[length : length + 1] = [index]
    chosen, at = [], lasts[-1] if lasts else None
    while at is not None:
        chosen.append(pairs[at])
        at = before[at]
    return chosen[::-1]
