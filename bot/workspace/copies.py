"""Puts a tree and an environment on disk: as a copy, or for a large project as an overlay mount."""

import hashlib
import os
import shutil
import stat
import subprocess
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from bot.core.sandbox_dirs import SandboxDirs
from bot.git import Git, joined
from bot.workspace.environment import (
    Environment,
    fingerprint_by_content,
    folders_of,
    list_home_files,
    list_project_files,
)
from bot.workspace.files import remove, remove_empty_folder
from bot.workspace.mirror import Layer, Mirror, Signature, is_folder, mode_of, signature, wait_for_clock_tick
from bot.workspace.patch import Tree
from bot.workspace.store import Store, index_file

# Mounts an overlay in new namespaces, which needs no privileges. It lasts until the process's input closes.
# `volatile` saves a flush to disk at each unmount.
_MOUNT = 'mount -t overlay overlay -o "userxattr,volatile,$0,upperdir=upper,workdir=work" tree && echo && read -r _'


class ProjectCopy:
    """A reusable copy. It takes a file from the environment if that matches the tree, and else from the store."""

    def __init__(self, folder: Path, store: Store, closing: threading.Event) -> None:
        folder.mkdir()
        self.dirs = SandboxDirs(folder / "tree", folder / "home", folder / "exchange")
        self.environment: Environment | None = None
        self._folder = folder
        self._store = store
        self._files = Mirror(self.dirs.tree, closing, ignored=".git")
        self._history = Mirror(self.dirs.tree / ".git", closing)
        self._home = Mirror(self.dirs.home, closing)
        self._checked_out: dict[str, Signature] = {}

    def reset_to(self, tree: Tree, environment: Environment, history: Layer) -> None:
        wanted, deleted = self._differences(tree, environment)
        changed_at_source = self._files.match(environment.files, omit=_files_among(wanted | deleted, environment))
        environment.refuse_changed_packages(changed_at_source)
        wanted |= environment.tracked.intersection(changed_at_source)
        self._history.match(history)
        drop_emptied_folders(self.dirs.tree, deleted)
        self._check_out(tree, wanted, self.dirs.tree)
        self._checked_out = {path: signature((self.dirs.tree / path).lstat()) for path in wanted}
        self._reset_home_and_exchange(environment)

    @contextmanager
    def overlay(
        self, tree: Tree, environment: Environment, history: Layer, left_out: set[str]
    ) -> Iterator[SandboxDirs]:
        """Yield what `reset_to` would make, as an overlay on the environment's folder. Raises `NoOverlay`."""
        wanted, deleted = self._differences(tree, environment)
        folder = self._folder / "overlay"
        upper, mask = folder / "upper", folder / "mask"
        hidden = left_out | _files_among(wanted | deleted, environment)
        try:
            (upper / ".git").mkdir(parents=True)
            self._check_out(tree, wanted, upper)
            write_mask(mask, hidden)
            for layer, paths in ((upper, wanted), (mask, hidden)):
                _copy_folder_modes(environment.files, layer, folders_of(paths))
            self._reset_home_and_exchange(environment)
            with mounted(folder, [history.root.parent, mask, environment.files.root]) as (top, holder):
                drop_emptied_folders(top, deleted)
                yield replace(self.dirs, tree=top, holder=holder)
        finally:
            remove(folder)

    def capture_environment(self, tree: Tree, before: Environment) -> Environment:
        """Return the environment that `setup` has made here. After that, nothing may write to this copy."""
        dirs = self.dirs
        tracked = frozenset(self._store.paths(tree))
        entries = list_project_files(dirs.tree, tracked | before.files.entries.keys(), credentials=True)
        made = {path for path, recorded in entries.items() if recorded != self.initial_signature(path)}
        removed = sorted(before.files.entries.keys() - entries.keys() - before.tracked)
        for path in made & tracked:
            if is_folder(entries.pop(path)):
                entries = {other: recorded for other, recorded in entries.items() if not other.startswith(f"{path}/")}
        files, home = Layer(dirs.tree, entries), Layer(dirs.home, list_home_files(dirs.home))
        parts = (
            fingerprint_by_content(files, (made - tracked) & entries.keys()),
            fingerprint_by_content(home, home.entries),
        )
        fingerprint = hashlib.sha256(repr((before.fingerprint, parts, removed)).encode()).hexdigest()
        return Environment(fingerprint, tree, tracked, files, home, tree)

    def initial_signature(self, path: str) -> Signature | None:
        """Return the signature that a file had when `reset_to` returned."""
        return self._checked_out.get(path) or self._files.copies.get(path)

    def wait_for_clock_tick(self) -> None:
        wait_for_clock_tick(self._folder / "stamp")

    def _differences(self, tree: Tree, environment: Environment) -> tuple[set[str], set[str]]:
        """Return the files to take from the store, and the files to delete."""
        changes = self._store.changes(environment.tree, tree)
        deleted = {change.path for change in changes if change.status == "deleted"}
        missing = environment.tracked.difference(environment.files.entries)
        missing -= self._store.unfetched(tree) if missing else set()
        return {change.path for change in changes}.union(missing) - deleted, deleted

    def _check_out(self, tree: Tree, wanted: Collection[str], top: Path) -> None:
        with self._store.index(tree) as git:
            check_out(git.within(top), wanted)
            shutil.copyfile(index_file(git), top / ".git/index")

    def _reset_home_and_exchange(self, environment: Environment) -> None:
        self.environment = environment
        self._home.match(environment.home)
        remove(self.dirs.exchange)
        self.dirs.exchange.mkdir()
        self.wait_for_clock_tick()


def check_out(git: Git, wanted: Collection[str]) -> None:
    """Write files from git's index."""
    if wanted:
        git.run("checkout-index", "--force", "-z", "--stdin", stdin=joined(sorted(wanted)))


def drop_emptied_folders(top: Path, deleted: Collection[str]) -> None:
    """Remove the folders that are left empty, because Python could import one as a package."""
    for folder in sorted(folders_of(deleted), reverse=True):
        with suppress(OSError):
            remove_empty_folder(top, folder)


def _files_among(paths: Collection[str], environment: Environment) -> set[str]:
    entries = environment.files.entries
    return {path for path in paths if path in entries and not is_folder(entries[path])}


def _copy_folder_modes(source: Layer, top: Path, folders: Collection[str]) -> None:
    """Copy the folders' modes, because an overlay takes a folder's mode from the top layer that has it."""
    for folder in folders:
        if folder in source.entries and is_folder(source.entries[folder]):
            (top / folder).chmod(mode_of(source.entries[folder]) & 0o777)


class NoOverlay(Exception):
    """An overlay cannot be used here, so the files must be copied."""


@contextmanager
def watch_for_changes(layer: Layer) -> Iterator[set[str]]:
    """Yield the paths in the layer's folder that are not in the layer. At the end, raise `NoOverlay` after any change.

    A file's change time shows an edit. A folder's change time shows a file that was added and removed again.
    """
    root, left_out = f"{layer.root}/", set[str]()
    owner = os.getuid(), os.getgid(), layer.root.stat().st_dev

    def status_of(path: str) -> os.stat_result:
        status = os.lstat(root + path)
        if (status.st_uid, status.st_gid, status.st_dev) != owner:
            raise NoOverlay(f"./{path} is another user's, or on another file system")
        return status

    folders = {"": 0} | {f"{path}/": 0 for path, recorded in layer.entries.items() if is_folder(recorded)}
    with _as_no_overlay():
        for folder in folders:
            folders[folder] = status_of(folder).st_ctime_ns
            left_out.update(path for name in os.listdir(root + folder) if (path := folder + name) not in layer.entries)  # noqa: PTH208
    yield left_out
    with _as_no_overlay():
        touched = [path for path, recorded in layer.entries.items() if signature(status_of(path)) != recorded]
        touched += [folder for folder, changed in folders.items() if status_of(folder).st_ctime_ns != changed]
    if touched:
        raise NoOverlay(f"./{touched[0]} has changed")


def write_mask(folder: Path, paths: Iterable[str]) -> None:
    """Write a layer that hides these paths in the layers below it."""
    folder.mkdir()
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        with _as_no_overlay():
            os.mknod(folder / path, stat.S_IFCHR, 0)


@contextmanager
def mounted(folder: Path, layers: Sequence[Path]) -> Iterator[tuple[Path, int]]:
    """Mount `folder/upper` over the layers. Yield the path of the result, and the process that holds the mount."""
    for name in ("work", "tree"):
        (folder / name).mkdir()
    for number, layer in enumerate(layers):
        (folder / str(number)).symlink_to(layer)  # A comma or colon in a path would be read as part of the options.
    lower = "lowerdir=" + ":".join(map(str, range(len(layers))))
    with _as_no_overlay():
        os.setxattr(folder / "work", "user.miracle", b"")  # Without these, it would mount and then misbehave.
        holder = subprocess.Popen(
            ["unshare", "--map-root-user", "--mount", "/bin/sh", "-c", _MOUNT, lower],
            cwd=folder,
            env={"PATH": os.defpath},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    with holder:
        assert holder.stdout
        if (message := holder.stdout.readline()) != b"\n":
            raise NoOverlay(message.decode(errors="replace").strip())
        tree = Path(f"/proc/{holder.pid}/root{folder}/tree")
        if not os.access(tree, os.W_OK):
            raise NoOverlay(f"{tree} is out of reach")
        yield tree, holder.pid


@contextmanager
def _as_no_overlay() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NoOverlay(str(error)) from error
