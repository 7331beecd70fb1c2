"""Puts a tree and an environment on disk: as a copy, or for a large project as an overlay mount."""

import hashlib
import os
import shutil
import stat
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bot.core import toolchains
from bot.core.sandbox_dirs import SandboxDirs
from bot.workspace.environment import Environment, list_project_files
from bot.workspace.files import drop_emptied_folders, folders_of, remove
from bot.workspace.mirror import Layer, Mirror, Signature, is_file_or_link, is_folder, mode_of, scan, signature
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
        replaced = set(filter(environment.files.has_file, wanted | deleted))
        changed_at_source = self._files.match(environment.files, omit=replaced)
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
        hidden = left_out.union(filter(environment.files.has_file, wanted | deleted))
        try:
            (upper / ".git").mkdir(parents=True)
            self._check_out(tree, wanted, upper)
            _write_mask(mask, hidden)
            for layer, paths in ((upper, wanted), (mask, hidden)):
                # An overlay takes a folder's mode from the top layer that has it.
                for path in folders_of(paths):
                    if is_folder(recorded := environment.files.entries.get(path, b"")):
                        (layer / path).chmod(mode_of(recorded) & 0o777)
            self._reset_home_and_exchange(environment)
            with mounted(folder, [history.root.parent, mask, environment.files.root]) as (top, holder):
                drop_emptied_folders(top, deleted)
                yield replace(self.dirs, tree=top, holder=holder)
        finally:
            remove(folder)

    def capture_environment(self, tree: Tree, before: Environment) -> Environment:
        """Return the environment that `setup` has made here. After that, nothing may write to this copy."""
        dirs = self.dirs
        remove(dirs.exchange)
        tracked = frozenset(self._store.paths(tree))
        entries = list_project_files(dirs.tree, tracked | before.files.entries.keys(), credentials=True)
        made = {path for path, recorded in entries.items() if recorded != self.initial_signature(path)}
        removed = sorted(before.files.entries.keys() - entries.keys() - before.tracked)
        for path in made & tracked:
            if is_folder(entries.pop(path)):
                entries = {other: recorded for other, recorded in entries.items() if not other.startswith(f"{path}/")}
        in_home = scan(dirs.home, lambda _, status: stat.S_ISDIR(status.st_mode) or is_file_or_link(status.st_mode))
        files, home = Layer(dirs.tree, entries), Layer(dirs.home, in_home)
        parts = _hash_content(files, (made - tracked) & entries.keys()), _hash_content(home, home.entries)
        fingerprint = hashlib.sha256(repr((before.fingerprint, parts, removed)).encode()).hexdigest()
        return Environment(fingerprint, tree, tracked, files, home, tree)

    def discard(self) -> None:
        remove(self._folder)

    def initial_signature(self, path: str) -> Signature | None:
        """Return the signature that a file had when `reset_to` returned."""
        return self._checked_out.get(path) or self._files.copies.get(path)

    def wait_for_clock_tick(self) -> None:
        """Wait until file times advance, so that any later write gives a change time that no signature has yet."""
        stamp = self._folder / "stamp"
        stamp.touch()
        start = stamp.stat().st_ctime_ns
        stamp.touch()
        while stamp.stat().st_ctime_ns == start:
            time.sleep(0.001)
            stamp.touch()

    def _differences(self, tree: Tree, environment: Environment) -> tuple[set[str], set[str]]:
        """Return the files to take from the store, and the files to delete."""
        changes = self._store.changes(environment.tree, tree)
        deleted = {change.path for change in changes if change.status == "deleted"}
        missing = environment.tracked.difference(environment.files.entries)
        missing -= self._store.unfetched(tree) if missing else set()
        return {change.path for change in changes}.union(missing) - deleted, deleted

    def _check_out(self, tree: Tree, wanted: set[str], top: Path) -> None:
        self._store.check_out(tree, wanted, top)
        with self._store.index(tree) as git:
            shutil.copyfile(index_file(git), top / ".git/index")

    def _reset_home_and_exchange(self, environment: Environment) -> None:
        self.environment = environment
        self._home.match(environment.home)
        remove(self.dirs.exchange)
        self.dirs.exchange.mkdir()
        self.wait_for_clock_tick()


def _hash_content(layer: Layer, paths: Iterable[str]) -> str:
    """Hash the files' content. This is for files that each run makes again, whose times always differ."""
    digest = hashlib.sha256()
    for path in sorted(paths):
        mode = mode_of(layer.entries[path])
        volatile = path.startswith(toolchains.VOLATILE_FOLDERS) or path.endswith(toolchains.BYTECODE_SUFFIX)
        if volatile or stat.S_ISDIR(mode):
            continue
        digest.update(os.fsencode(f"{path}\0{mode}\0"))
        if stat.S_ISLNK(mode):
            digest.update(os.fsencode((layer.root / path).readlink()))
        elif mode & stat.S_IRUSR:
            with (layer.root / path).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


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


def _write_mask(folder: Path, paths: Iterable[str]) -> None:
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
