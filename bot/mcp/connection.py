"""The official client, which is asynchronous, behind calls that block and have a time limit."""

import json
import logging
from concurrent.futures import Future
from contextlib import ExitStack
from typing import TypeVar

import anyio
from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError, types

from bot.llm.protocol import Json, Tool
from bot.mcp.process import LONGEST_LIFE, ServerProcess, ToolError
from bot.mcp.transport import Wire

T = TypeVar("T")

# Left alone, the package's warnings would put a server's words on the terminal, unredacted.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Connection:
    """It begins to connect at once. The message of a `ToolError` from here says what the server did."""

    def __init__(self, process: ServerProcess) -> None:
        self._process, self._wire = process, Wire(process)
        self._broken = False
        self._connected: Future[tuple[Client, list[Tool]]] = Future()
        self._stack = ExitStack()
        self._portal = self._stack.enter_context(start_blocking_portal())
        self._stack.callback(self._portal.call, self._portal.stop, True)
        self._portal.start_task_soon(self._keep_connected)

    @property
    def is_usable(self) -> bool:
        return self._process.is_running and not (self._broken or self._wire.flooded)

    def tools(self, seconds: float) -> list[Tool]:
        return self._wait(self._connected, seconds)[1]

    def call(self, name: str, arguments: Json, seconds: float) -> str:
        client, _ = self._connected.result()
        self._wire.renew_allowance()
        result = self._wait(self._portal.start_task_soon(client.call_tool, name, arguments), seconds)
        if result.is_error:
            raise ToolError(f"answered with an error: {_text(result)}")
        return _text(result)

    def close(self) -> None:
        self._stack.close()

    async def _keep_connected(self) -> None:
        # Some older servers crash at the newer way to connect, and newer ones still know the handshake.
        client = Client(self._wire.streams(), mode="legacy", cache=None, validate_tool_results=False)
        try:
            async with client:
                self._connected.set_result((client, await _all_tools(client)))
                await anyio.sleep_forever()
        except Exception as error:
            self._broken = True
            if not self._connected.done():
                self._connected.set_exception(error)

    def _wait(self, answer: Future[T], seconds: float) -> T:
        try:
            return answer.result(min(seconds, LONGEST_LIFE))
        except TimeoutError:
            self._broken = True
            raise ToolError(f"did not answer within {seconds:g} s.") from None
        except Exception as error:  # What the package raises for a server's nonsense has no common class.
            raise ToolError(self._explain(error)) from None

    def _explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self._wire.flooded:
            return "sent too much output."
        if isinstance(error, MCPError):
            return self._process.ending or f"answered with an error: {error}"
        return self._process.ending or f"broke the protocol: {error}"


async def _all_tools(client: Client) -> list[Tool]:
    pages = [await client.list_tools()]
    while pages[-1].next_cursor:
        pages.append(await client.list_tools(cursor=pages[-1].next_cursor))
    return [Tool(tool.name, tool.description or "", tool.input_schema) for page in pages for tool in page.tools]


def _text(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(map(_block_text, result.content)) or "[no output]"


def _block_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return f"[link: {block.uri}]" if isinstance(block, types.ResourceLink) else f"[{block.type} left out]"
