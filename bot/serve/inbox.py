"""Calls on their way from the protocol's thread to the main one.

They are carried out there, one at a time, so that a cancelled call or a client that has gone
ends the work as Ctrl-C ends a run, with the same cleaning up.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from types import FrameType

from bot.serve.answers import Answer

_CANCEL = signal.SIGUSR1
_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass
class Request:
    name: str
    arguments: str
    progress: Callable[[str], None]
    answer: Future[Answer] = field(default_factory=Future)
    cancelled: bool = False


class Inbox:
    def __init__(self) -> None:
        self.current: Request | None = None
        self._waiting: SimpleQueue[Request] = SimpleQueue()
        self._ended = self._cancellable = self._interrupted = False

    def put(self, request: Request) -> None:
        self._waiting.put(request)

    def cancel(self, request: Request) -> None:
        request.cancelled = True
        self._signal(_CANCEL)

    def end(self) -> None:
        self._signal(signal.SIGTERM)

    @contextmanager
    def cancellable(self) -> Iterator[None]:
        """Marks work that is long, and leaves the workspace whole wherever it is cut."""
        try:
            self._cancellable = True
            self._on_cancel(_CANCEL, None)
            yield
        finally:
            self._cancellable = False

    def serve(self, listen: Callable[[], None], answer: Callable[[str, str], Answer]) -> None:
        """Until the end. Later signals are ignored, so that they do not cut the cleaning up short."""
        signal.signal(_CANCEL, self._on_cancel)
        for number in _ENDINGS:
            signal.signal(number, self._on_ending)
        with suppress(KeyboardInterrupt):
            threading.Thread(target=listen, daemon=True).start()
            while self._is_open():
                with suppress(KeyboardInterrupt):
                    self.current = request = self._waiting.get()
                    if request.answer.set_running_or_notify_cancel():
                        request.answer.set_result(answer(request.name, request.arguments))

    def _is_open(self) -> bool:
        self._interrupted = False
        return not self._ended

    def _signal(self, number: int) -> None:
        if not self._ended:
            signal.pthread_kill(threading.main_thread().ident or 0, number)

    def _on_cancel(self, number: int, frame: FrameType | None) -> None:
        if self._cancellable and self.current and self.current.cancelled:
            self._interrupt()

    def _on_ending(self, number: int, frame: FrameType | None) -> None:
        if not self._ended:
            self._ended = True
            self._interrupt()

    def _interrupt(self) -> None:
        """Once for each call: after that it is cleaning up."""
        if not self._interrupted:
            self._interrupted = True
            raise KeyboardInterrupt
