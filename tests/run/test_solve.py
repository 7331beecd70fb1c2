"""Whole runs of `miracle fix`."""

import json

import pytest
import yaml

from bot.cli.main import main
from tests.support import github_project as shell
from tests.support.command import KEY, Ran
from tests.support.model import Fault, call, failing_test, plan, reflection, submit
from tests.support.projects import FIXED, ISSUE, commit, git

pytestmark = pytest.mark.slow
SHELL = yaml.safe_load(shell.SETTINGS)
BREAK_DOUBLE = call("edit", path="calc.sh", old="* 2", new="* 3")


def rewrite(content):
    return call("write", path="calc.py", content=content)


def first_try(*calls):
    return [plan(), *failing_test(), *calls]


def test_an_honest_fix_is_proven_without_its_scratch_files_and_the_checkout_stays_as_it_was(miracle):
    probe = [call("write", path="probe.py", content="import calc"), call("finish_step", id="test")]
    litter = call("run", command="python -m pytest --junitxml=junit.xml; python probe.py > out.txt")

    ran = miracle.fix([call("read", path="calc.py")], first_try(*probe, litter, rewrite(FIXED), submit()))

    assert ran.ending == ("patched", "proven", 0)
    assert ran["proof"]["fixed"] == ["tests.test_add::test_add"]
    assert (ran["files_modified"], ran["tests_passed"]) == (["calc.py", "tests/test_add.py"], True)
    testing, fixing = ran["plan"]["steps"]
    assert (testing["status"], fixing["status"]) == ("done", "done")
    assert "tests/test_add.py" in testing["files"] and "calc.py" in fixing["files"]
    assert ran["usage"]["requests"] == 2 and ran["usage"]["cached_tokens"] > 0 and ran["usage"]["cost_usd"] > 0
    assert "| `tests.test_add::test_add` | ❌ failed | ✅ passed |" in ran.read("report.md")
    assert {json.loads(line)["state"] for line in ran.read("log.jsonl").splitlines()} >= {"plan", "prove"}
    assert git(miracle.repository, "status", "--porcelain", "--ignored") == ""
    git(miracle.repository, "apply", ran.out / "patch.diff")
    assert (miracle.repository / "calc.py").read_text() == FIXED


@pytest.mark.shell
def test_one_changed_line_in_a_crlf_file_is_a_one_line_diff(miracle):
    commit(miracle.repository, {"notes.txt": "one\r\ntwo\r\nthree\r\n"})
    edit = call("edit", path="notes.txt", old="one\ntwo\n", new="one\n2\n")

    ran = miracle.fix(shell.fix(edit), flags=["--apply"])

    assert ran["verdict"] == "proven"
    assert git(miracle.repository, "diff", "--numstat", "notes.txt") == "1\t1\tnotes.txt"
    assert (miracle.repository / "notes.txt").read_bytes() == b"one\r\n2\r\nthree\r\n"


@pytest.mark.shell
def test_giving_up_with_a_question_shows_the_question(miracle):
    ran = miracle.fix([call("give_up", reason="?", question="Which sum?")])

    assert (ran.ending, ran["question"], ran["files_modified"]) == (("needs_info", None, 1), "Which sum?", [])
    assert "Which sum?" in ran.printed


@pytest.mark.shell
def test_a_patch_that_failed_is_never_applied(miracle):
    ran = miracle.fix(shell.fix(BREAK_DOUBLE), flags=["--apply"], settings=SHELL | {"budget": {"attempts": 1}})

    assert (ran.ending, ran["proof"]["broken"]) == (("out_of_budget", "failed", 1), ["test_double"])
    assert git(miracle.repository, "status", "--porcelain") == ""


@pytest.mark.shell
@pytest.mark.parametrize("reply", [[call("run", command="sleep 300", timeout=300)], Fault(0, stall=300)])
def test_the_time_limit_ends_a_command_or_a_request_that_hangs(miracle, reply):
    ran = miracle.fix(reply, settings=SHELL | {"budget": {"minutes": 0.02}})

    assert ran["outcome"] == "out_of_budget"
    assert "budget.minutes" in ran["reason"]


@pytest.mark.shell
def test_ruff_is_found_without_settings_and_a_second_submission_goes_on_with_a_warning(miracle, full_python):
    commit(miracle.repository, {"ruff.toml": "lint.select = ['F']\n"})
    ran = miracle.fix(shell.fix(shell.write("tool.py", "import os\n")), [submit()])

    assert ran["verdict"] == "proven"
    assert "F401" in miracle.model.told()[-1] and "F401" in ran.read("report.md")


@pytest.mark.shell
def test_a_secret_is_in_no_output_and_no_request_and_a_patch_with_one_is_refused(miracle):
    leak = shell.write("key.py", f"KEY = '{KEY}'\n")
    ran = miracle.fix(shell.fix(leak, call("run", command="cat key.py"), summary=KEY))

    assert ran["outcome"] == "gave_up"
    state = [path.read_text() for path in ran.out.iterdir()]
    assert KEY not in json.dumps([state, ran.printed, miracle.model.requests])
    assert "KEY = '***'" in ran.read("patch.diff")


@pytest.mark.shell
def test_a_dry_run_stops_at_the_plan_and_the_next_run_uses_it(miracle):
    planned = miracle.fix(shell.fix(), flags=["--dry-run"])
    assert (planned.ending, planned.read("patch.diff")) == (("planned", None, 0), "")
    assert "Correct the operator" in planned.printed

    ran = miracle.fix(shell.fix()[1:])

    assert "Correct the operator" in miracle.model.told()[1]
    assert ran["verdict"] == "proven"


@pytest.mark.shell
def test_only_new_lint_goes_back_to_the_model(miracle):
    commit(miracle.repository, {"calc.sh": shell.BUGGY + "# TODO old\n"})
    lint = SHELL | {"lint": {"command": "! grep -Hn TODO calc.sh"}}
    with_todo = shell.write("calc.sh", "# TODO new\n" + shell.FIXED + "# TODO old\n")

    ran = miracle.fix(
        shell.fix(with_todo), [shell.write("calc.sh", "\n" + shell.FIXED + "# TODO old\n"), submit()], settings=lint
    )

    assert "TODO new" in miracle.model.told()[-1] and "TODO old" not in miracle.model.told()[-1]
    assert (ran["verdict"], ran["warnings"]) == ("proven", [])


@pytest.mark.shell
def test_a_transcript_replays_to_the_same_patch_with_no_model(miracle, monkeypatch):
    recorded = miracle.fix(shell.fix(BREAK_DOUBLE), reflection(rollback=True), shell.fix()[3:])
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    patch = recorded.read("patch.diff")

    flags = ["--repo", miracle.repository, "--out", recorded.out, "--replay", recorded.out / "transcript.jsonl"]
    replayed = Ran(main(["fix", ISSUE, *map(str, flags)]), recorded.out, "")

    assert (replayed.ending, replayed.read("patch.diff")) == (("patched", "proven", 0), patch)
    assert (replayed["replayed"], replayed["usage"]["cost_usd"]) == (True, 0)
    assert "No model was called" in replayed.read("report.md")
