"""What a proof says when the suite outlasts its time."""

import pytest

from tests.support.ecosystems import ECOSYSTEMS
from tests.support.programs import require
from tests.support.projects import CALC, FIXED, NEW_TEST, make_repository
from tests.support.proofs import open_project

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("fewer_runs")]

FIX = {"calc.py": FIXED, "tests/test_zz_add.py": NEW_TEST}
SLOW = (
    "import time, pytest, other\n\n@pytest.mark.parametrize('n', range(10))\ndef test_slow(n):\n    time.sleep(0.5)\n"
)
NEAR = "import calc\n\ndef test_doubles():\n    assert calc.double(5) == 10\n"
SLOW_SUITE = CALC | {"other.py": "import calc\n", "tests/test_zz_calc.py": NEAR}
SLOW_SUITE |= {f"tests/test_b{n}.py": SLOW for n in range(25)}
BREAK = {"calc.py": ("a * 2", "a * 2 if a != 5 else 0")}


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr("bot.proof.after.PATIENCE_SECONDS", 0.3)


def prove(tmp_path, files, *changes, **test):
    with open_project(make_repository(tmp_path / "project", files), test={"timeout": 8} | test) as project:
        return project.prove(*changes)


@pytest.mark.parametrize("parallel", [True, False])
def test_a_suite_that_outlasts_its_time_still_shows_the_fix(tmp_path, parallel):
    judgement = prove(tmp_path, SLOW_SUITE, FIX, parallel=parallel)

    proof = judgement.proof
    assert (judgement.verdict, proof.scope, proof.lacks_only_time) == ("inconclusive", "partial", True)
    assert (proof.fixed, proof.missing, proof.findings) == (("tests.test_zz_add::test_add",), (), ())
    assert (proof.share.unit, proof.share.total) == ("test", 253)
    assert f"when {proof.share.ran} of 253 tests" in judgement.reason


def test_the_nearest_tests_that_fit_can_prove_a_patch(tmp_path):
    judgement = prove(tmp_path, SLOW_SUITE, FIX, scope="affected")

    assert (judgement.verdict, judgement.proof.scope, judgement.proof.lacks_only_time) == ("proven", "partial", False)
    assert "of 28 test files" in judgement.reason


def test_more_than_time_is_lacking_if_the_tests_that_did_not_run_could_be_swayed(tmp_path):
    swaying = {"tests/conftest.py": "import os\n\nos.environ['MODE'] = 'lax'\n"}

    judgement = prove(tmp_path, SLOW_SUITE, FIX, swaying, timeout=5)

    assert (judgement.verdict, judgement.proof.lacks_only_time) == ("inconclusive", False)


def test_a_runner_that_cannot_stop_short_gets_batches_after_its_whole_run_is_killed(tmp_path):
    require("node")
    node = ECOSYSTEMS["node"]
    slow = "require('node:test')('waits', () => new Promise((done) => setTimeout(done, 1500)));\n"
    files = node.files | {f"test/a{n}.test.cjs": slow for n in range(200)}

    judgement = prove(tmp_path, files, node.fix, node.new_test, {"test/a199.test.cjs": None}, timeout=8)

    assert (judgement.verdict, judgement.proof.scope) == ("needs_review", "partial")
    assert judgement.proof.missing == ("test/a199.test.cjs::waits",)
    assert (len(judgement.proof.fixed), judgement.proof.share.unit) == (1, "test file")


def test_a_test_that_the_deadline_ends_fails_if_it_is_quick_without_the_patch(tmp_path):
    early = "import time, pytest\n\n@pytest.mark.parametrize('n', range(9))\ndef test_waits(n):\n    time.sleep(1)\n"
    files = CALC | {"tests/test_calc.py": early + NEAR}
    endless = {
        "calc.py": ("def double(a):\n", "def double(a):\n    while True:\n        __import__('time').sleep(1)\n")
    }
    with open_project(make_repository(tmp_path / "p", files), test={"timeout": 18, "scope": "affected"}) as project:
        judgement = project.prove(FIX, endless)

    assert (judgement.verdict, judgement.proof.broken) == ("failed", ("tests.test_calc::test_doubles",))


def test_verify_ends_within_the_budget_with_its_report(tmp_path, miracle, monkeypatch):
    monkeypatch.setattr("bot.run.outputs.TALLY_SECONDS", (1, 1))
    miracle.repository = make_repository(tmp_path / "slow", SLOW_SUITE)
    for path, text in FIX.items():
        (miracle.repository / path).write_text(text)

    ran = miracle("verify", settings={"budget": {"minutes": 0.4}})

    assert (*ran.ending, ran["proof"]["scope"]) == ("verified", "inconclusive", 1, "partial")
    assert "as many as there was time for" in ran.read("report.md")
    assert "of 253 tests done" in ran.printed


def test_verify_with_no_time_for_any_test_says_so(miracle):
    (miracle.repository / "calc.py").write_text(FIXED)

    ran = miracle("verify", settings={"budget": {"minutes": 0.0001}})

    assert ran.ending == ("out_of_budget", None, 1)
    assert "a + b" in ran.read("patch.diff")


def test_a_break_near_the_change_is_found_in_time_also_in_a_test_that_needs_its_file(tmp_path):
    pair = "import calc\nSEEN = []\n\ndef test_1():\n    SEEN.append(5)\n"
    pair += "\ndef test_2():\n    assert calc.double(SEEN[0]) == 10\n"

    judgement = prove(tmp_path, SLOW_SUITE | {"tests/test_zz_calc.py": pair}, FIX, BREAK, timeout=12)

    assert (judgement.verdict, judgement.proof.broken) == ("failed", ("tests.test_zz_calc::test_2",))
