"""What all sandboxes share: the script around a command, its limits on time and output, and stopping it."""

import hashlib
import logging
import os
import select
import shlex
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from bot.config.settings import SandboxSettings
from bot.core import toolchains
from bot.core.errors import DiskFull, MiracleError, Stopped, no_room
from bot.core.sandbox_dirs import SandboxDirs
from bot.core.scratch import is_full
from bot.sandbox.mounts import named_mounts
from bot.sandbox.protocol import SANDBOX_FOLDER, Finished
from bot.sandbox.variables import FIXED, named_variables

log = logging.getLogger(__name__)

KEPT_OUTPUT = 1_000_000  # Bytes, half from each end.
MOST_OUTPUT = 1_000_000_000  # Bytes, after which a command is killed.
LONGEST_COMMAND = 120_000  # Bytes. Linux takes no longer argument than 128 KiB.
KILLED = 137
TIMED_OUT = 124
POLL_SECONDS = 0.2

# Runs before each command.
# A virtual environment is used only if its interpreter exists, which in a container it may not.
_SCRIPT = """\
exec 2>&1
{preparation}
exec </dev/null
PATH="$HOME/.local/bin:$PATH"
for venv in {environments}; do
  if {{ [ -f "$venv/pyvenv.cfg" ] || [ -d "$venv/conda-meta" ]; }} && [ -x "$venv/bin/python" ]; then
    export VIRTUAL_ENV="$venv" PATH="$venv/bin:$PATH"
    break
  fi
done
cd {directory} || exit 126
if command -v bash >/dev/null; then exec bash -c "$1"; fi
exec /bin/sh -c "$1"
"""


@dataclass(eq=False)
class Killed(Exception):
    """The sandbox ends a command that has passed a limit."""

    reason: str
    exit_code: int = KILLED


class OutputBuffer:
    """Keeps the head and the tail of what a command prints."""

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


@dataclass
class CommandRequest:
    command: str
    dirs: SandboxDirs
    timeout: float
    directory: str
    env: Mapping[str, str]
    network: bool
    output: OutputBuffer = field(default_factory=OutputBuffer)
    memory: int = 0  # The most that it has used so far.


class BaseSandbox(ABC):
    kind: str

    def __init__(self, settings: SandboxSettings, checkout: Path, scratch: Path) -> None:
        self.settings = settings
        self.checkout = checkout
        self.scratch = scratch
        self.user_variables = named_variables(settings.env, os.environ)
        self._stopped = threading.Event()
        self._running = 0
        self._idle = threading.Condition()

    @abstractmethod
    def probe(self) -> None:
        """Try a command. If it cannot run, raise `SetupError` with the remedy."""

    @abstractmethod
    def _execute(self, request: CommandRequest) -> int:
        """Run the command. Return its exit code, or raise `Killed`, only when all that it started is gone."""

    @abstractmethod
    def _toolchain_state(self) -> object:
        """Return a value whose `repr` changes when the tools that commands see change."""

    @cached_property
    def isolates_commands(self) -> bool:
        if self.kind == "none" or self.settings.ports:
            return False
        return not any(path.is_socket() for path in named_mounts(self.settings.mounts, self.checkout))

    @property
    def fingerprint(self) -> str:
        state = self.kind, self.settings, self.user_variables, self._toolchain_state()
        return hashlib.sha256(repr(state).encode()).hexdigest()

    def inside(self, dirs: SandboxDirs) -> SandboxDirs:
        return SandboxDirs(self.checkout, SANDBOX_FOLDER / "home", SANDBOX_FOLDER / "exchange")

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
        request, started = CommandRequest(command, dirs, timeout, directory, env or {}, network), time.monotonic()
        try:
            exit_code, note = self._execute_tracked(request), ""
        except Killed as killed:
            exit_code, note = killed.exit_code, f"\n[Stopped: {killed.reason}.]\n"
        seconds = time.monotonic() - started
        if is_full(dirs.tree):  # The command's failure would be blamed on the code.
            raise DiskFull(request.output.text())
        data = {"command": command[:2000], "exit_code": exit_code, "seconds": round(seconds, 3)}
        log.debug("Ran a command", extra={"data": {**data, "sandbox": self.kind, "network": network}})
        timed_out = bool(note) and exit_code == TIMED_OUT
        return Finished(exit_code, request.output.text() + note, seconds, timed_out, request.memory)

    def stop(self) -> None:
        self._stopped.set()
        with self._idle:
            self._idle.wait_for(lambda: not self._running, timeout=5)

    def _execute_tracked(self, request: CommandRequest) -> int:
        with self._idle:
            self._running += 1
        try:
            self._refuse_if_stopped(request)
            request.dirs.tree.chmod(0o755)  # An earlier command may have removed its permissions.
            return self._execute(request)
        except OSError as error:
            raise no_room(error) or MiracleError(
                f"The {self.kind} sandbox could not run a command: {error}."
            ) from error
        finally:
            with self._idle:
                self._running -= 1
                self._idle.notify_all()

    def _follow(self, source: int, request: CommandRequest) -> Iterator[bool]:
        """Yield again and again whether `source` has data. Raise `Killed` past the limit on time or output."""
        poller = select.poll()
        poller.register(source, select.POLLIN)
        deadline = time.monotonic() + request.timeout
        while True:
            yield bool(poller.poll(POLL_SECONDS * 1000))
            self._refuse_if_stopped(request)
            if time.monotonic() > deadline:
                raise Killed(f"it ran for more than {request.timeout:g} s", TIMED_OUT)
            if request.output.size > MOST_OUTPUT:
                raise Killed(f"it printed more than {MOST_OUTPUT:,} bytes")
            if request.network and is_full(request.dirs.tree):  # An installer may try again and again.
                raise DiskFull(request.output.text())

    def _variables(self, request: CommandRequest, defaults: Mapping[str, str]) -> dict[str, str]:
        return {**FIXED, **defaults, **self.user_variables, "HOME": str(self.inside(request.dirs).home), **request.env}

    def _refuse_if_stopped(self, request: CommandRequest) -> None:
        if self._stopped.is_set():
            raise Stopped(request.output.text())

    def _probe_dirs(self) -> SandboxDirs:
        dirs = SandboxDirs(self.scratch / "tree", self.scratch / "home", self.scratch / "exchange")
        for folder in (dirs.tree, dirs.home, dirs.exchange):
            folder.mkdir()
        return dirs


def too_much_memory(settings: SandboxSettings) -> Killed:
    return Killed(f"it used more than {settings.memory_mb} MB of memory; `sandbox.memory_mb` sets the limit")


def launcher(command: str, tree: Path, directory: str, preparation: Iterable[str] = ()) -> list[str]:
    """Return the command line that prepares the shell, and then runs `command`."""
    start = tree / directory
    tops = [start, *(tree / above for above in Path(directory).parents)]
    environments = [str(top / name) for top in tops for name in toolchains.VIRTUAL_ENVIRONMENTS]
    script = _SCRIPT.format(
        preparation="\n".join(preparation), environments=shlex.join(environments), directory=shlex.quote(str(start))
    )
    return ["/bin/sh", "-c", script, "sh", command]
