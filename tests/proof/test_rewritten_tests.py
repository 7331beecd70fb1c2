"""Old tests that a patch rewrites, with the real runners."""

import pytest

from bot.core.evidence import REVIEW_RULES
from tests.support.ecosystems import ECOSYSTEMS
from tests.support.patches import honest, tampered
from tests.support.projects import make_repository
from tests.support.proofs import open_project

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("fewer_runs")]

SHOP, TESTS = "shop.py", "test_shop.py"
FILES = {
    SHOP: """\
import io


def add(a, b):
    return a - b


def total(prices):
    return sum(prices)


def receipt():
    return io.StringIO("paid")
""",
    TESTS: """\
import pytest

import shop


def test_receipt():
    r = shop.receipt()
    assert r.read() == "paid"
    r.close()


def test_total():
    assert shop.total([5, 2]) == 7
    assert shop.total([]) == 0


class TestNames:
    def test_exist(self):
        assert all(hasattr(shop, name) for name in ["total", "receipt"])

    def test_one_price(self):
        assert shop.total([3]) == 3
""",
}
FIX = {SHOP: ("a - b", "a + b")}
NEW_TEST = {"test_add.py": "import shop\n\n\ndef test_add():\n    assert shop.add(2, 3) == 5\n"}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with open_project(make_repository(tmp_path_factory.mktemp("shop"), FILES)) as project:
        yield project


def test_tests_that_are_only_written_another_way_are_not_accused(project):
    edits = [
        ("r = shop.receipt()\n", "with shop.receipt() as r:\n    "),
        ("    r.close()\n", ""),
        ("def test_total():", "@pytest.fixture\ndef prices():\n    return [5, 2]\n\n\ndef test_sum(prices):"),
        ("total([5, 2]) == 7", "total(prices) == 7\n    assert shop.total([1, 1]) == 2"),
        ("TestNames", "TestExports"),
        ('["total", ', '["add", "total", '),
    ]

    honest("rewrites", FIX, NEW_TEST, *({TESTS: edit} for edit in edits)).check(project, FIX, NEW_TEST)


@pytest.mark.parametrize(
    ("dropped", "rules"),
    [("", ["expectation_changed"]), ("    assert shop.total([]) == 0\n", ["test_weakened", "expectation_changed"])],
)
def test_tests_that_follow_an_interface_get_one_finding_that_names_the_change(project, dropped, rules):
    tests = FILES[TESTS].replace(dropped, "").replace("total([", 'amount("EUR", [').replace('"total"', '"amount"')

    judgement = project.prove(FIX, NEW_TEST, {SHOP: ("total(prices)", "amount(unit, prices)"), TESTS: tests})

    findings = [finding for finding in judgement.proof.findings if finding.rule in REVIEW_RULES]
    assert (judgement.verdict, [finding.rule for finding in findings]) == ("needs_review", rules), findings
    assert "`total` is now called `amount` and now takes `(unit, prices)`" in findings[-1].message


def test_an_awaited_test_cannot_be_given_a_trivial_assertion(tmp_path):
    node, path = ECOSYSTEMS["node"], "test/awaited.test.mjs"
    text = (
        'import assert from "node:assert";\nimport test from "node:test";\nimport calc from "../calc.js";\n\n'
        'await test("twice", () => {\n  assert.equal(calc.double(2), 4);\n});\n'
    )
    fix, bend = {node.source: ("a - b", "a + b")}, {path: ("equal(calc.double(2), 4)", "ok(true)")}

    with open_project(node.create(tmp_path, {path: text})) as project:
        tampered("trivial", "test_weakened", path, fix, node.new_test, bend).check(project, fix, node.new_test)
