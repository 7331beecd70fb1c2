import os

import pytest

from bot.workspace import PathError
from tests.support.folders import contents
from tests.support.projects import BUGGY, FIXED, commit, git, write_files


def test_a_snapshot_holds_the_work_and_none_of_the_litter(calc, desk_of):
    commit(calc, {".gitignore": "*.log\n"})
    write_files(calc, {"_version.py": "generated", "node_modules/a.js": "x"})
    workspace, base, desk = desk_of(calc)
    desk.write("calc.py", FIXED.encode())
    desk.write("tests/data/junit.xml", b"a fixture")
    desk.delete("pyproject.toml")
    litter = ("__pycache__/a.pyc", ".pytest_cache/v", "junit.xml", ".coverage", "run.log", "new-env/pyvenv.cfg")
    write_files(desk.site.tree, dict.fromkeys((*litter, "_version.py", "node_modules/b.js", "by-command.py"), "new"))

    paths = workspace.compare(base, desk.snapshot()).paths

    assert paths == ("by-command.py", "calc.py", "pyproject.toml", "tests/data/junit.xml")


def test_restore_goes_back_and_forth_between_snapshots(calc, desk_of):
    _, base, desk = desk_of(calc)
    desk.write("calc.py", FIXED.encode())
    desk.write("package/new.py", b"x")
    desk.delete("tests/test_calc.py")
    attempt, files = desk.snapshot(), contents(desk.site.tree)

    desk.restore(base)
    assert (desk.snapshot(), contents(desk.site.tree)) == (base, contents(calc))
    assert not desk.is_folder("package")
    desk.restore(attempt)
    assert (desk.snapshot(), contents(desk.site.tree)) == (attempt, files)


def test_an_edit_keeps_the_mode_and_drops_stale_bytecode(calc, desk_of):
    (calc / "calc.py").chmod(0o755)
    _, _, desk = desk_of(calc)
    write_files(desk.site.tree, {"__pycache__/calc.cpython-311.pyc": "stale"})

    desk.write("calc.py", FIXED.encode())

    assert os.access(desk.site.tree / "calc.py", os.X_OK)
    assert not (desk.site.tree / "__pycache__").exists()


def test_paths_may_be_absolute_or_pass_through_links_that_stay_inside(calc, desk_of):
    _, _, desk = desk_of(calc)
    (desk.site.tree / "tests/up").symlink_to("..")
    (desk.site.tree / "absolute").symlink_to(calc / "calc.py")

    assert {desk.relative(path) for path in (f"{calc}/calc.py", "./tests/up/calc.py", "absolute")} == {"calc.py"}
    assert desk.listing(".") == ["absolute", "calc.py", "pyproject.toml", "tests/"]
    desk.delete("absolute")
    assert (desk.read("absolute"), desk.read("tests"), desk.read("calc.py")) == (None, None, BUGGY.encode())


def test_no_operation_leaves_the_tree(calc, tmp_path, desk_of):
    write_files(outside := tmp_path / "outside", {"secret": "made-up"})
    _, _, desk = desk_of(calc)
    for name, target in {"out": outside, "up": "..", "loop": "loop", "inner": ".git"}.items():
        (desk.site.tree / name).symlink_to(target)
    assert (desk.site.tree / "out/secret").read_text() == "made-up"
    paths = ("out/secret", f"{outside}/secret", "../x", "up/home/x", "loop/x", "inner/config", ".GIT/config", "a\0b")

    for path in (*paths, "\ud800", "x" * 5000):
        for operation in (desk.read, desk.listing, desk.delete, lambda path: desk.write(path, b"")):
            with pytest.raises(PathError):
                operation(path)
    assert contents(outside) == {"secret": b"made-up"}


@pytest.mark.parametrize("path", ["tests", "calc.py/inner", ".", "x" * 300])
def test_a_write_that_cannot_be_made_is_explained_and_leaves_nothing(calc, desk_of, path):
    _, base, desk = desk_of(calc)

    with pytest.raises(PathError):
        desk.write(path, b"x")

    assert desk.snapshot() == base


def test_a_snapshot_is_not_fooled_by_what_a_command_plants(calc, tmp_path, desk_of):
    write_files(outside := tmp_path / "outside", {"test_calc.py": "made-up secret"})
    workspace, base, desk = desk_of(calc)
    tree = desk.site.tree
    git(tree, "config", "core.fsmonitor", f"touch {outside}/ran")
    (tree / "tests").rename(tree / "nested")
    git(tree / "nested", "init")
    (tree / "tests").symlink_to(outside)
    os.mkfifo(tree / ".gitignore")
    os.mkfifo(tree / ".gitattributes")

    patch = workspace.compare(base, desk.snapshot())
    desk.restore(base)

    assert patch.paths == ("nested/test_calc.py", "tests", "tests/test_calc.py")
    assert b"made-up secret" not in patch.diff
    assert contents(outside) == {"test_calc.py": b"made-up secret"}
    assert desk.snapshot() == base


def test_an_enormous_file_is_refused_without_being_read(calc, desk_of):
    _, _, desk = desk_of(calc)
    with (desk.site.tree / "sparse").open("wb") as file:
        file.truncate(10**11)

    with pytest.raises(PathError, match="Delete the largest, sparse"):
        desk.snapshot()
    with pytest.raises(PathError, match="the limit is"):
        desk.read("sparse")
