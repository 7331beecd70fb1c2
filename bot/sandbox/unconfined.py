"""`none`: commands run as the user, in the copy. They are given no secret, but nothing stops them from looking."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bot.core.sandbox_dirs import SandboxDirs
from bot.sandbox import processes
from bot.sandbox.base import Cut, Output, Request
from bot.sandbox.local import LocalSandbox, kill_group
from bot.sandbox.script import launcher

# Where a Python environment writes down absolute paths.
_RECORDS = ("bin/*", "lib/*/site-packages/*.pth", "lib/*/site-packages/*.egg-link", "lib/*/site-packages/*editable*.py")
_LARGEST_RECORD = 100_000


class Unconfined(LocalSandbox):
    kind = "none"

    def start(self) -> None:
        self._trees = {self.checkout}

    def inside(self, dirs: SandboxDirs) -> SandboxDirs:
        return dirs

    def _execute(self, request: Request, output: Output) -> int | Cut:
        dirs = request.dirs
        self._trees.add(dirs.tree)
        elsewhere = self._other_trees(dirs.tree)
        _relocate_environments(dirs, request.directory, elsewhere)
        variables = {
            name: value if name in request.env else os.fsdecode(_moved(os.fsencode(value), elsewhere, dirs.tree))
            for name, value in self._variables(request).items()
        }
        with tempfile.TemporaryDirectory(dir=self.scratch, prefix="", ignore_cleanup_errors=True) as temporary:
            process = subprocess.Popen(
                launcher(request.command, dirs.tree, request.directory, self._preparation()),
                cwd=dirs.tree,
                env={**variables, "TMPDIR": temporary},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
            return self._watch(process, request, output, lambda: _kill_all(process, f"TMPDIR={temporary}"))

    def _other_trees(self, tree: Path) -> re.Pattern[bytes]:
        paths = sorted(map(os.fsencode, self._trees | {tree}), key=len, reverse=True)
        return re.compile(rb"(?<![\w./-])(?:" + b"|".join(map(re.escape, paths)) + rb")(?![\w.-])")


def _kill_all(process: subprocess.Popen[bytes], mark: str) -> None:
    """A daemon leaves the process group, but seldom drops its variables."""
    family = processes.family(process.pid) if process.poll() is None else []
    kill_group(process)
    for pid in {*family, *processes.marked_with(mark)}:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)


def _relocate_environments(dirs: SandboxDirs, directory: str, elsewhere: re.Pattern[bytes]) -> None:
    """The copy is not at the checkout's path here. Left alone, its environment would test and change the original."""
    for file in _records(dirs, directory):
        content = file.read_bytes()
        if b"\0" not in content and (moved := _moved(content, elsewhere, dirs.tree)) != content:
            file.write_bytes(moved)


def _records(dirs: SandboxDirs, directory: str) -> Iterator[Path]:
    configurations = [found for top in {dirs.tree, dirs.tree / directory} for found in top.glob("*/pyvenv.cfg")]
    for environment in [dirs.home / ".local", *(found.parent for found in configurations)]:
        for file in (file for pattern in _RECORDS for file in environment.glob(pattern)):
            if file.resolve() == file and file.is_file() and file.stat().st_size < _LARGEST_RECORD:
                yield file


def _moved(text: bytes, elsewhere: re.Pattern[bytes], tree: Path) -> bytes:
    return elsewhere.sub(lambda _: os.fsencode(tree), text)
