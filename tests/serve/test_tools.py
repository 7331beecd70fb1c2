import json
import re
from contextlib import ExitStack, closing, nullcontext

import pytest

from bot.cli.main import main
from bot.config.settings_file import parse_settings
from bot.core.secrets import Secrets
from bot.run.job import Job
from bot.serve.calls import offered
from bot.serve.tools import ServerTools
from tests.support.command import KEY
from tests.support.github_project import BUGGY, FIX_FILES, FIXED, NEW_TEST, SETTINGS, SHELL_CALC
from tests.support.programs import require
from tests.support.projects import commit, git, make_repository, write_files

FIX = {"path": "calc.sh", "old": "$1 - $2", "new": "$1 + $2"}


@pytest.fixture
def calc(tmp_path):
    require("bwrap")
    return make_repository(tmp_path / "calc", SHELL_CALC | {".npmrc": "fund=false\n"})


@pytest.fixture
def start(calc, tmp_path):
    def start(settings="", approved=()):
        (tmp_path / "out").mkdir(exist_ok=True)
        parsed = parse_settings((SETTINGS + settings).encode(), "settings")
        job = Job(calc, tmp_path / "out", tmp_path / "state", parsed, Secrets([KEY]))
        tools = stack.enter_context(closing(ServerTools(job, offered(True), approved, nullcontext)))
        return lambda name, **arguments: tools.answer(name, json.dumps(arguments))

    with ExitStack() as stack:
        yield start


@pytest.fixture
def ask(start):
    return start()


@pytest.mark.slow
def test_edits_in_the_checkout_and_through_the_tools_are_proven_together_or_apart(ask, calc):
    ask("edit", **FIX)
    write_files(calc, {"tests/test_add.sh": NEW_TEST})
    git(calc, "add", "--all")

    verdicts = [ask("verify", changes=changes).data["verdict"] for changes in ("all", "workspace", "checkout")]

    assert verdicts == ["proven", "unproven", "failed"]
    assert "2 passed" in ask("run_tests").text
    assert re.findall("^diff --git a/(.*) ", ask("diff").text, re.MULTILINE) == ["calc.sh"]


@pytest.mark.slow
def test_the_checkout_or_a_patch_is_proven_with_no_edit_through_the_tools(ask, calc):
    assert ask("verify").data["outcome"] == "no_change"
    write_files(calc, FIX_FILES)
    assert ask("verify").data["verdict"] == "proven"
    git(calc, "add", "--all")
    patch = git(calc, "diff", "--cached")
    git(calc, "reset", "--hard")

    assert ask("verify", patch=patch).data["verdict"] == "proven"
    assert "no unified diff" in ask("verify", patch="no patch").text
    assert git(calc, "status", "--porcelain") == ""


def test_a_branch_is_compared_with_its_base_and_changed_settings_are_pointed_out(ask, calc):
    git(calc, "switch", "--create", "topic")
    commit(calc, {".github/miracle.yml": SETTINGS + "# Changed.\n"})

    answer = ask("verify", base="main")

    assert answer.data["files_modified"] == [".github/miracle.yml"]
    assert "differs on the base" in answer.notes[0]


def test_the_workspace_follows_the_checkout_through_edits_and_commits(ask, calc):
    ask("edit", **FIX)
    write_files(calc, {"calc.sh": BUGGY.replace("* 2", "+ $1"), "check": None})
    assert ask("run", command="cat calc.sh; ls").text == FIXED.replace("* 2", "+ $1") + "calc.sh\ntests\n[exit 0]"

    commit(calc, {"later.txt": "Committed meanwhile.\n"})

    assert "Committed meanwhile." in ask("read", path="later.txt").text
    assert re.findall(r"^\+\w+", ask("diff").text, re.MULTILINE) == ["+add"]
    assert json.loads(ask("locate", issue="add in calc subtracts").text)[0]["path"] == "calc.sh"


def test_where_both_changed_a_line_the_checkout_wins_and_the_agent_gets_its_edit_back(ask, calc):
    ask("edit", **FIX)
    write_files(calc, {"calc.sh": BUGGY.replace("$1 - $2", "$2 + $1")})

    answer = ask("read", path="calc.sh")

    assert "$2 + $1" in answer.text
    assert "+add() { echo $(($1 + $2)); }" in answer.notes[0]
    assert "no edits" in ask("diff").text


def test_reset_drops_the_edits(ask):
    ask("delete", path="calc.sh")

    assert "workspace.diff" in ask("reset").notes[0]
    assert "calc.sh" in ask("search", query="add()").text


def test_a_deletion_that_the_proof_would_not_see_is_refused(ask, calc):
    write_files(calc, {"helper.sh": "needed=yes\n"})
    ask("delete", path="helper.sh")

    assert "helper.sh is not committed" in ask("verify").text


def test_credentials_in_the_checkout_stay_out_of_the_workspace(ask, calc):
    write_files(calc, {".env": "PASSWORD=hidden\n", ".npmrc": "fund=false\ntoken=hidden\n"})

    shown = ask("run", command="cat .npmrc .env").text

    assert "fund=false" in shown
    assert "hidden" not in shown

    ask("write", path="tests/test_show.sh", content="cat .npmrc; false\n")
    answer = ask("verify")

    assert "fund=false" in answer.text
    assert "hidden" not in answer.text
    assert ".npmrc" in answer.notes[0]


def test_a_bad_call_is_refused_with_its_cause(ask):
    for name, arguments, cause in [
        ("submit_fix", {}, "there is no tool"),
        ("read", {}, "`path`: Field required"),
        ("write", {"path": "../beside.txt", "content": "x"}, "leads out of the repository"),
        ("edit", FIX | {"old": "subtract"}, "Refused"),
        ("verify", {"diff": "x"}, "`diff`"),
        ("verify", {"patch": "x", "changes": "checkout"}, "not both"),
        ("verify", {"base": "nowhere"}, "no commit named `nowhere`"),
        ("run_plan", {}, "either `plan` or `template`"),
        ("run_plan", {"plan": {"steps": [{"id": "a"}]}}, "`type` is missing"),
        ("run_plan", {"template": "absent"}, "There is no plan `absent`"),
        ("apply", {}, "no edits"),
    ]:
        answer = ask(name, **arguments)
        assert answer.failed
        assert cause in answer.text


@pytest.mark.parametrize(
    ("path", "content", "cause"), [(".github/miracle.yml", "{}", "is protected"), ("key.sh", KEY, "a secret")]
)
def test_edits_that_a_run_would_refuse_are_neither_proven_nor_applied(ask, calc, path, content, cause):
    ask("write", path=path, content=content)

    for answer in (ask("verify"), ask("apply")):
        assert answer.failed
        assert cause in answer.text
    assert git(calc, "status", "--porcelain") == ""


def test_only_the_user_can_approve_a_risky_command(start):
    settings = "guardrails: {commands: {uname: high}}"
    waiting = start(settings)("run", command="uname")
    assert waiting.failed

    assert start(settings, re.findall(r"--approve (\w+)", waiting.text))("run", command="uname").text.startswith(
        "Linux"
    )


def test_a_plan_waits_for_the_same_approval(start):
    settings = "guardrails: {commands: {uname: high}}"
    plan = "steps: [{id: a, type: preparation, description: Look, command: uname}]"
    waiting = start(settings)("run_plan", plan=plan)
    assert waiting.data["outcome"] == "awaiting_approval"

    allowed = start(settings, re.findall(r"--approve (\w+)", waiting.text))("run_plan", plan=plan)

    assert allowed.data["steps"] == {"a": "done"}


def test_a_patch_cannot_have_setup_install_a_dependency_unasked(start):
    patch = "--- /dev/null\n+++ b/requirements.txt\n@@ -0,0 +1 @@\n+left-pad\n"

    answer = start("setup: 'true'")("verify", patch=patch)

    assert answer.failed
    assert re.search(r"left-pad.*--approve", answer.text, re.DOTALL)


@pytest.mark.slow
def test_apply_changes_the_checkout_unless_a_test_broke(ask, calc):
    ask("edit", path="calc.sh", old="* 2", new="* 3")
    assert ask("apply").failed
    assert git(calc, "status", "--porcelain") == ""

    ask("write", path="calc.sh", content=FIXED)

    assert not ask("apply").failed
    assert (calc / "calc.sh").read_text() == FIXED
    assert "no edits" in ask("diff").text


@pytest.mark.slow
def test_a_plan_needs_no_key_and_builds_on_the_edits_so_far(ask, calc):
    step = "{id: fix, type: code_generation, description: Add, command: \"sed -i 's/ - / {{ sign }} /' calc.sh\"}"
    commit(calc, {".github/miracle/plans/operator.yml": f"steps: [{step}]"})
    ask("write", path="tests/test_add.sh", content=NEW_TEST)

    answer = ask("run_plan", template="operator", variables={"sign": "+"})

    assert (answer.data["verdict"], answer.data["steps"]) == ("proven", {"fix": "done"})
    assert re.findall("^diff --git a/(.*) ", ask("diff").text, re.MULTILINE) == sorted(FIX_FILES)
    assert git(calc, "status", "--porcelain") == ""


@pytest.mark.slow
def test_a_plan_has_what_setup_made_of_the_edits_and_can_change_a_file_that_the_editor_made(start, calc):
    commit(calc, {"requirements.txt": "# Old.\n"})
    ask = start("setup: cp requirements.txt ~/installed")
    ask("write", path="requirements.txt", content="# New.\n")
    write_files(calc, {"mine.txt": "Mine.\n"})
    step = {"id": "a", "type": "file_operation", "description": "Add", "command": "cat ~/installed >> mine.txt"}

    assert not ask("run_plan", plan={"steps": [step]}).failed
    assert " Mine.\n+# New.\n" in ask("diff").text


def test_a_plan_that_fails_leaves_the_workspace_as_it_was(ask):
    step = {"id": "a", "type": "command_execution", "description": "Try", "command": "echo >>calc.sh; exit 3"}

    answer = ask("run_plan", plan={"steps": [step]})

    assert (answer.failed, answer.data["steps"]) == (True, {"a": "failed"})
    assert "no edits" in ask("diff").text


def test_a_wrong_start_is_told_on_standard_error_alone(tmp_path, capsys):
    assert main(["mcp", "--repo", str(tmp_path)]) == 2

    printed = capsys.readouterr()
    assert printed.out == ""
    assert "not in a git repository" in printed.err


def test_no_connection_and_no_reset_destroys_earlier_edits(start, tmp_path):
    first, second = start(), start()

    first("write", path="first.sh", content="one\n")
    second("write", path="second.sh", content="two\n")
    second("edit", path="second.sh", old="two", new="2")
    second("reset")
    second("write", path="third.sh", content="three\n")

    saved = {path.name: re.findall(r"(?m)^\+(\w+)", path.read_text()) for path in (tmp_path / "out").iterdir()}
    assert saved == {
        "workspace.earlier-1.diff": ["one"],
        "workspace.earlier-2.diff": ["2"],
        "workspace.diff": ["three"],
    }
