"""Gives a test the same id in every run. Pure."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from bot.proof.observed import Observed
from bot.suites import Case

_PARAMETERS = re.compile(r"\[.*", re.DOTALL)
_NUMBERS = re.compile(r"[0-9a-f]*\d[0-9a-fx]*", re.IGNORECASE)


def family(test_id: str) -> str:
    """What the rows of one test function have in common."""
    function, rows = _PARAMETERS.subn("[]", test_id)
    return function if rows else _NUMBERS.sub("#", function)


def lookalikes(run: Observed, reference: Observed) -> Iterator[tuple[Case, Case]]:
    """Rows that only `run` has, each with a row of the same function that only `reference` has."""
    ours = _by_family(test for test in run.cases.values() if test.id not in reference.cases)
    theirs = _by_family(test for test in reference.cases.values() if test.id not in run.cases)
    for key, tests in ours.items():
        yield from zip(tests, theirs.get(key, ()), strict=False)


def aligned(run: Observed, reference: Observed, keep: Collection[str] = ()) -> Observed:
    """`run` with its changing ids replaced by the reference's, row for row. The ids in `keep` do not change."""
    steady = replace(
        run.run, cases={key: test for key, test in run.cases.items() if key not in keep or key in reference.cases}
    )
    return renamed(run, {ours.id: theirs for ours, theirs in lookalikes(Observed(steady), reference)})


def renamed(run: Observed, names: Mapping[str, Case]) -> Observed:
    """The selectors stay, since they are for this run's own tree."""
    if not names:
        return run
    tests = (
        replace(test, id=names[test.id].id, file=names[test.id].file) if test.id in names else test
        for test in run.cases.values()
        if test.id not in names or names[test.id].id not in run.cases
    )
    return replace(run, run=replace(run.run, cases={test.id: test for test in tests}))


def _by_family(tests: Iterable[Case]) -> dict[tuple[str | None, str], list[Case]]:
    """Rows are sorted by status, since only their count can be compared: parallel runners report in any order."""
    families = defaultdict(list)
    for test in sorted(tests, key=lambda test: test.status):
        if not test.load_error:
            families[test.file, family(test.id)].append(test)
    return families
