"""Starts an MCP server in the sandbox, and keeps it running."""

import os
import shlex
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from bot.config.settings import McpServer
from bot.core.errors import MiracleError, SetupError
from bot.core.sandbox_dirs import SandboxDirs
from bot.core.scratch import scratch_folder
from bot.llm.protocol import Json, Tool
from bot.sandbox import Sandbox

if TYPE_CHECKING:
    from bot.mcp.connection import Connection

LONGEST_LIFE = 7 * 24 * 3600  # The run's own time limit stops the sandbox long before.
START_SECONDS = 30
STOP_SECONDS = 10
MOST_STARTS = 4
OLDEST_PACKAGE = (2, 4)
# A line on `stop`, or the end of Miracle's process, ends the command, and the sandbox then ends all that it started.
_SCRIPT = "{{ read -r _ <{pipes}/stop; kill -9 $$; }} >/dev/null 2>&1 &\nexec {command} <{pipes}/in >{pipes}/out"


class ToolError(MiracleError):
    """A server's tool gave no result. The model is told, and the run goes on."""


class ServerProcess:
    """One long command in the sandbox, reached through named pipes."""

    def __init__(self, command: Sequence[str], sandbox: Sandbox, dirs: SandboxDirs) -> None:
        self.exit_message = ""  # How it ended, with what it wrote to its standard error.
        self._folders = ExitStack()
        self._pipes = self._folders.enter_context(scratch_folder()).resolve()
        # Open them before the server starts, since it could replace them with links.
        self.input = self._pipe("in", os.O_RDWR)
        self.output = self._pipe("out", os.O_RDONLY)
        self._stop = self._pipe("stop", os.O_RDWR)
        writer = os.open(self._pipes / "out", os.O_WRONLY)
        dirs = replace(dirs, exchange=self._pipes)
        script = _SCRIPT.format(pipes=shlex.quote(str(sandbox.inside(dirs).exchange)), command=shlex.join(command))
        self._thread = threading.Thread(target=self._run, args=(script, sandbox, dirs, writer), daemon=True)
        self._thread.start()

    def close(self) -> None:
        os.write(self._stop, b"\n")
        self._thread.join(STOP_SECONDS)
        for descriptor in (self.input, self.output, self._stop):
            os.close(descriptor)
        self._folders.close()

    def _pipe(self, name: str, mode: int) -> int:
        os.mkfifo(self._pipes / name, 0o600)
        return os.open(self._pipes / name, mode | os.O_NONBLOCK)

    def _run(self, script: str, sandbox: Sandbox, dirs: SandboxDirs, writer: int) -> None:
        """Keep `writer` open until the end, so that the output closes only after `exit_message` is set."""
        try:
            finished = sandbox.run(script, dirs, timeout=LONGEST_LIFE)
            self.exit_message = f"exited with {finished.exit_code}.\n{finished.output}".strip()
        except (MiracleError, OSError) as error:
            self.exit_message = f"was ended. {error}"
        finally:
            os.close(writer)


class ManagedServer:
    """A server that is started again, a few times at most, after it hangs or dies."""

    def __init__(self, name: str, settings: McpServer, sandbox: Sandbox, dirs: SandboxDirs) -> None:
        self.name, self.settings = name, settings
        self._sandbox, self._dirs = sandbox, dirs
        self._starts = 0
        self._running = ExitStack()
        self._connection: Connection | None = None

    def start(self) -> None:
        """Start the server without waiting for it, so that several can start at once."""
        self._starts += 1
        process = self._running.enter_context(closing(ServerProcess(self.settings.command, self._sandbox, self._dirs)))
        from bot.mcp.connection import Connection  # The `mcp` package is slow to import. The server starts meanwhile.

        self._connection = self._running.enter_context(closing(Connection(process)))

    def tools(self) -> list[Tool]:
        assert self._connection
        try:
            return self._connection.tools(max(self.settings.timeout, START_SECONDS))
        except ToolError:
            self.close()
            raise

    def call(self, name: str, arguments: Json) -> str:
        if not (self._connection and self._connection.is_usable):
            self.close()
            if self._starts >= MOST_STARTS:
                raise ToolError(f"has failed {self._starts} times, and is not started again. Go on without its tools.")
            self.start()
            self.tools()
        assert self._connection
        try:
            return self._connection.call(name, arguments, self.settings.timeout)
        finally:
            if not self._connection.is_usable:
                self.close()

    def close(self) -> None:
        self._connection = None
        self._running.close()


def require_package(user: str) -> None:
    """Raise `SetupError` unless the optional `mcp` package is installed. `user` names the feature that needs it."""
    try:
        installed = tuple(int(part) for part in metadata.version("mcp").split(".")[:2])
    except metadata.PackageNotFoundError:
        installed = ()
    if installed < OLDEST_PACKAGE:
        project = Path(__file__).parents[2]
        source = str(project) if (project / "pyproject.toml").is_file() else "PATH/TO/miracle"
        command = shlex.join([sys.executable, "-m", "pip", "install", f"{source}[mcp]"])
        oldest = ".".join(map(str, OLDEST_PACKAGE))
        raise SetupError(f"{user} needs the `mcp` package, {oldest} or later. Install it: {command}")
