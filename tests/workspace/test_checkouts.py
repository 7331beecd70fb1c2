"""The kinds of checkout that people have."""

import os
import shutil
import tempfile

import pytest

from bot.core.errors import MiracleError, SetupError
from bot.workspace import PathError, apply_to_checkout, open_workspace, read_committed
from tests.support.folders import contents, state
from tests.support.projects import BUGGY, CALC, FIXED, commit, git, make_repository, write_files

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 4\n"


def use_fully(checkout):
    """Everything that a run does. Returns its patch."""
    with open_workspace(checkout) as workspace:
        base = workspace.tracked_tree()
        workspace.working_tree()
        workspace.commit_tree(workspace.merge_base("HEAD"))
        environment = workspace.set_up(
            base, workspace.environment(base), lambda dirs: write_files(dirs.tree, {"built": "x"})
        )
        working_copy = workspace.working_copy(base, environment)
        working_copy.write("calc.py", FIXED.encode())
        working_copy.write("copy.py", BUGGY.encode())
        patch = workspace.compare(base, working_copy.snapshot())
        assert workspace.apply(base, patch.diff) == patch.tree
        assert list(workspace.search(patch.tree, "a + b", regex=False))
        with workspace.fresh(patch.tree, environment) as dirs:
            assert git(dirs.tree, "diff", "HEAD", "--name-only", "--", "calc.py") == "calc.py"
        working_copy.restore(base)
        return patch


def shallow(origin, path):
    commit(origin, {"later.txt": "x"})
    git(origin, "clone", "--depth=1", f"file://{origin}", path)


def partial(origin, path):
    commit(origin, {"calc.py": BUGGY + "\n"})
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(origin, "clone", "--filter=blob:none", f"file://{origin}", path)


def sparse(origin, path):
    git(origin, "clone", origin, path)
    git(path, "sparse-checkout", "set", "--cone", "--sparse-index", "docs")


def sparse_and_partial(origin, path):
    """As actions/checkout makes it for `sparse-checkout`."""
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(origin, "clone", "--filter=blob:none", "--sparse", f"file://{origin}", path)


def split_index(origin, path):
    git(origin, "clone", origin, path)
    git(path, "update-index", "--split-index")


def sha256(_, path):
    path.mkdir()
    git(path, "init", "--object-format=sha256")
    commit(path, CALC)


def other_owner(origin, path):
    shutil.copytree(origin, path)
    if os.getuid() == 0:
        for file in [path, *path.rglob("*")]:
            os.chown(file, 12345, 12345)


KINDS = {
    "copied": shutil.copytree,
    "borrowed objects": lambda origin, path: git(origin, "clone", "--shared", origin, path),
    "linked worktree": lambda origin, path: git(origin, "worktree", "add", "--detach", path),
    **{
        make.__name__: make for make in (shallow, partial, sparse, sparse_and_partial, split_index, sha256, other_owner)
    },
}


@pytest.mark.parametrize("kind", KINDS)
def test_any_checkout_works_and_nothing_in_it_changes(calc, tmp_path, kind):
    checkout = tmp_path / "a: ü"
    KINDS[kind](calc, checkout)
    before = state(tmp_path)

    patch = use_fully(checkout)

    assert patch.paths == ("calc.py", "copy.py")
    assert state(tmp_path) == before


def test_a_base_that_a_partial_clone_lacks_is_explained(calc, tmp_path, opened):
    partial(calc, tmp_path / "clone")
    workspace = opened(tmp_path / "clone")

    with pytest.raises(MiracleError, match="without `--filter`"):
        workspace.compare(workspace.commit_tree("HEAD~"), workspace.tracked_tree())


def test_every_copy_is_removed_even_after_an_interrupt(calc, tmp_path, monkeypatch):
    (scratch := calc / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    with pytest.raises(KeyboardInterrupt), open_workspace(calc) as workspace:
        tree = workspace.working_tree()
        assert set(workspace.paths(tree)) == set(CALC)
        dirs = workspace.working_copy(tree, workspace.environment(tree)).dirs
        assert set(contents(dirs.tree)) == set(CALC)
        write_files(dirs.home, {"locked/file": "x"})
        (dirs.home / "locked").chmod(0)
        raise KeyboardInterrupt

    assert list(scratch.iterdir()) == []


def test_the_repositorys_hooks_filters_and_configuration_never_run(calc, tmp_path, monkeypatch):
    ran = tmp_path / "ran"
    program = tmp_path / "program"
    program.write_text(f'#!/bin/sh\necho "$1" >> {ran}\n[ "$1" = clean ] && cat\n')
    program.chmod(0o755)
    commit(calc, {".gitattributes": "*.toml filter=own\n* diff=own\n"})
    for hook in ("post-index-change", "reference-transaction", "post-checkout"):
        (calc / ".git/hooks" / hook).symlink_to(program)
    settings = ("filter.own.clean", "filter.own.smudge", "diff.own.textconv", "core.fsmonitor", "diff.external")
    for name in settings:
        git(calc, "config", name, f"{program} {name.rpartition('.')[2]}")
    write_files(calc, {"pyproject.toml": CALC["pyproject.toml"].upper(), "tests/test_calc.py": "edited\n"})
    shutil.copy(program, calc / "git")

    with monkeypatch.context() as changed:
        changed.chdir(calc)
        changed.setenv("PATH", f".:{calc}:{os.environ['PATH']}")
        changed.setenv("GIT_CONFIG_GLOBAL", str(calc / ".git/config"))
        with open_workspace(calc) as workspace:
            tree = workspace.working_tree()
            patch = workspace.compare(tree, workspace.compose(tree, {"new.toml": b"x\n"}))
        apply_to_checkout(calc, patch.diff)
        read_committed(calc, "HEAD", "calc.py")
        changed.setenv("PATH", os.environ["PATH"].removeprefix(f".:{calc}:"))
        use_fully(calc)

    assert not ran.exists()
    git(calc, "add", "--all")
    assert {"clean", "fsmonitor"} <= set(ran.read_text().split())


def test_uncommitted_work_is_part_of_the_trees(calc, opened):
    commit(calc, {".gitignore": "*.log\n"})
    write_files(calc, {"calc.py": FIXED, "pyproject.toml": None, "staged.py": "s", "intended.py": "i", "new.py": "n"})
    git(calc, "add", "staged.py")
    git(calc, "add", "--intent-to-add", "intended.py")
    clutter = (
        "a.log",
        ".env",
        "junit.xml",
        "tests/__pycache__/a.pyc",
        "node_modules/a/b.js",
        "sandy/pyvenv.cfg",
        "mine",
    )
    write_files(calc, dict.fromkeys(clutter, "x") | {".git/info/exclude": "mine\n"})
    workspace = opened(calc)
    head, tracked, working = workspace.commit_tree("HEAD"), workspace.tracked_tree(), workspace.working_tree()

    assert workspace.compare(head, tracked).paths == ("calc.py", "intended.py", "pyproject.toml", "staged.py")
    assert workspace.compare(tracked, working).paths == ("new.py",)


def test_a_file_with_a_merge_conflict_is_taken_as_it_stands(calc, opened):
    git(calc, "switch", "--create", "other")
    commit(calc, {"calc.py": "other\n"})
    git(calc, "switch", "main")
    commit(calc, {"calc.py": "main\n"})
    with pytest.raises(AssertionError):
        git(calc, "merge", "other")
    workspace = opened(calc)
    tree = workspace.tracked_tree()

    with workspace.fresh(tree, workspace.environment(tree)) as dirs:
        assert workspace.read(tree, "calc.py") == contents(dirs.tree)["calc.py"] == contents(calc)["calc.py"]


def test_a_repository_with_no_commit_has_trees_but_no_head(tmp_path, working_copy_of):
    git(tmp_path, "init")
    write_files(tmp_path, {"a.py": "x"})
    workspace, tree, working_copy = working_copy_of(tmp_path)
    working_copy.write("b.py", b"y")

    assert (workspace.head, workspace.paths(tree), workspace.paths(working_copy.snapshot())) == (None, [], ["b.py"])
    assert workspace.paths(workspace.working_tree()) == ["a.py"]
    assert read_committed(tmp_path, "HEAD", "a.py") is None
    with pytest.raises(SetupError, match="no commit yet"):
        workspace.commit_tree("HEAD")


def test_a_missing_base_is_explained(calc, tmp_path, opened):
    git(calc, "branch", "old")
    commit(calc, {"a": "1"})
    git(calc, "clone", "--depth=1", "--no-single-branch", f"file://{calc}", tmp_path / "clone")

    assert opened(calc).merge_base("old") == git(calc, "rev-parse", "old")
    with pytest.raises(SetupError, match="--unshallow"):
        opened(tmp_path / "clone").merge_base("origin/old")
    with pytest.raises(SetupError, match="no commit named `--all`"):
        opened(calc).merge_base("--all")


def test_a_commit_from_another_repository_brings_its_history(calc, tmp_path, opened):
    git(calc, "clone", calc, tmp_path / "fork")
    head = commit(tmp_path / "fork", {"calc.py": FIXED, "tests/test_calc.py": None})
    workspace = opened(calc)
    tree = workspace.commit_tree(head, tmp_path / "fork")

    with workspace.fresh(tree, workspace.environment(tree)) as dirs:
        assert contents(dirs.tree) == contents(tmp_path / "fork")
        assert not (dirs.tree / "tests").exists()
        assert git(dirs.tree, "rev-parse", "HEAD") == head


def test_submodules_keep_their_pointers_and_lend_their_files(calc, tmp_path, working_copy_of):
    library = make_repository(tmp_path / "library", {"lib.py": "x", "test.pem": "for the tests"})
    git(calc, "-c", "protocol.file.allow=always", "submodule", "add", library, "vendor/library")
    git(calc, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},private")
    (calc / "private").mkdir()
    git(calc, "commit", "-m", "Add submodules")
    commit(calc / "vendor/library", {"later.py": "y"})
    write_files(calc, {"vendor/library/.env": "TOKEN=made-up"})
    workspace, base, working_copy = working_copy_of(calc)
    write_files(working_copy.dirs.tree, {"vendor/library/lib.py": "changed", "private/new.py": "z"})

    assert working_copy.snapshot() == base == workspace.working_tree() == workspace.commit_tree("HEAD")
    with pytest.raises(PathError, match="submodule"):
        working_copy.write("vendor/library/lib.py", b"")
    with workspace.fresh(base, workspace.environment(base)) as dirs:
        assert sorted(os.listdir(dirs.tree / "vendor/library")) == ["later.py", "lib.py", "test.pem"]  # noqa: PTH208


def test_filtered_files_stay_as_committed_and_only_lfs_content_is_lent(calc, working_copy_of):
    attributes = "*.bin filter=lfs -text\nvault.txt filter=git-crypt\n"
    commit(calc, {".gitattributes": attributes, "here.bin": POINTER, "away.bin": POINTER, "vault.txt": "locked"})
    write_files(calc, {"here.bin": "data", "vault.txt": "decrypted"})
    workspace, base, working_copy = working_copy_of(calc)
    (working_copy.dirs.tree / "here.bin").touch()

    assert working_copy.snapshot() == base == workspace.commit_tree("HEAD")
    assert [working_copy.read(name) for name in ("here.bin", "away.bin", "vault.txt")] == [
        b"data",
        POINTER.encode(),
        b"locked",
    ]


def test_edits_hidden_from_git_stay_out(calc, working_copy_of):
    git(calc, "update-index", "--assume-unchanged", "calc.py")
    write_files(calc, {"calc.py": "PASSWORD = 'made-up'"})

    assert working_copy_of(calc)[2].read("calc.py") == BUGGY.encode()
