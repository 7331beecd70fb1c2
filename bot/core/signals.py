"""The signals that stop Miracle, and a way to put them off."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def stopping_signals() -> list[signal.Signals]:
    """An ignored SIGHUP, as under `nohup`, stays ignored."""
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hang_up]


@contextmanager
def handled(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Give the stopping signals to `handler`."""
    is_main = threading.current_thread() is threading.main_thread()  # No other thread is ever interrupted.
    earlier = {number: signal.signal(number, handler) for number in stopping_signals() if is_main}
    try:
        yield
    finally:
        for number, old in earlier.items():
            signal.signal(number, old)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Let a short piece of work finish. A signal that comes meanwhile takes effect after it."""
    waiting: list[int] = []
    try:
        with handled(lambda number, frame: waiting.append(number)):
            yield
    finally:
        if waiting:
            signal.raise_signal(waiting[0])
