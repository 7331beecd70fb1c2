"""Temporary folders. Each is locked while in use, so that a later run can clear those that a killed one left."""

import fcntl
import os
import shutil
import stat
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bot.core.errors import MiracleError, WriteError
from bot.core.signals import uninterrupted

CLEAN_UP_SECONDS = 3  # A cancelled job has about seven seconds, and must still tell the user.
_LOCKED_NAMES = f"miracle-{'?' * 8}.tmp"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with ExitStack() as stack:
        _clear_abandoned(parent := _temporary_root())
        with uninterrupted():
            folder = lasting_folder()
            stack.callback(os.close, lock := os.open(folder, os.O_RDONLY))
            with suppress(OSError):  # The name comes after the lock. Without locks, no other run will clear it.
                fcntl.flock(lock, fcntl.LOCK_EX)
                folder = folder.rename(parent / f"{folder.name}.tmp")
            stack.callback(discard, folder, CLEAN_UP_SECONDS)
        yield folder


def lasting_folder() -> Path:
    """Make a folder for results. No run ever clears it."""
    parent = _temporary_root()
    try:
        return Path(tempfile.mkdtemp(prefix="miracle-", dir=parent))
    except OSError as error:
        raise WriteError(parent / "miracle-*", error) from error


def is_in_use(folder: Path) -> bool:
    """Whether a live run holds this scratch folder."""
    try:
        with _locked(folder):
            return False
    except OSError as error:
        return not isinstance(error, FileNotFoundError)


def is_full(folder: Path) -> bool:
    return shutil.disk_usage(folder).free < 100_000


def discard(folder: Path, wait_seconds: float | None = None) -> None:
    """Remove a folder, however large, deep or locked. After `wait_seconds`, the work goes on in the background."""
    with uninterrupted():
        remover = subprocess.Popen(
            ["/bin/sh", "-c", 'rm -rf "$0" || { chmod -R u+rwx "$0"; rm -rf "$0"; }', folder],
            env={"PATH": os.defpath},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        waiter = threading.Thread(target=remover.wait, name="discard", daemon=True)
        waiter.start()
        waiter.join(wait_seconds)


def _temporary_root() -> Path:
    try:
        return Path(tempfile.gettempdir()).resolve()
    except OSError as error:
        raise MiracleError(f"{error.strerror}. Point TMPDIR at a writable folder with free space.") from error


def _clear_abandoned(parent: Path) -> None:
    for folder in parent.glob(_LOCKED_NAMES):
        with suppress(OSError), _locked(folder) as status:
            if status.st_uid == os.geteuid() and stat.S_IMODE(status.st_mode) == 0o700:
                discard(folder, CLEAN_UP_SECONDS)


@contextmanager
def _locked(folder: Path) -> Iterator[os.stat_result]:
    lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        yield os.fstat(lock)
    finally:
        os.close(lock)
