"""Wraps the official MCP client, which is asynchronous, in blocking calls with a time limit."""

import json
import logging
import os
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import TypeVar

import anyio
from anyio.from_thread import start_blocking_portal
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import Client, MCPError, types
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter
from pydantic import ValidationError

from bot.llm.protocol import Json, Tool
from bot.mcp.server import LONGEST_LIFE, ServerProcess, ToolError

T = TypeVar("T")

# Without a handler, the package's warnings would print a server's output with its secrets.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())

# The most that a server may send between one call and the next.
MOST_BYTES = 32_000_000
MOST_LINES = 5000

Incoming = SessionMessage | Exception
Streams = tuple[MemoryObjectReceiveStream[Incoming], MemoryObjectSendStream[SessionMessage]]


class Connection:
    """Connects in the background. Each `ToolError` from here continues the sentence "The server ..." for the model."""

    def __init__(self, process: ServerProcess) -> None:
        self._process = process
        self._bytes = self._lines = 0  # Received since the last call began.
        self._is_over_limit = False
        self._broken = False
        self._connected: Future[tuple[Client, list[Tool]]] = Future()
        self._stack = ExitStack()
        self._portal = self._stack.enter_context(start_blocking_portal())
        self._stack.callback(self._portal.call, self._portal.stop, True)
        self._portal.start_task_soon(self._keep_connected)

    @property
    def is_usable(self) -> bool:
        return not (self._process.exit_message or self._broken or self._is_over_limit)

    def tools(self, seconds: float) -> list[Tool]:
        return self._wait(self._connected, seconds)[1]

    def call(self, name: str, arguments: Json, seconds: float) -> str:
        client, _ = self._connected.result()
        self._bytes = self._lines = 0
        result = self._wait(self._portal.start_task_soon(client.call_tool, name, arguments), seconds)
        if result.is_error:
            raise ToolError(f"answered with an error: {_text(result)}")
        return _text(result)

    def close(self) -> None:
        self._stack.close()

    async def _keep_connected(self) -> None:
        # Some older servers crash at the newer way to connect, and newer ones still know the handshake.
        client = Client(self._streams(), mode="legacy", cache=None, validate_tool_results=False)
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
        if self._is_over_limit:
            return "sent too much output."
        fault = "answered with an error" if isinstance(error, MCPError) else "broke the protocol"
        return self._process.exit_message or f"{fault}: {error}"

    @asynccontextmanager
    async def _streams(self) -> AsyncIterator[Streams]:
        received, incoming = anyio.create_memory_object_stream[Incoming]()
        outgoing, to_send = anyio.create_memory_object_stream[SessionMessage](MOST_LINES)
        with received, incoming, outgoing, to_send:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._receive, received)
                tasks.start_soon(self._send, to_send)
                yield incoming, outgoing
                tasks.cancel_scope.cancel()

    async def _receive(self, received: MemoryObjectSendStream[Incoming]) -> None:
        pending = bytearray()
        with received, suppress(anyio.BrokenResourceError):
            while chunk := await self._read():
                pending += chunk
                if b"\n" in chunk:
                    *lines, pending = pending.split(b"\n")
                    for line in lines:
                        with suppress(ValidationError):  # Many servers print a banner, or their log, here.
                            message = jsonrpc_message_adapter.validate_json(line.decode(errors="replace"))
                            await received.send(SessionMessage(message))

    async def _read(self) -> bytes:
        """Return the next bytes, or none if the server has ended or has sent too much."""
        chunk = None
        while chunk is None:
            await anyio.wait_readable(self._process.output)
            with suppress(BlockingIOError):
                chunk = os.read(self._process.output, 1 << 16)
        self._bytes += len(chunk)
        self._lines += chunk.count(b"\n")
        self._is_over_limit = self._bytes > MOST_BYTES or self._lines > MOST_LINES
        return b"" if self._is_over_limit else chunk

    async def _send(self, to_send: MemoryObjectReceiveStream[SessionMessage]) -> None:
        async for each in to_send:
            rest = memoryview(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
            while rest:
                await anyio.wait_writable(self._process.input)
                with suppress(BlockingIOError):
                    rest = rest[os.write(self._process.input, rest) :]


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
