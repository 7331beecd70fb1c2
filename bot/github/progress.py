"""Keeping the status comment current, within the few requests that a run may spend on it."""

from time import monotonic

from bot.core.rendering import render
from bot.github.thread import Thread
from bot.run.job import Progress

SECONDS_BETWEEN_EDITS = 15
MAX_EDITS, MAX_EDITS_ON_A_PULL = 5, 3  # A follow-up has more to read and to answer.


class ProgressShown:
    def __init__(self, thread: Thread, verb: str, run_url: str | None) -> None:
        self._thread, self._verb, self._run_url = thread, verb, run_url
        self._state, self._edits, self._edited_at = "prepare", 0, monotonic()

    def show(self, state: str) -> None:
        self._state, self._edited_at = state, monotonic()
        self._thread.show(render("github/working.md", verb=self._verb, state=state, run_url=self._run_url))

    def __call__(self, progress: Progress) -> None:
        # The pause doubles, so that the edits last through a long run.
        is_due = monotonic() - self._edited_at >= SECONDS_BETWEEN_EDITS * 2**self._edits
        most = MAX_EDITS_ON_A_PULL if self._thread.pull else MAX_EDITS
        if is_due and progress.state != self._state and self._edits < most:
            self._edits += 1
            with self._thread.api.transport.nicety("show progress"):
                self.show(progress.state)
