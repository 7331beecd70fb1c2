"""Tells a run when it may stop short, and hears how far it is. Only a runner that `lists` follows all of it."""

import json
import math
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bot.workspace import PathError, read_inside, write_inside


class Pace:
    """For one run. Any thread may change it while the run lasts.

    At `deadline`, a value of `time.monotonic()`, the run ends, and keeps what it can of its results.
    With `patience`, it stops after that many seconds of tests if as much again is left, unless it must run whole.
    With `until`, it stops once the tests of those files have run. Tests that it leaves out are `Status.LISTED`.
    """

    def __init__(
        self,
        deadline: float = math.inf,
        *,
        patience: float | None = None,
        until: Collection[str] | None = None,
        only_lists: bool = False,
        keeps_part: bool = True,
        quick_exit: bool = False,
    ) -> None:
        self.deadline, self.patience, self.until = deadline, patience, until
        self.only_lists = only_lists  # Its purpose is to name the tests, so it need not finish a file.
        self.keeps_part = keeps_part  # If not, a run that does not finish is no evidence.
        self.quick_exit = quick_exit  # Only its tests' results count, and not its exit code.
        self._scratch: tuple[Path, str] | None = None
        self._lock = threading.Lock()

    def cut_to_listing(self, patience: float) -> None:
        self.patience, self.only_lists = patience, True
        self._write()

    def stop_after(self, files: Collection[str]) -> None:
        self.until = files
        self._write()

    def progress(self) -> tuple[int, int]:
        """The tests that are done, and all that are to run. Zero if the runner does not say, or has ended."""
        with self._lock, suppress(PathError, ValueError):
            if self._scratch:
                root, folder = self._scratch
                done, total = map(int, (read_inside(root, f"{folder}/progress", 100) or b"").split())
                return done, total
        return 0, 0

    @contextmanager
    def attached(self, root: Path, folder: str) -> Iterator[None]:
        """Talk to the runner's helper through files in its scratch folder."""
        self._scratch = root, folder
        try:
            self._write()
            yield
        finally:
            with self._lock:
                self._scratch = None

    def _write(self) -> None:
        with self._lock, suppress(PathError):  # The tests may have removed the folder.
            if self._scratch:
                root, folder = self._scratch
                until = None if self.until is None else sorted(self.until)
                orders = {
                    "patience": self.patience,
                    "until": until,
                    "only_lists": self.only_lists,
                    "quick_exit": self.quick_exit,
                }
                write_inside(root, f"{folder}/pace.json", json.dumps(orders).encode())
