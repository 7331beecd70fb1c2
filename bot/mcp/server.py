"""One server through a run: started, asked, and started again after it has hung or died."""

from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from bot.config.settings import McpServer
from bot.core.sandbox_dirs import SandboxDirs
from bot.llm.protocol import Json, Tool
from bot.mcp.process import ServerProcess, ToolError
from bot.sandbox import Sandbox

if TYPE_CHECKING:
    from bot.mcp.connection import Connection

START_SECONDS = 30
MOST_STARTS = 4


class Server:
    def __init__(self, settings: McpServer, sandbox: Sandbox, dirs: SandboxDirs) -> None:
        self.settings = settings
        self._sandbox, self._dirs = sandbox, dirs
        self._starts = 0
        self._running = ExitStack()
        self._process: ServerProcess | None = None
        self._connection: Connection | None = None

    def start(self) -> None:
        """Without waiting, so that several can start while the slow package is imported."""
        self._starts += 1
        process = ServerProcess(self.settings.command, self._sandbox, self._dirs)
        self._process = self._running.enter_context(closing(process))

    def tools(self) -> list[Tool]:
        from bot.mcp.connection import Connection

        assert self._process
        self._connection = self._running.enter_context(closing(Connection(self._process)))
        try:
            return self._connection.tools(max(self.settings.timeout, START_SECONDS))
        except ToolError:
            self.close()
            raise

    def call(self, name: str, arguments: Json) -> str:
        if not (self._connection and self._connection.is_usable):
            self._start_again()
        assert self._connection
        try:
            return self._connection.call(name, arguments, self.settings.timeout)
        finally:
            if not self._connection.is_usable:
                self.close()

    def close(self) -> None:
        self._process = self._connection = None
        self._running.close()

    def _start_again(self) -> None:
        self.close()
        if self._starts >= MOST_STARTS:
            raise ToolError(f"has failed {self._starts} times, and is not started again. Go on without its tools.")
        self.start()
        self.tools()
