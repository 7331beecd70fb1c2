"""What is carried between runners on git refs: a task's state folder, and the lessons.

Anyone who can read the repository can read these refs.
"""

import logging
import random
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from time import sleep

from bot.core.errors import MiracleError
from bot.core.secrets import Secrets
from bot.git import GitError
from bot.github.actions import ActionsJob
from bot.github.clone import Clone, RefMoved
from bot.memory.stores import LinesStore
from bot.workspace import read_inside, write_inside

log = logging.getLogger(__name__)

MAX_BYTES, MAX_FILES = 20_000_000, 200  # Of a state folder.
KEPT_PATCH = "patch.diff"  # Stored beside the state, for people to fetch.
LESSONS_REF = "refs/miracle/lessons"
LESSONS_FILE = "lessons.jsonl"
MAX_TRIES = 20

Files = Mapping[str, bytes]


def state_ref(issue: int) -> str:
    return f"refs/miracle/state/issue-{issue}"


def former_state_ref(issue: int) -> str:
    """An older name. It is read and then deleted, because git takes `miracle/issue-N` for it and not the branch."""
    return f"refs/miracle/issue-{issue}"


def restore_state(clone: Clone, actions: ActionsJob, issue: int, folder: Path) -> None:
    """Fill an empty folder with the stored state."""
    try:
        for name, content in (clone.files_at(state_ref(issue)) or clone.files_at(former_state_ref(issue))).items():
            if name != KEPT_PATCH:
                write_inside(folder, name, content)
    except MiracleError as error:
        actions.annotate("warning", f"The saved plan or checkpoint cannot be read, so this run starts again: {error}")


def store_state(clone: Clone, actions: ActionsJob, issue: int, files: Files) -> bool:
    """Return whether it worked. With no files, the ref is deleted."""
    ref = state_ref(issue)
    try:
        if files or clone.tip(ref):
            commit = clone.commit_files(files, f"Miracle's state for issue {issue}") if files else None
            clone.push(commit, ref, over=clone.tip(ref))
        if former := clone.tip(former_state_ref(issue)):
            clone.push(None, former_state_ref(issue), over=former)
    except MiracleError as error:
        actions.annotate("warning", f"`{ref}` could not be updated, so the next run may start anew: {error}")
        return False
    return True


def read_state(folder: Path, secrets: Secrets) -> dict[str, bytes]:
    """Return the regular files that fit the limits and hold no known secret."""
    files, room = {}, MAX_BYTES
    found = () if folder.is_symlink() else sorted(path for path in folder.rglob("*") if path.is_file())
    for name in [path.relative_to(folder).as_posix() for path in found][:MAX_FILES]:
        with suppress(MiracleError):
            content = read_inside(folder, name, room)
            if content is not None and not secrets.occur_in(content):
                files[name] = content
                room -= len(content)
        if name not in files:
            log.warning("%s is not kept: it is too large, is not a plain file, or holds a secret.", name)
    if len(found) > MAX_FILES:
        log.warning("Of the run's %d state files, only %d are kept.", len(found), MAX_FILES)
    return files


class RefStore(LinesStore):
    """The lessons, in one file on a ref. Its commits have no parent, so a forgotten lesson stays in no history."""

    def __init__(self, clone: Clone) -> None:
        super().__init__(LESSONS_REF)
        self._clone = clone

    def _content(self) -> bytes:
        return self._clone.files_at(LESSONS_REF).get(LESSONS_FILE, b"")

    def _update(self, change: Callable[[bytes], bytes]) -> None:
        """The push succeeds only over the commit that was read. Whoever loses that race reads again."""
        for tries in range(1, MAX_TRIES + 1):
            files = self._clone.files_at(LESSONS_REF)
            changed = files | {LESSONS_FILE: change(files.get(LESSONS_FILE, b""))}
            if changed == files:
                return
            commit = self._clone.commit_files(changed, "Miracle's lessons")
            try:
                self._clone.push(commit, LESSONS_REF, over=self._clone.tip(LESSONS_REF))
                return
            except (RefMoved, GitError) as error:
                if isinstance(error, GitError) and "cannot lock ref" not in error.detail:
                    raise
            sleep(random.uniform(0, min(0.2 * tries, 2)))
            self._clone.refresh_tips(LESSONS_REF)
        raise MiracleError(f"Other jobs kept changing `{LESSONS_REF}`, {MAX_TRIES} times over.")
