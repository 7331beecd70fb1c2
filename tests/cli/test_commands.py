import json
import os
import pty
import re
import subprocess
import sys
import tomllib

import pytest

from bot.cli.arguments import parse_arguments
from bot.cli.local import local_job
from bot.cli.main import main
from bot.cli.terminal import Terminal
from tests.support.command import EXECUTABLE
from tests.support.github_project import FIX_FILES, FIXED, fix
from tests.support.model import call, honest_fix
from tests.support.programs import ROOT, require
from tests.support.projects import ISSUE, commit, git, write_files


@pytest.mark.shell
@pytest.mark.parametrize(
    ("arguments", "settings", "expected"),
    [
        (["fix"], None, "There is no issue to fix"),
        (["fix", "--resume"], None, "no run to resume"),
        (["fix", "--issue-file", "absent.md"], None, "absent.md cannot be read"),
        (["fix", ISSUE], {"budget": {"reqests": 1}}, "Did you mean `budget.requests`?"),
        (["fix", ISSUE, "--config", "absent.yml"], None, "absent.yml cannot be read"),
        (["fix", ISSUE, "--replay", "absent.jsonl"], None, "transcript.jsonl of an earlier run"),
        (["fix", ISSUE, "--replay", __file__], None, "line 1: this is no transcript entry"),
        (["verify", "--base", "HEAD~1"], None, "HEAD~1"),
        (["fix", ISSUE], {"setup": "echo out of luck; exit 3"}, "out of luck"),
        (["fix", ISSUE, "--repo", "/"], None, "git repository"),
        (["verify", "--patch", __file__], None, "patch"),
        (["verify", "--base", "no-such-branch"], None, "no-such-branch"),
    ],
)
def test_bad_input_is_named_before_any_request_and_changes_nothing(miracle, arguments, settings, expected):
    ran = miracle(*arguments, settings=settings)

    assert (ran.ending, miracle.model.requests) == (("error", None, 2), [])
    assert expected in ran.printed and expected in ran["reason"]
    assert git(miracle.repository, "status", "--porcelain", "--ignored") == ""


@pytest.mark.shell
def test_a_setup_that_installs_outside_the_checkout_is_told_the_remedy(miracle, tmp_path):
    (outside := tmp_path / "environment").mkdir()

    ran = miracle.fix(settings={"setup": f"touch {outside}/package", "sandbox": {"mounts": [str(outside)]}})

    assert (ran.exit_code, list(outside.iterdir())) == (2, [])
    assert "python -m venv .venv" in ran["reason"]


def test_a_test_command_that_cannot_start_is_a_set_up_error(miracle):
    ran = miracle.fix(honest_fix(), flags=["--test-command", "no-such-runner {report}"])

    assert ran.ending == ("error", None, 2)
    assert "no-such-runner" in ran.printed


@pytest.mark.shell
def test_no_key_is_a_set_up_error(miracle, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "")
    monkeypatch.setenv("OPENAI_BASE_URL", "")
    ran = miracle.fix()

    assert ran.exit_code == 2
    assert "Set OPENAI_API_KEY" in ran.printed


@pytest.mark.shell
def test_an_oversized_issue_is_refused(miracle, tmp_path):
    (tmp_path / "issue.md").write_text("x" * 1_000_001)
    assert "larger than 1,000,000 bytes" in miracle("fix", "--issue-file", tmp_path / "issue.md").printed


def test_flags_beat_the_environment_which_beats_the_committed_file(calc, tmp_path, monkeypatch, capsys):
    def chosen_model(*flags):
        options = parse_arguments(["fix", "--repo", str(calc), "--out", str(tmp_path / "out"), *flags])
        return local_job(options, Terminal()).settings.model.name

    commit(calc, {".github/miracle.yml": "model: committed\n"})
    write_files(calc, {".github/miracle.yml": "model: uncommitted\n"})

    assert chosen_model() == "committed"
    assert "Settings come from the base commit" in capsys.readouterr().out
    monkeypatch.setenv("MIRACLE_MODEL", "environment")
    assert chosen_model() == "environment"
    assert chosen_model("--model", "flag") == "flag"


@pytest.mark.shell
@pytest.mark.slow
def test_verify_proves_the_working_tree_a_patch_and_a_branch_alike(miracle, tmp_path):
    repository = miracle.repository
    assert miracle("verify").ending == ("no_change", None, 0)
    write_files(repository, FIX_FILES)
    working_tree = miracle("verify")

    git(repository, "stash", "--include-untracked")
    patch = miracle("verify", "--patch", working_tree.out / "patch.diff")

    git(repository, "switch", "--create", "fix")
    commit(repository, FIX_FILES | {".github/miracle.yml": "test: {command: 'exit 9'}\n"})
    branch = miracle("verify", "--base", "main")

    for ran in (working_tree, patch):
        assert (ran.ending, ran["files_modified"]) == (("verified", "proven", 0), list(FIX_FILES))
    assert branch["proof"]["fixed"] == ["test_add"]
    assert miracle.model.requests == []


@pytest.mark.shell
@pytest.mark.slow
def test_verify_exits_with_1_on_a_failed_patch_and_names_the_test(miracle):
    write_files(miracle.repository, {"calc.sh": FIXED.replace("* 2", "* 3")})
    ran = miracle("verify")

    assert ran.ending == ("verified", "failed", 1)
    assert "test_double  (passed -> failed)" in ran.printed
    assert "wrong" in ran.read("report.md")  # The failure's message.


def test_locate_lists_the_likeliest_file_first_however_the_issue_was_saved(calc, tmp_path, capsys):
    listings = []
    for content in (ISSUE, "\ufeff" + ISSUE.replace("\n", "\r\n")):
        (tmp_path / "issue.md").write_bytes(content.encode())
        assert main(["locate", "--repo", str(calc), "--issue-file", str(tmp_path / "issue.md"), "--json"]) == 0
        listings.append(json.loads(capsys.readouterr().out))

    assert listings[0] == listings[1]
    assert listings[0][0]["path"] == "calc.py"


@pytest.mark.shell
@pytest.mark.slow
def test_on_a_terminal_progress_is_live_and_approval_is_a_prompt(miracle):
    miracle.model.script([call("run", command="true || pip install left-pad"), *fix()])
    line, out = miracle.line("fix", ISSUE)
    screen, device = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([EXECUTABLE, *line], stdin=device, stdout=device, env=environment) as process:
        os.close(device)
        os.write(screen, b"y\n")
        shown = b""
        while b"git apply" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)

    assert process.returncode == 0
    assert all(part in shown for part in (b"\x1b[", b"pip install left-pad", b"Allow this? [y/N]", b"proven"))
    assert "The model replied" in (out / "log.jsonl").read_text()  # From before the approval.


@pytest.mark.slow
def test_the_demo_replays_a_transcript_and_says_so(tmp_path, capsys):
    require("bwrap")
    assert main(["demo", "--out", str(tmp_path)]) == 0

    result, printed = json.loads((tmp_path / "result.json").read_text()), capsys.readouterr().out
    assert (result["verdict"], result["sandbox"], len(result["proof"]["fixed"])) == ("proven", "bubblewrap", 2)
    assert "replayed" in printed and "\x1b" not in printed


@pytest.mark.slow
@pytest.mark.parametrize(("account", "with_model"), [("OPENAI", False), ("OPENAI", True), ("ANTHROPIC", True)])
def test_only_the_bundled_replay_may_do_without_a_sandbox(tmp_path, monkeypatch, capsys, model, account, with_model):
    write_files(tmp_path, {"bin/bwrap": "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied'; exit 1\n"})
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv(f"{account}_BASE_URL", model.url if with_model else "")

    exit_code = main(["demo", "--out", str(tmp_path / "out")])

    assert (exit_code, "with no sandbox" in capsys.readouterr().out) == ((2, False) if with_model else (0, True))
    assert model.requests == []


def test_starting_the_command_imports_no_heavy_library():
    probe = "import sys, bot.cli.main; print({'openai', 'github', 'docker', 'rich', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"


def test_the_version_is_the_packages(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])

    assert (
        capsys.readouterr().out
        == f"miracle {tomllib.loads((ROOT / 'pyproject.toml').read_text())['project']['version']}\n"
    )


@pytest.mark.slow
def test_on_a_terminal_a_long_run_has_a_bar(miracle):
    slow = "import time, pytest\n\n@pytest.mark.parametrize('n', range(8))\ndef test_slow(n):\n    time.sleep(0.3)\n"
    (miracle.repository / "tests/test_slow.py").write_text(slow)
    screen, device = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen([EXECUTABLE, *miracle.line("verify")[0]], stdout=device, env=environment):
        os.close(device)
        shown = b""
        while b"Report:" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)

    assert re.search(r"━.*Tests with the patch: \d of 9 tests done, about \d+ s left", shown.decode(errors="replace"))
