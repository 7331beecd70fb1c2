"""The time that a proof has, and what a person sees of it while waiting."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import TypeVar

from bot.core.tally import Tally
from bot.suites import Pace

TICK_SECONDS = 0.5
_FOR_THE_REPORT = 5  # Seconds, or a tenth of the time if that is less.

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Clock:
    deadline: float = math.inf  # No run goes past it. Like all times here, a value of `time.monotonic()`.
    show: Callable[[Tally | None], None] = field(default=lambda tally: None)  # None says that the wait is over.

    @classmethod
    def until(cls, end: float, show: Callable[[Tally | None], None]) -> "Clock":
        """For a task that must have written its report by `end`."""
        return cls(end - min(_FOR_THE_REPORT, max(end - time.monotonic(), 0) / 10), show)

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def allow(self, share: float, seconds: float = math.inf) -> float:
        """The deadline for a step that may take this share of the time that is left, and at most `seconds`."""
        return time.monotonic() + min(share * self.seconds_left, seconds)

    def wait_for(self, running: Future[Outcome], what: str, pace: Pace | None = None) -> Outcome:
        began = time.monotonic()
        try:
            while not wait([running], TICK_SECONDS).done:
                done, total = pace.progress() if pace else (0, 0)
                self.tell(what, done, total, began, pace.deadline if pace else self.deadline)
        finally:
            self.show(None)
        return running.result()

    def tell(
        self, what: str, done: int, total: int, began: float, deadline: float, unit: str = "test", earlier: int = 0
    ) -> None:
        """`earlier` of those that are done were so at `began`."""
        now = time.monotonic()
        left = (now - began) * (total - done) / (done - earlier) if earlier < done <= total else None
        self.show(Tally(what, done, total, unit, now - began, left and max(min(left, deadline - now), 0)))
