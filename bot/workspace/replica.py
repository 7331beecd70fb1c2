"""One copy of the project on disk, which can be turned into any tree with any environment."""

import itertools
import shutil
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from bot.site import Site
from bot.workspace.environment import Environment, folders_of
from bot.workspace.files import remove
from bot.workspace.git import Git, joined
from bot.workspace.mirror import Layer, Mirror
from bot.workspace.patch import Tree
from bot.workspace.scan import Signature, await_next_tick, is_folder, signature
from bot.workspace.store import Store, index_file


class Replica:
    def __init__(self, folder: Path, store: Store, closing: threading.Event) -> None:
        folder.mkdir()
        self.site = Site(folder / "tree", folder / "home", folder / "exchange")
        self.environment: Environment | None = None
        self._folder = folder
        self._store = store
        self._files = Mirror(self.site.tree, closing, spare=".git")
        self._history = Mirror(self.site.tree / ".git", closing)
        self._home = Mirror(self.site.home, closing)
        self._checked_out: dict[str, Signature] = {}

    def become(self, tree: Tree, environment: Environment, history: Layer) -> None:
        """Files come from the environment where it has them as `tree` does, and else from the store."""
        self.environment = environment
        changes = self._store.changes(environment.tree, tree)
        differing = {change.path for change in changes}
        deleted = {change.path for change in changes if change.status == "deleted"}
        entries = environment.files.entries
        files = {path for path in differing if path in entries and not is_folder(entries[path])}
        overtaken = self._files.match(environment.files, omit=files)
        environment.refuse_changed_packages(overtaken)
        lacking = environment.tracked.difference(entries)
        lacking -= self._store.unfetched(tree) if lacking else set()
        wanted = set(itertools.chain(differing, lacking, environment.tracked.intersection(overtaken))) - deleted
        self._history.match(history)
        self._home.match(environment.home)
        with self._store.index(tree) as git:
            check_out(git.within(self.site.tree), wanted, deleted)
            shutil.copyfile(index_file(git), self._history.root / "index")
        self._checked_out = {path: signature((self.site.tree / path).lstat()) for path in wanted}
        remove(self.site.exchange)
        self.site.exchange.mkdir()
        await_next_tick(self._folder / "stamp")

    def as_made(self, path: str) -> Signature | None:
        """The signature that a file had when `become` returned."""
        return self._checked_out.get(path) or self._files.copies.get(path)


def check_out(git: Git, wanted: Collection[str], deleted: Collection[str]) -> None:
    """Write files from git's index. Folders that `deleted` leave empty go too: Python could import them."""
    assert git.work_tree
    for folder in sorted(folders_of(deleted), reverse=True):
        with suppress(OSError):
            if (git.work_tree / folder).resolve() == git.work_tree / folder:
                (git.work_tree / folder).rmdir()
    if wanted:
        git.run("checkout-index", "--force", "-z", "--stdin", stdin=joined(sorted(wanted)))
