"""The workspace of one run: a private store of trees, and the copies in which commands run."""

import itertools
import logging
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TypeVar

from bot.core.errors import MiracleError, SetupError
from bot.core.sandbox_dirs import SandboxDirs
from bot.core.scratch import scratch_folder
from bot.workspace.checkout import Repository, find_checkout
from bot.workspace.copies import NoOverlay, ProjectCopy, watch_for_changes
from bot.workspace.environment import Environment, UserWorktree
from bot.workspace.files import disk_errors
from bot.workspace.mirror import Layer
from bot.workspace.patch import Tree
from bot.workspace.store import Store, write_history
from bot.workspace.working_copy import WorkingCopy

LEAST_FOR_OVERLAY = 5000  # Files. Below this a copy is quick, and better: an overlay cannot rename folders.

Outcome = TypeVar("Outcome")
log = logging.getLogger(__name__)


class Workspace(Store):
    """Turns the user's checkout into trees, and trees into copies on disk. Safe to share between threads."""

    def __init__(self, checkout: Path, folder: Path, left_out: Callable[[], Iterable[Path]]) -> None:
        self.checkout = checkout
        self._repository = Repository.at(checkout)
        super().__init__(folder / "store", self._repository)
        self.head = self._repository.find_commit("HEAD")
        self._folder = folder
        self._commits: dict[Tree, tuple[Repository, str]] = {}
        self._trees: dict[str, Tree] = {}  # By commit id.
        self._histories: dict[Tree, Layer] = {}
        self._idle: list[ProjectCopy] = []
        self._overlays_work = sys.platform == "linux"
        self._copy_numbers = itertools.count()
        self._lock = threading.Lock()
        self._history_lock = threading.Lock()
        self._closing = threading.Event()
        self._background = ThreadPoolExecutor(thread_name_prefix="copy")
        committed = self._take_commit(self._repository, self.head) if self.head else self.empty_tree
        self._worktree = UserWorktree(checkout, self._repository, self, committed, folder, left_out)

    def tracked_tree(self) -> Tree:
        """Return the tracked files as they are on disk, with uncommitted edits."""
        with self._lock, disk_errors():
            return self._worktree.tracked_tree()

    def working_tree(self) -> Tree:
        """Like `tracked_tree`, plus new files that belong to the project. Call it before `environment`."""
        with self._lock, disk_errors():
            return self._worktree.working_tree()

    def commit_tree(self, ref: str, repository: Path | None = None) -> Tree:
        """Return a commit's tree. The commit is in `repository`, or else in the checkout."""
        if ref in self._trees:
            return self._trees[ref]
        source = Repository.at(repository) if repository else self._repository
        commit = source.commit(ref)
        return self._trees.get(commit) or self._take_commit(source, commit)

    def merge_base(self, ref: str) -> str:
        commits = self._repository.commit(ref), self._repository.commit("HEAD")
        if commits[0] == commits[1]:
            return commits[0]
        if base := self._repository.git.text("merge-base", *commits, accept=(0, 1)):
            return base
        shallow = (self._repository.common / "shallow").exists()
        remedy = "Run `git fetch --unshallow`, or check out with `fetch-depth: 0`." if shallow else "Name another base."
        raise SetupError(f"`{ref}` and HEAD have no commit in common here. {remedy}")

    def past_changes(self, tree: Tree, count: int) -> list[list[str]]:
        """Return the paths that each commit changed, newest first, up to this tree's commit or else HEAD."""
        source, commit = self._origin(tree)
        return source.past_changes(self.git, commit, count) if commit else []

    def environment(self, tree: Tree, *, without: Collection[str] = (), fresh_clone: bool = False) -> Environment:
        """Return the checkout's untracked files, except `without`. A fresh clone has only its submodules' files."""
        with self._lock, disk_errors():
            return self._worktree.environment(tree, without, fresh_clone)

    def set_up(self, tree: Tree, environment: Environment, setup: Callable[[SandboxDirs], None]) -> Environment:
        """Return the environment as it is after `setup` has run on `tree`."""
        copy = self._reset(self._take_copy(environment), tree, environment)
        try:
            setup(copy.dirs)
        except MiracleError:
            copy.discard()  # It may be what fills the disk.
            raise
        with disk_errors():
            return copy.capture_environment(tree, environment)

    @contextmanager
    def fresh(self, tree: Tree, environment: Environment) -> Iterator[SandboxDirs]:
        """Yield a clean copy of this tree and environment. Several can be open at once."""
        copy = self._reset(self._take_copy(environment), tree, environment)
        try:
            yield copy.dirs
        finally:
            self._give_back(copy)

    def on_fresh(
        self,
        tree: Tree,
        environment: Environment,
        action: Callable[[SandboxDirs], Outcome],
        enters: Callable[[SandboxDirs], bool],
    ) -> Outcome:
        """Call `action` on a clean copy. A large project gets an overlay instead, if the sandbox `enters` it.

        If the checkout changes under an overlay, the result is dropped, and `action` is called again on a copy.
        """
        if self._overlays_work and len(environment.files.entries) >= LEAST_FOR_OVERLAY:
            try:
                with self._overlay(tree, environment) as dirs:
                    if not enters(dirs):
                        raise NoOverlay("the sandbox cannot enter one")
                    return action(dirs)
            except NoOverlay as reason:
                self._overlays_work = False
                log.info("The tests run on copies, and not on overlays: %s.", reason)
        with self.fresh(tree, environment) as dirs:
            return action(dirs)

    def working_copy(self, tree: Tree, environment: Environment) -> WorkingCopy:
        copy = self._background.submit(lambda: self._reset(self._new_copy(), tree, environment))
        return WorkingCopy(self, self.checkout, tree, environment, copy)

    def stop(self) -> None:
        """Stop making copies. Trees can still be read and compared."""
        self._closing.set()

    def close(self) -> None:
        self.stop()
        self._background.shutdown(cancel_futures=True)

    def _take_commit(self, source: Repository, commit: str) -> Tree:
        tree = Tree(source.git.text("rev-parse", f"{commit}^{{tree}}"))
        if tree not in self._commits:
            self.take(source, [tree])
            self._commits[tree] = (source, commit)
        self._trees[commit] = tree
        return tree

    def _new_copy(self) -> ProjectCopy:
        with disk_errors():
            return ProjectCopy(self._folder / f"copy-{next(self._copy_numbers)}", self, self._closing)

    def _take_copy(self, environment: Environment) -> ProjectCopy:
        with self._lock:
            self._idle.sort(key=lambda idle: idle.environment is environment)
            return self._idle.pop() if self._idle else self._new_copy()

    def _give_back(self, copy: ProjectCopy) -> None:
        with self._lock:
            self._idle.append(copy)

    def _reset(self, copy: ProjectCopy, tree: Tree, environment: Environment) -> ProjectCopy:
        with disk_errors():
            copy.reset_to(tree, environment, self._history(environment.origin))
        return copy

    @contextmanager
    def _overlay(self, tree: Tree, environment: Environment) -> Iterator[SandboxDirs]:
        """An overlay shows the checkout's live files, so this raises `NoOverlay` at the end if they changed."""
        with ExitStack() as stack:
            with disk_errors():
                history = self._background.submit(self._history, environment.origin)
                left_out = stack.enter_context(watch_for_changes(environment.files))
                stack.callback(self._give_back, copy := self._take_copy(environment))
                dirs = stack.enter_context(copy.overlay(tree, environment, history.result(), left_out))
            yield dirs

    def _origin(self, tree: Tree) -> tuple[Repository, str | None]:
        source, commit = self._commits.get(tree, (self._repository, self.head))
        return (source, commit) if source.common.is_dir() else (self._repository, self.head)

    def _history(self, tree: Tree) -> Layer:
        with self._history_lock:
            if tree not in self._histories:
                source, commit = self._origin(tree)
                folder = self._folder / f"history-{next(self._copy_numbers)}"
                self._histories[tree] = write_history(folder / ".git", self, source, commit, tree)
            return self._histories[tree]


@contextmanager
def open_workspace(checkout: Path, left_out: Callable[[], Iterable[Path]] = tuple) -> Iterator[Workspace]:
    """`left_out` lists untracked files that belong in no tree and no copy."""
    checkout = find_checkout(checkout)
    with scratch_folder() as folder, ExitStack() as stack:
        with disk_errors():
            workspace = stack.enter_context(closing(Workspace(checkout, folder, left_out)))
        yield workspace
