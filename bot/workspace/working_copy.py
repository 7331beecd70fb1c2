"""The model's own lasting copy of the project."""

import os
import stat
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from bot.core.sandbox_dirs import SandboxDirs
from bot.workspace import names
from bot.workspace.environment import Environment, folders_of
from bot.workspace.files import PathError, read_inside, remove, resolve, write_inside
from bot.workspace.patch import SUBMODULE, Tree
from bot.workspace.replica import Replica, check_out, drop_emptied_folders
from bot.workspace.scan import Signature, is_file_or_link, is_folder, scan, unlock
from bot.workspace.store import Store, filters, not_ignored, stage, write_tree

LARGEST_READ = 50_000_000
LARGEST_SNAPSHOT = 500_000_000  # Of changed and new files together.


class WorkingCopy:
    """The copy is made in the background, so that the first request to the model need not wait for it."""

    def __init__(
        self, store: Store, checkout: Path, tree: Tree, environment: Environment, replica: Future[Replica]
    ) -> None:
        self._store = store
        self._checkout = checkout
        self._start = tree
        self._environment = environment
        self._replica = replica
        self._written: set[str] = set()  # Meant, even if named like a report or a credential.
        self._restored: set[str] = set()  # Part of a tree already, even if ignored.
        self._latest: tuple[object, Tree] = (None, tree)  # The last snapshot, with all that it was made from.

    @property
    def dirs(self) -> SandboxDirs:
        return self._replica.result().dirs

    def relative(self, path: str) -> str:
        """The path from the top of the tree, with links followed."""
        return self._resolve(path, follow_last=True)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(self.dirs.tree / self.relative(path))  # noqa: PTH112 - It never raises.

    def listing(self, path: str) -> list[str]:
        """Names in order, those of folders ending in a slash."""
        try:
            with os.scandir(self.dirs.tree / self.relative(path)) as entries:
                found = [entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries]
        except OSError as error:
            raise PathError(f"{path} cannot be listed: {error.strerror}.") from error
        return sorted(name for name in found if name not in (".git/", "__pycache__/"))

    def read(self, path: str) -> bytes | None:
        relative = self.relative(path)
        return None if relative == "." else read_inside(self.dirs.tree, relative, LARGEST_READ)

    def write(self, path: str, content: bytes) -> None:
        relative = self._outside_submodules(self.relative(path))
        write_inside(self.dirs.tree, relative, content)
        self._written.add(relative)
        self._drop_bytecode(relative)

    def delete(self, path: str) -> None:
        """Delete a file, or a link rather than its target."""
        relative = self._outside_submodules(self._resolve(path, follow_last=False))
        try:
            (self.dirs.tree / relative).unlink()
        except OSError as error:
            raise PathError(f"{path} cannot be deleted: {error.strerror}.") from error
        self._drop_bytecode(relative)

    def snapshot(self) -> Tree:
        """The tracked files, and new ones that are not ignored, caches, reports or part of the environment."""
        if not self._replica.done():  # Nobody can have changed it yet.
            return self._start
        found = self._scan()
        if (state := (found, frozenset(self._restored))) != self._latest[0]:
            self._replica.result().await_next_tick()
            self._latest = state, self._tree_of({path: each for path, each in found.items() if not is_folder(each)})
        return self._latest[1]

    def restore(self, tree: Tree) -> None:
        """Make the snapshot equal to `tree`. What lies outside snapshots stays."""
        changes = [c for c in self._store.changes(self.snapshot(), tree) if SUBMODULE not in (c.old_mode, c.new_mode)]
        deleted = {change.path for change in changes if change.status == "deleted"}
        wanted = {change.path for change in changes} - deleted
        for path in deleted:
            self.delete(path)
        drop_emptied_folders(self.dirs.tree, deleted)
        with self._store.index(tree) as git:
            check_out(git.within(self.dirs.tree), wanted)
        for path in wanted:
            self._drop_bytecode(path)
        self._restored = (self._restored - deleted) | wanted

    @cached_property
    def _tracked(self) -> frozenset[str]:
        return frozenset(self._store.paths(self._start)) - self._store.unfetched(self._start)

    @cached_property
    def _tracked_folders(self) -> set[str]:
        return folders_of(self._tracked)

    @cached_property
    def _submodules(self) -> frozenset[str]:
        return frozenset(self._store.submodules(self._start))

    def _tree_of(self, files: dict[str, Signature]) -> Tree:
        replica = self._replica.result()
        touched = {path for path, signed in files.items() if signed != replica.as_made(path)}
        deleted = self._tracked.difference(files)
        if not touched and not deleted:
            return self._start
        changed = (touched & self._tracked) | (touched & self._restored)
        self._refuse_bulk([path for path in touched if path.endswith((".gitignore", ".gitattributes"))])
        with self._store.index(self._start) as index:
            git = index.within(self.dirs.tree)
            pointers = {path for path, name in filters(git, changed).items() if name == "lfs"} - self._restored
            new = not_ignored(git, (path for path in touched - changed if not self._environment.provides(path)))
            present = sorted([*(changed - pointers), *new])
            self._refuse_bulk(present)
            stage(git, present, deleted)
            return write_tree(git)

    def _resolve(self, path: str, *, follow_last: bool) -> str:
        return resolve(self.dirs.tree, self._checkout, path, follow_last=follow_last)

    def _outside_submodules(self, path: str) -> str:
        if inside := self._submodules & folders_of([path]):
            raise PathError(f"{path} belongs to the submodule {min(inside)}, which a patch here cannot change.")
        return path

    def _scan(self) -> dict[str, Signature]:
        root = self.dirs.tree
        meant = self._tracked | self._written | self._restored
        needed = self._tracked_folders | folders_of(self._written | self._restored)
        doubtful: set[str] = set()  # Folders that would be passed over, but for the files meant in them.

        def keep(path: str, status: os.stat_result) -> bool:
            if stat.S_ISREG(status.st_mode) and path in meant:
                return True
            parent, _, name = path.rpartition("/")
            folder = stat.S_ISDIR(status.st_mode)
            if not folder and not is_file_or_link(status.st_mode):
                remove(root / path)  # git would wait for ever on a pipe named .gitignore.
                return False
            if not folder:
                return path in meant or not (parent in doubtful or names.is_clutter(name, folder=False))
            if name.lower() == ".git" or path in self._submodules or len(path) > 1000:
                return False
            unlock(root / path, status)
            if parent in doubtful or names.is_clutter(name, folder=True) or names.is_installation(root / path):
                doubtful.add(path)
                return path in needed
            return True

        root.chmod(0o755)
        return scan(root, keep)

    def _refuse_bulk(self, paths: list[str]) -> None:
        """A sparse file costs its maker nothing, and would keep git busy for hours."""
        sizes = {}
        for path in paths:
            status = (self.dirs.tree / path).lstat()
            sizes[path] = status.st_size
            if stat.S_ISREG(status.st_mode) and not status.st_mode & stat.S_IRUSR:
                (self.dirs.tree / path).chmod(status.st_mode | stat.S_IRUSR)
        if sum(sizes.values()) > LARGEST_SNAPSHOT:
            largest = max(sizes, key=sizes.__getitem__)
            raise PathError(f"The changed files hold over {LARGEST_SNAPSHOT:,} bytes. Delete the largest, {largest}.")

    def _drop_bytecode(self, path: str) -> None:
        """Python would go on using it after an edit of the same size within the same second."""
        file = Path(path)
        if file.suffix == ".py":
            with suppress(PathError):
                remove(self.dirs.tree / self._resolve(str(file.parent / "__pycache__"), follow_last=False))
