"""The TAP reader."""

from contextlib import suppress

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from bot.suites.cases import NoEvidence
from bot.suites.tap import read_tap


def results(text):
    return [("::".join(test.titles), test.status) for test in read_tap(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1..2\nok 1 - a\nnot ok 2 b\r\n", "a passed, b failed"),
        (
            "ok a # SKIP why\nnot ok b # TODO\nok c # todo\nnot ok d # skip\n1..4",
            "a skipped, b skipped, c skipped, d failed",
        ),
        ("ok 1 a \\# skip\nok 2 fixes #3 # time=4ms\n1..2", "a # skip passed, fixes #3 passed"),
        ("1..0 # SKIP no database", ""),
        ("not ok 1 a\n  ---\n  out: |\n    ...\n    ok 2 b\n    Bail out!\n  ...\n1..1", "a failed"),
        ("# Subtest: a\n    not ok 1 b\n    1..1\nok 1 a\n1..1", "a::b failed, a failed"),
        ("1..1\nok 1\nokay\n1..1\nnot ok 1 b\n", "(unnamed) passed, b failed"),
        ("ok 1 a\n1..1\nok 1 b\n1..1\nTAP version 14\nok 1 c\n1..1", "a passed, b passed, c passed"),
        ("ok 1\nnot ok 2\nok 3\n1..3", "(unnamed) failed"),
        ("# a\nok 1 x\nnot ok 2 x\nok 3 y\n# b\nok 4 x\n\n1..4\n# tests 4\n# pass  3\n", "a failed, b passed"),
    ],
)
def test_each_test_is_read_with_its_titles(text, expected):
    assert ", ".join(f"{name} {status}" for name, status in results(text)) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ok 1 a", "no plan"),
        ("1..2\nok 1 a", "plans 2 results and has 1"),
        ("1..1\nok 1 a\nok 2 b", "plans 1 results and has 2"),
        ("1..2\nok 1 a\nok 1 b", "result 1 where 2 is due"),
        ("1..1\nok 1 a\nBail out! no database", "no database"),
        ("1..1\n    1..2\n    ok 1 b\nok 1 a", "plans 2"),
        ("1..1\nok 1 a\n    ok 1 b", "inside a subtest"),
        ("1..2\nok 1 a\n1..1\nok 1 b", "plans 2"),
        ("ok 1 a\n1..1\nTAP version 13\nok 1 b", "no plan"),
        ("ok 1 a\n1..1\nTAP version 13\n", "no plan"),
    ],
)
def test_output_that_does_not_keep_to_its_plan_is_no_evidence(text, cause):
    with pytest.raises(NoEvidence, match=cause):
        read_tap(text)


TITLES = st.text("ab #\\1.", min_size=1).map(lambda text: f"t{text}x")
LEAVES = st.tuples(TITLES, st.sampled_from(["passed", "failed", "skipped"]), st.just([]))
TESTS = st.recursive(
    LEAVES, lambda inner: st.tuples(TITLES, st.just("passed"), st.lists(inner, min_size=1, max_size=3))
)


def written(tests, plan_first, above=()):
    """The lines of these tests, and what they mean."""
    lines, expected = [], []
    for number, (title, status, subtests) in enumerate(tests, 1):
        inner, meant = written(subtests, plan_first, (*above, title)) if subtests else ([], [])
        status = "failed" if any(each == "failed" for _, each in meant) else status
        escaped = title.replace("\\", "\\\\").replace("#", "\\#")
        point = f"{'not ' * (status == 'failed')}ok {number} - {escaped}{' # SKIP' * (status == 'skipped')}"
        lines += [*(f"    {line}" for line in inner), point]
        expected += [*meant, ("::".join([*above, title]), status)]
    return [f"1..{len(tests)}", *lines] if plan_first else [*lines, f"1..{len(tests)}"], expected


@seed(14)
@given(st.lists(TESTS, min_size=1, max_size=4), st.booleans(), st.data())
def test_whole_output_is_read_back_and_a_cut_or_an_extra_result_is_noticed(tests, plan_first, data):
    lines, expected = written(tests, plan_first)
    at = data.draw(st.integers(0, len(lines) - 1))

    assert results("\n".join(lines)) == expected
    for spoiled in (lines[:at], [*lines[:at], "ok forged", *lines[at:]]):
        with pytest.raises(NoEvidence):
            read_tap("\n".join(spoiled))


@seed(14)
@given(st.lists(st.sampled_from(["ok", "not ", " 1", "1..1", "\n", "  ", "---", "...", "# ", "SKIP", "TAP version 1"])))
def test_any_text_is_read_or_refused(parts):
    with suppress(NoEvidence):
        read_tap("".join(parts))
