"""Telling whether files have changed without reading them."""

import os
import stat
import struct
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

# A program can put a file's size and modification time back, but not its change time.
# Packed, because there is one for each file of each copy.
Signature = bytes
_LAYOUT = struct.Struct("HQqqq")
_LOW_BITS = 2**63 - 1
_FOLDER_TAIL = bytes(32)  # No inode, size or times.


def signature(status: os.stat_result) -> Signature:
    if stat.S_ISDIR(status.st_mode):  # Its entries speak for themselves.
        return _LAYOUT.pack(status.st_mode | stat.S_IRWXU, 0, 0, 0, 0)
    modified = status.st_mtime_ns & _LOW_BITS
    return _LAYOUT.pack(status.st_mode, status.st_ino, status.st_size, modified, status.st_ctime_ns)


def signature_of(path: str) -> Signature | None:
    try:
        return signature(os.lstat(path))
    except OSError:
        return None


def is_rewritten(old: Signature, new: Signature | None) -> bool:
    """Less strict than inequality: uv and pnpm alter a file's change time whenever they link to it again."""
    return new is None or _LAYOUT.unpack(old)[2:4] != _LAYOUT.unpack(new)[2:4]


def mode_of(signed: Signature) -> int:
    return int(_LAYOUT.unpack(signed)[0])


def size_of(signed: Signature) -> int:
    return int(_LAYOUT.unpack(signed)[2])


def is_folder(signed: Signature) -> bool:
    return signed.endswith(_FOLDER_TAIL)


def is_file_or_link(mode: int) -> bool:
    return stat.S_ISREG(mode) or stat.S_ISLNK(mode)


def scan(root: Path, keep: Callable[[str, os.stat_result], bool]) -> dict[str, Signature]:
    """What `keep` accepts under `root`, each folder before its entries. No link or refused folder is entered."""
    found = {}
    pending = [""]
    while pending:
        prefix = pending.pop()
        for name, status in _entries(f"{root}/{prefix}"):
            path = sys.intern(prefix + name)
            if keep(path, status):
                found[path] = signature(status)
                if stat.S_ISDIR(status.st_mode):
                    pending.append(f"{path}/")
    return found


def _entries(folder: str) -> list[tuple[str, os.stat_result]]:
    entries = []
    with suppress(OSError):  # Another user's folder, or one that has just gone.
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in os.listdir(descriptor):  # noqa: PTH208
                try:  # noqa: SIM105 - `suppress` would double the time of a scan.
                    entries.append((name, os.lstat(name, dir_fd=descriptor)))
                except FileNotFoundError:
                    pass
        finally:
            os.close(descriptor)
    return entries


def unlock(folder: Path, status: os.stat_result) -> None:
    """Take back a folder of ours that sandboxed code has closed."""
    if stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
        folder.chmod(status.st_mode | stat.S_IRWXU)


def await_next_tick(stamp: Path) -> None:
    """File times advance in steps. After this, any write gives a change time that no signature has yet."""
    stamp.touch()
    start = stamp.stat().st_ctime_ns
    stamp.touch()
    while stamp.stat().st_ctime_ns == start:
        time.sleep(0.001)
        stamp.touch()
