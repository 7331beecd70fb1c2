"""How far a long test run is."""

from dataclasses import dataclass

from bot.core.text import counted


@dataclass(frozen=True)
class Tally:
    what: str  # Such as "Tests with the patch".
    done: int
    total: int  # 0 if the runner does not say.
    unit: str
    seconds: float
    seconds_left: float | None

    def __str__(self) -> str:
        if not self.total:
            return f"{self.what}: running for {_duration(self.seconds)}"
        left = "" if self.seconds_left is None else f", about {_duration(self.seconds_left)} left"
        return f"{self.what}: {self.done:,} of {counted(self.total, self.unit)} done{left}"


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
