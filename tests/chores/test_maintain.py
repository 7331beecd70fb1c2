"""`miracle maintain`."""

import json

import pytest

from bot.chores.context import coverage_percent
from bot.cli.main import main
from tests.support.chores import mend
from tests.support.command import FIVE_FILES
from tests.support.github_events import check_out
from tests.support.github_project import FIXED, NEW_TEST, write
from tests.support.github_shapes import REPOSITORY
from tests.support.projects import commit, git

pytestmark = pytest.mark.shell


@pytest.mark.slow
def test_locally_each_chore_leaves_its_files_and_is_not_paid_for_twice(miracle, model, calc):
    commit(calc, {"tests/test_add.sh": NEW_TEST, "half.info": "SF:calc.sh\nDA:1,3\nDA:6,0\n"})
    test = {"command": "cp half.info lcov.info; sh check {report}", "strength_seconds": 0}
    settings = {"test": test, "chores": ["failing-tests", "backlog"]}
    model.script(mend(write("calc.sh", FIXED)))

    first, second = (miracle("maintain", settings=settings) for _ in range(2))

    assert first.ending == second.ending == ("patched", "proven", 0)
    assert {path.name for path in (second.out / "failing-tests").iterdir()} == FIVE_FILES
    assert "+add() { echo $(($1 + $2)); }" in second.read("failing-tests/patch.diff")
    assert (first["usage"]["requests"], second["usage"]["requests"], len(model.requests)) == (1, 0, 1)
    assert "**Coverage**: 50%" in first.read("summary.md")
    assert "This chore needs GitHub" in first.read("summary.md")
    assert git(calc, "status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("names", "settings", "ending", "said"),
    [
        ([], {}, ("skipped", None, 0), "list no chores"),
        (["lnit"], {"chores": ["lint"]}, ("error", None, 2), "no chore `lnit`"),
        (["prompt"], {}, ("error", None, 2), "no chore `prompt`"),
        (["lint"], {"test": {"command": "true"}}, ("no_change", None, 0), "anything to do"),
        ([], {"chores": ["lnit"]}, ("error", None, 2), "chores"),
        (
            [],
            {"chores": ["lint"], "lint": {"fix": "tidy-up"}, "test": {"command": "true"}},
            ("error", None, 2),
            "lint.fix",
        ),
    ],
)
def test_it_always_leaves_a_result_that_says_what_to_do(miracle, names, settings, ending, said):
    ran = miracle("maintain", *names, settings=settings)

    assert ran.ending == ending
    assert said in ran["reason"]
    assert said in ran.printed


def test_with_a_token_it_publishes_the_chores_that_are_named(github, schedule, tmp_path, monkeypatch):
    settings = "lint: {fix: 'echo a > a.txt'}\nchores: [lint, {kind: prompt, prompt: Not now}]"
    schedule.configure(settings, {"a.txt": "a \n"})
    for name, value in {
        "TOKEN": github.token,
        "REPOSITORY": REPOSITORY,
        "API_URL": github.url,
        "SERVER_URL": github.url,
    }.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    checkout, out = check_out(github, tmp_path / "checkout"), tmp_path / "out"

    assert main(["maintain", "LINT", "--repo", str(checkout), "--out", str(out)]) == 0

    assert github.branches == ["miracle/chore-lint"]
    assert json.loads((out / "result.json").read_text())["pull_request"].endswith("/pull/1")


@pytest.mark.parametrize(
    ("output", "files", "percent"),
    [
        ("calc.py  4  1  75%\nTOTAL   40   5   12   2   87.5%\n", {}, 87.5),
        ("All files |   91.3 |  80 |\n", {}, 91.3),
        ("", {"lcov.info": b"SF:a.js\nDA:1,3\nDA:2,0\nSF:b.js\nDA:1,1\nDA:2,1\n"}, 75),
        ("", {"coverage.xml": b'<class filename="a"><line number="1" hits="0"/><line number="2" hits="1"/>'}, 50),
        ("2 passed [100%]", {}, None),
    ],
)
def test_coverage_is_read_only_where_it_is_measured(output, files, percent):
    assert coverage_percent(output, files) == percent
