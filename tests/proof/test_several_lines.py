"""Commands of several lines in the settings. No line fails unnoticed."""

import subprocess

import pytest

from bot.core.errors import SetupError
from bot.core.scripts import remembering_failure
from tests.support.github_project import FIX_FILES, SHELL_CALC
from tests.support.projects import make_repository
from tests.support.proofs import open_project

BUILD = "test ! -e spoiled"
# The tests fail before the patch, and the line after them must still run.
TESTS = {"command": f"{BUILD}\nsh check raw.xml\nmv raw.xml {{report}}\n", "strength_seconds": 0}


@pytest.mark.parametrize(
    ("settings", "more", "verdict"),
    [
        ({"test": TESTS}, {}, "proven"),
        ({"test": TESTS}, {"spoiled": "x"}, "failed"),
        (
            {"test": TESTS | {"command": "sh check {report}"}, "checks": f"{BUILD}\necho built"},
            {"spoiled": "x"},
            "failed",
        ),
    ],
)
def test_an_early_line_that_the_patch_breaks_fails_the_proof(tmp_path, fewer_runs, settings, more, verdict):
    with open_project(make_repository(tmp_path, SHELL_CALC), **settings) as project:
        assert project.prove(FIX_FILES | more).verdict == verdict


def test_setup_stops_at_its_first_failing_line(tmp_path):
    checkout = make_repository(tmp_path, SHELL_CALC)

    with pytest.raises(SetupError, match="exited 3"), open_project(checkout, setup="(exit 3)\ntrue", test=TESTS):
        pass


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("(exit 3)\n(exit 4)\ntrue # Done.", 3),
        ("false || true\ncat <<END\nx\nEND\n", 0),
        ("true\nfalse && true", 1),
        ("set +e\nfalse\ntrue", 0),
        ("false\n[ $? = 1 ]", 0),
        ("(exit 3)\n(exit 5) || [ $? = 5 ]", 3),
        ("true\n(exit 5) || [ $? = 5 ]", 0),
        ("(exit 3)\ntrue || code=$?\nexit ${code:-0}", 3),
        ("(\ncd .\nfalse\ntrue\n)", 1),
        ("build() {\nfalse\ntrue\n}\nbuild", 1),
        ('echo "$(false)"\n(false; true) || exit 2\nfalse | true', 0),
        ("trap 'exit 7' EXIT\nfalse\ntrue", 7),
    ],
)
def test_a_failure_counts_unless_the_command_handles_it(command, code):
    assert subprocess.run(["bash", "-c", remembering_failure(command)], capture_output=True).returncode == code
