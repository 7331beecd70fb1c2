"""Reads the user's checkout: its edits become trees, and its untracked files become the tests' environment."""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from bot.core import toolchains
from bot.core.errors import MiracleError, SetupError
from bot.git import Git
from bot.workspace import names
from bot.workspace.checkout import Repository
from bot.workspace.files import folders_of
from bot.workspace.mirror import Layer, Signature, is_file_or_link, is_folder, is_rewritten, scan, signature_of, size_of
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
        return self.files.has_file(path) and path not in self.tracked

    def refuse_changed_packages(self, paths: Iterable[str]) -> None:
        """Stop if an installed package changed: the difference between two runs would be credited to the patch."""
        for path in paths:
            installed = self.provides(path) and any(map(names.holds_packages, folders_of([path])))
            if not installed or path.endswith(toolchains.BYTECODE_SUFFIX):
                continue
            if is_rewritten(self.files.entries[path], signature_of(f"{self.files.root}/{path}")):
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


@dataclass
class UserWorktree:
    """Reads the user's checkout as it is on disk, with uncommitted edits and untracked files."""

    root: Path
    repository: Repository
    store: Store
    committed: Tree
    scratch: Path
    left_out: Callable[[], Iterable[Path]]
    _new_files: set[str] = field(default_factory=set)

    def tracked_tree(self) -> Tree:
        with self._staged(credentials=False) as git:
            return write_tree(git)

    def working_tree(self) -> Tree:
        """Return the tree with new files. Later environments leave those out, or the base would have them too."""
        with self._staged(credentials=True) as git:
            untracked = set(git.fields("ls-files", "-z", "--others", "--exclude-standard")) - self._left_out()
            new = sorted(self._project_files(untracked))
            stage(git, new)
            self._new_files.update(new)
            return write_tree(git)

    def environment(self, origin: Tree, without: Collection[str], fresh_clone: bool) -> Environment:
        with self._users_index() as git, ThreadPoolExecutor(1) as pool:
            rows = [row.partition("\t") for row in git.fields("ls-files", "-z", "--stage", "-v")]
            listed = {path for _, _, path in rows}
            filtering = pool.submit(filters, git, listed)
            submodules = [path for summary, _, path in rows if summary.startswith(SUBMODULE, 2)]
            known = listed.union(self._submodule_files(submodules))
            # Scanning first means that a file which changes before it is hashed no longer matches its signature.
            entries = list_project_files(self.root, known, credentials=False, skip=self.scratch)
        without = {*without, *self._left_out()}
        if fresh_clone:
            cloned = known | folders_of(known)
            entries = {path: recorded for path, recorded in entries.items() if path in cloned}
        filtered, tree = filtering.result(), self.tracked_tree()
        tracked = frozenset(self.store.paths(tree))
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
        digest = hashlib.sha256()
        for path in sorted((entries.keys() - tracked) | downloaded):
            if not is_folder(entries[path]):
                digest.update(os.fsencode(path) + b"\0" + entries[path])
        return Environment(digest.hexdigest(), tree, tracked, Layer(self.root, entries), Layer(self.root, {}), origin)

    def _left_out(self) -> set[str]:
        return {str(path.relative_to(self.root)) for path in self.left_out() if path.is_relative_to(self.root)}

    @contextmanager
    def _users_index(self) -> Iterator[Git]:
        """Yield git with a copy of the user's index, whose sizes and times save git from reading every file."""
        with self.store.index() as git:
            for shared in self.repository.own.glob("sharedindex.*"):
                shutil.copyfile(shared, git.folder / shared.name)
            with suppress(FileNotFoundError):
                shutil.copy2(self.repository.own / "index", index_file(git))
            yield git.within(self.root)

    @contextmanager
    def _staged(self, *, credentials: bool) -> Iterator[Git]:
        """Yield git with every edit staged, except in files behind a filter, because the filter must not run.

        Without `credentials`, edits to files such as `.npmrc` are skipped too: workflows append tokens to them.
        """
        with self._users_index() as git:
            options = ("--cached", "-z", "--no-renames", "--ignore-submodules=all", "--ita-invisible-in-index")
            summaries = git.fields("diff-index", *options, "--diff-filter=AMT", self.committed)[::2]
            if staged_blobs := {summary.split()[3] for summary in summaries}:
                self.store.take(self.repository, staged_blobs)
            fields = git.fields("diff-files", "-z", "--name-status", "--ignore-submodules=all")
            status = dict(zip(fields[1::2], fields[::2], strict=True))
            edited = [path for path, letter in status.items() if letter == "M"]
            kept = filters(git, edited).keys() | _credentials(() if credentials else edited)
            deleted = {path for path, letter in status.items() if letter == "D"}
            stage(git, status.keys() - deleted - kept, deleted)
            yield git

    def _project_files(self, paths: Iterable[str]) -> Iterator[str]:
        paths = [path for path in paths if not path.endswith("/")]  # Those are other repositories.
        unwanted = {folder for folder in folders_of(paths) if self._is_unwanted_folder(self.root / folder)}
        for path in paths:
            name = path.rpartition("/")[2]
            is_junk = names.is_unwanted(name, folder=False) or names.is_lock_file(name)
            linked_environment = (self.root / path).is_symlink() and names.is_installation(self.root / path)
            if not (is_junk or linked_environment or unwanted & folders_of([path])):
                yield path

    def _is_unwanted_folder(self, folder: Path) -> bool:
        return names.is_unwanted(folder.name, folder=True) or folder == self.scratch or names.is_installation(folder)

    def _submodule_files(self, submodules: Iterable[str]) -> Iterator[str]:
        """Yield the submodules' files. They count as tracked, so that a test's key is not taken for a credential."""
        for submodule in submodules:
            folder = self.root / submodule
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
