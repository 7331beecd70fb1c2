"""The allowed tools of all servers, as one constant list."""

import json
import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from bot.config.settings import McpServer
from bot.core.secrets import Secrets
from bot.core.text import excerpt, one_line
from bot.llm.protocol import Json, Tool
from bot.mcp.copy import ProjectCopy
from bot.mcp.offers import shown_as, tool_names
from bot.mcp.package import require_package
from bot.mcp.process import ToolError
from bot.mcp.server import Server
from bot.sandbox import Sandbox
from bot.workspace import Environment, Tree, Workspace

OUTPUT_CHARACTERS = 12_000
ERROR_CHARACTERS = 2000
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Offer:
    names: list[str]
    shown: Tool
    own_name: str
    server_name: str
    server: Server
    copy: ProjectCopy


class Toolbox:
    def __init__(self, offers: Collection[_Offer] = (), secrets: Secrets | None = None) -> None:
        self.tools = tuple(offer.shown for offer in offers)
        self._offers = {name: offer for offer in offers for name in offer.names}
        self._secrets = secrets or Secrets()

    def offers(self, name: str) -> bool:
        return name in self._offers

    def call(self, name: str, arguments: str, tree: Tree) -> str:
        """`tree` has the files that the server is to see. Raises `ToolError`."""
        offer, redact = self._offers[name], self._secrets.redact
        fields = self._secrets.redact_json(_parsed(arguments))
        offer.copy.become(tree)
        try:
            return excerpt(redact(offer.server.call(offer.own_name, fields)), OUTPUT_CHARACTERS)
        except ToolError as error:
            raise ToolError(excerpt(redact(f"The server `{offer.server_name}` {error}"), ERROR_CHARACTERS)) from None


@contextmanager
def open_toolbox(
    servers: Mapping[str, McpServer],
    sandbox: Sandbox,
    workspace: Workspace,
    environment: Environment,
    tree: Tree,
    *,
    secrets: Secrets,
    reserved: Collection[str],
) -> Iterator[Toolbox]:
    """`reserved` are the names of Miracle's own tools. A server that does not start costs a warning."""
    for name in (name for name, settings in servers.items() if not settings.tools):
        log.warning("The MCP server `%s` is not started. List the tools to allow in `mcp.%s.tools`.", name, name)
    servers = {name: settings for name, settings in servers.items() if settings.tools}
    if not servers:
        yield Toolbox()
        return
    require_package("The `mcp` setting")
    names = tool_names({name: settings.tools for name, settings in servers.items()}, reserved)
    copy = ProjectCopy(workspace, sandbox, environment, tree)
    with ExitStack() as stack:
        running = {name: stack.enter_context(closing(Server(servers[name], sandbox, copy.dirs))) for name in servers}
        for server in running.values():
            server.start()
        offers = []
        for name, server in running.items():
            for tool in _allowed_tools(name, server, secrets):
                try:
                    shown = shown_as(names[name, tool.name][0], name, tool, secrets)
                    offers.append(_Offer(names[name, tool.name], shown, tool.name, name, server, copy))
                except ToolError as error:
                    log.warning("The tool `%s` of the MCP server `%s` is left out: %s.", tool.name, name, error)
        yield Toolbox(offers, secrets)


def _allowed_tools(name: str, server: Server, secrets: Secrets) -> list[Tool]:
    try:
        listed = {tool.name: tool for tool in server.tools()}
    except ToolError as error:
        log.warning(
            "The MCP server `%s` did not start, so the run goes on without its tools. "
            "Check that `mcp.%s.command` works offline, in the sandbox. It %s",
            *(name, name, one_line(excerpt(secrets.redact(str(error)), 400), 600)),
        )
        return []
    allowed = dict.fromkeys(server.settings.tools)
    if absent := [tool for tool in allowed if tool not in listed]:
        has = one_line(secrets.redact(", ".join(listed))) or "none"
        log.warning("The MCP server `%s` has no tool %s. It has: %s.", name, ", ".join(absent), has)
    return [listed[tool] for tool in allowed if tool in listed]


def _parsed(arguments: str) -> Json:
    try:
        # An escape such as \ud800 is valid JSON, but no text that can be sent.
        text = json.dumps(json.loads(arguments or "{}", strict=False), ensure_ascii=False)
        fields = json.loads(text.encode(errors="replace"))
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The arguments are not valid JSON ({error}).") from None
    if not isinstance(fields, dict):
        raise ToolError("The arguments must be a JSON object.")
    return fields
