"""Carries bytecode into fresh trees, which would each compile it again.

It comes from the checkout and from runs of the base, so a patch cannot use it to change what another tree runs.
"""

import os
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from bot.core.toolchains import BYTECODE_FOLDER, BYTECODE_SOURCE, BYTECODE_SUFFIX
from bot.workspace.environment import Environment
from bot.workspace.files import PathError, read_inside, write_inside

_MOST_BYTES = 200_000_000


class Bytecode:
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self._files: dict[str, bytes] = {}
        self._room = _MOST_BYTES
        self._lock = threading.Lock()

    def keep(self, tree: Path, without: Collection[str] = ()) -> None:
        """Take what is in this folder, if it is newer than its source. `without` are source files to leave out."""
        unwanted = set(map(_module, without))
        for folder, folders, names in () if tree.is_symlink() else os.walk(tree):
            folders[:] = [name for name in folders if name not in (".git", "node_modules")]
            for name in names if folder.endswith(f"/{BYTECODE_FOLDER}") else ():
                path = f"{folder}/{name}".removeprefix(f"{tree}/")
                is_known = path in self._files or self.environment.files.has_file(path)
                if not is_known and name.endswith(BYTECODE_SUFFIX) and _module(path) not in unwanted:
                    with self._lock, suppress(PathError, OSError):
                        if _is_newer_than_source(tree, path) and (content := read_inside(tree, path, self._room)):
                            self._files[path] = content
                            self._room -= len(content)

    def add_to(self, tree: Path, changed: Collection[str]) -> None:
        """A `changed` file gets none: its size and time could happen to match those that the bytecode records."""
        stale = {_module(path) for path in changed}
        with self._lock:
            files = list(self._files.items())
        for path, content in files:
            if _module(path) not in stale and (tree / path).parent.parent.is_dir():
                with suppress(PathError):
                    write_inside(tree, path, content)


def _is_newer_than_source(tree: Path, path: str) -> bool:
    """By the source's change time, which no program can set back."""
    folder, name = _module(path)
    return os.lstat(f"{tree}{folder}/{name}{BYTECODE_SOURCE}").st_ctime_ns < os.lstat(tree / path).st_mtime_ns


def _module(path: str) -> tuple[str, str]:
    """The folder and the name that a source file shares with its bytecode."""
    folder, _, name = f"/{path}".rpartition("/")
    return folder.removesuffix(f"/{BYTECODE_FOLDER}"), name.partition(".")[0]
