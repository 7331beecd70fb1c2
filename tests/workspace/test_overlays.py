"""A large project's fresh trees, which are overlays on the checkout and must equal copies in all that matters."""

import os
import shutil
import stat
from contextlib import ExitStack
from pathlib import Path

import pytest

from bot.config.settings import SandboxSettings
from bot.sandbox import open_sandbox
from tests.support.command import Miracle
from tests.support.folders import contents
from tests.support.github_project import FIX_FILES, SHELL_CALC
from tests.support.programs import require
from tests.support.projects import BUGGY, FIXED, commit, git, make_repository, write_files

UNTRACKED = {
    "node_modules/left/index.js": "original",
    "node_modules/.cache/x": "left out",
    ".env": "made-up-secret",
    ".aws/config": "made-up-secret",
    "tests/__pycache__/test_calc.pyc": "left out",
}


@pytest.fixture
def project(calc, opened, monkeypatch):
    require("unshare")
    monkeypatch.setattr("bot.workspace.workspace.LEAST_FOR_OVERLAY", 0)
    commit(calc, {"old/deep/__init__.py": "x", "becomes_folder": "x", "becomes_file/inner": "x"})
    write_files(calc, UNTRACKED)
    (calc / "tests").chmod(0o750)
    git(calc, "config", "http.extraheader", "made-up-secret")
    workspace = opened(calc.rename(calc.with_name("with, and :")))
    base = workspace.tracked_tree()
    return workspace, base, workspace.environment(base)


@pytest.fixture
def sandbox_of(project):
    require("bwrap")
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(open_sandbox(SandboxSettings(**settings), project[0].checkout))


def always(_):
    return True


def everything(top):
    """Each name with its mode and content, those in .git too."""
    paths = (Path(folder, name) for folder, folders, files in os.walk(top) for name in folders + files)
    modes = {path: path.lstat().st_mode for path in paths}
    return {path.relative_to(top): (mode, stat.S_ISREG(mode) and path.read_bytes()) for path, mode in modes.items()}


def seen_in_overlay(dirs):
    assert dirs.holder
    return everything(dirs.tree), everything(dirs.home), everything(dirs.exchange)


def install(dirs):
    write_files(dirs.tree, {"built.so": "built", "calc.py": "by setup", "__pycache__/calc.pyc": "left out"})
    write_files(dirs.home, {".local/tool": "installed"})


@pytest.mark.parametrize("setup", [None, install])
@pytest.mark.parametrize(
    "files",
    [
        {},
        {"calc.py": b"new", "tests/test_new.py": b"new", "old/deep/__init__.py": None},
        {"becomes_folder": None, "becomes_folder/inner": b"new", "becomes_file/inner": None, "becomes_file": b"new"},
        {".aws/notes.md": b"in a folder that is left out"},
    ],
)
def test_an_overlay_holds_exactly_what_a_copy_does(project, files, setup):
    workspace, base, _ = project
    tree, environment = workspace.compose(base, files), workspace.environment(base)
    environment = workspace.set_up(base, environment, setup) if setup else environment

    seen = workspace.on_fresh(tree, environment, seen_in_overlay, always)

    with workspace.fresh(tree, environment) as dirs:
        assert seen == (everything(dirs.tree), everything(dirs.home), {})
    assert "made-up-secret" not in repr(seen)


def test_what_a_command_does_to_an_overlay_reaches_neither_the_checkout_nor_the_next_run(project, sandbox_of):
    workspace, base, environment = project
    sandbox, checkout = sandbox_of(mounts=[".aws"]), everything(workspace.checkout)
    command = """
        set -e; id -u; cat .aws/config; test ! -e .env
        echo spoilt > node_modules/left/index.js; echo spoilt >> calc.py; chmod 0 pyproject.toml; rm -r tests
        git commit --quiet --message=Spoilt calc.py; mkdir tests; touch ~/litter litter
    """

    def spoil(dirs):
        finished = sandbox.run(command, dirs, timeout=60)
        assert (finished.exit_code, finished.output) == (0, f"{os.getuid()}\nmade-up-secret")
        assert dirs.holder
        return (dirs.tree / "node_modules/left/index.js").read_text(), list((dirs.tree / "tests").iterdir())

    first = workspace.on_fresh(base, environment, seen_in_overlay, always)
    assert workspace.on_fresh(base, environment, spoil, sandbox.enters) == ("spoilt\n", [])

    assert workspace.on_fresh(base, environment, seen_in_overlay, always) == first
    assert everything(workspace.checkout) == checkout


def come_and_go(checkout):
    write_files(checkout, {"tests/conftest.py": "brief"})
    write_files(checkout, {"tests/conftest.py": None})


@pytest.mark.parametrize(
    "meddle",
    [
        lambda checkout: write_files(checkout, {"calc.py": FIXED}),
        lambda checkout: write_files(checkout, {".env.local": "made-up-secret"}),
        lambda checkout: shutil.rmtree(checkout / "old"),
        come_and_go,
    ],
)
def test_a_run_during_which_the_checkout_is_touched_is_made_again_on_a_copy(project, meddle):
    workspace, base, environment = project
    overlaid = []

    def look(dirs):
        overlaid.append(bool(dirs.holder))
        if dirs.holder:
            meddle(workspace.checkout)
        return contents(dirs.tree)

    files = workspace.on_fresh(base, environment, look, always)

    assert overlaid == [True, False]
    assert (files["calc.py"], files["old/deep/__init__.py"]) == (BUGGY.encode(), b"x")
    assert ".env.local" not in files


def test_a_checkout_that_was_edited_before_the_run_is_copied(project):
    workspace, base, environment = project
    write_files(workspace.checkout, {"calc.py": FIXED})

    assert workspace.on_fresh(base, environment, lambda dirs: (dirs.tree / "calc.py").read_text(), always) == BUGGY


def test_a_file_that_came_after_the_environment_was_chosen_is_hidden(project):
    workspace, base, environment = project
    first = workspace.on_fresh(base, environment, seen_in_overlay, always)
    write_files(workspace.checkout, {"tests/.env": "made-up-secret", "new/conftest.py": "x"})

    assert workspace.on_fresh(base, environment, seen_in_overlay, always) == first


def test_a_sandbox_that_cannot_enter_an_overlay_gets_a_copy(project, sandbox_of):
    workspace, base, environment = project
    sandbox = sandbox_of(kind="none")

    def run(dirs):
        return dirs.holder, sandbox.run("cat calc.py", dirs, timeout=60).output

    assert workspace.on_fresh(base, environment, run, sandbox.enters) == (None, BUGGY)


def test_a_machine_that_refuses_the_mount_gets_copies(project, monkeypatch, caplog):
    workspace, base, environment = project
    monkeypatch.setattr("bot.workspace.copies._MOUNT", "mount -t no-such-kind overlay tree && echo && read -r _")

    with caplog.at_level("INFO", logger="bot"):
        assert workspace.on_fresh(base, environment, lambda dirs: dirs.holder, always) is None
    assert "not on overlays: mount:" in caplog.text


@pytest.mark.slow
def test_a_large_project_is_proved_without_a_copy(tmp_path, model, monkeypatch, capsys):
    require("unshare")
    monkeypatch.setattr("bot.workspace.workspace.LEAST_FOR_OVERLAY", 0)
    monkeypatch.delattr("bot.workspace.copies.ProjectCopy.reset_to")
    checkout = make_repository(tmp_path / "shell", SHELL_CALC)
    write_files(checkout, FIX_FILES)
    before = everything(checkout)

    ran = Miracle(checkout, model, tmp_path, monkeypatch, capsys)("verify")

    assert ran.ending == ("verified", "proven", 0)
    assert everything(checkout) == before
