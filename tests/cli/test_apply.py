"""`--apply` changes every file or none."""

import json
import os
import signal
import subprocess

import pytest

from bot.core.errors import SetupError
from bot.workspace import apply_to_checkout, open_workspace
from tests.support.command import EXECUTABLE
from tests.support.folders import contents
from tests.support.github_project import BUGGY, FIXED, fix, meanwhile
from tests.support.programs import require
from tests.support.projects import commit, write_files

pytestmark = pytest.mark.shell
# Moves the checkout to a small disk and fills that. Afterwards it copies the checkout to where the test can see it.
ON_A_FULL_DISK = """
calc=$1; shift
cp -a "$calc" "$calc.old" && mount -t tmpfs -o size=2m tmpfs "$calc" && cp -a "$calc.old/." "$calc" || exit 99
cat /dev/zero >"$calc/.git/filler" 2>/dev/null
truncate -s -8192 "$calc/.git/filler"
"$@"
status=$?
cp -a "$calc" "$calc.new"
exit $status
"""


def patch_for(checkout, files):
    with open_workspace(checkout) as workspace:
        base = workspace.tracked_tree()
        return workspace.compare(base, workspace.compose(base, files)).diff


@pytest.mark.slow
def test_on_a_full_disk_no_file_changes_and_the_disk_is_named(miracle, calc, tmp_path):
    require("unshare")
    write_files(calc, {"calc.sh": BUGGY + "# Not committed.\n" * 1000})
    command = "sed -i 's/1 - /1 + /' calc.sh; mkdir a; echo new >a/new.txt"
    step = {"id": "fix", "type": "command_execution", "description": "Fix", "command": command, "files": ["a/new.txt"]}
    (tmp_path / "steps.json").write_text(json.dumps({"steps": [step]}))
    line, out = miracle.line("fix", "--plan", tmp_path / "steps.json", "--apply", "--sandbox", "none")
    script = ["unshare", "--map-root-user", "--mount", "sh", "-c", ON_A_FULL_DISK, "sh", calc]

    done = subprocess.run([*script, EXECUTABLE, *line], capture_output=True, text=True)

    assert done.returncode == 1
    assert f"{calc}/calc.sh cannot be written" in done.stderr and f"mounted at {calc}, is full" in done.stderr
    assert contents(tmp_path / "calc.new") == contents(calc)
    assert "$1 + $2" in (out / "patch.diff").read_text()


def test_a_file_that_changed_meanwhile_is_refused_though_the_hunks_fit(miracle, calc):
    edited = BUGGY + "# Typed meanwhile.\n"

    ran = miracle.fix(meanwhile(lambda: write_files(calc, {"calc.sh": edited}), fix()), flags=["--apply"])

    assert (ran["outcome"], (calc / "calc.sh").read_text()) == ("error", edited)
    assert not (calc / "tests/test_add.sh").exists()
    assert "calc.sh changed while Miracle worked" in ran.printed and f"{ran.out}/patch.diff" in ran.printed


def test_a_signal_while_the_patch_is_applied_comes_too_late(miracle, calc, monkeypatch):
    replace = os.replace

    def signalling(draft, path):
        if path.is_relative_to(calc):
            signal.raise_signal(signal.SIGTERM)
        replace(draft, path)

    monkeypatch.setattr(os, "replace", signalling)

    ran = miracle.fix(fix(), flags=["--apply"])

    assert (ran.exit_code, (calc / "calc.sh").read_text()) == (0, FIXED)
    assert "The patch is applied" in ran.printed


def test_modes_stay_and_files_and_folders_trade_places(calc):
    commit(calc, {"file": "1\n", "folder/inner": "2\n", "emptied/last": "3\n"})
    (calc / "calc.sh").chmod(0o440)
    files = {"calc.sh": b"new\n", "file": None, "file/inner": b"4\n", "folder/inner": None, "folder": b"5\n"}
    expected = {path: text for path, text in (contents(calc) | files | {"emptied/last": None}).items() if text}

    apply_to_checkout(calc, patch_for(calc, files | {"emptied/last": None}))

    assert contents(calc) == expected
    assert ((calc / "calc.sh").stat().st_mode & 0o777, (calc / "emptied").exists()) == (0o440, False)


@pytest.mark.parametrize("meanwhile_there_is", ["a file", "a link to elsewhere"])
def test_a_new_file_takes_nothing_elses_place(calc, tmp_path, meanwhile_there_is):
    patch = patch_for(calc, {"calc.sh": b"new\n", "new/file": b"new\n"})
    (tmp_path / "elsewhere").mkdir()
    if meanwhile_there_is == "a file":
        write_files(calc, {"new/file": "Mine.\n"})
    else:
        (calc / "new").symlink_to(tmp_path / "elsewhere")
    before = contents(tmp_path)

    with pytest.raises(SetupError, match="new/file"):
        apply_to_checkout(calc, patch)

    assert contents(tmp_path) == before
