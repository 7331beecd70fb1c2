"""Notices changed files without reading them, and keeps one folder equal to another."""

import os
import shutil
import stat
import struct
import sys
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bot.core.errors import MiracleError
from bot.workspace.files import remove

# A file's mode, inode, size and times, packed to save memory. It shows a change without reading the file:
# a program can restore the size and the modification time, but not the change time.
Signature = bytes
_LAYOUT = struct.Struct("HQqqq")
_LOW_BITS = 2**63 - 1
_FOLDER_TAIL = bytes(32)  # No inode, size or times.


def signature(status: os.stat_result) -> Signature:
    if stat.S_ISDIR(status.st_mode):  # Its entries have signatures of their own.
        return _LAYOUT.pack(status.st_mode | stat.S_IRWXU, 0, 0, 0, 0)
    modified = status.st_mtime_ns & _LOW_BITS
    return _LAYOUT.pack(status.st_mode, status.st_ino, status.st_size, modified, status.st_ctime_ns)


def signature_of(path: str) -> Signature | None:
    with suppress(OSError):
        return signature(os.lstat(path))
    return None


def is_rewritten(old: Signature, new: Signature | None) -> bool:
    """Compare only size and modification time: uv and pnpm alter the change time whenever they link to a file."""
    return new is None or _LAYOUT.unpack(old)[2:4] != _LAYOUT.unpack(new)[2:4]


def mode_of(recorded: Signature) -> int:
    return int(_LAYOUT.unpack(recorded)[0])


def size_of(recorded: Signature) -> int:
    return int(_LAYOUT.unpack(recorded)[2])


def is_folder(recorded: Signature) -> bool:
    return recorded.endswith(_FOLDER_TAIL)


def is_file_or_link(mode: int) -> bool:
    return stat.S_ISREG(mode) or stat.S_ISLNK(mode)


def scan(root: Path, keep: Callable[[str, os.stat_result], bool]) -> dict[str, Signature]:
    """List what `keep` accepts, each folder before its entries. Links and refused folders are not entered."""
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


def is_locked(mode: int) -> bool:
    """Whether this is a folder whose permissions a command has removed."""
    return stat.S_ISDIR(mode) and mode & stat.S_IRWXU != stat.S_IRWXU


@dataclass(frozen=True, eq=False)
class Layer:
    """Files to copy, with their signatures when they were listed. Each folder comes before its entries."""

    root: Path
    entries: Mapping[str, Signature]

    def has_file(self, path: str) -> bool:
        return path in self.entries and not is_folder(self.entries[path])


class Mirror:
    """A folder that is made equal to a layer again and again, by copying only what differs. Not thread-safe."""

    def __init__(self, root: Path, closing: threading.Event, ignored: str | None = None) -> None:
        self.root = root
        self._closing = closing
        self._ignored = ignored  # An entry that is left alone.
        self._source: Mapping[str, Signature] = {}
        self.copies: dict[str, Signature] = {}

    def match(self, layer: Layer, omit: Collection[str] = ()) -> list[str]:
        """Make the folder hold exactly the layer's entries. Return those that have changed at the source."""
        if self.root.is_symlink() or not self.root.is_dir():
            remove(self.root)
            self.root.mkdir()
        self.root.chmod(0o755)
        self.copies = self._remove_differences(layer.entries, omit)
        self._source = layer.entries
        changed = []
        for path, wanted in layer.entries.items():
            if path in self.copies or path in omit:
                continue
            if self._closing.is_set():
                raise MiracleError("The run was stopped.")
            source, target = f"{layer.root}/{path}", f"{self.root}/{path}"
            if _copy(source, target, wanted):
                self.copies[path] = signature(os.lstat(target))
            else:
                changed.append(path)
        return changed

    def _remove_differences(self, entries: Mapping[str, Signature], omit: Collection[str]) -> dict[str, Signature]:
        """Remove all that is not an untouched copy of one of `entries`, and list the rest."""

        def keep(path: str, status: os.stat_result) -> bool:
            untouched = self.copies.get(path) == signature(status)
            if untouched and self._source[path] == entries.get(path) and path not in omit:
                if not is_locked(status.st_mode):
                    return True
            elif path == self._ignored:
                return False
            remove(self.root / path)
            if os.path.lexists(self.root / path):
                raise MiracleError(f"{path}, which a command left behind, cannot be removed from {self.root}.")
            return False

        return scan(self.root, keep)


def _copy(source: str, target: str, wanted: Signature) -> bool:
    """Copy one entry, and return whether it still had the signature `wanted`. Strings are quicker than paths."""
    mode = mode_of(wanted)
    if stat.S_ISDIR(mode):
        os.mkdir(target)  # noqa: PTH102
        os.chmod(target, mode & 0o777)  # noqa: PTH101
        return True
    try:
        if stat.S_ISLNK(mode):
            os.symlink(os.readlink(source), target)  # noqa: PTH115, PTH211
            return signature_of(source) == wanted
        return _copy_file(source, target, mode & 0o777, size_of(wanted)) == wanted
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
        return False


def _copy_file(source: str, target: str, mode: int, size: int) -> Signature:
    """Copy a file with its times, which build tools need. A hard link would let the sandbox change the original."""
    with open(source, "rb", buffering=0) as reader, open(target, "xb", buffering=4096) as writer:  # noqa: PTH123
        shutil.copyfileobj(reader, writer, min(size + 1, 1 << 20))
        writer.flush()
        status = os.fstat(reader.fileno())
        os.fchmod(writer.fileno(), mode)
        os.utime(writer.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
    return signature(status)
