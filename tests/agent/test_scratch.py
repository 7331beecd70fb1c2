import pytest

from bot.agent.scratch import scratch_files
from bot.agent.work import Work
from bot.workspace import open_workspace
from tests.support.projects import make_repository

PROJECT = {"app/main.py": "print('hello')\n", "app/old.txt": "words\n", "tests/test_main.py": "", "temp/c.py": ""}


@pytest.fixture(scope="module")
def scratch_among(tmp_path_factory):
    with open_workspace(make_repository(tmp_path_factory.mktemp("project"), PROJECT)) as workspace:
        base = workspace.tracked_tree()

        def find(files, planned=(), written=(), commands=()):
            patch = workspace.compare(base, workspace.compose(base, files))
            work = Work(tree=base, tests=base, last_step=base, planned=planned, written=written, commands=commands)
            return scratch_files(workspace, patch, work, lambda p: p.startswith("test"))

        yield find


@pytest.mark.parametrize("path", ["repro.py", "reproduce_issue.py", "debug2.js", "scratch/try.py", "app/main.py.bak"])
def test_a_file_named_like_scratch_is_left_out(scratch_among, path):
    assert scratch_among({path: b"x"}, written=[path]) == [path]


@pytest.mark.parametrize("path", ["templates.py", "app/debug.py", "NEWS.md", "test_repro.py", "tests/a.out"])
def test_a_file_written_on_purpose_is_kept(scratch_among, path):
    assert scratch_among({path: b"x"}, written=[path]) == []


def test_a_script_that_was_only_run_is_left_out_unless_it_was_planned(scratch_among):
    made = {"files": {"check.py": b"x"}, "written": ["check.py"], "commands": ["python3 check.py"]}
    assert scratch_among(**made) == ["check.py"]
    assert scratch_among(**made, planned=["check.py"]) == []


def test_what_a_command_leaves_behind_stays_out_and_what_it_generates_goes_in(scratch_among):
    made = ["out.txt", "results/junit.xml", "app/migration_2.py", "tests/main.snap", "uv.lock", "go.mod"]
    assert scratch_among(dict.fromkeys(made, b"x")) == ["out.txt", "results/junit.xml"]


def test_a_file_that_the_patch_needs_is_kept_whatever_its_name(scratch_among):
    files = {"app/main.py": b"import debug\n", "debug.py": b"open('table.csv')\n", "table.csv": b"1"}
    assert scratch_among(files) == []


def test_a_moved_file_is_kept(scratch_among):
    assert scratch_among({"app/old.txt": None, "words.rst": b"words\n"}) == []


@pytest.mark.parametrize("path", ["scratch/main.py", "check.py", "app/repro.py", "tests/debug_check.py"])
def test_a_script_is_not_kept_for_sharing_a_name_with_an_import(scratch_among, path):
    files = {"tests/test_main.py": b"from app.main import check\n", path: b"x"}
    assert scratch_among(files, written=[path], commands=[f"python {path}"]) == [path]


def test_a_module_imported_from_its_package_is_kept(scratch_among):
    assert scratch_among({"app/main.py": b"from lib import extra\n", "lib/extra.py": b"x"}) == []


def test_the_projects_own_temp_folder_takes_only_planned_files(scratch_among):
    made = ["temp/f.py", "temp/try.py", "scratch/a.py"]
    assert scratch_among(dict.fromkeys(made, b"x"), ["temp/f.py", "scratch"], made) == ["scratch/a.py", "temp/try.py"]
