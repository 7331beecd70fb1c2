import random
from itertools import pairwise

import pytest

from bot.core.matching import matched_runs


@pytest.mark.parametrize("kinds", [2, 30, 100_000])
def test_runs_cover_both_versions_and_keep_most_unchanged_lines(kinds):
    chance = random.Random(kinds)
    old = [chance.randrange(kinds) for _ in range(600)]
    new = [-1 if index % 20 == 5 else line for index, line in enumerate(old)]
    new[300:300] = [-2, -3]

    runs = matched_runs(old, new)

    assert [index for run in runs for index in run.old] == list(range(len(old)))
    assert [index for run in runs for index in run.new] == list(range(len(new)))
    assert all([old[at] for at in run.old] == [new[at] for at in run.new] for run in runs if run.is_same)
    assert all(first.is_same != second.is_same for first, second in pairwise(runs))
    assert sum(len(run.old) for run in runs if run.is_same) >= (570 if kinds > 2 else 300)
