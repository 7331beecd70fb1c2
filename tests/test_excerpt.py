from hypothesis import given
from hypothesis import strategies as st

from bot.core.text import excerpt


def test_long_output_keeps_its_head_its_tail_and_its_failures():
    lines = [f"line {number}" for number in range(5000)]
    lines[2500] = "FAILED tests/test_a.py::test_b"

    short = excerpt("\n".join(lines), 1000).splitlines()

    assert (short[0], short[-1]) == ("line 0", "line 4999")
    assert lines[2500] in short


@given(st.lists(st.sampled_from(["\n", "ERROR", "x" * 90, " "]), max_size=300).map("".join), st.integers(0, 2000))
def test_an_excerpt_keeps_to_its_limit(text, limit):
    assert len(excerpt(text, limit)) <= limit + 70
    assert len(text) > limit or excerpt(text, limit) == text
