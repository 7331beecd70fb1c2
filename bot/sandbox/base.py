"""What the sandboxes share: the life of a command, from its script to its result."""

import hashlib
import logging
import os
import select
import shutil
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from bot.config.settings import SandboxSettings
from bot.core.errors import MiracleError
from bot.core.sandbox_dirs import SandboxDirs
from bot.sandbox.ports import Bridge
from bot.sandbox.protocol import Finished
from bot.sandbox.script import OWN_FOLDER
from bot.sandbox.variables import named_variables

log = logging.getLogger(__name__)

KEPT_OUTPUT = 1_000_000  # Bytes, half from each end.
MOST_OUTPUT = 1_000_000_000  # Bytes, after which a command is taken to be endless.
LONGEST_COMMAND = 120_000  # Bytes. Linux takes no longer argument than 128 KiB.
KILLED = 137
TIMED_OUT = 124
_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Request:
    command: str
    dirs: SandboxDirs
    timeout: float
    directory: str
    env: Mapping[str, str]
    network: bool


@dataclass(frozen=True)
class Cut:
    """Why a command was ended."""

    reason: str
    exit_code: int = KILLED


class Output:
    """The head and the tail of what a command prints."""

    def __init__(self) -> None:
        self.size = 0
        self._head = bytearray()
        self._tail = bytearray()

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        room = KEPT_OUTPUT // 2 - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[: -KEPT_OUTPUT // 2]

    def text(self) -> str:
        dropped = self.size - len(self._head) - len(self._tail)
        gap = f"\n[{dropped:,} bytes left out]\n".encode() if dropped else b""
        return (self._head + gap + self._tail).decode(errors="replace")


class BaseSandbox(ABC):
    kind: str

    def __init__(self, settings: SandboxSettings, checkout: Path, scratch: Path) -> None:
        self.settings = settings
        self.checkout = checkout
        self.scratch = scratch
        self.named = named_variables(settings.env, os.environ)
        self._stopped = threading.Event()
        self._bridge: Bridge | None = None
        self._running = 0
        self._idle = threading.Condition()

    @abstractmethod
    def start(self) -> None:
        """Get ready and probe. Raises SetupError with the remedy."""

    @abstractmethod
    def _execute(self, request: Request, output: Output) -> int | Cut:
        """Run the command, and return only when all that it started is gone."""

    @abstractmethod
    def _toolchain(self) -> object:
        """A value whose `repr` changes when what commands see does."""

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr((self.kind, self.settings, self.named, self._toolchain())).encode()).hexdigest()

    def inside(self, dirs: SandboxDirs) -> SandboxDirs:
        return SandboxDirs(self.checkout, OWN_FOLDER / "home", OWN_FOLDER / "exchange")

    def enters(self, dirs: SandboxDirs) -> bool:
        return False

    def run(
        self,
        command: str,
        dirs: SandboxDirs,
        *,
        timeout: float,
        directory: str = ".",
        env: Mapping[str, str] | None = None,
        network: bool = False,
    ) -> Finished:
        command = command.encode(errors="replace").decode()
        if "\0" in command or len(os.fsencode(command)) > LONGEST_COMMAND:
            return Finished(126, f"A command cannot hold a NUL or more than {LONGEST_COMMAND:,} bytes.\n", 0)
        output, started = Output(), time.monotonic()
        ending = self._counted(Request(command, dirs, timeout, directory, env or {}, network), output)
        seconds = time.monotonic() - started
        if shutil.disk_usage(dirs.tree).free < 100_000:  # The command's failure would be blamed on the code.
            raise MiracleError(f"The disk that holds {dirs.tree} is full. Free some space, or set TMPDIR to another.")
        if isinstance(ending, Cut):
            text = f"{output.text()}\n[Stopped: {ending.reason}.]\n"
            finished = Finished(ending.exit_code, text, seconds, timed_out=ending.exit_code == TIMED_OUT)
        else:
            finished = Finished(ending, output.text(), seconds)
        data = {"command": command[:2000], "exit_code": finished.exit_code, "seconds": round(seconds, 3)}
        log.debug("Ran a command", extra={"data": {**data, "sandbox": self.kind, "network": network}})
        return finished

    def stop(self) -> None:
        self._stopped.set()
        with self._idle:
            self._idle.wait_for(lambda: not self._running, timeout=5)

    def close(self) -> None:
        self.stop()
        if self._bridge:
            self._bridge.close()

    def _open_ports(self) -> None:
        if self.settings.ports:
            self._bridge = Bridge(self.scratch / "ports", self.settings.ports)

    def _counted(self, request: Request, output: Output) -> int | Cut:
        with self._idle:
            self._running += 1
        try:
            self._refuse_if_stopped()
            request.dirs.tree.chmod(0o755)  # An earlier command may have closed it.
            return self._execute(request, output)
        except OSError as error:
            raise MiracleError(f"The {self.kind} sandbox could not run a command: {error}.") from error
        finally:
            with self._idle:
                self._running -= 1
                self._idle.notify_all()

    def _follow(
        self, source: int, read: Callable[[], bool], check: Callable[[], Cut | None], timeout: float, output: Output
    ) -> Cut | None:
        """Call `read` whenever `source` has data, until it says that the command is over or a limit is passed."""
        poller = select.poll()
        poller.register(source, select.POLLIN)
        deadline = time.monotonic() + timeout
        next_check = time.monotonic() + _POLL_SECONDS
        while True:
            if poller.poll(_POLL_SECONDS * 1000) and not read():
                return None
            self._refuse_if_stopped()
            if (now := time.monotonic()) > deadline:
                return Cut(f"it ran for more than {timeout:g} s", TIMED_OUT)
            if output.size > MOST_OUTPUT:
                return Cut(f"it printed more than {MOST_OUTPUT:,} bytes")
            if now >= next_check:
                if cut := check():
                    return cut
                next_check = now + _POLL_SECONDS

    def _refuse_if_stopped(self) -> None:
        if self._stopped.is_set():
            raise MiracleError("The sandbox was stopped.")

    def _probe_dirs(self) -> SandboxDirs:
        dirs = SandboxDirs(self.scratch / "tree", self.scratch / "home", self.scratch / "exchange")
        for folder in (dirs.tree, dirs.home, dirs.exchange):
            folder.mkdir()
        return dirs


def too_much_memory(settings: SandboxSettings) -> Cut:
    return Cut(f"it used more than {settings.memory_mb} MB of memory; `sandbox.memory_mb` sets the limit")
