"""Every way of stopping a command becomes one `KeyboardInterrupt`: a signal, a closed pipe, a lost terminal."""

import errno
import io
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from bot.core.signals import handled

GRACE_SECONDS = 10  # After this, another signal interrupts the clean-up.


@contextmanager
def stoppable() -> Iterator[None]:
    """Signals often come in pairs, from a runner or a closing terminal. The second must not spoil the clean-up."""
    stops: list[float] = []

    def cancel(number: int, frame: object) -> None:
        if not stops or time.monotonic() > stops[-1] + GRACE_SECONDS:
            stops.append(time.monotonic())
            raise KeyboardInterrupt

    with handled(cancel), ExitStack() as stack:
        if sys.stderr is sys.__stderr__:
            stack.enter_context(_guarded("stderr", 2, lambda error: None))
        if sys.stdout is sys.__stdout__:
            stack.enter_context(_guarded("stdout", 1, _on_lost_output))
            stack.enter_context(_watching_output())
        try:
            yield
        finally:
            stops.append(time.monotonic())


def _on_lost_output(error: OSError) -> None:
    if error.errno not in (errno.EPIPE, errno.EIO, errno.ECONNRESET):
        print(f"miracle: Standard output cannot be written ({error.strerror}). Send it elsewhere.", file=sys.stderr)
    if error.errno != errno.EIO or signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Or it outlives its terminal.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


class _Outlet(io.FileIO):
    """Reports its first failure, and drops all text from then on."""

    def __init__(self, descriptor: int, on_failure: Callable[[OSError], None]) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._on_failure, self._has_failed = on_failure, False

    def write(self, data: Any) -> int:
        try:
            return len(data) if self._has_failed else super().write(data)
        except OSError as error:
            self._has_failed = True
            self._on_failure(error)
            return len(data)


@contextmanager
def _guarded(name: str, descriptor: int, on_failure: Callable[[OSError], None]) -> Iterator[None]:
    old = getattr(sys, name)
    if old is None:  # It was closed from the start.
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    # A terminal that lacks a character must not end a paid run.
    errors = "replace" if name == "stdout" else "backslashreplace"
    buffer = io.BufferedWriter(_Outlet(descriptor, on_failure))
    with io.TextIOWrapper(buffer, old and old.encoding, errors, line_buffering=True) as new:
        setattr(sys, name, new)
        try:
            yield
        finally:
            setattr(sys, name, old)


@contextmanager
def _watching_output() -> Iterator[None]:
    """Notice a reader that leaves while nothing is being printed."""
    output, (ended, end), poller = os.dup(1), os.pipe(), select.poll()
    cause = errno.EIO if os.isatty(output) else errno.EPIPE
    poller.register(output, 0)
    poller.register(ended, select.POLLIN)

    def watch() -> None:
        with suppress(OSError):
            if dict(poller.poll()).get(output, 0) & (select.POLLERR | select.POLLHUP):
                _on_lost_output(OSError(cause, os.strerror(cause)))

    watcher = threading.Thread(target=watch, name="output", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        os.write(end, b"\n")
        watcher.join()
        for descriptor in (output, ended, end):
            os.close(descriptor)
