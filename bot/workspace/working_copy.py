"""The copy of the project that the model reads and edits throughout a run."""

import os
import stat
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from bot.core.sandbox_dirs import SandboxDirs
from bot.workspace import names
from bot.workspace.copies import ProjectCopy
from bot.workspace.encodings import Declarations, declarations_for
from bot.workspace.environment import Environment
from bot.workspace.files import PathError, drop_emptied_folders, folders_of, read_inside, remove, resolve, write_inside
from bot.workspace.mirror import Signature, is_file_or_link, is_folder, is_locked, scan
from bot.workspace.patch import SUBMODULE, Tree
from bot.workspace.store import Store, filters, ignored, stage, write_tree

LARGEST_READ = 50_000_000
LARGEST_SNAPSHOT = 500_000_000  # Of changed and new files together.


class WorkingCopy:
    """The copy is made in the background, so that the first request to the model need not wait for it."""

    def __init__(
        self, store: Store, checkout: Path, tree: Tree, environment: Environment, copy: Future[ProjectCopy]
    ) -> None:
        self._store = store
        self._checkout = checkout
        self._start = tree
        self._environment = environment
        self._copy = copy
        self._written: set[str] = set()  # In snapshots, even if named like a report or a credential.
        self._restored: set[str] = set()  # In snapshots, even if ignored.
        self._latest: tuple[object, Tree] = (None, tree)  # The last snapshot, with all that it was made from.

    @property
    def dirs(self) -> SandboxDirs:
        return self._copy.result().dirs

    def relative(self, path: str, *, follow_last: bool = True) -> str:
        """Return the path from the top of the tree, with links followed."""
        return resolve(self.dirs.tree, self._checkout, path, follow_last=follow_last)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(self.dirs.tree / self.relative(path))  # noqa: PTH112 - It never raises.

    def listing(self, path: str) -> list[str]:
        """Return the sorted names in a folder. Names of folders end in a slash."""
        try:
            with os.scandir(self.dirs.tree / self.relative(path)) as entries:
                found = [entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries]
        except OSError as error:
            raise PathError(f"{path} cannot be listed: {error.strerror}.") from error
        return sorted(name for name in found if name not in (".git/", "__pycache__/"))

    def read(self, path: str) -> bytes | None:
        relative = self.relative(path)
        return None if relative == "." else read_inside(self.dirs.tree, relative, LARGEST_READ)

    def declarations(self, relative: str) -> Declarations:
        """Return what the repository now says of a file's encoding."""
        read = partial(read_inside, self.dirs.tree, limit=LARGEST_READ)
        return declarations_for(relative, read, lambda name: self._store.attribute(self.snapshot(), relative, name))

    def write(self, path: str, content: bytes) -> None:
        relative = self._outside_submodules(self.relative(path))
        write_inside(self.dirs.tree, relative, content)
        self._written.add(relative)
        self._drop_bytecode(relative)

    def delete(self, path: str) -> None:
        """Delete a file, or a link rather than its target."""
        relative = self._outside_submodules(self.relative(path, follow_last=False))
        try:
            (self.dirs.tree / relative).unlink()
        except OSError as error:
            raise PathError(f"{path} cannot be deleted: {error.strerror}.") from error
        self._drop_bytecode(relative)

    def snapshot(self) -> Tree:
        """Return a tree of the tracked and new files. Ignored files, caches and the environment are left out."""
        if not self._copy.done():  # Nobody can have changed it yet.
            return self._start
        found = self._scan()
        if (state := (found, frozenset(self._restored))) != self._latest[0]:
            self._copy.result().wait_for_clock_tick()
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
        self._store.check_out(tree, wanted, self.dirs.tree)
        for path in wanted:
            self._drop_bytecode(path)
        self._restored = (self._restored - deleted) | wanted

    @cached_property
    def _tracked(self) -> frozenset[str]:
        return frozenset(self._store.paths(self._start)) - self._store.unfetched(self._start)

    @cached_property
    def _submodules(self) -> frozenset[str]:
        return frozenset(self._store.submodules(self._start))

    def _tree_of(self, files: dict[str, Signature]) -> Tree:
        copy = self._copy.result()
        touched = {path for path, recorded in files.items() if recorded != copy.initial_signature(path)}
        deleted = self._tracked.difference(files)
        if not touched and not deleted:
            return self._start
        changed = (touched & self._tracked) | (touched & self._restored)
        self._check_total_size([path for path in touched if path.endswith((".gitignore", ".gitattributes"))])
        with self._store.index(self._start) as index:
            git = index.within(self.dirs.tree)
            pointers = {path for path, name in filters(git, changed).items() if name == "lfs"} - self._restored
            new = {path for path in touched - changed if not self._environment.provides(path)}
            present = sorted((changed - pointers) | (new - ignored(git, new)))
            self._check_total_size(present)
            stage(git, present, deleted)
            return write_tree(git)

    def _outside_submodules(self, path: str) -> str:
        if inside := self._submodules & folders_of([path]):
            raise PathError(f"{path} belongs to the submodule {min(inside)}, which a patch here cannot change.")
        return path

    def _scan(self) -> dict[str, Signature]:
        root = self.dirs.tree
        wanted = self._tracked | self._written | self._restored
        needed = folders_of(wanted)
        partial_folders: set[str] = set()  # Unwanted folders, of which only the wanted files are kept.

        def keep(path: str, status: os.stat_result) -> bool:
            if stat.S_ISREG(status.st_mode) and path in wanted:
                return True
            parent, _, name = path.rpartition("/")
            folder = stat.S_ISDIR(status.st_mode)
            if not folder and not is_file_or_link(status.st_mode):
                remove(root / path)  # git would wait for ever on a pipe named .gitignore.
                return False
            if not folder:
                return path in wanted or not (parent in partial_folders or names.is_unwanted(name, folder=False))
            if name.lower() == ".git" or path in self._submodules or len(path) > 1000:
                return False
            if is_locked(status.st_mode):
                (root / path).chmod(status.st_mode | stat.S_IRWXU)
            if parent in partial_folders or names.is_unwanted(name, folder=True) or names.is_installation(root / path):
                partial_folders.add(path)
                return path in needed
            return True

        root.chmod(0o755)
        return scan(root, keep)

    def _check_total_size(self, paths: list[str]) -> None:
        """Refuse huge changes. A sparse file is free to make, and would keep git busy for hours."""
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
        """Remove cached bytecode. Python would reuse it after an edit of the same size within the same second."""
        file = Path(path)
        if file.suffix == ".py":
            with suppress(PathError):
                remove(self.dirs.tree / self.relative(str(file.parent / "__pycache__"), follow_last=False))
