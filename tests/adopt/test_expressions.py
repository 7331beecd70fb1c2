from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.adopt.expressions import Partial, Unknown, interpolate
from bot.adopt.matrix import choose_row

CONTEXT = Partial(matrix={"py": "3.10", "slow": "false", "db": {"name": "pg"}}, github=Partial(event_name="push"))


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("matrix.tox || format('py{0}', matrix.py)", "py3.10"),
        ("matrix.slow && 'a' || 'b'", "b"),
        ("matrix['db'].NAME", "pg"),
        ("!(github.event_name == 'PUSH') || matrix.missing", ""),
        ("contains(fromJSON('[\"3.9\", \"3.10\"]'), matrix.py) && !startsWith(matrix.py, 'pypy')", "true"),
        ("9 < 10 && matrix.missing != true", "true"),
        ("'it''s }}'", "it's }}"),
    ],
)
def test_expressions_give_what_github_gives(expression, value):
    assert interpolate(f"'${{{{ {expression} }}}}'", CONTEXT) == f"'{value}'"


@given(
    st.lists(st.sampled_from([*"()[].,!'1", "matrix", "py", "db", "==", "<", "&&", "||", "format", "join", "fromJSON"]))
)
def test_any_expression_is_worked_out_or_unknown(tokens):
    with suppress(Unknown):
        assert isinstance(interpolate("${{" + " ".join(tokens) + "}}", CONTEXT), str)


@pytest.mark.parametrize(
    ("matrix", "row"),
    [
        ({"node": ["18.x", "22.x", "9.x"], "os": ["macos-14", "ubuntu-22.04"]}, {"node": "22.x", "os": "ubuntu-22.04"}),
        ({"go": ["1.21", "1.22"], "exclude": [{"go": "1.22"}]}, {"go": "1.21"}),
        ({"rust": ["nightly", "1.70", "stable"]}, {"rust": "stable"}),
        ({"py": ["3.12"], "include": [{"py": "3.15", "experimental": "true"}, {"a": "b"}]}, {"py": "3.12", "a": "b"}),
        ({"include": [{"py": "3.13t"}, {"py": "3.12"}]}, {"py": "3.12"}),
        ("${{ fromJSON(needs.plan.outputs.matrix) }}", {}),
    ],
)
def test_the_row_is_linux_with_the_newest_release(matrix, row):
    assert choose_row(matrix, CONTEXT) == row
