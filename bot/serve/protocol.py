"""The protocol on standard input and output, through the official package."""

import asyncio
import itertools
import json
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from bot.agent.calls import Call
from bot.core.secrets import Secrets
from bot.serve.answers import Answer
from bot.serve.calls import READ_ONLY
from bot.serve.inbox import Inbox, Request


def listen(inbox: Inbox, offered: Sequence[type[Call]], instructions: str, secrets: Secrets) -> None:
    """Until the client goes away."""

    async def list_tools(context: ServerRequestContext, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(kind) for kind in offered])

    async def call_tool(context: ServerRequestContext, params: types.CallToolRequestParams) -> types.CallToolResult:
        return _sendable(await _ask(inbox, context, params), secrets)

    async def run(server: Server) -> None:
        async with stdio_server() as (incoming, outgoing):
            try:
                await server.run(incoming, outgoing, server.create_initialization_options())
            finally:
                inbox.end()  # After a broken pipe, the transport would still wait for the input to end.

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
        inbox.end()


async def _ask(inbox: Inbox, context: ServerRequestContext, params: types.CallToolRequestParams) -> Answer:
    loop, steps = asyncio.get_running_loop(), itertools.count(1)

    def progress(message: str) -> None:
        with suppress(RuntimeError):  # The loop has ended.
            asyncio.run_coroutine_threadsafe(context.session.report_progress(next(steps), message=message), loop)

    request = Request(params.name, json.dumps(params.arguments or {}), progress)
    inbox.put(request)
    try:
        return await asyncio.wrap_future(request.answer)
    except asyncio.CancelledError:
        inbox.cancel(request)
        raise


def _described(kind: type[Call]) -> types.Tool:
    schema = kind.model_json_schema()
    description = " ".join(schema.pop("description").split())
    annotations = types.ToolAnnotations(read_only_hint=kind in READ_ONLY, open_world_hint=False)
    return types.Tool(name=kind.name, description=description, input_schema=schema, annotations=annotations)


def _sendable(answer: Answer, secrets: Secrets) -> types.CallToolResult:
    data = answer.data and answer.data | {"notes": answer.notes}  # Some clients show their model only this.
    # A file's name need not be text that can be sent.
    dumped = json.dumps(secrets.redact_json([[answer.text, *answer.notes], data]), ensure_ascii=False)
    texts, data = json.loads(dumped.encode(errors="replace"))
    result = types.CallToolResult(content=[types.TextContent(text=text) for text in texts], is_error=answer.failed)
    return result.model_copy(update={"structured_content": data}) if data else result
