"""A source file in another encoding is proven like any other."""

import pytest

from tests.support.model import call, plan, submit
from tests.support.projects import BUGGY, commit

HEAD = "# coding: shift_jis\n# 合計を表す\n"
HOLLOW_TEST = "import calc\n\n\ndef test_triple():\n    assert calc.triple\n"


@pytest.mark.slow
def test_a_test_that_only_finds_a_name_proves_nothing(miracle):
    commit(miracle.repository, {"calc.py": (HEAD + BUGGY).encode("shift_jis")})
    added = "\n\ndef triple(a):\n    return a * 3  # 三倍\n"
    test = [call("write", path="tests/test_triple.py", content=HOLLOW_TEST), call("submit_tests")]
    change = call("write", path="calc.py", content=added, append=True)

    ran = miracle.fix([plan(kind="feature"), *test, change, submit()], flags=["--apply"])

    assert ran["verdict"] == "unproven"
    assert (miracle.repository / "calc.py").read_bytes() == (HEAD + BUGGY + added).encode("shift_jis")
