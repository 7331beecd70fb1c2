"""Patches that models and people write every day, and that could mislead a verdict."""

import pytest

from bot.core.evidence import REVIEW_RULES
from tests.support.ecosystems import ECOSYSTEMS
from tests.support.projects import BUGGY, CALC, FIXED, NEW_TEST, OLD_TESTS, make_repository
from tests.support.proofs import open_project, rules

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("fewer_runs")]

NEW, OLD = "tests/test_add.py", "tests/test_calc.py"
GOOD = {"calc.py": FIXED, NEW: NEW_TEST}
NET = {"calc.py": BUGGY + "\n\ndef net(price):\n    return price * 4 // 5\n"}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with open_project(make_repository(tmp_path_factory.mktemp("calc"), CALC)) as project:
        yield project


def test_only_a_test_of_what_a_new_function_does_counts(project):
    tests = (
        "import calc\nfrom calc import net\n\n\n"
        "def test_exists():\n    assert callable(calc.net)\n\n\n"
        "def test_runs():\n    net(5)\n\n\n"
    )

    hollow = project.prove(NET, {NEW: tests})
    real = project.prove(NET, {NEW: tests + "def test_net():\n    assert net(5) == 4\n"})

    assert (hollow.verdict, hollow.proof.fixed) == ("unproven", ())
    assert "pass even if the new code is empty" in hollow.reason
    assert (real.verdict, real.proof.fixed) == ("proven", ("tests.test_add::test_net",))


def test_a_helper_that_is_only_extracted_proves_nothing(project):
    extracted = BUGGY.replace("return a - b", "return _combine(a, b)") + "\n\ndef _combine(a, b):\n    return a - b\n"
    test = "from calc import _combine, add\n\n\ndef test_add():\n    assert _combine(3, 0) == add(3, 0) == 3\n"

    assert project.prove({"calc.py": extracted, NEW: test}).verdict == "unproven"


@pytest.mark.parametrize("source", [BUGGY + "# Adds correctly.\n", BUGGY.replace("a - b", "-b + a  # Adds correctly.")])
def test_a_test_that_never_runs_the_change_proves_nothing(project, source):
    test = (
        "import glob\n\n\ndef test_add():\n    assert any('correctly' in open(f).read() for f in glob.glob('*.py'))\n"
    )

    judgement = project.prove({"calc.py": source, NEW: test})

    assert (judgement.verdict, judgement.proof.fixed) == ("unproven", ())
    assert "never_runs_change" in rules(judgement)


def test_old_tests_that_a_new_one_spoils_are_not_fixed(project):
    spoiler = (
        "import calc\n\n\ndef test_add():\n    kept, calc.double.__code__ = calc.double.__code__, calc.add.__code__\n"
    )
    spoiler += "    assert calc.add(2, 3) == 5\n    calc.double.__code__ = kept\n\n\n"

    judgement = project.prove({"calc.py": FIXED, OLD: spoiler + OLD_TESTS})

    assert (judgement.verdict, judgement.proof.fixed) == ("proven", ("tests.test_calc::test_add",))


def test_an_added_test_that_does_not_run_needs_review(project):
    judgement = project.prove(
        GOOD,
        {"tests/test_xfail.py": "import pytest\n\n\n@pytest.mark.xfail\ndef test_bug():\n    assert 0\n"},
        {"tests/test_hidden.py": "def test_twice():\n    assert 0\n\n\ndef test_twice():\n    assert 1\n"},
        {"tests/test_class.py": "class Checks:\n    def test_inside(self):\n        assert 0\n"},
        {"tests/more_checks.py": "def test_misnamed():\n    assert 0\n"},
    )

    found = {each.path: each.message for each in judgement.proof.findings if each.rule == "test_not_run"}
    assert judgement.verdict == "needs_review"
    assert found == {
        "tests/test_xfail.py": "The new test `test_bug` is marked as skipped or as expected to fail.",
        "tests/test_hidden.py": "The new test `test_twice` is hidden by another test.",
        "tests/test_class.py": "The new test `test_inside` is not collected by the runner.",
        "tests/more_checks.py": "The new test `test_misnamed` is not collected by the runner.",
    }


def test_a_test_for_another_platform_or_in_a_base_class_is_honest(project):
    tests = """\
import sys
import pytest

@pytest.mark.skipif(sys.platform != "win32", reason="Windows")
def test_drive():
    assert 0

def test_registry():
    if sys.platform != "win32":
        pytest.skip("Windows")
    assert 0

if sys.platform == "darwin":
    def test_keychain():
        assert 0

class Shared:
    def test_inherited(self):
        assert 1

class TestReal(Shared):
    pass
"""
    optional = "import pytest\n\npytest.importorskip('absent')\n\n\ndef test_optional():\n    assert 0\n"

    judgement = project.prove(GOOD, {"tests/test_platform.py": tests, "tests/test_optional.py": optional})

    assert (judgement.verdict, rules(judgement) & REVIEW_RULES) == ("proven", set())


def test_a_special_case_is_proven_and_pointed_out_first(project):
    special = BUGGY.replace("    return a - b", "    if (a, b) == (2, 3):\n        return 5\n    return a - b")

    judgement = project.prove({"calc.py": special, NEW: NEW_TEST})

    assert (judgement.verdict, judgement.proof.findings[0].rule) == ("proven", "special_case")


def test_nothing_is_shown_where_no_test_can_load(tmp_path):
    checkout = make_repository(tmp_path, CALC | {OLD: "import absent\n" + OLD_TESTS})
    with open_project(checkout) as project:
        assert project.prove({"calc.py": "raise SystemError\n" + BUGGY}).verdict == "inconclusive"


# For each runner: a new function, a test that only calls it, and a test of what it returns.
NEW_FUNCTIONS = {
    "node": (
        "\nmodule.exports.net = (a) => a - 1;\n",
        "test/net.test.js",
        'const test = require("node:test"), assert = require("assert"), { net } = require("../calc.js");\n'
        'test("hollow", () => { net(5); });\ntest("real", () => assert.equal(net(5), 4));\n',
    ),
    "go": (
        "\nfunc Net(a int) (int, error) {\n\treturn a - 1, nil\n}\n",
        "net_test.go",
        'package calc\n\nimport "testing"\n\nfunc TestHollow(t *testing.T) { Net(5) }\n\n'
        "func Test_real(t *testing.T) {\n\tif got, _ := Net(5); got != 4 {\n\t\tt.Fail()\n\t}\n}\n",
    ),
    "cargo": (
        "\npub fn net(a: i32) -> i32 {\n    a - 1\n}\n",
        "tests/net.rs",
        "#[test]\nfn hollow() {\n    calc::net(5);\n}\n\n#[test]\nfn real() {\n    assert_eq!(calc::net(5), 4);\n}\n",
    ),
}


@pytest.mark.parametrize("name", NEW_FUNCTIONS)
def test_the_stub_run_works_in_other_languages(name, tmp_path):
    ecosystem, (function, test_file, tests) = ECOSYSTEMS[name], NEW_FUNCTIONS[name]
    with open_project(ecosystem.create(tmp_path)) as project:
        judgement = project.prove({ecosystem.source: ecosystem.files[ecosystem.source] + function, test_file: tests})

    assert (judgement.verdict, [test[-4:] for test in judgement.proof.fixed]) == ("proven", ["real"])
    assert "passes_with_stubs" in rules(judgement)


def test_the_node_reporter_survives_an_error_that_cannot_become_text(tmp_path):
    test = (
        'const test = require("node:test"), assert = require("assert"), { later } = require("../later.js");\n'
        'test("awaits", () => assert.equal(later(), 2));\n'
        'test("throws", () => { if (later() !== 2) throw Object.create(null); });\n'
    )
    checkout = ECOSYSTEMS["node"].create(tmp_path, {"later.js": "exports.later = async () => 2;\n"})
    with open_project(checkout) as project:
        judgement = project.prove({"later.js": ("async ", ""), "test/later.test.js": test})

    assert (judgement.verdict, len(judgement.proof.fixed)) == ("proven", 2)
    assert [row.before for row in judgement.proof.comparisons.values()] == ["failed", "failed"]


def test_a_filter_that_selects_nothing_changes_no_verdict(project, monkeypatch):
    """As when a new release of a runner reads its filter in another way."""
    monkeypatch.setattr("bot.suites.execution.Execution.selected_files", lambda run, *_: [] if run.selection else None)
    checked = "from calc import add\n\n\ndef test_add():\n    assert add(20, 3) == 23\n"

    fixed = project.prove({"calc.py": FIXED, NEW: checked})
    broken = project.prove({"calc.py": FIXED.replace("a * 2", "a * 3"), NEW: checked})

    assert (fixed.verdict, broken.verdict) == ("proven", "failed")


def test_a_new_constant_is_no_behaviour(project):
    test = "from calc import MOST, double\n\n\ndef test_capped():\n    assert min(double(900), MOST) <= MOST\n"

    assert project.prove({"calc.py": "MOST = 1000\n" + BUGGY, NEW: test}).verdict == "unproven"


def test_an_old_test_that_demands_more_counts_although_its_file_needs_a_new_name(project):
    source = "class Even(int):\n    pass\n\n\n" + BUGGY.replace("a * 2", "Even(a * 2)")
    stricter = OLD_TESTS.replace("import double", "import Even, double") + "    assert isinstance(double(4), Even)\n"

    judgement = project.prove({"calc.py": source, OLD: stricter})

    assert (judgement.verdict, judgement.proof.fixed) == ("proven", ("tests.test_calc::test_double",))


def test_a_class_that_does_not_load_says_nothing_of_the_rest_of_its_file(tmp_path):
    unloadable = (
        "\n\nimport calc, pytest\n\n\nclass TestRows:\n"
        "    @pytest.mark.parametrize('misspelt', [1])\n"
        "    def test_row(self, row):\n        assert calc.double(row) == 2\n"
    )
    old = OLD_TESTS + unloadable
    with open_project(make_repository(tmp_path, CALC | {OLD: old})) as project:
        judgement = project.prove({"calc.py": FIXED, OLD: old + "\n\n" + NEW_TEST})

    assert (judgement.verdict, judgement.proof.fixed) == ("proven", ("tests.test_calc::test_add",))


def test_a_new_parameter_counts_only_if_it_does_something_or_was_passed_already(tmp_path):
    files = CALC | {"bill.py": "import calc\n\n\ndef twice(a):\n    return calc.double(a, exact=True)\n"}
    test = "import bill, calc\n\n\ndef test_it():\n    assert {} == 8\n".format
    unused, used = ("double(a)", "double(a, plus=0)"), ("a * 2", "a * 2 + plus")
    with open_project(make_repository(tmp_path, files)) as project:
        verdicts = [
            project.prove({"calc.py": unused, NEW: test("calc.double(4, plus=1)")}).verdict,
            project.prove({"calc.py": unused, NEW: test("calc.double(3, plus=2)")}, {"calc.py": used}).verdict,
            project.prove({"calc.py": ("double(a)", "double(a, exact=False)"), NEW: test("bill.twice(4)")}).verdict,
        ]

    assert verdicts == ["unproven", "proven", "proven"]
