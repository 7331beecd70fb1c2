"""A file is wholly old or wholly new."""

import errno
import os
import resource
import signal
from pathlib import Path

import pytest

from bot.core.atomic import Content, change_files, write_file
from bot.core.errors import WriteError
from bot.core.signals import handled


def listing(folder):
    def entry(path):
        return path.lstat().st_mode, path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()

    return {str(path.relative_to(folder)): entry(path) for path in folder.rglob("*")}


def test_a_write_keeps_the_mode_and_the_users_link(tmp_path):
    (real := tmp_path / "real").write_bytes(b"old")
    real.chmod(0o640)
    (tmp_path / "link").symlink_to("real")

    write_file(tmp_path / "link", b"new")

    assert listing(tmp_path) == {"real": (0o100640, b"new"), "link": (0o120777, Path("real"))}


def test_a_link_that_is_not_to_be_followed_is_replaced(tmp_path):
    (tmp_path / "real").write_bytes(b"old")
    (tmp_path / "link").symlink_to("real")

    write_file(tmp_path / "link", b"new", follow_link=False)

    assert [(tmp_path / name).read_bytes() for name in ("real", "link")] == [b"old", b"new"]


def test_a_write_past_the_size_limit_leaves_the_old_file_and_names_the_limit(tmp_path):
    (file := tmp_path / "file").write_bytes(b"old")
    before, limits = listing(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)

    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(WriteError, match=f"{file} cannot be written.*ulimit -f"):
            write_file(file, b"x" * 5000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert listing(tmp_path) == before


@pytest.fixture
def changes(tmp_path):
    (tmp_path / "folder").mkdir()
    for name in ("edited", "deleted", "file", "folder/inner"):
        (tmp_path / name).write_text(name)
    return {
        tmp_path / "edited": Content(b"new", executable=True),
        tmp_path / "deleted": None,
        tmp_path / "file": None,
        tmp_path / "file/deep/inner": Content(b"new"),
        tmp_path / "folder/inner": None,
        tmp_path / "folder": Content(b"new"),
        tmp_path / "link": Content(b"edited", is_link=True),
    }


@pytest.mark.parametrize("call", ["fsync", "symlink", "mkdir", "rename", "replace"])
def test_files_change_together_or_not_at_all(tmp_path, changes, monkeypatch, call):
    before, real, left = listing(tmp_path), getattr(os, call), [0]

    def failing(*arguments, **options):
        left[0] -= 1
        if left[0] == 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments, **options)

    monkeypatch.setattr(os, call, failing)
    for turn in range(1, 20):
        left[0] = turn
        try:
            change_files(changes)
            break
        except WriteError:
            assert listing(tmp_path) == before

    assert turn > 1
    assert {name: content for name, (_, content) in listing(tmp_path).items() if content} == {
        **dict.fromkeys(("edited", "file/deep/inner", "folder"), b"new"),
        "link": Path("edited"),
    }
    assert os.access(tmp_path / "edited", os.X_OK)


def test_a_folder_with_other_files_is_never_replaced(tmp_path, changes):
    (tmp_path / "folder/notes").write_text("mine")
    before = listing(tmp_path)

    with pytest.raises(WriteError, match="Is a directory"):
        change_files(changes)

    assert listing(tmp_path) == before


def test_a_signal_waits_for_the_last_file(tmp_path, changes, monkeypatch):
    real, seen = os.replace, []
    monkeypatch.setattr(os, "replace", lambda *paths: (signal.raise_signal(signal.SIGTERM), real(*paths)))

    with handled(lambda number, frame: seen.append(listing(tmp_path))):
        change_files(changes)

    assert seen == [listing(tmp_path)]
