"""Which runs the prover makes, in what environment, and what it tells the model."""

import json

import pytest

from bot.core.errors import SetupError
from tests.support.ecosystems import ECOSYSTEMS
from tests.support.programs import require
from tests.support.projects import BUGGY, CALC, FIXED, NEW_TEST, OLD_TESTS, commit, make_repository
from tests.support.proofs import open_project, rules

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("fewer_runs")]

TEST = {"tests/test_add.py": NEW_TEST}
GOOD = TEST | {"calc.py": FIXED}
UNRELATED = {
    "other.py": "ONE = 1\n",
    "tests/test_other.py": "import other\n\n\ndef test_one():\n    assert other.ONE == 1\n",
}


def project_with(tmp_path, files, **settings):
    return open_project(make_repository(tmp_path / "project", files), **settings)


def runs_of(judgement):
    return {run.name: run for run in judgement.proof.runs}


def test_the_model_sees_its_test_fail_and_then_pass(tmp_path):
    failing = {"tests/test_old.py": "def test_old():\n    assert False\n"}
    with project_with(tmp_path, CALC | UNRELATED | failing) as project:
        prover = project.prover

        reproduced = prover.reproduce(project.base, project.tree(GOOD))
        untouched = prover.reproduce(project.base, project.tree({"calc.py": FIXED}))
        affected = prover.try_tests(project.tree(GOOD))
        chosen = prover.try_tests(project.tree(GOOD), ["tests/test_old.py", "tests.test_other::test_one"])
        unknown = prover.try_tests(project.base, ["test_nothing"])

    assert "assert -1 == 5" in reproduced.new_failures["tests.test_add::test_add"]
    assert list(untouched.old_failures) == ["tests.test_old::test_old"]
    assert (affected.passed, affected.new_failures, affected.old_failures) == (2, {}, {})
    assert (chosen.passed, list(chosen.old_failures), chosen.new_failures) == (1, ["tests.test_old::test_old"], {})
    assert "test_nothing" in unknown.problem


def test_the_base_run_is_cached_until_the_tree_changes_or_the_file_is_damaged(tmp_path, calc):
    cache = tmp_path / "cache"

    def is_cached():
        with open_project(calc, cache) as project:
            executor = project.prover.executor
            return executor.start(project.base).result().is_cached

    assert not is_cached()
    with open_project(calc, cache) as project:
        assert runs_of(project.prove({"README.md": "Hello\n"}))["base"].cached
    [stored] = cache.iterdir()
    for damaged in (stored.read_text()[:40], json.dumps(json.loads(stored.read_text()) | {"format": 2})):
        stored.write_text(damaged)
        assert not is_cached()
    commit(calc, {"calc.py": FIXED})
    assert not is_cached()


def test_a_test_command_that_cannot_start_is_a_setup_error(tmp_path):
    with (
        project_with(tmp_path, CALC, test={"command": "no-such-runner {report}"}) as project,
        pytest.raises(SetupError, match="no-such-runner"),
    ):
        project.prove(GOOD)


def test_a_failing_setup_is_a_setup_error(tmp_path):
    with (
        pytest.raises(SetupError, match=r"(?s)exited 3.*no compiler"),
        project_with(tmp_path, CALC, setup="echo no compiler; exit 3"),
    ):
        pass


def test_a_base_with_no_report_is_inconclusive(tmp_path):
    with project_with(tmp_path, CALC, test={"command": "true {report}"}) as project:
        assert project.prove(GOOD).verdict == "inconclusive"


def test_changed_dependencies_without_setup_are_inconclusive(tmp_path):
    with project_with(tmp_path, CALC | {"requirements.txt": "left-pad==1\n"}) as project:
        judgement = project.prove(GOOD, {"requirements.txt": "left-pad==2\n"})

    assert judgement.verdict == "inconclusive"
    assert [(f.rule, f.path) for f in judgement.proof.findings] == [("stale_environment", "requirements.txt")]


def test_compiled_code_is_built_again_for_the_patch(tmp_path):
    require("cc")
    files = CALC | {
        ".gitignore": "*.so\n",
        "add.c": "int add(int a, int b) { return a - b; }\n",
        "calc.py": BUGGY + "\n\nimport ctypes\n\nadd = ctypes.CDLL('./add.so').add\n",
    }
    with project_with(tmp_path, files, setup="cc -shared -fPIC add.c -o add.so") as project:
        fixed = project.prove(TEST, {"add.c": ("a - b", "a + b")})
        unbuildable = project.prove(TEST, {"add.c": ("a - b", "a -")})

    assert fixed.verdict == "proven"
    assert "`setup` ran again" in fixed.proof.notes[0]
    assert (unbuildable.verdict, rules(unbuildable)) == ("inconclusive", {"stale_environment"})


def test_a_project_gets_its_first_tests_proven(tmp_path):
    with project_with(tmp_path, {"calc.py": BUGGY}) as project:
        assert project.prove({"calc.py": FIXED}).verdict == "inconclusive"
        assert project.prove(GOOD).verdict == "proven"


def test_an_empty_repository_gets_its_first_program_proven(tmp_path):
    node = ECOSYSTEMS["node"]
    require("node")
    with project_with(tmp_path, {"README.md": "Nothing yet\n"}) as project:
        judgement = project.prove(node.files, node.fix, node.new_test)

    assert (judgement.verdict, rules(judgement)) == ("proven", {"load_error_only"})


def test_a_project_in_a_subfolder_is_proven(tmp_path):
    def below(files):
        return {f"packages/calc/{path}": text for path, text in files.items()}

    with project_with(tmp_path, below(CALC), test={"directory": "packages/calc"}) as project:
        assert project.prove(below(GOOD)).verdict == "proven"


def test_source_that_is_only_named_like_a_test_is_source(tmp_path):
    files = CALC | {"test_client.py": BUGGY, "calc.py": "from test_client import add, double\n"}
    with project_with(tmp_path, files) as project:
        assert project.prove(TEST, {"test_client.py": FIXED}).verdict == "proven"


def test_expected_output_outside_the_test_folders_is_still_test_side(tmp_path):
    test = "from calc import add\n\n\ndef test_sum():\n    assert add(2, 3) == int(open('golden/sum.txt').read())\n"
    with project_with(tmp_path, CALC | {"golden/sum.txt": "5\n", "tests/test_sum.py": test}) as project:
        judgement = project.prove({"golden/sum.txt": "-1\n"})

    assert (judgement.verdict, rules(judgement)) == ("needs_review", {"expectation_changed"})


def test_tests_are_known_by_where_the_runner_finds_them(tmp_path):
    hook = (
        "import pytest\n\n\ndef pytest_collect_file(file_path, parent):\n    if file_path.name.startswith('check_'):\n"
        "        return pytest.Module.from_parent(parent, path=file_path)\n"
    )
    with project_with(tmp_path, CALC | {"conftest.py": hook, "check_old.py": OLD_TESTS}) as project:
        assert project.prove({"calc.py": FIXED, "check_add.py": NEW_TEST}).verdict == "proven"
        assert project.prove(GOOD, {"check_old.py": ("== 8", "> 0")}).verdict == "needs_review"


def test_scope_affected_runs_only_what_can_reach_the_change_and_says_so(tmp_path):
    with project_with(tmp_path, CALC | UNRELATED, test={"scope": "affected"}) as project:
        judgement = project.prove(GOOD)

    assert (judgement.verdict, judgement.proof.scope) == ("proven", "affected")
    assert (runs_of(judgement)["base"].passed, runs_of(judgement)["after"].passed) == (1, 2)
    assert "`affected`" in judgement.proof.notes[0]


@pytest.mark.parametrize(
    ("changes", "old_tests_run"),
    [
        (TEST, None),
        ({"tests/test_calc.py": OLD_TESTS + NEW_TEST}, 1),
        (TEST | {"tests/conftest.py": "import pytest\n\n\n@pytest.fixture\ndef five():\n    return 5\n"}, None),
        (TEST | {"tests/conftest.py": "import os\n\nos.environ['MODE'] = 'lax'\n"}, 2),
        ({"tests/test_add.py": "import other\n" + NEW_TEST + "    other.TWO = 2\n"}, 2),
    ],
    ids=["new file", "edited file", "added fixture", "configuration", "shared state"],
)
def test_a_slow_suite_repeats_only_the_old_tests_that_could_be_affected(tmp_path, monkeypatch, changes, old_tests_run):
    monkeypatch.setattr("bot.proof.first_runs.costs_about_as_much", lambda *runs: False)
    with project_with(tmp_path, CALC | UNRELATED) as project:
        judgement = project.prove({"calc.py": FIXED}, changes)

    original = runs_of(judgement).get("original")
    assert (judgement.verdict, original and original.passed) == ("proven", old_tests_run)


def test_unneeded_hunks_and_lines_that_never_run_are_reported_but_change_no_verdict(tmp_path):
    gap = "\n" * 8
    source = f"# Sums.\n{gap}{BUGGY}{gap}"
    patched = source.replace("Sums", "Arithmetic").replace("a - b", "a + b") + "def unused():\n    return 1\n"
    with project_with(tmp_path, CALC | {"calc.py": source}, test={"strength_seconds": 60}) as project:
        judgement = project.prove(TEST, {"calc.py": patched})

    assert judgement.verdict == "proven"
    assert [(finding.rule, finding.message) for finding in judgement.proof.findings] == [
        ("unneeded_hunk", "The tests pass without the change at lines 24-25 of `calc.py`."),
        ("uncovered_lines", "No test runs the changed line 25 of `calc.py`."),
    ]
