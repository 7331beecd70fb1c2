"""Makes a write of the `miracle` in this process go wrong."""

import errno
import io
import os
import signal
import tempfile
import threading
from pathlib import Path


class Writes:
    """Counts the files that are opened for writing below `folder`. At the chosen one, a fault begins.

    With no signal, the disk is full from then on: each top folder counts as a disk. As on a real one, opening a file
    works, and empties it. Temporary files and the lines of the log are not counted.
    """

    def __init__(self, monkeypatch, folder):
        self._folder, self._lock = folder, threading.Lock()
        self.arm(0)
        real_open, real_os_open = io.open, os.open

        def open_(file, mode="r", *arguments, **options):
            opened = real_open(file, mode, *arguments, **options)
            if "w" in mode and not isinstance(file, int):
                self._opened(file, opened.close)
            return opened

        def os_open(path, flags, *arguments, dir_fd=None, **options):
            descriptor = real_os_open(path, flags, *arguments, dir_fd=dir_fd, **options)
            if flags & os.O_CREAT:
                self._opened(Path(f"/proc/self/fd/{descriptor}").readlink(), lambda: os.close(descriptor))
            return descriptor

        monkeypatch.setattr(io, "open", open_)
        monkeypatch.setattr(os, "open", os_open)

    def arm(self, turn, signal_number=None):
        self._turn, self._signal, self.count, self.disk = turn, signal_number, 0, None

    def _opened(self, file, close):
        path = Path(os.fsdecode(file))
        if not path.is_relative_to(self._folder) or path.is_relative_to(tempfile.gettempdir()):
            return
        disk = self._folder / path.relative_to(self._folder).parts[0]
        with self._lock:
            self.count += 1
            begins = self.count == self._turn
        if begins:
            self.disk = disk
        if begins and self._signal:
            signal.pthread_kill(threading.main_thread().ident, self._signal)
        elif disk == self.disk and not self._signal:
            close()
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
