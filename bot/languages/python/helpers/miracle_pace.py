"""Stops a run between two tests when Miracle asks for that, and says how far it is. See `bot.suites.pace`."""

import json
import os

HERE = os.path.dirname(__file__)  # noqa: PTH120 - Fake file systems replace `Path`.
MOST_WASTED = 5  # Seconds. A file that is left half done must run again.
LEAST_REST = 1
TALK_SECONDS = 0.1

# Tests replace these with fakes. Libraries that freeze the clock leave `os.times` alone.
_open, _read, _write, _close, _times = os.open, os.read, os.write, os.close, os.times


def now():
    return _times()[4]


def _use(name, flags, action):
    try:
        descriptor = _open(HERE + "/" + name, flags, 0o644)
    except OSError:
        return None
    try:
        return action(descriptor)
    finally:
        _close(descriptor)


def orders():
    return json.loads(_use("pace.json", os.O_RDONLY, lambda file: _read(file, 2**24)) or "{}")


class Pace:
    def __init__(self, seconds_left):
        self.deadline = float("inf") if seconds_left is None else now() + seconds_left
        self.runs_whole = False  # A part of this suite would not give the results that all of it gives.
        self.is_interrupted = False  # The deadline ended the running test, which so has no result.
        self.stopped_at = None  # The index of the first test without a result.
        self.interrupted_after = 0
        self.begin([])

    def begin(self, files):
        """`files` has the file of each test, in the order in which they run."""
        self.files, self.last = files, {file: index for index, file in enumerate(files)}
        self.began = self.file_began = self.test_began = self.talked = now()
        self.orders, self.running = orders(), 0
        self._tell()

    def interrupt(self):
        if not self.is_interrupted:
            self.is_interrupted, self.stopped_at = True, self.running
            self.interrupted_after = max(now() - self.test_began, 0.01)

    def stops_before(self, index):
        if self.stopped_at is None and index < len(self.files):
            self.running, self.test_began = index, now()
            if index and self.files[index] != self.files[index - 1]:
                self.file_began = self.test_began
            if self.test_began - self.talked >= TALK_SECONDS:
                self.talked, self.orders = self.test_began, orders()
                self._tell()
            if self.test_began >= self.deadline or (not self.runs_whole and self._has_done_enough(index)):
                self.stopped_at = index
        return self.stopped_at is not None

    def _has_done_enough(self, index):
        until, patience, spent = self.orders.get("until"), self.orders.get("patience"), self.test_began - self.began
        if until is not None and all(self.last.get(file, -1) < index for file in until):
            return True
        if (
            patience is None
            or spent <= patience
            or spent * (len(self.files) - index) <= self._least_rest(patience) * index
        ):
            return False
        others_wait = self.last[self.files[index]] + 1 < len(self.files)
        return self.orders["only_lists"] or (others_wait and self.test_began - self.file_began < MOST_WASTED)

    @staticmethod
    def _least_rest(patience):
        """A shorter rest costs less than starting the runner again."""
        return max(patience, LEAST_REST) if patience > 0 else patience

    def _tell(self):
        text = f"{self.running:9} {len(self.files):9}".encode()
        _use("progress", os.O_WRONLY | os.O_CREAT, lambda file: _write(file, text))

    def notes(self, tests, describe):
        """For `notes.json`. `describe` gives a test's id, file and selector."""
        left = [] if self.stopped_at is None else list(map(describe, tests[self.stopped_at :]))
        return {
            "listed": left,
            "interrupted_after": self.interrupted_after,
            "is_late": bool(left) and now() >= self.deadline - TALK_SECONDS,
            "may_split": not self.runs_whole,
        }
