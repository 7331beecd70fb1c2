"""However a suite is cut into parts, merging them gives what one run gives."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from bot.proof.evidence import ObservedRun
from bot.proof.merging import in_own_order, with_part
from bot.suites import Case, Status, SuiteRun

RESULTS = st.sampled_from([Status.PASSED, Status.SKIPPED, Status.FAILED])
SUITES = st.lists(st.tuples(st.sampled_from("abcde"), RESULTS), min_size=1, max_size=15).map(
    lambda rows: [Case(f"{file}::{n}", status, file=file, selector=str(n)) for n, (file, status) in enumerate(rows)]
)


def run_of(tests, results=None):
    """Only the first `results` tests have one."""
    tests = [
        each if results is None or n < results else replace(each, status=Status.LISTED) for n, each in enumerate(tests)
    ]
    return SuiteRun({each.id: each for each in tests}, int(any(each.status == "failed" for each in tests)), "", "", 0)


@given(SUITES, st.integers(0, 15), st.permutations("abcde"), st.integers(0, 5))
def test_the_parts_add_up_to_the_whole(tests, stop, files, finished):
    known = ObservedRun(run_of(tests, stop))
    for file in files[:finished]:
        known = with_part(known, run_of([each for each in tests if each.file == file]), [file])

    for n, test in enumerate(tests):
        has_run = n < stop or test.file in files[:finished]
        assert known.cases[test.id].status == (test.status if has_run else Status.LISTED)
        assert (test.id in known.apart) == (has_run and n >= stop and test.status == "failed")
    assert len(known.cases) == len(tests)
    assert not known.exit_is_unexplained


@given(SUITES, st.integers(0, 15))
def test_only_the_projects_own_order_takes_a_failure_back(tests, stop):
    passing = [replace(each, status=Status.PASSED) for each in tests]
    known = with_part(ObservedRun(run_of(tests, 0)), run_of(tests), "abcde")

    again = with_part(known, run_of(passing), "abcde")
    ordered = in_own_order(known, ObservedRun(run_of(passing, stop)))

    assert again.failures == known.failures
    assert (
        {each.id for each in ordered.failures} == ordered.apart == {t.id for t in tests[stop:] if t.status == "failed"}
    )


def test_a_test_that_its_batch_loses_stays_without_a_result_unless_only_its_id_changed():
    tests = [Case(f"a::t[{n}]", Status.PASSED, file="a") for n in range(4)]
    listing = ObservedRun(run_of(tests[:2], 0))

    assert [each.id for each in with_part(listing, run_of(tests[:1]), "a").listed] == ["a::t[1]"]
    assert list(with_part(listing, run_of(tests[2:]), "a").cases) == ["a::t[2]", "a::t[3]"]
