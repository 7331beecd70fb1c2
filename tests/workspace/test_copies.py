"""Fresh trees and the pristine environment."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from bot.core.errors import MiracleError
from tests.support.folders import contents
from tests.support.projects import BUGGY, CALC, FIXED, commit, git, write_files

PACKAGES = ".venv/lib/python3.11/site-packages"
INSTALLED = {
    ".venv/pyvenv.cfg": "home = /usr/bin",
    f"{PACKAGES}/certifi/cacert.pem": "public",
    f"{PACKAGES}/__pycache__/six.pyc": "compiled",
    "node_modules/left/index.js": "original",
    "_version.py": "generated",
    ".env.example": "TOKEN=",
}


@pytest.fixture
def project(calc, opened):
    write_files(calc, INSTALLED)
    workspace = opened(calc)
    base = workspace.tracked_tree()
    return workspace, base, workspace.environment(base)


def test_a_copy_has_what_was_installed_but_no_credential_cache_or_report(calc, opened):
    commit(calc, {"tests/server.key": "tracked", ".docker/Dockerfile": "tracked"})
    write_files(calc, INSTALLED)
    expected = contents(calc)
    credentials = (
        ".env",
        "api/.env.local",
        ".npmrc",
        "id_rsa",
        "gha-creds-1.json",
        ".aws/config",
        ".docker/config.json",
    )
    leftovers = ("__pycache__/calc.pyc", ".pytest_cache/v", "junit.xml", "node_modules/.cache/x", ".venv/pip.conf")
    write_files(calc, dict.fromkeys((*credentials, *leftovers, "nested/.git/config"), "left out"))
    os.mkfifo(calc / "pipe")
    workspace = opened(calc)
    base = workspace.tracked_tree()

    with workspace.fresh(base, workspace.environment(base)) as dirs:
        assert contents(dirs.tree) == expected
        assert not os.path.lexists(dirs.tree / "pipe")
        assert not (dirs.tree / "nested/.git").exists()


def edit_in_disguise(file):
    status = file.stat()
    with file.open("r+b") as stream:
        stream.write(b"X")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def replace_with_link(folder, target):
    shutil.rmtree(folder)
    folder.symlink_to(target)


def nest_deeply(dirs):
    folder = os.open(dirs.tree, os.O_RDONLY)
    for _ in range(1200):
        os.mkdir("deep", dir_fd=folder)
        parent, folder = folder, os.open("deep", os.O_RDONLY, dir_fd=folder)
        os.close(parent)
    os.close(folder)


DAMAGE = {
    "tracked edit in disguise": lambda dirs, _: edit_in_disguise(dirs.tree / "calc.py"),
    "package edit in disguise": lambda dirs, _: edit_in_disguise(dirs.tree / "node_modules/left/index.js"),
    "new files": lambda dirs, _: write_files(dirs.tree, {f"{PACKAGES}/x.pth": "x", "__pycache__/calc.pyc": "x"}),
    "home and exchange": lambda dirs, _: [write_files(top, {"a/b": "x"}) for top in (dirs.home, dirs.exchange)],
    "deleted folder": lambda dirs, _: shutil.rmtree(dirs.tree / ".venv"),
    "locked folder": lambda dirs, _: (dirs.tree / "tests").chmod(0),
    "folder made a link": lambda dirs, outside: replace_with_link(dirs.tree / "tests", outside),
    ".git made a link": lambda dirs, outside: replace_with_link(dirs.tree / ".git", outside),
    "hook": lambda dirs, _: write_files(dirs.tree, {".git/hooks/pre-commit": "x", ".git/HEAD": "broken"}),
    "pipe": lambda dirs, _: os.mkfifo(dirs.tree / ".gitattributes"),
    "deep folders": lambda dirs, _: nest_deeply(dirs),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_reused_copy_keeps_nothing_of_the_run_before(calc, project, tmp_path, damage):
    workspace, base, environment = project
    write_files(outside := tmp_path / "outside", {"file": "untouched"})
    expected = contents(calc)
    with workspace.fresh(base, environment) as first:
        listing = sorted(first.tree.rglob("*"))
        DAMAGE[damage](first, outside)

    with workspace.fresh(base, environment) as dirs:
        assert dirs == first
        assert sorted(dirs.tree.rglob("*")) == listing
        assert contents(dirs.tree) == contents(calc) == expected
        assert contents(dirs.home) == contents(dirs.exchange) == {}
        assert git(dirs.tree, "status", "--short", "--untracked-files=no") == ""
    assert contents(outside) == {"file": b"untouched"}


def test_untouched_files_are_not_copied_again(project):
    workspace, base, environment = project
    times = []
    for tree in (base, workspace.compose(base, {"calc.py": FIXED.encode()})):
        with workspace.fresh(tree, environment) as dirs:
            times.append((dirs.tree / "node_modules/left/index.js").stat().st_ctime_ns)

    assert times[0] == times[1]


def test_only_patched_files_are_newer_than_what_was_built(calc, project):
    workspace, base, environment = project
    built = (calc / "_version.py").stat().st_mtime_ns

    with workspace.fresh(workspace.compose(base, {"calc.py": b""}), environment) as dirs:
        assert (dirs.tree / "pyproject.toml").stat().st_mtime_ns <= built < (dirs.tree / "calc.py").stat().st_mtime_ns


def test_trees_that_are_open_at_once_are_apart(project):
    workspace, base, environment = project

    def read_back(number):
        with workspace.fresh(workspace.compose(base, {"calc.py": b"%d" % number}), environment) as dirs:
            git(dirs.tree, "status")
            return int((dirs.tree / "calc.py").read_bytes())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read_back, range(8))) == list(range(8))


def test_an_edit_to_the_checkout_during_the_run_does_not_reach_the_tree(calc, project):
    workspace, base, environment = project
    settings = (calc / "pyproject.toml").read_text()
    write_files(calc, {"calc.py": FIXED, "pyproject.toml": None})

    with workspace.fresh(base, environment) as dirs:
        assert (dirs.tree / "calc.py").read_text() == BUGGY
        assert (dirs.tree / "pyproject.toml").read_text() == settings


def test_packages_that_change_during_the_run_stop_it_but_a_growing_log_does_not(calc, tmp_path, project):
    workspace, base, environment = project
    write_files(calc, {"_version.py": "newer"})
    (tmp_path / "linked").hardlink_to(calc / "node_modules/left/index.js")

    with workspace.fresh(base, environment) as dirs:
        assert contents(dirs.tree) == contents(calc)
    write_files(calc, {"node_modules/left/index.js": "upgraded!"})
    with pytest.raises(MiracleError, match="changed during the run"), workspace.fresh(base, environment):
        pass


def test_new_files_of_the_change_are_not_in_its_base(calc, opened):
    write_files(calc, {"feature/__init__.py": "new", "named.py": "new"})
    patched, working = opened(calc), opened(calc)
    working.working_tree()

    for workspace, without in ((working, ()), (patched, ("feature/__init__.py", "named.py"))):
        base = workspace.commit_tree("HEAD")
        with workspace.fresh(base, workspace.environment(base, without=without)) as dirs:
            assert set(contents(dirs.tree)) == set(CALC)
            assert not (dirs.tree / "feature").exists()


def test_a_lock_file_is_part_of_the_change_only_once_it_is_added(calc, opened):
    write_files(calc, {"package-lock.json": "{}", "uv.lock": "added"})
    git(calc, "add", "uv.lock")
    workspace = opened(calc)
    base = workspace.commit_tree("HEAD")

    assert workspace.compare(base, workspace.working_tree()).paths == ("uv.lock",)
    assert workspace.environment(base).provides("package-lock.json")


def install(dirs, version="1"):
    write_files(
        dirs.tree, {"built.so": version, ".env": "from the example", "calc.py": "by setup", "_version.py": None}
    )
    write_files(dirs.tree, {"__pycache__/calc.pyc": "stale"})
    write_files(dirs.home, {".local/tool": version, ".cache/log": os.urandom(8)})


def test_what_setup_makes_is_kept_but_not_its_edits_to_tracked_files(project):
    workspace, base, plain = project
    environment = workspace.set_up(base, workspace.environment(base), install)

    for _ in range(2):
        with workspace.fresh(base, environment) as dirs:
            files = contents(dirs.tree)
            assert set(files) == {*CALC, *INSTALLED, "built.so", ".env"} - {"_version.py"}
            assert (files["calc.py"], contents(dirs.home)[".local/tool"]) == (BUGGY.encode(), b"1")
            write_files(dirs.home, {".local/tool": "spoilt"})
        with workspace.fresh(base, plain) as dirs:
            assert (set(contents(dirs.tree)), contents(dirs.home)) == ({*CALC, *INSTALLED}, {})


def test_the_fingerprint_follows_the_environment_and_not_the_process(calc, opened):
    def fingerprint(setup=None):
        workspace = opened(calc)
        tree = workspace.tracked_tree()
        found = workspace.environment(tree)
        return (workspace.set_up(tree, found, setup) if setup else found).fingerprint

    write_files(calc, INSTALLED)
    first = fingerprint()
    write_files(calc, {"calc.py": FIXED, "__pycache__/calc.pyc": "x"})

    assert fingerprint() == first
    assert fingerprint(install) == fingerprint(install) != fingerprint(lambda dirs: install(dirs, "2"))
    edit_in_disguise(calc / "node_modules/left/index.js")
    assert fingerprint() != first


def test_the_throwaway_git_has_history_and_tags_but_nothing_private(calc, working_copy_of):
    git(calc, "tag", "--annotate", "--message=One", "v1.0")
    commit(calc, {"later.py": "x\n"})
    git(calc, "config", "http.extraheader", "AUTHORIZATION: basic made-up-token")
    write_files(calc, {".env": "TOKEN=made-up-token"})
    git(calc, "stash", "--include-untracked")
    _, _, working_copy = working_copy_of(calc)
    working_copy.write("calc.py", FIXED.encode())
    tree = working_copy.dirs.tree

    assert git(tree, "describe") == git(calc, "describe")
    assert git(tree, "log", "--patch") == git(calc, "log", "--patch")
    assert git(tree, "status", "--short") == "M calc.py"
    assert git(tree, "fsck", "--no-progress") == ""
    everything = ("cat-file", "--batch-all-objects", "--batch")
    assert "made-up-token" in git(calc, *everything)
    assert "made-up-token" not in git(tree, *everything) + git(tree, "config", "--list")


def test_a_stopped_workspace_copies_no_more_but_still_gives_patches(project):
    workspace, base, environment = project

    workspace.stop()

    with pytest.raises(MiracleError, match="stopped"), workspace.fresh(base, environment):
        pass
    assert workspace.compare(base, workspace.compose(base, {"calc.py": None})).paths == ("calc.py",)


def test_a_full_disk_is_named(project, monkeypatch):
    workspace, base, environment = project

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfileobj", full)
    with pytest.raises(MiracleError, match=r"is full.*TMPDIR"), workspace.fresh(base, environment):
        pass


def test_a_token_that_was_added_to_a_tracked_file_or_a_mirror_stays_out(calc, opened):
    commit(calc, {".npmrc": "save-exact=true\n", ".gitmodules": ""})
    expected = contents(calc)
    write_files(calc, dict.fromkeys((".npmrc", ".gitmodules", "mirror.git/config", ".env_old"), "made-up-secret"))
    workspace = opened(calc)
    base = workspace.tracked_tree()

    with workspace.fresh(base, workspace.environment(base)) as dirs:
        assert contents(dirs.tree) == expected
    assert base == workspace.commit_tree("HEAD")
    assert workspace.compare(base, workspace.working_tree()).paths == (".gitmodules", ".npmrc")
