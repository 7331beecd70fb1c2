"""The user's checkout as it stands, with its uncommitted edits and untracked files."""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from bot.core.errors import SetupError
from bot.git import Git
from bot.workspace import names
from bot.workspace.checkout import Repository
from bot.workspace.environment import Environment, fingerprint_by_status, folders_of, survey
from bot.workspace.mirror import Layer
from bot.workspace.patch import SUBMODULE, Tree
from bot.workspace.scan import Signature, is_folder, size_of
from bot.workspace.store import Store, filters, index_file, stage, write_tree

MOST_LFS_BYTES = 1_000_000_000  # Past this, copies get the pointers and not what the user has downloaded.


class StandingCheckout:
    def __init__(self, root: Path, repository: Repository, store: Store, committed: Tree, scratch: Path) -> None:
        self._root = root
        self._repository = repository
        self._store = store
        self._scratch = scratch
        self._committed = committed
        self._claimed: set[str] = set()

    def tracked_tree(self) -> Tree:
        with self._staged(credentials=False) as git:
            return write_tree(git)

    def working_tree(self) -> Tree:
        """The new files now belong to a tree, so later environments lack them: else the base would have them too."""
        with self._staged(credentials=True) as git:
            new = list(self._project_files(git.fields("ls-files", "-z", "--others", "--exclude-standard")))
            stage(git, new)
            self._claimed.update(new)
            return write_tree(git)

    def environment(self, origin: Tree, without: Collection[str]) -> Environment:
        with self._users_index() as git, ThreadPoolExecutor(1) as pool:
            rows = [row.partition("\t") for row in git.fields("ls-files", "-z", "--stage", "-v")]
            listed = {path for _, _, path in rows}
            filtering = pool.submit(filters, git, listed)
            submodules = [path for summary, _, path in rows if summary.startswith(SUBMODULE, 2)]
            known = listed.union(self._submodule_files(submodules))
            # Scanning first means that a file which changes before it is hashed no longer matches its signature.
            entries = survey(self._root, known, credentials=False, skip=self._scratch)
        filtered, tree = filtering.result(), self.tracked_tree()
        tracked = frozenset(self._store.paths(tree))
        downloaded = {path for path, name in filtered.items() if name == "lfs" and path in entries}
        if sum(size_of(entries[path]) for path in downloaded) > MOST_LFS_BYTES:
            downloaded = set()
        # These may differ from the tree unnoticed, and are where people keep decrypted or local secrets.
        unwatched = {path for summary, _, path in rows if summary[0] not in "HM"}
        unwatched |= (filtered.keys() | _credentials(listed)) - downloaded
        for path in unwatched.union(self._claimed, set(without) - tracked):
            if path in entries and not is_folder(entries[path]):
                del entries[path]
        _drop_emptied(entries, self._claimed.union(without))
        fingerprint = fingerprint_by_status(entries, (entries.keys() - tracked) | downloaded)
        return Environment(fingerprint, tree, tracked, Layer(self._root, entries), Layer(self._root, {}), origin)

    @contextmanager
    def _users_index(self) -> Iterator[Git]:
        """A copy, whose record of sizes and times spares git from reading every file."""
        with self._store.index() as git:
            for shared in self._repository.own.glob("sharedindex.*"):
                shutil.copyfile(shared, git.folder / shared.name)
            with suppress(FileNotFoundError):
                shutil.copy2(self._repository.own / "index", index_file(git))
            yield git.within(self._root)

    @contextmanager
    def _staged(self, *, credentials: bool) -> Iterator[Git]:
        """The user's index with every edit added. Files behind a filter stay as they are: it must not be run.

        Without `credentials`, so do files such as `.npmrc`, to which workflows append a token.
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
        unwanted = {folder for folder in folders_of(paths) if self._is_unwanted(self._root / folder)}
        for path in paths:
            name = path.rpartition("/")[2]
            clutter = names.is_clutter(name, folder=False) or names.is_lock_file(name)
            linked_environment = (self._root / path).is_symlink() and names.is_installation(self._root / path)
            if not (clutter or linked_environment or unwanted & folders_of([path])):
                yield path

    def _is_unwanted(self, folder: Path) -> bool:
        return names.is_clutter(folder.name, folder=True) or folder == self._scratch or names.is_installation(folder)

    def _submodule_files(self, submodules: Iterable[str]) -> Iterator[str]:
        """They count as tracked, so that a test's key or report is not mistaken for the user's."""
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
    """Python could import the empty folder that a removed package leaves."""
    if removed:
        in_use = folders_of(path for path, signed in entries.items() if not is_folder(signed))
        emptied = tuple(f"{folder}/" for folder in folders_of(removed) - in_use)
        for path in [path for path in entries if f"{path}/".startswith(emptied) and is_folder(entries[path])]:
            del entries[path]
