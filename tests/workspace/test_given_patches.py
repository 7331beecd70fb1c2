"""Patches as git and diff write them. Each is applied where it says, or refused with the cause."""

import random
import shutil
import subprocess
from contextlib import suppress

import pytest

from bot.core.errors import SetupError
from bot.workspace import open_workspace
from tests.support.projects import commit, git, make_repository, write_files

TEXT = "".join(f"line {number}\n" for number in range(12))
# The same text under several names, so that a patch would also fit in the wrong place.
FILES = dict.fromkeys(
    ["calc.py", "src/calc.py", "a/calc.py", "b/src/calc.py", "docs/with space.txt", "grüße.txt"], TEXT
)
NEW_NAMES = ["new.py", "src/new.py", "a/new.py", "b/new one.py", "fresh/deep/new.py", 'src/quo"te.py']
QUOTING = (
    "Change\n\nI tried:\n\n---\ndiff --git a/x b/x\nnew file mode 100644\n--- /dev/null\n+++ b/x\n@@ -0,0 +1 @@\n+x\n"
)
GIT_DIALECTS = [
    "diff",
    "diff --no-prefix",
    "diff --no-prefix -C --find-copies-harder",
    "-c diff.mnemonicPrefix=true diff --cached",
    "-c core.quotePath=false -c diff.suppressBlankEmpty=true diff --stat -p",
    "diff -U0 --no-renames",
    "diff --src-prefix=x/y/old/ --dst-prefix=new/",
    "format-patch --stdout",
    "format-patch --stdout --no-prefix --cover-letter --interdiff=HEAD~",
]
SAVED = [lambda patch: patch, lambda patch: b"\xef\xbb\xbf" + patch, lambda patch: patch.replace(b"\n", b"\r\n")]


def run(folder, command):
    identity = "GIT_COMMITTER_NAME=A GIT_COMMITTER_EMAIL=a@example.invalid GIT_AUTHOR_NAME=A EMAIL=a@example.invalid"
    done = subprocess.run(f"export {identity} LC_ALL=C; {command}", shell=True, cwd=folder, capture_output=True)
    assert done.stdout, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = make_repository(tmp_path_factory.mktemp("given") / "old", FILES)
    git(folder, "tag", "base")
    with open_workspace(folder) as workspace:
        yield workspace


@pytest.fixture
def new(project, tmp_path):
    """A copy of the project to change, beside a copy called `old`."""
    shutil.copytree(project.checkout, tmp_path / "old")
    return shutil.copytree(project.checkout, tmp_path / "new")


def changes(project, patch):
    base = project.commit_tree("HEAD")
    tree = project.apply(base, patch)
    paths = [change.path for change in project.changes(base, tree)]
    return dict.fromkeys(paths) | dict(project.read_many(tree, paths))


def change_at_random(chance, files, only_adds):
    for _ in range(chance.randint(1, 3)):
        old, new = chance.choice(sorted(files)), chance.choice(NEW_NAMES)
        kind = "add" if only_adds else chance.choice(["edit", "edit", "edit", "add", "delete", "rename"])
        lines = files[old].splitlines(keepends=True)
        at = chance.randrange(len(lines))
        lines[at : at + chance.randint(0, 1)] = [chance.choice([b"caf\xe9\n", b"-- \n", b"++ b\n", b"\n", b"\f@@\n"])]
        if kind in ("delete", "rename") and len(files) > 2:
            del files[old]
        if kind != "delete":
            files[old if kind == "edit" else new] = b"".join(lines)[: chance.choice([None, None, -1])] + b"."


@pytest.mark.parametrize("seed", range(6))
def test_every_dialect_gives_the_same_tree(project, new, seed):
    chance = random.Random(seed)
    files = {path: text.encode() for path, text in FILES.items()}
    for _ in range(1 + seed % 3):
        before = dict(files)
        change_at_random(chance, files, only_adds=seed == 0)
        write_files(new, dict.fromkeys(before) | files)
        git(new, "add", "-A")
        run(new, f"git commit -m '{QUOTING}'")
    wanted = {
        path: files.get(path)
        for path in {*FILES, *files}
        if files.get(path) != ((path in FILES and TEXT.encode()) or None)
    }
    patches = [run(new, f"git {dialect} base") for dialect in GIT_DIALECTS]
    patches.append(run(new.parent, "TZ=America/Lima diff -ruN -x .git old new"))

    for patch in patches:
        assert changes(project, chance.choice(SAVED)(patch)) == wanted, patch

    for prefixes in ("old/v1/ --dst-prefix=new/v1/", "old- --dst-prefix=new-"):
        with suppress(SetupError):  # These can be read in two ways.
            assert changes(project, run(new, f"git diff --src-prefix={prefixes} base")) == wanted


@pytest.mark.parametrize(
    "command",
    [
        "git diff --no-prefix",
        "git diff --src-prefix=old/v1/ --dst-prefix=new/v1/",
        "cp ../old/src/calc.py src/calc.py.orig; diff -u src/calc.py.orig src/calc.py",
        "cp ../old/src/calc.py src/calc.py.orig; git diff --no-index src/calc.py.orig src/calc.py",
        "mv src/calc.py fixed.py; git checkout -q .; diff -u ./src/calc.py ./fixed.py",
        "diff -u ../old/src/calc.py src/calc.py",
        'diff -u "$PWD/../old/src/calc.py" "$PWD/src/calc.py"',
        "cd ..; git diff --no-index old/src new/src",
        "git commit -qam Change; git format-patch --stdout --no-stat -1",
        "git commit -qam Change; git format-patch --stdout --attach -1",
        "git commit -qam Change; git show",
    ],
)
def test_a_change_lands_in_the_file_that_it_names(project, new, command):
    write_files(new, {"src/calc.py": TEXT + "more\n"})

    assert changes(project, run(new, command)) == {"src/calc.py": f"{TEXT}more\n".encode()}


@pytest.mark.parametrize(
    "command",
    [
        "diff -ruN docs.orig docs",
        'diff -ruN "$PWD/docs.orig" "$PWD/docs"',
        "git diff --no-index docs.orig docs",
        "mv docs copy; mv docs.orig docs; diff -ruN docs copy",
        "cd docs; cp ../docs.orig/w* old; cd ..; diff -u docs/old docs/w*; diff -uN docs/calc.old docs/calc.py",
        "git commit -qam A; git format-patch --stdout -1; git add docs; git diff --cached",
    ],
)
def test_a_new_file_lands_in_the_folder_that_was_compared(project, new, command):
    shutil.copytree(new / "docs", new / "docs.orig")
    write_files(new, wanted := {"docs/with space.txt": f"{TEXT}more\n".encode(), "docs/calc.py": b"new\n"})

    assert changes(project, run(new, command)) == wanted


def test_one_prefix_on_both_sides_is_a_prefix(project, new):
    write_files(new, wanted := {"calc.py": f"{TEXT}more\n".encode(), "new.py": b"new\n"})

    assert changes(project, run(new, "git add .; git diff --cached --src-prefix=w/ --dst-prefix=w/")) == wanted


def test_modes_empty_files_and_binary_files_need_no_prefix(project, new):
    run(new, r"chmod +x docs/*; : >'b/an empty'; printf '\0\1' >a/picture; echo x >z; git add -Av")

    patch = run(new, "git diff --cached --binary --no-prefix")

    assert project.apply(project.commit_tree("HEAD"), patch) == run(new, "git write-tree").decode().strip()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("echo x >added; cd ..; diff -ru -x .git old new", "Only in new: added"),
        (r"printf '\0' >picture; cd ..; diff -ruN -x .git old new", "Binary files old/picture and new/picture differ"),
        (r"printf '\0' >picture; git add .; git diff --cached", "cannot apply binary patch to 'picture'"),
        ("echo x >added; cd ..; diff -ru -x .git old new | sed s/Only/Nur/", "Nur in new: added"),
        (r"git diff | tr '\n' '\r'", "CR alone"),
        ("cd ..; diff -u old new", "Common subdirectories"),
        ("diff -c ../old/calc.py calc.py", "cannot be applied"),
        ("git diff --color=always", "--no-color"),
        ("git diff | iconv -t UTF-16", "not UTF-8"),
        ("git diff; echo +forgotten", r"line 10 \(`\+forgotten`\) is past the end of its hunk"),
        ("git diff; echo '@@ ... @@'; echo +forgotten", "@@ ... @@"),
        ("echo x >z; git add z; git diff --cached | head -n 5", "should start a hunk"),
        ("cp -r src old; echo x >src/z; diff -ruN old src", "may mean `z` or `src/z`"),
        ("cp -r src old; echo x >>src/calc.py; git diff --no-index old src", "may mean `calc.py` or"),
        ("git diff | head -n 7", "does not fit its hunk"),
        ("git diff --no-prefix | sed s,calc.py,gone/calc.py,g", "gone/calc.py: does not exist"),
        ("diff -u src/calc.py calc.py", "may mean `calc.py` or `src/calc.py`"),
        ("echo x >b/new.py; diff -u /dev/null b/new.py", "may mean `b/new.py` or `new.py`"),
        (f"git commit -qam '{QUOTING}'; git format-patch --stdout --no-stat -1", "may be part of the message"),
        ("git commit -qam A; git format-patch --stdout -1 | sed 's/^ line 9/ other/' >x; cat x x", "commit 1 of 2"),
    ],
)
def test_a_patch_that_is_ambiguous_or_not_whole_is_refused(project, new, command, cause):
    write_files(new, {"calc.py": TEXT + "more\n"})
    patch = run(new, command)

    with pytest.raises(SetupError, match=cause):
        changes(project, patch)


def test_a_patch_for_crlf_files_keeps_their_line_ends(tmp_path, opened):
    folder = make_repository(tmp_path / "repo", {"a.txt": b"one\r\ntwo\r\n"})
    workspace = opened(folder)
    commit(folder, {"a.txt": b"one\r\n2\r\n"})
    patch = run(folder, "git format-patch --stdout -1")

    for saved in (patch, patch.replace(b"\n", b"\r\n"), patch.replace(b"\r", b"").replace(b"\n", b"\r\n")):
        assert workspace.read(workspace.apply(workspace.commit_tree("HEAD~"), saved), "a.txt") == b"one\r\n2\r\n"
