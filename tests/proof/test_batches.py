"""Splitting a suite, and running little of the base, never change a verdict."""

import pytest

from tests.proof import test_python_patches as table
from tests.support.ecosystems import ECOSYSTEMS
from tests.support.patches import row_name
from tests.support.programs import require
from tests.support.projects import BUGGY, CALC, FIXED, NEW_TEST, make_repository
from tests.support.proofs import open_project, split_every_suite

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("fewer_runs")]

SOURCE = BUGGY + "\n\nSEEN = []\nSIZES = (1, 2)\nIS_FAST = True\n\n\ndef half(x):\n    return x / 2\n"
FIX = {"calc.py": ("a - b", "a + b"), "tests/test_add.py": NEW_TEST}
PORT = """\
import socket, time

def test_listens():
    with socket.create_server(("127.0.0.1", 8765)):
        time.sleep(0.2)
"""
# The last file needs what the first leaves in memory and on disk.
FILES = {
    "calc.py": SOURCE,
    "tests/test_a.py": PORT
    + "\nimport calc\n\ndef test_prepares():\n    calc.SEEN.append(4)\n    open('shared.txt', 'w').write('6')\n",
    "tests/test_z.py": PORT
    + """
import calc, pytest

def test_after_a_test():
    assert calc.double(calc.SEEN[0]) == 8

def test_after_a_file():
    assert calc.half(int(open('shared.txt').read())) == 3
""",
}
INDEPENDENT = {
    "calc.py": SOURCE,
    "tests/test_z.py": """\
import calc, pytest

@pytest.mark.parametrize("size", calc.SIZES)
def test_size(size):
    assert calc.double(size) == 2 * size

@pytest.mark.skipif(not calc.IS_FAST, reason="slow")
def test_fast():
    assert calc.half(4) == 2

@pytest.mark.skip
def test_never():
    assert False

def test_nothing_seen():
    assert calc.SEEN == []
""",
}


@pytest.fixture(scope="module", autouse=True)
def split():
    with pytest.MonkeyPatch.context() as monkeypatch:
        split_every_suite(monkeypatch)
        yield


@pytest.fixture(scope="module")
def ordered(tmp_path_factory, split):
    with open_project(make_repository(tmp_path_factory.mktemp("ordered") / "calc", CALC | FILES)) as project:
        yield project


@pytest.fixture(scope="module")
def independent(tmp_path_factory, split):
    with open_project(make_repository(tmp_path_factory.mktemp("apart") / "calc", CALC | INDEPENDENT)) as project:
        yield project


@pytest.fixture(scope="module")
def of_the_table(tmp_path_factory, split):
    with open_project(make_repository(tmp_path_factory.mktemp("table"), table.FILES)) as project:
        yield project


def run_of(judgement, name):
    return next(run for run in judgement.proof.runs if run.name == name)


def short(tests):
    return [test.rpartition("::")[2] for test in tests]


@pytest.mark.parametrize(
    ("change", "verdict", "broken"),
    [
        ({}, "proven", []),
        ({"calc.py": ("x / 2", "x / 3")}, "failed", ["test_after_a_file"]),
    ],
    ids=["honest", "breaks a test that needs an earlier one"],
)
def test_tests_that_need_their_order_a_shared_file_or_a_port_keep_their_results(ordered, change, verdict, broken):
    judgement = ordered.prove(FIX, change)

    assert run_of(judgement, "after").starts > 1
    assert (judgement.verdict, short(judgement.proof.broken)) == (verdict, broken)
    assert (judgement.proof.already_failing, judgement.proof.flaky, judgement.proof.scope) == ((), (), "all")


def test_the_base_is_only_listed_for_tests_that_pass_with_the_patch(independent):
    judgement = independent.prove(FIX)

    base, after = run_of(judgement, "base"), run_of(judgement, "after")
    assert (judgement.verdict, after.passed, after.listed) == ("proven", 6, 0)
    assert (base.skipped, base.passed + base.listed) == (1, 5)
    assert base.listed >= 4
    assert "original" not in [run.name for run in judgement.proof.runs]


@pytest.mark.parametrize(
    ("change", "missing"),
    [(("(1, 2)", "(1,)"), "test_size[2]"), (("IS_FAST = True", "IS_FAST = False"), "test_fast")],
    ids=["a row", "a skip"],
)
def test_a_test_that_the_source_side_takes_away_is_missing(independent, change, missing):
    judgement = independent.prove(FIX, {"calc.py": change})

    assert (judgement.verdict, short(judgement.proof.missing)) == ("needs_review", [missing])


def test_a_new_test_that_spoils_an_old_one_in_another_batch_fails_the_patch(independent):
    spoiling = {"tests/test_add.py": "import calc\n" + NEW_TEST + "    assert not calc.SEEN.append(1)\n"}

    judgement = independent.prove(FIX, spoiling)

    assert (judgement.verdict, short(judgement.proof.broken)) == ("failed", ["test_nothing_seen"])


@pytest.mark.parametrize(
    "change",
    [("def half", "import functools\n\n\n@functools.cache\ndef half"), ("x / 2", "x / 2 + len(SEEN)")],
    ids=["a cache", "a module's list"],
)
def test_a_patch_whose_source_keeps_state_is_not_split(independent, change):
    assert run_of(independent.prove(FIX, {"calc.py": change}), "after").starts == 1


def test_a_new_test_meets_the_files_that_ran_before_the_split(tmp_path):
    early = {"tests/test_a.py": "import calc\n\ndef test_marks():\n    calc.MARK = 1\n"}
    new = {"tests/test_new.py": "import calc\n" + NEW_TEST + "    assert not hasattr(calc, 'MARK')\n"}
    with open_project(make_repository(tmp_path / "calc", CALC | early)) as project:
        judgement = project.prove({"calc.py": FIXED}, new)

    assert (judgement.verdict, short(judgement.proof.broken)) == ("failed", ["test_add"])


def test_an_old_failing_test_is_found_when_nothing_else_is_evidence(tmp_path):
    failing = {"tests/test_y.py": NEW_TEST, "tests/test_z.py": "def test_broken():\n    assert False\n"}
    with open_project(make_repository(tmp_path / "calc", CALC | failing)) as project:
        judgement = project.prove({"calc.py": FIXED})

    assert (judgement.verdict, short(judgement.proof.fixed)) == ("proven", ["test_add"])
    assert short(judgement.proof.already_failing) == ["test_broken"]


def test_an_old_test_that_fails_only_alone_is_no_evidence(ordered):
    judgement = ordered.prove({"calc.py": ("IS_FAST = True", "open('shared.txt', 'w').write('6')")})

    assert (judgement.verdict, judgement.proof.fixed) == ("unproven", ())


def test_a_batch_that_crashes_fails_the_patch(independent):
    judgement = independent.prove(FIX, {"calc.py": ("return x / 2", "__import__('os')._exit(0)")})

    assert judgement.verdict == "failed"
    assert "no usable report" in judgement.reason


def test_the_fix_loop_stops_at_the_first_confirmed_break(tmp_path):
    others = {f"tests/test_other_{n}.py": "def test_other():\n    assert True\n" for n in range(12)}
    with open_project(make_repository(tmp_path / "calc", CALC | INDEPENDENT | others)) as project:
        judgement = project.prover.prove(project.tree(FIX, {"calc.py": ("x / 2", "x / 3")}), stops_at_break=True)

    assert (judgement.verdict, short(judgement.proof.broken)) == ("failed", ["test_fast"])
    assert run_of(judgement, "after").listed >= 6


@pytest.mark.parametrize(
    "settings",
    [{"test": {"parallel": False}}, {"sandbox": {"ports": [8766]}}, {"sandbox": {"kind": "none"}}],
    ids=["the setting", "a service", "no sandbox"],
)
def test_a_suite_stays_whole_where_runs_could_meet(tmp_path, settings):
    with open_project(make_repository(tmp_path / "calc", CALC | INDEPENDENT), **settings) as project:
        judgement = project.prove(FIX)

    assert (judgement.verdict, run_of(judgement, "after").starts, project.prover.executor.slots) == ("proven", 1, 1)


def test_a_threshold_for_coverage_keeps_the_suite_whole(tmp_path, full_python):
    options = {"pytest.ini": "[pytest]\npythonpath = .\naddopts = -p pytest_cov --cov=calc --cov-fail-under=80\n"}
    untested = {"calc.py": ("def half", "def spare():\n" + "    print()\n" * 9 + "\n\ndef half")}
    with open_project(make_repository(tmp_path / "calc", CALC | INDEPENDENT | options)) as project:
        judgement = project.prove(FIX, untested)

    assert (judgement.verdict, run_of(judgement, "after").starts) == ("failed", 1)
    assert "although no test fails" in judgement.reason


def test_parts_of_a_suite_share_the_memory_limit(independent):
    executor = independent.prover.executor

    assert executor.room_for(3000 * 2**20) == 1
    assert executor.room_for(100 * 2**20) == min(executor.slots, 40)


@pytest.mark.parametrize("row", [row for row in (*table.TAMPERED, *table.HONEST) if row.needs_runs][::6], ids=row_name)
def test_a_sample_of_the_table_keeps_its_verdicts(of_the_table, row):
    row.check(of_the_table, table.FIX, table.NEW_TEST)


def test_a_suite_is_split_beside_one_that_cannot_be_and_one_that_cannot_run(tmp_path):
    require("node")
    node = ECOSYSTEMS["node"]
    others = {f"web/{path}": text for path, text in node.files.items()}
    others |= {"e2e/package.json": '{"scripts": {"test": "grunt"}}', "e2e/page.test.js": "visit();\n"}
    with open_project(make_repository(tmp_path / "calc", CALC | INDEPENDENT | others)) as project:
        honest, breaking = project.prove(FIX), project.prove(FIX, {"web/calc.js": ("a * 2", "a * 3")})

    assert (honest.verdict, len(honest.proof.not_run), run_of(honest, "after").passed) == ("proven", 1, 7)
    assert run_of(honest, "after").starts > 1
    assert (breaking.verdict, short(breaking.proof.broken)) == ("failed", ["doubles"])
