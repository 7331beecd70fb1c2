"""The MCP server, on standard input and output.

The protocol runs in its own thread. The calls are carried out on the main thread, one at a time,
so that a cancelled call or a lost client stops the work just as Ctrl-C does, with the same clean-up.
"""

import asyncio
import itertools
import json
import signal
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from queue import SimpleQueue

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from bot.agent.calls import Call
from bot.core.rendering import render
from bot.core.secrets import Secrets
from bot.core.signals import stopping_signals
from bot.run.job import Job, Progress
from bot.serve.calls import READ_ONLY, offered
from bot.serve.tools import Answer, ServerTools

_CANCEL = signal.SIGUSR1


def serve(job: Job, *, may_apply: bool, approved: Collection[str]) -> None:
    """Answer calls until the client goes away, or a signal ends the server."""
    queue, kinds = CallQueue(), offered(may_apply)

    def progress(step: Progress) -> None:
        job.progress(step)
        if queue.current and not queue.current.answer.done():
            queue.current.progress(step.message)

    instructions = render("mcp/instructions.md", checkout=job.checkout, may_apply=may_apply)
    tools = ServerTools(replace(job, progress=progress, warn=progress), kinds, approved, queue.cancellable)
    with closing(tools):
        queue.serve(lambda: _listen(queue, kinds, instructions, job.secrets), tools.answer)


@dataclass
class QueuedCall:
    name: str
    arguments: str
    progress: Callable[[str], None]
    answer: Future[Answer] = field(default_factory=Future)
    cancelled: bool = False


class CallQueue:
    """Passes calls from the protocol's thread to the main thread. Cancelling one sends that thread a signal."""

    def __init__(self) -> None:
        self.current: QueuedCall | None = None
        self.waiting: SimpleQueue[QueuedCall] = SimpleQueue()
        self._ended = self._cancellable = self._interrupted = False

    def cancel(self, request: QueuedCall) -> None:
        request.cancelled = True
        self._signal(_CANCEL)

    def end(self) -> None:
        self._signal(signal.SIGTERM)

    @contextmanager
    def cancellable(self) -> Iterator[None]:
        """Allow the client to cancel this work. It must be safe to interrupt at any point."""
        try:
            self._cancellable = True
            self._on_cancel(_CANCEL, None)
            yield
        finally:
            self._cancellable = False

    def serve(self, listen: Callable[[], None], answer: Callable[[str, str], Answer]) -> None:
        """Answer calls until the end. Signals after that are ignored, so that they do not interrupt the clean-up."""
        signal.signal(_CANCEL, self._on_cancel)
        for number in stopping_signals():
            signal.signal(number, self._on_ending)
        with suppress(KeyboardInterrupt):
            threading.Thread(target=listen, daemon=True).start()
            while self._is_open():
                with suppress(KeyboardInterrupt):
                    self.current = request = self.waiting.get()
                    if request.answer.set_running_or_notify_cancel():
                        request.answer.set_result(answer(request.name, request.arguments))

    def _is_open(self) -> bool:
        self._interrupted = False
        return not self._ended

    def _signal(self, number: int) -> None:
        if not self._ended:
            signal.pthread_kill(threading.main_thread().ident or 0, number)

    def _on_cancel(self, number: int, frame: object) -> None:
        if self._cancellable and self.current and self.current.cancelled:
            self._interrupt()

    def _on_ending(self, number: int, frame: object) -> None:
        if not self._ended:
            self._ended = True
            self._interrupt()

    def _interrupt(self) -> None:
        """Interrupt a call only once, so that its clean-up can finish."""
        if not self._interrupted:
            self._interrupted = True
            raise KeyboardInterrupt


def _listen(queue: CallQueue, offered: Sequence[type[Call]], instructions: str, secrets: Secrets) -> None:
    """Speak the protocol, and put each tool call in the queue, until the client goes away."""

    async def list_tools(context: ServerRequestContext, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_tool_definition(kind) for kind in offered])

    async def call_tool(context: ServerRequestContext, params: types.CallToolRequestParams) -> types.CallToolResult:
        return _tool_result(await _ask(queue, context, params), secrets)

    async def run(server: Server) -> None:
        async with stdio_server() as (incoming, outgoing):
            try:
                await server.run(incoming, outgoing, server.create_initialization_options())
            finally:
                queue.end()  # After a broken pipe, the transport would still wait for the input to end.

    server = Server(
        "miracle",
        version=version("miracle-bot"),
        instructions=instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    try:
        asyncio.run(run(server))
    except* OSError:
        pass
    finally:
        queue.end()


async def _ask(queue: CallQueue, context: ServerRequestContext, params: types.CallToolRequestParams) -> Answer:
    loop, steps = asyncio.get_running_loop(), itertools.count(1)

    def progress(message: str) -> None:
        with suppress(RuntimeError):  # The loop has ended.
            asyncio.run_coroutine_threadsafe(context.session.report_progress(next(steps), message=message), loop)

    request = QueuedCall(params.name, json.dumps(params.arguments or {}), progress)
    queue.waiting.put(request)
    try:
        return await asyncio.wrap_future(request.answer)
    except asyncio.CancelledError:
        queue.cancel(request)
        raise


def _tool_definition(kind: type[Call]) -> types.Tool:
    schema = kind.model_json_schema()
    description = " ".join(schema.pop("description").split())
    annotations = types.ToolAnnotations(read_only_hint=kind in READ_ONLY, open_world_hint=False)
    return types.Tool(name=kind.name, description=description, input_schema=schema, annotations=annotations)


def _tool_result(answer: Answer, secrets: Secrets) -> types.CallToolResult:
    data = answer.data and answer.data | {"notes": answer.notes}  # Some clients show their model only this.
    # A file's name may not be valid UTF-8.
    dumped = json.dumps(secrets.redact_json([[answer.text, *answer.notes], data]), ensure_ascii=False)
    texts, data = json.loads(dumped.encode(errors="replace"))
    result = types.CallToolResult(content=[types.TextContent(text=text) for text in texts], is_error=answer.failed)
    return result.model_copy(update={"structured_content": data}) if data else result
