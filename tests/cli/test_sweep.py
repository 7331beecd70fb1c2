"""Each write fails in turn, and each signal comes in each state. No file is ever half written, and no patch is lost."""

import itertools
import json
import re
import shutil
import signal
from contextlib import closing, nullcontext
from pathlib import Path

import pytest

from bot.agent.work import State
from bot.cli.arguments import parse_arguments
from bot.cli.local import local_job
from bot.cli.main import main
from bot.cli.terminal import Terminal
from bot.core.errors import MiracleError
from bot.run.outputs import RunLog
from bot.serve.calls import offered
from bot.serve.tools import ServerTools
from tests.support.faults import Writes
from tests.support.folders import contents
from tests.support.github_project import BUGGY, FIX_FILES, FIXED, NEW_TEST, fix, write
from tests.support.lessons import lesson, stored
from tests.support.model import reflection, submit
from tests.support.projects import ISSUE, git, write_files

pytestmark = [pytest.mark.slow, pytest.mark.shell]
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
UNCOMMITTED = "# Not committed.\n"
EARLIER = b"diff --git a/earlier b/earlier\n"


class Sweep:
    def __init__(self, calc, tmp_path, monkeypatch, capsys):
        self.calc, self.out, self._folder, self._capsys = calc, tmp_path / "out", tmp_path, capsys
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        self.flags = ["--repo", str(calc), "--out", str(self.out), "--sandbox", "none"]
        self.writes = Writes(monkeypatch, tmp_path)

    def reset(self, files):
        self.writes.arm(0)
        for name in ("out", "state", "temporary"):
            shutil.rmtree(self._folder / name, ignore_errors=True)
            (self._folder / name).mkdir()
        git(self.calc, "clean", "-fdq")
        write_files(self.calc, files)
        (self.out / "patch.diff").write_bytes(EARLIER)
        return contents(self.calc)

    def turns(self, signals):
        """Yield a function that arms the next fault, until a run is over before its fault."""
        for number in signals:
            for turn in itertools.count(1):
                yield lambda turn=turn, number=number: self.writes.arm(turn, number)
                if not self.writes.disk:
                    assert turn > 1
                    break

    def run(self, *arguments):
        exit_code = main([*arguments, *self.flags])
        printed = "".join(self._capsys.readouterr())
        assert "has a bug" not in printed
        return exit_code, printed

    def check_files(self):
        """There is no litter, each stored file can be read, and the earlier patch is still there."""
        assert not [*self._folder.rglob(".miracle-*"), *(self._folder / "temporary").glob("*.tmp")]
        for path in (*self.out.glob("*.json"), *(self._folder / "state").rglob("*.json")):
            assert json.loads(path.read_bytes())["format"] == 1
        assert EARLIER in contents(self.out).values()

    def patch(self, printed):
        named = re.search(r"The patch is in (\S+)", printed)
        return Path(named[1] if named else self.out / "patch.diff").read_text()

    def check_blame(self, printed):
        assert re.search(rf"{self.writes.disk}/\S+ cannot be written \(No space left on device\)", printed)
        assert "TMPDIR" not in printed


@pytest.fixture
def sweep(miracle, temporary, tmp_path, monkeypatch, capsys):
    return Sweep(miracle.repository, tmp_path, monkeypatch, capsys)


def encoded(files):
    return {path: text.encode() for path, text in files.items()}


def test_fix_applies_all_or_nothing_whichever_write_fails(sweep, model):
    for arm in sweep.turns([None]):
        old = sweep.reset({"calc.sh": BUGGY + UNCOMMITTED})
        model.script(fix())
        arm()

        exit_code, printed = sweep.run("fix", ISSUE, "--apply")

        new = old | encoded(FIX_FILES | {"calc.sh": FIXED + UNCOMMITTED})
        assert contents(sweep.calc) == (old if exit_code else new)
        sweep.check_files()
        if exit_code:
            sweep.check_blame(printed)
        if "Checking the patch" in printed:
            assert "$1 + $2" in sweep.patch(printed)


@pytest.mark.parametrize("state", [state for state in State if state is not State.STEPS])
def test_each_signal_in_each_state_leaves_the_patch_and_a_checkpoint(sweep, model, monkeypatch, tmp_path, state):
    enter = RunLog.enter

    def signalling(log, entered):
        enter(log, entered)
        if entered is state:
            signal.raise_signal(number)

    monkeypatch.setattr(RunLog, "enter", signalling)
    wrong = [*fix()[:4], write("tests/test_more.sh", "false\n"), submit()] if state is State.REFLECT else None
    for number in SIGNALS:  # noqa: B007
        old = sweep.reset({"calc.sh": BUGGY + UNCOMMITTED})
        model.script(wrong or fix(), reflection())

        exit_code, printed = sweep.run("fix", ISSUE, "--apply")

        assert (exit_code, contents(sweep.calc)) == (1, old)
        assert json.loads((sweep.out / "result.json").read_text())["error"] == "cancelled"
        sweep.check_files()
        assert (NEW_TEST in sweep.patch(printed)) == (state not in (State.PREPARE, State.PLAN, State.REPRODUCE))
        assert any((tmp_path / "state").rglob("checkpoint.json")) or state in (State.PREPARE, State.PLAN)


def test_verify_keeps_the_patch_whichever_write_fails_or_is_signalled(sweep):
    for arm in sweep.turns([None, signal.SIGHUP]):
        old = sweep.reset(FIX_FILES)
        arm()

        exit_code, printed = sweep.run("verify")

        assert contents(sweep.calc) == old
        sweep.check_files()
        assert "$1 + $2" in sweep.patch(printed)
        if exit_code and "cancelled" not in printed:
            sweep.check_blame(printed)


def test_init_writes_both_files_or_neither(sweep):
    line = ("init", "--no-run", "--force", "--private", "--model", "mine")
    files = {".github/workflows/miracle.yml": "name: Mine\n"}
    git(sweep.calc, "rm", "-q", ".github/miracle.yml")
    old = sweep.reset(files)
    assert sweep.run(*line)[0] == 0
    new = contents(sweep.calc)
    assert len(new.items() - old.items()) == 2

    for arm in sweep.turns([None, *SIGNALS]):
        sweep.reset(files)
        arm()

        exit_code, printed = sweep.run(*line)

        assert contents(sweep.calc) in ([old, new] if exit_code else [new])
        sweep.check_files()
        if exit_code and "cancelled" not in printed:
            sweep.check_blame(printed)


def test_memory_forgets_wholly_or_not_at_all(sweep):
    store = local_job(parse_arguments(["memory", *sweep.flags]), Terminal()).memory.store
    for arm in sweep.turns([None, *SIGNALS]):
        sweep.reset({})
        store.write([lesson("One"), lesson("Two")])
        arm()

        exit_code, printed = sweep.run("memory", "forget", "--all", "--local")

        assert stored(store) in ([["One", "Two"], []] if exit_code else [[]])
        sweep.check_files()
        assert not exit_code or "cancelled" in printed or "No space left on device" in printed


def test_mcp_applies_all_or_keeps_the_edits(sweep):
    job = local_job(parse_arguments(["mcp", *sweep.flags]), Terminal())
    calls = [("write", {"path": path, "content": text}) for path, text in FIX_FILES.items()] + [("apply", {})]
    for arm in sweep.turns([None]):
        old, told = sweep.reset({"calc.sh": BUGGY}), []
        arm()

        try:
            with closing(ServerTools(job, offered(True), (), nullcontext)) as tools:
                told += [repr(tools.answer(name, json.dumps(arguments))) for name, arguments in calls]
        except MiracleError as error:
            told = [str(error)]

        sweep.check_files()
        if "The edits are applied" in told[-1]:
            assert contents(sweep.calc) == old | encoded(FIX_FILES)
        else:
            assert contents(sweep.calc) == old
            sweep.check_blame(told[-1])
            named = re.search(r"The patch is in (\S+workspace.diff)", told[-1])
            saved = Path(named[1] if named else sweep.out / "workspace.diff").read_text()
            assert NEW_TEST in saved and "$1 + $2" in saved
