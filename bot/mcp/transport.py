"""The protocol's messages over a server's pipes, with limits on what the server may send."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter
from pydantic import ValidationError

from bot.mcp.process import ServerProcess

# Both count from one call to the next.
MOST_BYTES = 32_000_000
MOST_LINES = 5000

Incoming = SessionMessage | Exception
Streams = tuple[MemoryObjectReceiveStream[Incoming], MemoryObjectSendStream[SessionMessage]]


class Wire:
    def __init__(self, process: ServerProcess) -> None:
        self.flooded = False
        self._process = process
        self._bytes = self._lines = 0

    def renew_allowance(self) -> None:
        self._bytes = self._lines = 0

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Streams]:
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
        """Nothing once the server has ended, or has sent too much."""
        chunk = None
        while chunk is None:
            await anyio.wait_readable(self._process.output)
            with suppress(BlockingIOError):
                chunk = os.read(self._process.output, 1 << 16)
        self._bytes += len(chunk)
        self._lines += chunk.count(b"\n")
        self.flooded = self._bytes > MOST_BYTES or self._lines > MOST_LINES
        return b"" if self.flooded else chunk

    async def _send(self, to_send: MemoryObjectReceiveStream[SessionMessage]) -> None:
        async for each in to_send:
            rest = memoryview(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
            while rest:
                await anyio.wait_writable(self._process.input)
                with suppress(BlockingIOError):
                    rest = rest[os.write(self._process.input, rest) :]
