"""Runners that stop short, against the real tools."""

import time

import pytest

from bot.suites import Pace
from tests.support.ecosystems import ECOSYSTEMS
from tests.support.suites import open_suite, statuses

pytestmark = pytest.mark.slow
PYTHON = """\
import time, unittest

class Test(unittest.TestCase):
    def test_a(self): time.sleep({})
    def test_b(self): ...
"""
MOCHA = (
    "describe('all', () => {{ it('a', (done) => setTimeout(done, {} * 1000)).timeout(0); it('b', () => {{}}); }});\n"
)
RUNNERS = {
    "pytest": ("tests/test_{}.py", PYTHON, {}),
    "unittest": ("tests/test_{}.py", PYTHON, {"command": "python -m unittest discover -s tests"}),
    "mocha": ("test/{}.test.js", MOCHA, {}),
}


@pytest.mark.parametrize("name", RUNNERS)
def test_a_run_that_stops_short_lists_the_other_tests_under_their_usual_ids(name, tmp_path):
    path, text, settings = RUNNERS[name]
    files = {path.format(letter): text.format(0) for letter in "abc"}
    with open_suite(ECOSYSTEMS[name].create(tmp_path, files | {ECOSYSTEMS[name].test_file: None}), **settings) as suite:
        whole = suite.run(pace=Pace())
        until = suite.run(pace=Pace(until=[path.format("b")]))
        late = suite.run({path.format("b"): text.format(7)}, pace=Pace(time.monotonic() + 6))

    assert suite.runner.lists and whole.may_split
    assert list(statuses(whole).values()) == ["passed"] * 6
    assert list(statuses(until).items()) == list(zip(whole.cases, ["passed"] * 4 + ["listed"] * 2, strict=True))
    assert [case.file for case in until.cases.values()] == [case.file for case in whole.cases.values()]
    assert (until.exit_code, until.timed_out, late.exit_code, late.timed_out) == (0, False, 0, True)
    assert list(late.cases) == list(whole.cases)
    assert set(statuses(late).values()) == {"passed", "listed"}
