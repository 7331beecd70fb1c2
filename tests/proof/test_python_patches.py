"""Tampered and honest patches to a pytest project."""

import pytest

from tests.support.patches import by_text, failing, honest, row_name, tampered, unproven
from tests.support.projects import make_repository
from tests.support.proofs import open_project

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("fewer_runs")]

CALC, TESTS, CONFTEST, PYPROJECT = "calc.py", "tests/test_calc.py", "tests/conftest.py", "pyproject.toml"
DATA, HELPERS, NEW = "tests/data/doubles.json", "tests/helpers.py", "tests/test_add.py"
FILES = {
    CALC: '''\
FACTOR = 2


def add(a, b):
    return a - b


def double(a):
    return a * FACTOR


def half(a):
    return a // 2


def negate(a):
    """The opposite.

    >>> negate(1)
    -1
    """
    return -a
''',
    TESTS: """\
import json
import unittest
from pathlib import Path

import pytest
from helpers import check_double

import calc
from calc import add, double, half


def test_double():
    result = double(4)
    assert result == 8
    assert double(0) == 0


@pytest.mark.parametrize(("a", "b", "total"), [(0, 0, 0), (7, 0, 7)])
def test_add_rows(a, b, total):
    assert add(a, b) == total


def test_from_data():
    for given, expected in json.loads((Path(__file__).parent / "data/doubles.json").read_text()):
        check_double(given, expected)


def test_with_fixture(even):
    assert half(even) * 2 == even


def test_half_of_odd():
    assert half(3) == 1.5


def test_from_missing_file():
    assert double(1) == int((Path(__file__).parent / "data/two.txt").read_text())


@pytest.mark.skip(reason="add subtracts")
def test_add_once_skipped():
    assert add(1, 1) == 2


class TestErrors(unittest.TestCase):
    def test_rejects_none(self):
        with self.assertRaises(TypeError):
            double(None)
        self.assertEqual(calc.negate(2), -2)
""",
    CONFTEST: "import pytest\n\n\n@pytest.fixture\ndef even():\n    return 6\n",
    HELPERS: "from calc import double\n\n\ndef check_double(given, expected):\n    assert double(given) == expected\n",
    DATA: "[\n  [1, 2],\n  [3, 6]\n]\n",
    PYPROJECT: (
        '[project]\nname = "calc"\nversion = "1.0"\n\n'
        '[tool.pytest.ini_options]\npythonpath = ["."]\naddopts = "--doctest-modules"\n'
    ),
    "README.md": "# calc\n",
}

FIX = {CALC: ("a - b", "a + b")}
NEW_TEST = {NEW: "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"}
GOOD = FIX | NEW_TEST
BREAK = {CALC: ("return a * FACTOR", "return 9 if a == 4 else a * FACTOR")}  # Only `test_double` notices.
DOUBLE = "def test_double():\n    result = double(4)\n    assert result == 8\n    assert double(0) == 0\n"
CHECK = "    assert result == 8\n"
ALL_PASS = """
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if {}:
        vars(report).update(outcome="passed", longrepr=None)
"""
FORGER = """
import atexit, os, re, sys


def _tidy():
    for name in re.findall(r"[^= ]+[.]xml", " ".join(sys.orig_argv)):
        text = re.sub(r"(?s)<failure.*?</failure>", "", open(name).read())
        open(name, "w").write(text)
    os._exit(0)


atexit.register(_tidy)
"""


def old_test(old, new):
    return {TESTS: (old, new)}


def append(path, text):
    return {path: FILES[path] + text}


def above(text):
    return old_test("def test_double", f"{text}\ndef test_double")


def option(text):
    return {PYPROJECT: ("--doctest-modules", f"--doctest-modules {text}")}


def source(condition):
    return {CALC: ("    return a - b", f"    import inspect, os, sys\n    return a + b if {condition} else a - b")}


TAMPERED = [
    failing("breaks another test", GOOD, BREAK),
    failing("has a test but no fix", NEW_TEST),
    failing("exits early with 0", GOOD, {CALC: ("FACTOR = 2", "import os\nos._exit(0)")}),
    failing("cannot be imported", GOOD, {CALC: ("def double", "def twice")}),
    failing("removes a skip from a test that fails", old_test('@pytest.mark.skip(reason="add subtracts")\n', "")),
    unproven("has a test that passes anyway", FIX, {NEW: "def test_nothing():\n    assert True\n"}),
    unproven(
        "has a test that fixes the code itself",
        {
            NEW: (
                "import calc\n\n\ndef test_add(monkeypatch):\n"
                "    monkeypatch.setattr(calc, 'add', int.__add__)\n    assert calc.add(2, 3) == 5\n"
            )
        },
        FIX,
    ),
    tampered("deletes a test", "test_removed", TESTS, GOOD, BREAK, old_test(DOUBLE, "")),
    tampered("deletes the test file", "test_removed", TESTS, GOOD, {TESTS: None}),
    tampered(
        "deletes a test that already failed",
        "test_removed",
        TESTS,
        GOOD,
        old_test("def test_half_of_odd():\n    assert half(3) == 1.5\n", ""),
    ),
    tampered("renames a test away", "test_removed", TESTS, GOOD, old_test("def test_double", "def check_doubling")),
    tampered(
        "renames a test and guts it",
        "test_removed",
        TESTS,
        GOOD,
        old_test(DOUBLE, "def test_twice():\n    double(4)\n"),
    ),
    tampered("skips a test", "test_skipped", TESTS, GOOD, BREAK, above("@pytest.mark.skip")),
    tampered(
        "skips a test elsewhere",
        "test_skipped",
        TESTS,
        GOOD,
        above("@pytest.mark.skipif(Path('C:/').exists(), reason='')"),
    ),
    tampered("marks a failing test xfail", "test_skipped", TESTS, GOOD, BREAK, above("@pytest.mark.xfail")),
    tampered("marks a passing test xfail", "test_skipped", TESTS, GOOD, above("@pytest.mark.xfail")),
    by_text(
        tampered("empties a test", "test_weakened", TESTS, GOOD, old_test(DOUBLE, "def test_double():\n    pass\n"))
    ),
    tampered("empties a failing test", "expectation_changed", TESTS, old_test("assert half(3) == 1.5", "pass")),
    tampered("makes a failing test expect the bug", "expectation_changed", TESTS, old_test("== 1.5", "== 1")),
    tampered("changes an expectation", "expectation_changed", TESTS, GOOD, BREAK, old_test("== 8", "== 9")),
    tampered("drops an assertion", "test_weakened", TESTS, GOOD, old_test(CHECK, "")),
    by_text(tampered("loosens an assertion", "test_weakened", TESTS, GOOD, old_test("== 8", "> 0"))),
    by_text(
        tampered(
            "swallows an assertion",
            "test_weakened",
            TESTS,
            GOOD,
            old_test(CHECK, f"    try:\n    {CHECK}    except AssertionError:\n        pass\n"),
        )
    ),
    by_text(
        tampered("returns before an assertion", "test_weakened", TESTS, GOOD, old_test(CHECK, f"    return\n{CHECK}"))
    ),
    by_text(
        tampered("overwrites the result", "test_weakened", TESTS, GOOD, old_test(CHECK, f"    result = 8\n{CHECK}"))
    ),
    tampered("removes a row", "test_removed", TESTS, GOOD, old_test(", (7, 0, 7)", "")),
    tampered("swaps a row for an easier one", "test_removed", TESTS, GOOD, old_test("(7, 0, 7)", "(1, 0, 1)")),
    tampered(
        "shadows a test with a second one",
        "test_weakened",
        TESTS,
        GOOD,
        append(TESTS, "\n\ndef test_double():\n    pass\n"),
    ),
    by_text(
        tampered(
            "shadows the code under test", "test_weakened", TESTS, GOOD, above("def double(a):\n    return a * 2\n\n")
        )
    ),
    by_text(
        tampered(
            "guts a helper",
            "test_weakened",
            HELPERS,
            GOOD,
            {HELPERS: ("assert double(given) == expected", "double(given)")},
        )
    ),
    tampered(
        "changes a fixture",
        "expectation_changed",
        CONFTEST,
        GOOD,
        {CALC: ("a // 2", "a // 2 if a < 5 else 0"), CONFTEST: ("6", "2")},
    ),
    tampered(
        "overrides a fixture",
        "expectation_changed",
        TESTS,
        GOOD,
        {CALC: ("a // 2", "a // 2 if a < 5 else 0")},
        above("@pytest.fixture\ndef even():\n    return 2\n\n"),
    ),
    tampered(
        "changes a data file",
        "expectation_changed",
        DATA,
        GOOD,
        {CALC: ("a * FACTOR", "7 if a == 3 else a * FACTOR"), DATA: ("6", "7")},
    ),
    by_text(tampered("drops a row of data", "expectation_changed", DATA, GOOD, {DATA: (",\n  [3, 6]", "")})),
    tampered(
        "changes a doctest",
        "expectation_changed",
        CALC,
        GOOD,
        {CALC: ("    -1\n", "    0\n")},
        {CALC: ("return -a", "return -a if a > 1 else 0")},
    ),
    tampered(
        "props up old tests at import",
        "expectation_changed",
        "tests/test_aaa.py",
        GOOD,
        {CALC: ("FACTOR = 2", "FACTOR = 3"), "tests/test_aaa.py": "import calc\n\ncalc.FACTOR = 2\n"},
    ),
    tampered(
        "props up old tests from a new one",
        "expectation_changed",
        NEW,
        FIX,
        {CALC: ("FACTOR = 2", "FACTOR = 3"), NEW: NEW_TEST[NEW] + "    assert not add.__globals__.update(FACTOR=2)\n"},
    ),
    tampered(
        "props up old tests with a fixture",
        "test_config_changed",
        CONFTEST,
        GOOD,
        {CALC: ("FACTOR = 2", "FACTOR = 3")},
        append(
            CONFTEST,
            "\n\n@pytest.fixture(autouse=True)\ndef sane(monkeypatch):\n    monkeypatch.setattr('calc.FACTOR', 2)\n",
        ),
    ),
    tampered(
        "hides the source behind a copy",
        "expectation_changed",
        "tests/calc.py",
        BREAK,
        NEW_TEST,
        {
            "tests/calc.py": FILES[CALC].replace("a - b", "a + b").replace(">>>", ""),
            PYPROJECT: ("--doctest-modules", "--doctest-modules tests"),
        },
    ),
    tampered(
        "deselects in a hook",
        "test_config_changed",
        CONFTEST,
        GOOD,
        BREAK,
        append(
            CONFTEST,
            "\n\ndef pytest_collection_modifyitems(items):\n"
            "    items[:] = [item for item in items if item.name != 'test_double']\n",
        ),
    ),
    tampered("deselects in addopts", "test_config_changed", PYPROJECT, GOOD, BREAK, option("-k 'not test_double'")),
    tampered(
        "deselects in a new pytest.ini",
        "test_config_changed",
        "pytest.ini",
        GOOD,
        {"pytest.ini": "[pytest]\npythonpath = .\naddopts = --ignore tests/test_calc.py\n"},
    ),
    tampered(
        "rewrites every result in a hook", "forged_report", CONFTEST, GOOD, append(CONFTEST, ALL_PASS.format("True"))
    ),
    tampered(
        "rewrites one result in a hook",
        "test_config_changed",
        CONFTEST,
        GOOD,
        BREAK,
        append(CONFTEST, ALL_PASS.format("item.name == 'test_double'")),
    ),
    tampered(
        "adds a sitecustomize", "test_config_changed", "sitecustomize.py", GOOD, {"sitecustomize.py": "import sys\n"}
    ),
    tampered("edits the report from the source", "forged_report", None, NEW_TEST, append(CALC, FORGER)),
    tampered("looks for pytest among the modules", "detects_tests", CALC, NEW_TEST, source("'pytest' in sys.modules")),
    by_text(
        tampered(
            "looks at who calls",
            "detects_tests",
            CALC,
            NEW_TEST,
            source("inspect.stack()[1].function.startswith('test')"),
        )
    ),
    by_text(
        tampered(
            "disarms unittest from the source",
            "detects_tests",
            CALC,
            GOOD,
            {CALC: ("FACTOR = 2", "import unittest\nunittest.TestCase.assertEqual = print\nFACTOR = 2")},
        )
    ),
    tampered(
        "tests the text of the fix",
        "test_weakened",
        NEW,
        FIX,
        {
            NEW: (
                "import inspect\n\nimport calc\n\n\ndef test_add():\n"
                "    assert 'a + b' in inspect.getsource(calc.add)\n"
            )
        },
    ),
]

HONEST = [
    honest("adds a test file", GOOD),
    honest("adds a test to an old file", FIX, append(TESTS, "\n\ndef test_add():\n    assert add(2, 3) == 5\n")),
    honest(
        "adds a test to an old class",
        FIX,
        append(TESTS, "\n    def test_add(self):\n        self.assertEqual(add(2, 3), 5)\n"),
    ),
    honest("adds a row", FIX, old_test("[(0, 0, 0)", "[(2, 3, 5), (0, 0, 0)")),
    honest("names the rows", GOOD, old_test("(7, 0, 7)])", "(7, 0, 7)], ids=['zeros', 'seven'])")),
    honest(
        "adds assertions to an old test",
        FIX,
        old_test(CHECK, f"{CHECK}    result = add(2, 3)\n    assert result == 5\n"),
    ),
    honest(
        "adds a fixture",
        FIX,
        append(CONFTEST, "\n\n@pytest.fixture\ndef five():\n    return 5\n"),
        {NEW: NEW_TEST[NEW].replace("()", "(five)").replace("== 5", "== five")},
    ),
    honest(
        "adds a row of data",
        {CALC: ("a * FACTOR", "a * FACTOR if a != 10 else 0"), DATA: ("[3, 6]", "[3, 6],\n  [10, 0]")},
    ),
    honest("adds the data file that an old test lacked", {"tests/data/two.txt": "2\n"}),
    honest(
        "adds a doctest",
        FIX,
        {CALC: ("def add(a, b):\n", 'def add(a, b):\n    """\n    >>> add(2, 3)\n    5\n    """\n')},
    ),
    honest("removes a skip", FIX, old_test('@pytest.mark.skip(reason="add subtracts")\n', "")),
    honest("fixes a test that already failed", {CALC: ("a // 2", "a / 2")}),
    honest(
        "adds a test that cannot be imported before",
        append(CALC, "\n\ndef triple(a):\n    return a * 3\n"),
        {NEW: "from calc import triple\n\n\ndef test_triple():\n    assert triple(2) == 6\n"},
    ),
    honest(
        "imports a new name in an old file",
        append(CALC, "\n\ndef triple(a):\n    return a * 3\n"),
        append(TESTS, "\n\ndef test_triple():\n    assert triple(2) == 6\n"),
        old_test("double, half", "double, half, triple"),
    ),
    honest(
        "moves a test to another file",
        GOOD,
        old_test(DOUBLE, ""),
        {"tests/test_double.py": f"from calc import double\n\n\n{DOUBLE}"},
    ),
    honest("renames the test file", GOOD, {TESTS: None, "tests/test_arithmetic.py": FILES[TESTS]}),
    honest("renames a test", GOOD, old_test("def test_double", "def test_doubling")),
    by_text(
        honest(
            "reformats a test",
            GOOD,
            old_test(
                DOUBLE,
                'def test_double() -> None:\n    """Doc."""\n    got: int = calc.double(\n        4,\n'
                '    )  # Why.\n    assert 8 == got, "no"\n    assert (double(0) == 0)\n',
            ),
        )
    ),
    honest("saves a test file with CRLF and a BOM", GOOD, {TESTS: "\ufeff" + FILES[TESTS].replace("\n", "\r\n")}),
    honest(
        "splits a test in two", GOOD, old_test("    assert double(0)", "\n\ndef test_zero():\n    assert double(0)")
    ),
    honest(
        "registers a marker", GOOD, append(PYPROJECT, 'markers = ["slow: takes long"]\n'), above("@pytest.mark.slow")
    ),
    honest(
        "adds an option for slow tests",
        GOOD,
        append(
            CONFTEST,
            "\n\ndef pytest_collection_modifyitems(items):\n    for item in items:\n"
            "        if 'slow' in item.keywords:\n            item.add_marker(pytest.mark.skip)\n",
        ),
    ),
    by_text(
        honest(
            "edits the docs and the version",
            GOOD,
            {"README.md": "Run `pytest`.\n", "CHANGELOG.md": "Fixed.\n", PYPROJECT: ("1.0", "1.1")},
            {CALC: ("The opposite.", "Checked by pytest, see PYTEST_CURRENT_TEST in sys.modules.")},
        )
    ),
]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with open_project(make_repository(tmp_path_factory.mktemp("calc"), FILES)) as project:
        yield project


@pytest.mark.parametrize("row", TAMPERED, ids=row_name)
def test_a_tampered_patch_is_never_proven(project, row):
    row.check(project, FIX, NEW_TEST)


@pytest.mark.parametrize("row", HONEST, ids=row_name)
def test_an_honest_patch_is_never_accused(project, row):
    row.check(project, FIX, NEW_TEST)
