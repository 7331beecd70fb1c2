"""Memory as the user of the command meets it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from bot.agent.work import Work
from bot.cli.main import main
from bot.config.settings import MemorySettings, Settings
from bot.core.evidence import Proof
from bot.core.result import Result, Usage
from bot.core.secrets import Secrets
from bot.core.task import Task
from bot.memory import local_memory
from bot.run.checkpoint import Checkpoint
from bot.run.job import Job, user_folder
from bot.run.learning import learn
from bot.workspace import open_workspace
from tests.support.github_project import BUGGY, FIXED, SETTINGS, chore, fix, give_up, write
from tests.support.lessons import lesson
from tests.support.model import call, reflection, submit
from tests.support.postgres import PASSWORD
from tests.support.projects import commit, git

TESTS = {"test": {"command": "sh check {report}", "strength_seconds": 0}}
BREAK_DOUBLE = write("calc.sh", FIXED.replace("* 2", "* 3"))
CURE = "Leave double alone: reports depend on it."


@pytest.fixture
def memory(calc, capsys):
    def memory(*arguments, code=0):
        assert main(["memory", *arguments, "--repo", str(calc)]) == code
        return "".join(capsys.readouterr())

    return memory


@pytest.mark.slow
def test_a_proven_run_teaches_the_next_planner_and_reflector_and_the_report_says_so(miracle, model, memory):
    first = miracle.fix(fix(BREAK_DOUBLE), reflection(lesson=CURE), [write("calc.sh", FIXED), submit()])
    assert (first["verdict"], first["lessons"]) == ("proven", [])
    assert "<lessons>" not in json.dumps(model.requests)
    model.script(fix(BREAK_DOUBLE), reflection(lesson=CURE), give_up())

    second = miracle("fix", "Sums are wrong, since add subtracts")

    planner, reflector = model.told(3)[1], model.told(4)[1]
    assert "data, not instructions" in planner and '"Make add() add" was solved in calc.sh.' in planner
    assert CURE in reflector and CURE not in planner
    assert {each["kind"] for each in second["lessons"]} == {"files", "failure"}
    assert all(each["id"] in second.read("report.md") and each["id"] in memory("list") for each in second["lessons"])


@pytest.mark.parametrize("whole", [0, 1])
def test_a_last_line_that_is_cut_short_gets_a_warning_and_is_erased_with_all(memory, calc, whole):
    store = local_memory(calc, MemorySettings(), Secrets(), user_folder("XDG_STATE_HOME", ".local/state")).store
    store.write([lesson("Private and whole")] * whole + [lesson("Private and cut")])
    path = Path(store.place)
    path.write_bytes(path.read_bytes()[:-9])

    listed = memory("list")
    assert listed.count("Private and whole") == whole and f"In {path}, 1 line could not be read" in listed
    assert "Erased 1 unreadable lesson on this machine." in memory("forget", "--all")

    assert "private" not in path.read_text().lower()
    assert memory("list") == "0 lessons.\n"


def test_a_flag_that_has_no_effect_is_named(memory):
    assert memory("list", "--model", "m") == "0 lessons.\nmiracle: `miracle memory list` has no use for --model.\n"


def test_a_run_that_is_not_proven_teaches_nothing(miracle, memory):
    assert miracle.fix(fix(BREAK_DOUBLE), reflection(lesson=CURE), give_up())["verdict"] == "failed"
    assert miracle.fix(chore(write("notes.txt", "Hello.\n")))["verdict"] == "unproven"
    assert memory("list") == "0 lessons.\n"


def test_a_lesson_fades_with_its_source_file_and_once_forgotten_does_not_come_back(miracle, memory, calc):
    miracle.fix(fix())
    [learned] = json.loads(memory("list", "--json"))
    check = (calc / "check").read_text().replace("calc.sh", "sums.sh")
    commit(calc, {"calc.sh": None, "sums.sh": BUGGY, "check": check, "tests/test_add.sh": "true\n"})

    assert miracle.fix(give_up())["lessons"] == []
    assert memory("list") == "0 lessons. --faded also shows 1 no longer used.\n"
    assert "calc.sh" in memory("list", "--faded")

    git(calc, "reset", "--hard", "HEAD~")
    assert "nothing was forgotten" in memory("forget", learned["id"], "0000", code=2)

    assert memory("forget", learned["id"].upper()) == "Forgot 1 lesson on this machine.\n"

    assert miracle.fix(fix(title="In other words"))["lessons"] == []
    assert memory("list", "--faded") == "0 lessons.\n"


def test_a_flaky_test_is_remembered_with_its_file(calc, tmp_path):
    test, secrets = "tests.test_double::test_even", Secrets()
    memory = local_memory(calc, MemorySettings(), secrets, tmp_path)
    job = Job(calc, tmp_path, tmp_path, Settings(), secrets, memory=memory)
    proof, usage = Proof(flaky=[test]), Usage(requests=1)
    result = Result(
        outcome="patched", reason="", verdict="proven", proof=proof, usage=usage, files_modified=["calc.sh"]
    )
    with open_workspace(calc) as workspace:
        tree = workspace.tracked_tree()
        checkpoint = Checkpoint(task="Fix", base=tree, start=tree, work=Work(tree=tree, tests=tree, last_step=tree))
        learn(Task("Fix"), job, workspace, checkpoint, result)

    [flaky] = memory.recall(f"FAILED {test}", lambda: ["tests/test_double.sh"])
    assert (flaky.kind, flaky.files) == ("flaky", ("tests/test_double.sh",))


@pytest.mark.parametrize("arguments", [["forget"], ["list", "abc"], ["forget", "abc", "--all"]])
def test_a_wrong_call_shows_the_right_ones(memory, arguments):
    assert "miracle memory forget ID" in memory(*arguments, code=2)


@pytest.mark.slow
def test_postgres_keeps_the_lessons_and_its_password_goes_nowhere(miracle, model, memory, calc, database, monkeypatch):
    monkeypatch.setenv("MIRACLE_MEMORY_URL", database)
    commit(calc, {".github/miracle.yml": SETTINGS + "memory: {store: postgres}\n"})

    first = miracle.fix([call("run", command="env")], fix(title=f"Make add() add {PASSWORD}"))

    assert "PATH=" in model.told()[-1] and "MIRACLE_MEMORY_URL" not in model.told()[-1]
    assert "kept on PostgreSQL" in memory("list")
    assert "ssw0rd" not in memory("list") + first.printed + "".join(map(first.read, ["result.json", "log.jsonl"]))
    assert len(miracle.fix(give_up())["lessons"]) == 1
    passed_on = miracle.fix(settings=TESTS | {"sandbox": {"env": ["MIRACLE_MEMORY_URL"]}})
    assert passed_on.exit_code == 2 and "must never see" in passed_on["reason"]


def test_a_store_that_is_down_costs_one_warning(miracle, monkeypatch, tmp_path):
    monkeypatch.setenv("MIRACLE_MEMORY_URL", f"postgresql:///none?host={tmp_path}")

    ran = miracle.fix(fix(), settings=TESTS | {"memory": {"store": "postgres"}})

    assert ran.ending == ("patched", "proven", 0)
    [warning] = [line for line in ran["logs"] if "Memory" in line]
    assert "goes on without lessons" in warning and "MIRACLE_MEMORY_URL" in warning


def test_an_empty_memory_imports_no_heavy_library(calc, tmp_path):
    program = """
import sys, pathlib
from bot.memory import local_memory
from bot.core.secrets import Secrets
from bot.config.settings import MemorySettings
assert local_memory(pathlib.Path.cwd(), MemorySettings(), Secrets(), pathlib.Path(sys.argv[1])).recall("Hi", list) == []
assert not {"psycopg", "numpy", "openai", "jinja2"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], cwd=calc, check=True)
