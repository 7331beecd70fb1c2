"""The test file where a new test belongs, and enough of it to write one in the same style."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from bot.locate.blocks import Source
from bot.locate.clues import Clues
from bot.locate.excerpts import Candidate, cost_of, import_lines, rank_blocks, shortened
from bot.locate.kinds import Kind, has_test_name, is_code, kind_of, may_be_test, module_parts
from bot.locate.ranking import Ranked
from bot.locate.words import scaled, terms_in

_A_TEST = re.compile(rb"def test|func Test|@Test|#\[test|\b(it|test)[( ]['\"`]")
_NOT_A_SUBJECT = frozenset({"test", "spec", "src", "lib"})


def rank_tests(files: Mapping[str, bytes], ranked: Sequence[Ranked], likely: Sequence[Candidate]) -> list[str]:
    """By their own match with the issue, and by being named after the files with the likeliest code."""
    tests = [path for path in filter(may_be_test, files) if kind_of(path) is Kind.TEST]
    tests = [path for path in tests if is_code(path) and files[path].strip()]
    tests = list(filter(has_test_name, tests)) or tests
    tests = [path for path in tests if _A_TEST.search(files[path])] or tests
    own = {each.path: each.score for each in ranked}
    matching = scaled({path: own.get(path, 0) for path in tests})
    weights: dict[str, float] = defaultdict(float)
    for candidate in likely[:10]:
        weights[candidate.source.path] += candidate.score
    subjects = scaled(weights)

    def score(path: str) -> float:
        return matching[path] + max((_likeness(path, each) * weight for each, weight in subjects.items()), default=0)

    return sorted(tests, key=lambda path: (-score(path), path))


def sample_lines(clues: Clues, source: Source, budget: int) -> set[int]:
    """The imports, the nearest test, and the file's last lines if there is room."""
    lines = import_lines(source, budget // 3)
    candidates = [each for each in rank_blocks(clues, {source: 1}) if each.block.name and not each.block.is_constant]
    tests = [each for each in candidates if "test" in each.block.name.lower()] or candidates
    room = budget - cost_of(source, lines)
    # A whole test shows the style better than part of a closer one.
    whole = (each for each in tests[:5] if cost_of(source, set(each.block.lines)) <= room * 0.9)
    if nearest := next(whole, tests[0] if tests else None):
        lines |= shortened(clues, source, nearest.block, room)
    last = max((number for number, line in enumerate(source.lines, 1) if line.strip()), default=0)
    ending = set(range(1, last + 1)[-4:])
    return lines | ending if cost_of(source, lines | ending) <= budget else lines


def _likeness(test: str, subject: str) -> float:
    one, other = module_parts(test), module_parts(subject)
    return _overlap(one[-1:], other[-1:]) / 2 + _overlap(one[:-1], other[:-1]) / 4


def _overlap(first: Sequence[str], second: Sequence[str]) -> float:
    one, other = (set(terms_in(" ".join(parts).replace("_", " "))) - _NOT_A_SUBJECT for parts in (first, second))
    return len(one & other) / (len(one | other) or 1)
