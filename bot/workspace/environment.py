"""Reads the user's checkout: its edits become trees, and its untracked files become the tests' environment."""

import hashlib
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bot.core import toolchains
from bot.core.errors import MiracleError, SetupError
from bot.git import Git
from bot.workspace import names
from bot.workspace.checkout import Repository
from bot.workspace.mirror import (
    Layer,
    Signature,
    is_file_or_link,
    is_folder,
    is_rewritten,
    mode_of,
    scan,
    signature_of,
    size_of,
)
from bot.workspace.patch import SUBMODULE, Tree
from bot.workspace.store import Store, filters, index_file, stage, write_tree

MOST_LFS_BYTES = 1_000_000_000  # Above this, copies get LFS pointers instead of the downloaded files.


@dataclass(frozen=True, eq=False)
class Environment:
    """What the tests need besides the tracked files: installed packages, generated files and a home folder.

    `files` also lists the tracked files that match `tree`, because build tools compare their times.
    """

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
        """Stop if an installed package changed: the difference between two runs would be credited to the patch."""
        for path in paths:
            installed = any(map(names.holds_packages, folders_of([path]))) and not path.endswith(
                toolchains.BYTECODE_SUFFIX
            )
            now = signature_of(f"{self.files.root}/{path}")
            if installed and self.provides(path) and is_rewritten(self.files.entries[path], now):
                raise MiracleError(f"{path} changed during the run. Try again when nothing is being installed.")


def list_project_files(
    root: Path, tracked: Collection[str], *, credentials: bool, skip: Path | None = None
) -> dict[str, Signature]:
    """List what a copy should have. Caches and reports are left out, as are credentials unless asked for."""
    needed = folders_of(tracked)
    packages: set[str] = set()
    partial_folders: set[str] = set()  # Unwanted folders, of which only the tracked files are kept.
    skipped = os.path.relpath(skip, root) if skip else None

    def keep(path: str, status: os.stat_result) -> bool:
        parent, _, name = path.rpartition("/")
        folder = stat.S_ISDIR(status.st_mode)
        if name == ".git" or not (folder or is_file_or_link(status.st_mode)):
            return False
        if path in tracked and not folder:
            return True
        if parent in packages:
            unwanted = path.endswith(toolchains.CACHES_AMONG_PACKAGES)
        else:
            secret = not credentials and names.is_credential(name, folder=folder)
            unwanted = secret or parent in partial_folders or names.is_leftover(name, folder=folder) or path == skipped
        if folder and unwanted and path in needed:
            partial_folders.add(path)
            return True
        if folder and (parent in packages or names.holds_packages(path)):
            packages.add(path)
        return not unwanted

    return scan(root, keep)


def list_home_files(home: Path) -> dict[str, Signature]:
    return scan(home, lambda _, status: stat.S_ISDIR(status.st_mode) or is_file_or_link(status.st_mode))


def folders_of(paths: Iterable[str]) -> set[str]:
    """Return every folder above any of the paths."""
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
    """Hash the files' content. This is for files that each run makes again, whose times always differ."""
    digest = hashlib.sha256()
    for path in sorted(paths):
        mode = mode_of(layer.entries[path])
        if (
            stat.S_ISDIR(mode)
            or path.startswith(toolchains.VOLATILE_FOLDERS)
            or path.endswith(toolchains.BYTECODE_SUFFIX)
        ):
            continue
        digest.update(os.fsencode(f"{path}\0{mode}\0"))
        if stat.S_ISLNK(mode):
            digest.update(os.fsencode((layer.root / path).readlink()))
        elif mode & stat.S_IRUSR:
            with (layer.root / path).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


class UserWorktree:
    """Reads the user's checkout as it is on disk, with uncommitted edits and untracked files."""

    def __init__(self, root: Path, repository: Repository, store: Store, committed: Tree, scratch: Path) -> None:
        self._root = root
        self._repository = repository
        self._store = store
        self._scratch = scratch
        self._committed = committed
        self._new_files: set[str] = set()

    def tracked_tree(self) -> Tree:
        with self._staged(credentials=False) as git:
            return write_tree(git)

    def working_tree(self) -> Tree:
        """Return the tree with new files. Later environments leave those out, or the base would have them too."""
        with self._staged(credentials=True) as git:
            new = list(self._project_files(git.fields("ls-files", "-z", "--others", "--exclude-standard")))
            stage(git, new)
            self._new_files.update(new)
            return write_tree(git)

    def environment(self, origin: Tree, without: Collection[str]) -> Environment:
        with self._users_index() as git, ThreadPoolExecutor(1) as pool:
            rows = [row.partition("\t") for row in git.fields("ls-files", "-z", "--stage", "-v")]
            listed = {path for _, _, path in rows}
            filtering = pool.submit(filters, git, listed)
            submodules = [path for summary, _, path in rows if summary.startswith(SUBMODULE, 2)]
            known = listed.union(self._submodule_files(submodules))
            # Scanning first means that a file which changes before it is hashed no longer matches its signature.
            entries = list_project_files(self._root, known, credentials=False, skip=self._scratch)
        filtered, tree = filtering.result(), self.tracked_tree()
        tracked = frozenset(self._store.paths(tree))
        downloaded = {path for path, name in filtered.items() if name == "lfs" and path in entries}
        if sum(size_of(entries[path]) for path in downloaded) > MOST_LFS_BYTES:
            downloaded = set()
        # git does not compare these with the tree, and people keep decrypted or local secrets in them.
        unverified = {path for summary, _, path in rows if summary[0] not in "HM"}
        unverified |= (filtered.keys() | _credentials(listed)) - downloaded
        for path in unverified.union(self._new_files, set(without) - tracked):
            if path in entries and not is_folder(entries[path]):
                del entries[path]
        _drop_emptied(entries, self._new_files.union(without))
        fingerprint = fingerprint_by_status(entries, (entries.keys() - tracked) | downloaded)
        return Environment(fingerprint, tree, tracked, Layer(self._root, entries), Layer(self._root, {}), origin)

    @contextmanager
    def _users_index(self) -> Iterator[Git]:
        """Yield git with a copy of the user's index, whose sizes and times save git from reading every file."""
        with self._store.index() as git:
            for shared in self._repository.own.glob("sharedindex.*"):
                shutil.copyfile(shared, git.folder / shared.name)
            with suppress(FileNotFoundError):
                shutil.copy2(self._repository.own / "index", index_file(git))
            yield git.within(self._root)

    @contextmanager
    def _staged(self, *, credentials: bool) -> Iterator[Git]:
        """Yield git with every edit staged, except in files behind a filter, because the filter must not run.

        Without `credentials`, edits to files such as `.npmrc` are skipped too: workflows append tokens to them.
        """
        with self._users_index() as git:
            self._take_staged_files(git)
            fields = git.fields("diff-files", "-z", "--name-status", "--ignore-submodules=all")
            status = dict(zip(fields[1::2], fields[::2], strict=True))
            edited = [path for path, letter in status.items() if letter == "M"]
            kept = filters(git, edited).keys() | _credentials(() if credentials else edited)
            deleted = {path for path, letter in status.items() if letter == "D"}
            stage(git, status.keys() - deleted - kept, deleted)
            yield git

    def _take_staged_files(self, git: Git) -> None:
        options = ("--cached", "-z", "--no-renames", "--ignore-submodules=all", "--ita-invisible-in-index")
        summaries = git.fields("diff-index", *options, "--diff-filter=AMT", self._committed)[::2]
        if blobs := {summary.split()[3] for summary in summaries}:
            self._store.take(self._repository, blobs)

    def _project_files(self, paths: Iterable[str]) -> Iterator[str]:
        paths = [path for path in paths if not path.endswith("/")]  # Those are other repositories.
        unwanted = {folder for folder in folders_of(paths) if self._is_unwanted_folder(self._root / folder)}
        for path in paths:
            name = path.rpartition("/")[2]
            is_junk = names.is_unwanted(name, folder=False) or names.is_lock_file(name)
            linked_environment = (self._root / path).is_symlink() and names.is_installation(self._root / path)
            if not (is_junk or linked_environment or unwanted & folders_of([path])):
                yield path

    def _is_unwanted_folder(self, folder: Path) -> bool:
        return names.is_unwanted(folder.name, folder=True) or folder == self._scratch or names.is_installation(folder)

    def _submodule_files(self, submodules: Iterable[str]) -> Iterator[str]:
        """Yield the submodules' files. They count as tracked, so that a test's key is not taken for a credential."""
        for submodule in submodules:
            folder = self._root / submodule
            if os.path.lexists(folder / ".git"):
                with suppress(SetupError):
                    listed = Repository.at(folder).git.within(folder).fields("ls-files", "-z", "--stage")
                    paths = {f"{submodule}/{row.partition(chr(9))[2]}": row[:6] for row in listed}
                    yield from paths
                    yield from self._submodule_files(path for path, mode in paths.items() if mode == SUBMODULE)


def _credentials(paths: Iterable[str]) -> set[str]:
    return {path for path in paths if names.is_credential(path.rpartition("/")[2], folder=False)}


def _drop_emptied(entries: dict[str, Signature], removed: Collection[str]) -> None:
    """Drop the folders that are left empty, because Python could import one as a package."""
    if removed:
        in_use = folders_of(path for path, recorded in entries.items() if not is_folder(recorded))
        emptied = tuple(f"{folder}/" for folder in folders_of(removed) - in_use)
        for path in [path for path in entries if f"{path}/".startswith(emptied) and is_folder(entries[path])]:
            del entries[path]
