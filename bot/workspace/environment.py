"""The pristine environment: what the tests need besides the tracked files."""

import hashlib
import os
import stat
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from bot.core.errors import MiracleError
from bot.workspace import names
from bot.workspace.mirror import Layer
from bot.workspace.patch import Tree
from bot.workspace.scan import Signature, is_file_or_link, is_folder, is_rewritten, mode_of, scan, signature_of

# Downloads, logs and bytecode differ after each `setup`, though what was installed is the same.
_VOLATILE = (".cache/", ".npm/", ".config/go/telemetry/")


@dataclass(frozen=True, eq=False)
class Environment:
    """`files` has tracked files too, where they are known to be those of `tree`: their times tell what is built."""

    fingerprint: str
    tree: Tree
    tracked: frozenset[str]
    files: Layer
    home: Layer
    origin: Tree  # The tree that it was asked for, which decides the history that the sandbox sees.

    def provides(self, path: str) -> bool:
        """Whether this untracked file is there in every copy."""
        return path in self.files.entries and path not in self.tracked and not is_folder(self.files.entries[path])

    def refuse_changed_packages(self, paths: Iterable[str]) -> None:
        """Two runs with different packages could differ for that reason, and the patch would get the credit."""
        for path in paths:
            installed = any(map(names.holds_packages, folders_of([path]))) and not path.endswith(".pyc")
            now = signature_of(f"{self.files.root}/{path}")
            if installed and self.provides(path) and is_rewritten(self.files.entries[path], now):
                raise MiracleError(f"{path} changed during the run. Try again when nothing is being installed.")


def survey(
    root: Path, tracked: Collection[str], *, credentials: bool, skip: Path | None = None
) -> dict[str, Signature]:
    """All under `root` that a copy should have."""
    needed = folders_of(tracked)
    packages: set[str] = set()
    doubtful: set[str] = set()  # Folders that would be left out, but for the tracked files in them.
    skipped = os.path.relpath(skip, root) if skip else None

    def keep(path: str, status: os.stat_result) -> bool:
        parent, _, name = path.rpartition("/")
        folder = stat.S_ISDIR(status.st_mode)
        if name == ".git" or not (folder or is_file_or_link(status.st_mode)):
            return False
        if path in tracked and not folder:
            return True
        if parent in packages:
            unwanted = parent.endswith("node_modules") and name in (".cache", ".vite", ".vite-temp")
        else:
            secret = not credentials and names.is_credential(name, folder=folder)
            unwanted = secret or parent in doubtful or names.is_leftover(name, folder=folder) or path == skipped
        if folder and unwanted and path in needed:
            doubtful.add(path)
            return True
        if folder and (parent in packages or names.holds_packages(path)):
            packages.add(path)
        return not unwanted

    return scan(root, keep)


def survey_home(home: Path) -> dict[str, Signature]:
    return scan(home, lambda _, status: stat.S_ISDIR(status.st_mode) or is_file_or_link(status.st_mode))


def folders_of(paths: Iterable[str]) -> set[str]:
    """Every folder above any of the paths."""
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return folders


def fingerprint_by_status(entries: Mapping[str, Signature], paths: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for path in sorted(paths):
        if not is_folder(entries[path]):
            digest.update(os.fsencode(path) + b"\0" + entries[path])
    return digest.hexdigest()


def fingerprint_by_content(layer: Layer, paths: Iterable[str]) -> str:
    """For files that are made anew in each process, whose times therefore say nothing."""
    digest = hashlib.sha256()
    for path in sorted(paths):
        mode = mode_of(layer.entries[path])
        if stat.S_ISDIR(mode) or path.startswith(_VOLATILE) or path.endswith(".pyc"):
            continue
        digest.update(os.fsencode(f"{path}\0{mode}\0"))
        if stat.S_ISLNK(mode):
            digest.update(os.fsencode((layer.root / path).readlink()))
        elif mode & stat.S_IRUSR:
            with (layer.root / path).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
