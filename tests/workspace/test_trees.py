import os
import shutil
import subprocess

import pytest

from bot.core.errors import MiracleError, SetupError
from bot.workspace import PathError, apply_to_checkout, find_checkout, read_committed
from tests.support.folders import contents, state
from tests.support.projects import BUGGY, FIXED, commit, git, make_repository, write_files

AWKWARD = {
    "crlf.txt": b"one\r\ntwo\r\n",
    "latin.txt": b"caf\xe9\n",
    "picture.bin": b"\0\1\2" * 50,
    "with space/a b/c.txt": "x\n",
    "grüße.py": "y = 1\n",
    'quote"tab\t.txt': "z\n",
    "new\nline.txt": "needle\n",
    ":colon.txt": "c\n",
    "no-end.txt": "last",
    "script.sh": "echo\n",
    "moved.txt": "moved\n" * 20,
    "becomes-link": "file\n",
    "becomes-folder": "file\n",
    "emptied.txt": "full\n",
}


def change_everything(folder):
    write_files(folder, {"becomes-link": None, "becomes-folder": None, "moved.txt": None})
    write_files(
        folder,
        {
            "crlf.txt": b"one\r\n2\r\n",
            "latin.txt": b"caf\xe9\nth\xe9\n",
            "picture.bin": b"\0\xff" * 80,
            "with space/a b/c.txt": "diff --git a/x b/x\n",
            "grüße.py": "y = 2\n",
            'quote"tab\t.txt': "zz \n",
            "new\nline.txt": "form\ffeed\rreturn\n",
            ":new.txt": "c\n",
            "no-end.txt": "very last",
            "elsewhere.txt": "moved\n" * 20,
            "becomes-folder/inner.txt": "inner\n",
            "emptied.txt": "",
            os.fsdecode(b"l\xe4tin-name.txt"): "n\n",
        },
    )
    (folder / "script.sh").chmod(0o755)
    (folder / "becomes-link").symlink_to("crlf.txt")


def test_a_patch_carries_every_kind_of_change_byte_for_byte(tmp_path, working_copy_of):
    checkout = make_repository(tmp_path / "repo", AWKWARD)
    other = shutil.copytree(checkout, tmp_path / "other")
    workspace, base, working_copy = working_copy_of(checkout)
    change_everything(working_copy.dirs.tree)

    patch = workspace.compare(base, working_copy.snapshot())
    subprocess.run(["git", "apply"], input=patch.diff, cwd=other, check=True, capture_output=True)
    apply_to_checkout(checkout, patch.diff)

    assert contents(other) == contents(checkout) == contents(working_copy.dirs.tree)
    assert os.access(checkout / "script.sh", os.X_OK)
    assert workspace.apply(base, patch.diff) == patch.tree == workspace.graft(base, patch.tree, patch.paths)
    assert b"".join(map(patch.diff_of, patch.paths)) == patch.diff


def test_hunks_are_read_for_any_name_and_content(tmp_path, working_copy_of):
    workspace, base, working_copy = working_copy_of(make_repository(tmp_path / "repo", AWKWARD))
    change_everything(working_copy.dirs.tree)
    patch = workspace.compare(base, working_copy.snapshot())

    added = {path: [line.value for hunk in patch.hunks(path) for line in hunk if line.is_added] for path in patch.paths}

    assert added["crlf.txt"] == ["2\r\n"]
    assert added["latin.txt"] == ["th\udce9\n"]
    assert added["with space/a b/c.txt"] == ["diff --git a/x b/x\n"]
    assert added["new\nline.txt"] == ["form\ffeed\rreturn\n"]
    assert added["becomes-link"] == ["crlf.txt\n"]
    assert added["picture.bin"] == added["script.sh"] == []


def test_a_fresh_tree_has_every_kind_of_change_and_loses_it_again(tmp_path, working_copy_of):
    checkout = make_repository(tmp_path / "repo", AWKWARD)
    workspace, base, working_copy = working_copy_of(checkout)
    change_everything(working_copy.dirs.tree)
    environment = workspace.environment(base)

    for tree, expected in [(working_copy.snapshot(), working_copy.dirs.tree), (base, checkout)] * 2:
        with workspace.fresh(tree, environment) as dirs:
            assert contents(dirs.tree) == contents(expected)


@pytest.mark.parametrize(
    ("attributes", "setting"),
    [("* text eol=crlf\n", "core.autocrlf=false"), ("", "core.autocrlf=true"), ("* text=auto\n", "core.eol=crlf")],
)
def test_a_patch_fits_both_a_converted_checkout_and_its_commit(tmp_path, working_copy_of, attributes, setting):
    origin = make_repository(tmp_path / "origin", {".gitattributes": attributes, "a.txt": "one\ntwo\nthree\n"})
    git(tmp_path, "clone", "-c", setting, origin, "checkout")
    workspace, base, working_copy = working_copy_of(tmp_path / "checkout")
    assert working_copy.read("a.txt") == b"one\r\ntwo\r\nthree\r\n"
    working_copy.write("a.txt", b"one\r\n2\r\nthree\r\n")

    patch = workspace.compare(base, working_copy.snapshot())
    apply_to_checkout(tmp_path / "checkout", patch.diff)

    assert base == workspace.commit_tree("HEAD")
    assert [(hunk.removed, hunk.added) for hunk in patch.hunks("a.txt")] == [(1, 1)]
    assert (tmp_path / "checkout/a.txt").read_bytes() == b"one\r\n2\r\nthree\r\n"
    with workspace.fresh(patch.tree, workspace.environment(base)) as dirs:
        assert (dirs.tree / "a.txt").read_bytes() == b"one\r\n2\r\nthree\r\n"


def test_a_file_committed_with_crlf_keeps_it_under_text_auto(tmp_path, working_copy_of):
    checkout = make_repository(tmp_path / "repo", {"a.txt": b"one\r\ntwo\r\n", "b.txt": b"b\r\n"})
    commit(checkout, {".gitattributes": "* text=auto\n"})
    write_files(checkout, {"b.txt": b"b\r\nc\r\n"})
    workspace, base, working_copy = working_copy_of(checkout)
    working_copy.write("a.txt", b"one\r\n2\r\n")

    assert workspace.read(base, "b.txt") == b"b\r\nc\r\n"
    assert workspace.read(working_copy.snapshot(), "a.txt") == b"one\r\n2\r\n"


@pytest.mark.parametrize(
    "save",
    [lambda d: d.replace(b"\n", b"\r\n"), lambda d: b"\xef\xbb\xbf" + d, bytes.rstrip, lambda d: b"\n" + d + b"\n\n"],
    ids=["crlf", "bom", "no final newline", "empty lines"],
)
def test_a_patch_as_an_editor_saves_it_gives_the_same_tree(calc, opened, save):
    workspace = opened(calc)
    base = workspace.tracked_tree()
    tree = workspace.compose(base, {"calc.py": FIXED.encode(), "new.py": b"x = 1\n"})

    assert workspace.apply(base, save(workspace.compare(base, tree).diff)) == tree


@pytest.mark.parametrize(
    "diff",
    [
        "Please fix it.\n",
        "--- a/calc.py\n+++ b/calc.py\n@@ -1 +1 @@\n-absent\n+x\n",
        "--- /dev/null\n+++ b/../outside\n@@ -0,0 +1 @@\n+x\n",
        "--- /dev/null\n+++ b/.git/hooks/pre-commit\n@@ -0,0 +1 @@\n+x\n",
    ],
)
def test_what_is_no_patch_for_this_tree_is_refused(calc, opened, diff):
    workspace = opened(calc)

    with pytest.raises(SetupError, match="git diff --binary"):
        workspace.apply(workspace.tracked_tree(), diff.encode())


def test_applying_to_the_checkout_is_all_or_nothing(calc, opened):
    workspace = opened(calc)
    base = workspace.tracked_tree()
    patch = workspace.compare(base, workspace.compose(base, {"added.py": b"x\n", "calc.py": FIXED.encode()}))
    write_files(calc, {"calc.py": "rewritten meanwhile\n"})
    before = state(calc)

    with pytest.raises(SetupError, match="does not fit"):
        apply_to_checkout(calc, patch.diff)

    assert state(calc) == before


def test_compose_keeps_modes_and_refuses_paths_outside(calc, opened):
    (calc / "calc.py").chmod(0o755)
    workspace = opened(calc)
    base = workspace.tracked_tree()

    changes = workspace.changes(base, workspace.compose(base, {"calc.py": b"", "pyproject.toml": None, "a/b": b""}))

    assert [(c.path, c.status, c.new_mode) for c in changes] == [
        ("a/b", "added", "100644"),
        ("calc.py", "modified", "100755"),
        ("pyproject.toml", "deleted", "000000"),
    ]
    with pytest.raises(PathError):
        workspace.compose(base, {"../x": b""})


def test_files_are_read_and_searched_without_a_copy(tmp_path, opened):
    workspace = opened(make_repository(tmp_path / "repo", AWKWARD))
    tree = workspace.tracked_tree()
    expected = {name: text if isinstance(text, bytes) else text.encode() for name, text in AWKWARD.items()}

    assert dict(workspace.read_many(tree, [*workspace.paths(tree), "absent"])) == expected
    assert workspace.read(tree, "absent") is workspace.read(tree, "with space") is None
    assert list(workspace.search(tree, "needle", regex=False)) == [("new\nline.txt", 1, "needle")]
    assert list(workspace.search(tree, r"^t\wo", regex=True)) == [("crlf.txt", 2, "two")]
    assert list(workspace.search(tree, "--help", regex=False)) == []
    with pytest.raises(MiracleError, match="parenthesis"):
        list(workspace.search(tree, "(", regex=True))


def test_settings_are_read_from_the_commit_and_not_from_disk(calc):
    write_files(calc, {"calc.py": "edited"})

    assert read_committed(calc, "HEAD", "calc.py") == BUGGY.encode()
    assert read_committed(calc, "HEAD", "absent") is read_committed(calc, "--help", "calc.py") is None


def test_the_checkout_is_found_from_a_subfolder_or_explained(calc, tmp_path):
    assert find_checkout(calc / "tests") == calc
    with pytest.raises(SetupError, match="no folder"):
        find_checkout(tmp_path / "absent")
    with pytest.raises(SetupError, match="not in a git repository"):
        find_checkout(tmp_path)
    (calc / ".git/HEAD").unlink()
    with pytest.raises(SetupError, match="Clone it again"):
        find_checkout(calc)
