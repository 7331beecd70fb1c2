import os

import pytest

from bot.workspace import PathError
from tests.support.folders import contents
from tests.support.projects import BUGGY, FIXED, commit, git, write_files


def test_a_snapshot_holds_the_work_and_none_of_the_litter(calc, working_copy_of):
    commit(calc, {".gitignore": "*.log\n"})
    write_files(calc, {"_version.py": "generated", "node_modules/a.js": "x"})
    workspace, base, working_copy = working_copy_of(calc)
    working_copy.write("calc.py", FIXED.encode())
    working_copy.write("tests/data/junit.xml", b"a fixture")
    working_copy.delete("pyproject.toml")
    litter = ("__pycache__/a.pyc", ".pytest_cache/v", "junit.xml", ".coverage", "run.log", "new-env/pyvenv.cfg")
    write_files(
        working_copy.dirs.tree, dict.fromkeys((*litter, "_version.py", "node_modules/b.js", "by-command.py"), "new")
    )

    paths = workspace.compare(base, working_copy.snapshot()).paths

    assert paths == ("by-command.py", "calc.py", "pyproject.toml", "tests/data/junit.xml")


def test_restore_goes_back_and_forth_between_snapshots(calc, working_copy_of):
    _, base, working_copy = working_copy_of(calc)
    working_copy.write("calc.py", FIXED.encode())
    working_copy.write("package/new.py", b"x")
    working_copy.delete("tests/test_calc.py")
    attempt, files = working_copy.snapshot(), contents(working_copy.dirs.tree)

    working_copy.restore(base)
    assert (working_copy.snapshot(), contents(working_copy.dirs.tree)) == (base, contents(calc))
    assert not working_copy.is_folder("package")
    working_copy.restore(attempt)
    assert (working_copy.snapshot(), contents(working_copy.dirs.tree)) == (attempt, files)


def test_an_edit_keeps_the_mode_and_drops_stale_bytecode(calc, working_copy_of):
    (calc / "calc.py").chmod(0o755)
    _, _, working_copy = working_copy_of(calc)
    write_files(working_copy.dirs.tree, {"__pycache__/calc.cpython-311.pyc": "stale"})

    working_copy.write("calc.py", FIXED.encode())

    assert os.access(working_copy.dirs.tree / "calc.py", os.X_OK)
    assert not (working_copy.dirs.tree / "__pycache__").exists()


def test_paths_may_be_absolute_or_pass_through_links_that_stay_inside(calc, working_copy_of):
    _, _, working_copy = working_copy_of(calc)
    (working_copy.dirs.tree / "tests/up").symlink_to("..")
    (working_copy.dirs.tree / "absolute").symlink_to(calc / "calc.py")

    assert {working_copy.relative(path) for path in (f"{calc}/calc.py", "./tests/up/calc.py", "absolute")} == {
        "calc.py"
    }
    assert working_copy.listing(".") == ["absolute", "calc.py", "pyproject.toml", "tests/"]
    working_copy.delete("absolute")
    assert (working_copy.read("absolute"), working_copy.read("tests"), working_copy.read("calc.py")) == (
        None,
        None,
        BUGGY.encode(),
    )


def test_no_operation_leaves_the_tree(calc, tmp_path, working_copy_of):
    write_files(outside := tmp_path / "outside", {"secret": "made-up"})
    _, _, working_copy = working_copy_of(calc)
    for name, target in {"out": outside, "up": "..", "loop": "loop", "inner": ".git"}.items():
        (working_copy.dirs.tree / name).symlink_to(target)
    assert (working_copy.dirs.tree / "out/secret").read_text() == "made-up"
    paths = ("out/secret", f"{outside}/secret", "../x", "up/home/x", "loop/x", "inner/config", ".GIT/config", "a\0b")

    for path in (*paths, "\ud800", "x" * 5000):
        for operation in (
            working_copy.read,
            working_copy.listing,
            working_copy.delete,
            lambda path: working_copy.write(path, b""),
        ):
            with pytest.raises(PathError):
                operation(path)
    assert contents(outside) == {"secret": b"made-up"}


@pytest.mark.parametrize("path", ["tests", "calc.py/inner", ".", "x" * 300])
def test_a_write_that_cannot_be_made_is_explained_and_leaves_nothing(calc, working_copy_of, path):
    _, base, working_copy = working_copy_of(calc)

    with pytest.raises(PathError):
        working_copy.write(path, b"x")

    assert working_copy.snapshot() == base


def test_a_snapshot_is_not_fooled_by_what_a_command_plants(calc, tmp_path, working_copy_of):
    write_files(outside := tmp_path / "outside", {"test_calc.py": "made-up secret"})
    workspace, base, working_copy = working_copy_of(calc)
    tree = working_copy.dirs.tree
    git(tree, "config", "core.fsmonitor", f"touch {outside}/ran")
    (tree / "tests").rename(tree / "nested")
    git(tree / "nested", "init")
    (tree / "tests").symlink_to(outside)
    os.mkfifo(tree / ".gitignore")
    os.mkfifo(tree / ".gitattributes")

    patch = workspace.compare(base, working_copy.snapshot())
    working_copy.restore(base)

    assert patch.paths == ("nested/test_calc.py", "tests", "tests/test_calc.py")
    assert b"made-up secret" not in patch.diff
    assert contents(outside) == {"test_calc.py": b"made-up secret"}
    assert working_copy.snapshot() == base


def test_an_enormous_file_is_refused_without_being_read(calc, working_copy_of):
    _, _, working_copy = working_copy_of(calc)
    with (working_copy.dirs.tree / "sparse").open("wb") as file:
        file.truncate(10**11)

    with pytest.raises(PathError, match="Delete the largest, sparse"):
        working_copy.snapshot()
    with pytest.raises(PathError, match="the limit is"):
        working_copy.read("sparse")
