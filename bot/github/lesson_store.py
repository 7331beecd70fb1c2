"""The action's lessons, in one file on a ref. Anyone who can read the repository can read them."""

import random
from collections.abc import Callable
from time import sleep

from bot.core.errors import MiracleError
from bot.github.clone import Clone, RefMoved
from bot.github.git import GitError
from bot.memory.lines import LinesStore

LESSONS_REF = "refs/miracle/lessons"
LESSONS_FILE = "lessons.jsonl"
MOST_TRIES = 20


class RefStore(LinesStore):
    """Each commit has no parent, so that a forgotten lesson is in no history."""

    def __init__(self, clone: Clone) -> None:
        super().__init__(LESSONS_REF)
        self._clone = clone

    def _content(self) -> bytes:
        return self._files().get(LESSONS_FILE, b"")

    def _files(self) -> dict[str, bytes]:
        commit = self._clone.fetch(LESSONS_REF)
        return self._clone.files(commit) if commit else {}

    def _update(self, change: Callable[[bytes], bytes]) -> None:
        """The push succeeds only over the commit that was read. Whoever loses that race reads again."""
        for tries in range(1, MOST_TRIES + 1):
            files = self._files()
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
            self._clone.look(LESSONS_REF)
        raise MiracleError(f"Other jobs kept changing `{LESSONS_REF}`, {MOST_TRIES} times over.")
