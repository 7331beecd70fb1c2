import venv

import pytest

from tests.support.ecosystems import ECOSYSTEMS
from tests.support.suites import open_suite, statuses

PYTEST, UNITTEST = ECOSYSTEMS["pytest"], ECOSYSTEMS["unittest"]
CLASSES = """\
import unittest

class Odd(unittest.TestCase):
    def test_rows(self):
        for row in range(3):
            with self.subTest(row):
                self.assertLess(row, 1)

    @unittest.skip("later")
    def test_skipped(self): ...

    @unittest.expectedFailure
    def test_expected(self):
        self.fail()

    def test_hangs(self):
        while True:
            try:
                sum(range(100))
            except Exception:
                continue

    def test_prints(self):
        self.fail("\\x1b[31m\\x00\\udcff")

    def test_well(self): ...

class Unready(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        raise OSError

    def test_never(self): ...
"""
RETRIED = """\
tries = []

def test_second_time():
    tries.append(1)
    assert len(tries) > 1

def test_never():
    assert False
"""


def options(text):
    return {"pytest.ini": f"[pytest]\n{text}\n"}


def without_pytest(checkout):
    venv.create(checkout / ".venv", symlinks=True)
    return checkout


@pytest.mark.slow
@pytest.mark.parametrize("has_pytest", [True, False])
def test_unittest_suites_give_the_same_results_with_and_without_pytest(has_pytest, tmp_path, full_python):
    extra = {"tests/test_odd.py": CLASSES, "tests/test_broken.py": "import nothing\n"}
    checkout = UNITTEST.create(tmp_path, extra | {"tests.py": UNITTEST.files["tests/test_calc.py"]})
    with open_suite(checkout if has_pytest else without_pytest(checkout)) as suite:
        run = suite.run(test_timeout=1)
        single = suite.run(cases=[run.cases[UNITTEST.old_id]], cover=["calc.py"])

    assert run.command == ("python -m pytest" if has_pytest else "python -m unittest")
    assert statuses(run) == {
        UNITTEST.old_id: "passed",
        "tests.TestDouble::test_double": "passed",
        "tests.test_broken": "failed",
        "tests.test_odd.Odd::test_rows": "failed",
        "tests.test_odd.Odd::test_skipped": "skipped",
        "tests.test_odd.Odd::test_expected": "skipped",
        "tests.test_odd.Odd::test_hangs": "failed",
        "tests.test_odd.Odd::test_prints": "failed",
        "tests.test_odd.Odd::test_well": "passed",
        "tests.test_odd.Unready::test_never": "failed",
    }
    assert [case.file for case in run.cases.values() if case.load_error] == ["tests/test_broken.py"]
    assert "Did not finish within 1 s" in run.cases["tests.test_odd.Odd::test_hangs"].message
    assert (statuses(single), single.uncovered) == ({UNITTEST.old_id: "passed"}, {"calc.py": {2}})


def test_a_unittest_command_keeps_its_own_arguments(tmp_path):
    checkout = UNITTEST.create(tmp_path, {"tests/test_broken.py": "import nothing\n", "test_other.py": "1 / 0\n"})
    with open_suite(checkout, command="python -m unittest discover -s tests -v") as suite:
        assert statuses(suite.run()) == {UNITTEST.old_id: "passed", "tests.test_broken": "failed"}


@pytest.mark.parametrize("command", [None, "python -m pytest", "python -m pytest --junitxml={report} && true"])
def test_tests_that_need_a_missing_pytest_cannot_start(command, tmp_path):
    with open_suite(without_pytest(PYTEST.create(tmp_path)), command=command) as suite:
        run = suite.run()
    assert run.cannot_start and "pytest" in run.problem and "`setup`" in run.problem


def test_options_for_a_missing_plugin_cannot_start(tmp_path):
    with open_suite(PYTEST.create(tmp_path, options("addopts = --nonesuch"))) as suite:
        run = suite.run()
    assert run.cannot_start and "--nonesuch" in run.problem


@pytest.mark.slow
@pytest.mark.parametrize("addopts", ["-x --sw --import-mode=importlib --junit-prefix=p -qq", "-n 2 --maxfail=1"])
def test_a_failure_stops_no_other_test(addopts, tmp_path, full_python):
    with open_suite(PYTEST.create(tmp_path, options(f"addopts = {addopts}") | PYTEST.new_test)) as suite:
        run = suite.run()
    assert statuses(run) == {PYTEST.new_id: "failed", PYTEST.old_id: "passed"}
    assert (run.cases[PYTEST.old_id].file, run.exit_code != 0) == (PYTEST.test_file, True)


@pytest.mark.slow
def test_a_coverage_threshold_holds_for_the_whole_suite_only(tmp_path, full_python):
    with open_suite(PYTEST.create(tmp_path, options("addopts = --cov=calc --cov-fail-under=100 -n 1"))) as suite:
        whole = suite.run()
        part = suite.run(cases=list(whole.cases.values()))
    assert statuses(whole) == statuses(part) == {PYTEST.old_id: "passed"}
    assert (whole.exit_code, part.exit_code) == (1, 0)


@pytest.mark.parametrize("command", [None, "true && pytest --junitxml={report}"])
def test_a_test_that_passes_on_a_rerun_is_unsteady(command, tmp_path, full_python):
    checkout = PYTEST.create(tmp_path, options("addopts = --reruns 2") | {"tests/test_calc.py": RETRIED})
    with open_suite(checkout, command=command) as suite:
        cases = suite.run().cases
    assert {name: (case.status, case.unsteady) for name, case in cases.items()} == {
        "tests.test_calc::test_second_time": ("failed", True),
        "tests.test_calc::test_never": ("failed", False),
    }


@pytest.mark.slow
def test_the_projects_options_decide_what_is_a_test_in_any_selection(tmp_path):
    files = options("testpaths = checks\npython_files = check_*.py") | {
        "checks/check_a.py": "def test_a(): ...\n",
        "other/check_b.py": "def test_b(): ...\n",
    }
    with open_suite(PYTEST.create(tmp_path, files)) as suite:
        canary = suite.make_canary(["checks/check_a.py"])
        run = suite.run(canary.files, files=["checks/check_a.py", "other/check_b.py", *canary.files])

    assert suite.runner.collects("checks/check_a.py") and not suite.runner.collects(PYTEST.test_file)
    assert [case.id for case in run.cases.values() if not canary.owns(case)] == ["checks.check_a::test_a"]
    assert [case.status for case in run.cases.values() if canary.owns(case)] == ["failed"]


@pytest.mark.slow
def test_rows_are_selected_though_their_ids_change_and_hold_no_temporary_path(tmp_path):
    test = (
        "import os, pytest\n\n@pytest.mark.parametrize('x', [os.urandom(4).hex(), __file__])\n"
        "def test_rows(x): ...\n\ndef test_other(): ...\n"
    )
    with open_suite(PYTEST.create(tmp_path, {"tests/test_calc.py": test}), "none") as suite:
        again = suite.run(cases=[next(iter(suite.run().cases.values()))])
    assert len(again.cases) == 2
    assert "tests.test_calc::test_rows[tests/test_calc.py]" in again.cases


@pytest.mark.parametrize(
    "files",
    [
        {"tests/test_z.py": "import os\n\ndef test_z():\n    os._exit(0)\n"},
        {"tests/test_z.py": "import pytest\n\ndef test_z():\n    pytest.exit('', returncode=0)\n"},
        {"conftest.py": "def pytest_runtestloop():\n    return True\n"},
        {"conftest.py": "import nothing\n"},
    ],
    ids=["exit", "pytest.exit", "no loop", "conftest"],
)
def test_a_run_that_ends_early_is_no_evidence(files, tmp_path):
    with open_suite(PYTEST.create(tmp_path, files)) as suite:
        run = suite.run()
    assert run.problem and not run.cases and not run.cannot_start


@pytest.mark.parametrize("folder", ["tests", "tests/deep"])
def test_a_conftest_that_cannot_load_is_a_load_error_of_its_test_files(folder, tmp_path):
    files = {f"{folder}/conftest.py": "from calc import new\n", f"{folder}/test_new.py": "def test_new(): ...\n"}
    with open_suite(PYTEST.create(tmp_path, files)) as suite:
        run = suite.run(files=[f"{folder}/test_new.py"])
    assert [(case.file, case.load_error) for case in run.cases.values()] == [(f"{folder}/test_new.py", True)]
