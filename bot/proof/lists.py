"""Sorts the tests into the lists of the proof. No I/O."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from bot.core.evidence import State
from bot.proof.evidence import FAILING, Evidence, RunName
from bot.suites import Case, Status

# A `tampered` test fails on the patched code as it was written, and passes as the patch rewrote it.
ListKind = Literal["fixed", "broken", "missing", "already_failing", "tampered"]


@dataclass(frozen=True)
class ListedTest:
    kind: ListKind
    test: Case
    against: RunName  # The run that `after` is compared with.
    was: State  # The test's state in that run.


def listed_tests(evidence: Evidence) -> list[ListedTest]:
    """Every test that belongs in a list, flaky or not."""
    if evidence.base.run.problem or evidence.after.run.problem:
        return []
    found: list[ListedTest | None] = []
    for test in evidence.after.cases.values():
        if test.status is Status.PASSED:
            found += [None if test.id in evidence.discounted else _fixed(evidence, test), _tampered(evidence, test)]
        elif test.status is Status.FAILED:
            found.append(_failing(evidence, test))
    return [*filter(None, found), *_missing(evidence)]


def deciding_tests(evidence: Evidence) -> list[ListedTest]:
    """The tests on which the verdict depends."""
    flaky = flaky_tests(evidence)
    return [each for each in listed_tests(evidence) if each.kind != "already_failing" and each.test.id not in flaky]


def flaky_tests(evidence: Evidence) -> set[str]:
    """A repeat that skips or loses a test shows nothing. It cannot confirm a fix, and it never excuses a failure."""
    accused = {listed.test.id for listed in listed_tests(evidence) if listed.kind != "fixed"}
    disagreeing = set()
    for (_, test), (first, *repeats) in evidence.repeats.items():
        opposite = "failed" if first == "passed" else "passed"
        if opposite in repeats or (test not in accused and any(state != first for state in repeats)):
            disagreeing.add(test)
    runs = (evidence.base, evidence.before, evidence.after)
    return disagreeing | {test.id for run in runs for test in run.cases.values() if test.unsteady}


def unconfirmed_tests(evidence: Evidence) -> list[str]:
    """Tests that would be fixed, but that no repeat gave a result for, even in the whole suite."""
    lost = {
        test
        for (_, test), (_, *repeats) in evidence.repeats.items()
        if repeats and set(repeats) <= {"absent", "skipped", "not run"}
    }
    return sorted(
        listed.test.id for listed in listed_tests(evidence) if listed.kind == "fixed" and listed.test.id in lost
    )


def _fixed(evidence: Evidence, test: Case) -> ListedTest | None:
    base, before = evidence.base.state(test), evidence.before.state(test)
    if base == "failed":
        return ListedTest("fixed", test, "base", base)
    if before == "failed":
        return ListedTest("fixed", test, "before", before)
    if base == "cannot load" and before != "passed":
        return ListedTest("fixed", test, "base", base)
    run = evidence.before.run
    if run.cannot_start or (run.stale and run.problem) or (test.suite in run.unusable and not run.problem):
        # No test ran, since the runner or `setup` failed. That counts only if the base has no program at all.
        is_explained = evidence.is_first_code and evidence.before.covers(test)
        return ListedTest("fixed", test, "before", "cannot load") if is_explained else None
    if before == "cannot load" and evidence.stub.state(test) == "failed":
        return ListedTest("fixed", test, "before", before)
    # A test inside a function or module that the patch adds does not exist in the before run.
    is_in_new_code = before == "absent" and test.file in evidence.touched.inline
    if base == "absent" and (before == "cannot load" or is_in_new_code):
        return ListedTest("fixed", test, "before", "cannot load")
    return None


def _tampered(evidence: Evidence, test: Case) -> ListedTest | None:
    original = evidence.original.state(test)
    is_old = original == "failed" or evidence.base.state(test) != "absent"
    if original in FAILING and is_old and evidence.with_fixtures.state(test) != "passed":
        return ListedTest("tampered", test, "original", original)
    return None


def _failing(evidence: Evidence, test: Case) -> ListedTest:
    """A test that was skipped on the base runs for the first time, so it counts as new."""
    base = evidence.base.state(test)
    is_old = test.file not in evidence.touched.tests or evidence.original.state(test) != "absent"
    if base == "failed" or (base == "cannot load" and is_old):
        return ListedTest("already_failing", test, "base", base)
    if base == "passed" or not evidence.before.covers(test):
        return ListedTest("broken", test, "base", base)
    return ListedTest("broken", test, "before", evidence.before.state(test))


def _missing(evidence: Evidence) -> Iterator[ListedTest]:
    running = {test.file for test in evidence.after.cases.values() if test.status is not Status.SKIPPED}
    for test in evidence.base.cases.values():
        now = evidence.after.cases.get(test.id)
        loads_now = test.load_error and test.file in running
        ran = test.status in (Status.PASSED, Status.FAILED)
        # A test that was only listed is missing too if it is gone. If it is skipped, it may always have been.
        if not loads_now and (
            (ran or test.status is Status.LISTED) if now is None else ran and now.status is Status.SKIPPED
        ):
            yield ListedTest("missing", test, "base", evidence.base.state(test))
