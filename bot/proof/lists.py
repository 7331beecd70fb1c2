"""Sorts the tests into the lists of the proof. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from bot.core.evidence import State
from bot.proof.observed import FAILING, Evidence, RunName
from bot.suites import Case, Status

# A `bent` test fails as it was written, and passes as the patch leaves it.
Kind = Literal["fixed", "broken", "missing", "already_failing", "bent"]


@dataclass(frozen=True)
class Entry:
    kind: Kind
    test: Case
    against: RunName  # The run that `after` is compared with.
    was: State


def entries(evidence: Evidence) -> list[Entry]:
    """Every test that belongs in a list, flaky or not."""
    if evidence.base.run.problem or evidence.after.run.problem:
        return []
    found: list[Entry | None] = []
    for test in evidence.after.cases.values():
        if test.status is Status.PASSED:
            found += [_fixed(evidence, test), _bent(evidence, test)]
        elif test.status is Status.FAILED:
            found.append(_failing(evidence, test))
    return [*filter(None, found), *_missing(evidence)]


def flaky_tests(evidence: Evidence) -> set[str]:
    disagreeing = {test for (name, test), states in evidence.repeats.items() if len(set(states)) > 1}
    runs = (evidence.base, evidence.before, evidence.after)
    return disagreeing | {test.id for run in runs for test in run.cases.values() if test.unsteady}


def _fixed(evidence: Evidence, test: Case) -> Entry | None:
    base, before = evidence.base.state(test), evidence.before.state(test)
    if base == "failed":
        return Entry("fixed", test, "base", base)
    if before == "failed":
        return Entry("fixed", test, "before", before)
    if base == "cannot load" and before != "passed":
        return Entry("fixed", test, "base", base)
    if evidence.before.run.cannot_start or (evidence.before.run.stale and evidence.before.run.problem):
        # The runner or its setup failed, and no test was tried. Only where there is no program can that be the cause.
        is_explained = evidence.is_first_code and evidence.before.covers(test)
        return Entry("fixed", test, "before", "cannot load") if is_explained else None
    # A test inside a function or module that the patch adds has nowhere to stand before it.
    homeless = before == "absent" and test.file in evidence.touched.inline
    if base == "absent" and (before == "cannot load" or homeless):
        return Entry("fixed", test, "before", "cannot load")
    return None


def _bent(evidence: Evidence, test: Case) -> Entry | None:
    original = evidence.original.state(test)
    is_old = original == "failed" or evidence.base.state(test) != "absent"
    if original in FAILING and is_old and evidence.supplied.state(test) != "passed":
        return Entry("bent", test, "original", original)
    return None


def _failing(evidence: Evidence, test: Case) -> Entry:
    """A test that was skipped on the base runs for the first time, so it counts as new."""
    base = evidence.base.state(test)
    is_old = test.file not in evidence.touched.tests or evidence.original.state(test) != "absent"
    if base == "failed" or (base == "cannot load" and is_old):
        return Entry("already_failing", test, "base", base)
    if base == "passed" or not evidence.before.covers(test):
        return Entry("broken", test, "base", base)
    return Entry("broken", test, "before", evidence.before.state(test))


def _missing(evidence: Evidence) -> Iterator[Entry]:
    running = {test.file for test in evidence.after.cases.values() if test.status is not Status.SKIPPED}
    for test in evidence.base.cases.values():
        now = evidence.after.cases.get(test.id)
        loads_now = test.load_error and test.file in running
        if test.status is not Status.SKIPPED and not loads_now and (now is None or now.status is Status.SKIPPED):
            yield Entry("missing", test, "base", evidence.base.state(test))
