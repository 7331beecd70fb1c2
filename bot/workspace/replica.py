"""One copy of the project on disk, which can be turned into any tree with any environment."""

import hashlib
import shutil
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from bot.core.sandbox_dirs import SandboxDirs
from bot.git import Git, joined
from bot.workspace.environment import Environment, fingerprint_by_content, folders_of, survey, survey_home
from bot.workspace.files import remove, remove_empty_folder
from bot.workspace.mirror import Layer, Mirror
from bot.workspace.overlay import mounted, write_mask
from bot.workspace.patch import Tree
from bot.workspace.scan import Signature, await_next_tick, is_folder, mode_of, signature
from bot.workspace.store import Store, index_file


class Replica:
    """Files come from the environment where it has them as the tree does, and else from the store."""

    def __init__(self, folder: Path, store: Store, closing: threading.Event) -> None:
        folder.mkdir()
        self.dirs = SandboxDirs(folder / "tree", folder / "home", folder / "exchange")
        self.environment: Environment | None = None
        self._folder = folder
        self._store = store
        self._files = Mirror(self.dirs.tree, closing, spare=".git")
        self._history = Mirror(self.dirs.tree / ".git", closing)
        self._home = Mirror(self.dirs.home, closing)
        self._checked_out: dict[str, Signature] = {}

    def become(self, tree: Tree, environment: Environment, history: Layer) -> None:
        wanted, deleted = self._differences(tree, environment)
        overtaken = self._files.match(environment.files, omit=_files_among(wanted | deleted, environment))
        environment.refuse_changed_packages(overtaken)
        wanted |= environment.tracked.intersection(overtaken)
        self._history.match(history)
        drop_emptied_folders(self.dirs.tree, deleted)
        self._check_out(tree, wanted, self.dirs.tree)
        self._checked_out = {path: signature((self.dirs.tree / path).lstat()) for path in wanted}
        self._furnish(environment)

    @contextmanager
    def overlaid(
        self, tree: Tree, environment: Environment, history: Layer, left_out: set[str]
    ) -> Iterator[SandboxDirs]:
        """The tree that `become` would make, laid over the environment's own folder. Raises `NoOverlay`."""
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
            self._furnish(environment)
            with mounted(folder, [history.root.parent, mask, environment.files.root]) as (top, holder):
                drop_emptied_folders(top, deleted)
                yield replace(self.dirs, tree=top, holder=holder)
        finally:
            remove(folder)

    def freeze(self, tree: Tree, before: Environment) -> Environment:
        """The environment that `setup` has made here. This copy must then never be written to again."""
        dirs = self.dirs
        tracked = frozenset(self._store.paths(tree))
        entries = survey(dirs.tree, tracked | before.files.entries.keys(), credentials=True)
        made = {path for path, signed in entries.items() if signed != self.as_made(path)}
        removed = sorted(before.files.entries.keys() - entries.keys() - before.tracked)
        for path in made & tracked:
            if is_folder(entries.pop(path)):
                entries = {other: signed for other, signed in entries.items() if not other.startswith(f"{path}/")}
        files, home = Layer(dirs.tree, entries), Layer(dirs.home, survey_home(dirs.home))
        parts = (
            fingerprint_by_content(files, (made - tracked) & entries.keys()),
            fingerprint_by_content(home, home.entries),
        )
        fingerprint = hashlib.sha256(repr((before.fingerprint, parts, removed)).encode()).hexdigest()
        return Environment(fingerprint, tree, tracked, files, home, tree)

    def as_made(self, path: str) -> Signature | None:
        """The signature that a file had when `become` returned."""
        return self._checked_out.get(path) or self._files.copies.get(path)

    def await_next_tick(self) -> None:
        await_next_tick(self._folder / "stamp")

    def _differences(self, tree: Tree, environment: Environment) -> tuple[set[str], set[str]]:
        """The files to take from the store, and those to do without."""
        changes = self._store.changes(environment.tree, tree)
        deleted = {change.path for change in changes if change.status == "deleted"}
        lacking = environment.tracked.difference(environment.files.entries)
        lacking -= self._store.unfetched(tree) if lacking else set()
        return {change.path for change in changes}.union(lacking) - deleted, deleted

    def _check_out(self, tree: Tree, wanted: Collection[str], top: Path) -> None:
        with self._store.index(tree) as git:
            check_out(git.within(top), wanted)
            shutil.copyfile(index_file(git), top / ".git/index")

    def _furnish(self, environment: Environment) -> None:
        self.environment = environment
        self._home.match(environment.home)
        remove(self.dirs.exchange)
        self.dirs.exchange.mkdir()
        self.await_next_tick()


def check_out(git: Git, wanted: Collection[str]) -> None:
    """Write files from git's index."""
    if wanted:
        git.run("checkout-index", "--force", "-z", "--stdin", stdin=joined(sorted(wanted)))


def drop_emptied_folders(top: Path, deleted: Collection[str]) -> None:
    """Python could import the empty folder that a deleted package leaves."""
    for folder in sorted(folders_of(deleted), reverse=True):
        with suppress(OSError):
            remove_empty_folder(top, folder)


def _files_among(paths: Collection[str], environment: Environment) -> set[str]:
    entries = environment.files.entries
    return {path for path in paths if path in entries and not is_folder(entries[path])}


def _copy_folder_modes(source: Layer, top: Path, folders: Collection[str]) -> None:
    """An overlay's folder has the mode of the uppermost layer that holds it."""
    for folder in folders:
        if folder in source.entries and is_folder(source.entries[folder]):
            (top / folder).chmod(mode_of(source.entries[folder]) & 0o777)
