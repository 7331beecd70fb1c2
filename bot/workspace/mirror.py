"""A folder that is made equal to another again and again, at the cost of what differs."""

import os
import shutil
import stat
import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from bot.core.errors import MiracleError
from bot.workspace.files import remove
from bot.workspace.scan import Signature, mode_of, scan, signature, signature_of, size_of


@dataclass(frozen=True, eq=False)
class Layer:
    """Files to be copied, as they were when they were chosen. Each folder comes before its entries."""

    root: Path
    entries: Mapping[str, Signature]


class Mirror:
    """Only one thread may use it at a time."""

    def __init__(self, root: Path, closing: threading.Event, spare: str | None = None) -> None:
        self.root = root
        self._closing = closing
        self._spare = spare  # An entry that somebody else looks after.
        self._source: Mapping[str, Signature] = {}
        self.copies: dict[str, Signature] = {}

    def match(self, layer: Layer, omit: Collection[str] = ()) -> list[str]:
        """Hold the layer's entries and nothing else. Returns those that have changed at the source meanwhile."""
        if self.root.is_symlink() or not self.root.is_dir():
            remove(self.root)
            self.root.mkdir()
        self.root.chmod(0o755)
        self.copies = self._clear_out(layer.entries, omit)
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

    def _clear_out(self, entries: Mapping[str, Signature], omit: Collection[str]) -> dict[str, Signature]:
        """Remove all that is not an untouched copy of one of `entries`, and list the rest."""
        copies, source = self.copies, self._source

        def keep(path: str, status: os.stat_result) -> bool:
            untouched = copies.get(path) == signature(status)
            if untouched and source[path] == entries.get(path) and path not in omit:
                if not stat.S_ISDIR(status.st_mode) or status.st_mode & stat.S_IRWXU == stat.S_IRWXU:
                    return True
            elif path == self._spare:
                return False
            remove(self.root / path)
            if os.path.lexists(self.root / path):
                raise MiracleError(f"{path}, which a command left behind, cannot be removed from {self.root}.")
            return False

        return scan(self.root, keep)


def _copy(source: str, target: str, wanted: Signature) -> bool:
    """Whether the copy is of what was wanted. Paths are strings because a Path costs as much as a small file's copy."""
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
    """Never a hard link: a write in the sandbox would reach the original. Times are kept for build tools."""
    with open(source, "rb", buffering=0) as reader, open(target, "xb", buffering=4096) as writer:  # noqa: PTH123
        shutil.copyfileobj(reader, writer, min(size + 1, 1 << 20))
        writer.flush()
        status = os.fstat(reader.fileno())
        os.fchmod(writer.fileno(), mode)
        os.utime(writer.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
    return signature(status)
