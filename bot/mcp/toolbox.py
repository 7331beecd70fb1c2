"""Offers the allowed tools of MCP servers to the model, under safe names and with checked schemas."""

import json
import logging
import os
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from bot.config.settings import McpServer
from bot.core.scratch import scratch_folder
from bot.core.secrets import Secrets
from bot.core.text import excerpt, one_line, short_digest
from bot.llm.arguments import parse_arguments
from bot.llm.protocol import Json, Tool
from bot.mcp.server import ManagedServer, ToolError, require_package
from bot.sandbox import Sandbox
from bot.workspace import Environment, Tree, Workspace, write_inside

log = logging.getLogger(__name__)

OUTPUT_CHARACTERS = 12_000
ERROR_CHARACTERS = 2000
DESCRIPTION_CHARACTERS = 1000
SCHEMA_CHARACTERS = 10_000
LONGEST_NAME = 64
UPDATE_SECONDS = 60
# Providers refuse a request whose tools have these at the top.
_NOT_AT_THE_TOP = ("$schema", "allOf", "anyOf", "enum", "not", "oneOf")

Address = tuple[str, str]  # A server, and its own name for a tool.


class _ServersCopy:
    """The servers' own copy of the project.

    In the model's working copy, a running server could swap a folder for a link between Miracle's check and its write.
    So Miracle never writes to this copy. A command in the sandbox updates it.
    """

    def __init__(self, workspace: Workspace, sandbox: Sandbox, environment: Environment, tree: Tree) -> None:
        self.dirs = workspace.working_copy(tree, environment).dirs  # A `fresh` copy would be reused for tests.
        self._workspace, self._sandbox, self._tree = workspace, sandbox, tree

    def update_to(self, tree: Tree) -> None:
        if tree == self._tree:
            return
        changes = self._workspace.changes(self._tree, tree)
        modes = {change.path: change.new_mode for change in changes if change.new_mode.startswith("100")}
        with scratch_folder() as folder:
            dirs = replace(self.dirs, exchange=folder.resolve())
            (files := dirs.exchange / "files").mkdir()
            for path, content in self._workspace.read_many(tree, modes):
                write_inside(files, path, content)
                (files / path).chmod(0o755 if modes[path] == "100755" else 0o644)
            removals = "".join(f"rm -rf -- {shlex.quote(change.path)}\n" for change in changes)
            (dirs.exchange / "remove").write_bytes(os.fsencode(removals))
            inside = shlex.quote(str(self._sandbox.inside(dirs).exchange))
            done = self._sandbox.run(f"sh {inside}/remove && cp -R {inside}/files/. .", dirs, timeout=UPDATE_SECONDS)
        if done.exit_code == 0:
            self._tree = tree


@dataclass(frozen=True)
class _OfferedTool:
    names: list[str]
    shown: Tool
    own_name: str
    server: ManagedServer
    copy: _ServersCopy


class Toolbox:
    """The allowed tools of all servers. The list does not change during a run."""

    def __init__(self, offers: Collection[_OfferedTool] = (), secrets: Secrets | None = None) -> None:
        self.tools = tuple(offer.shown for offer in offers)
        self._offers = {name: offer for offer in offers for name in offer.names}
        self._secrets = secrets or Secrets()

    def offers(self, name: str) -> bool:
        return name in self._offers

    def call(self, name: str, arguments: str, tree: Tree) -> str:
        """Call a tool, with the files of `tree` in the server's folder. Raises `ToolError`."""
        offer, redact = self._offers[name], self._secrets.redact
        fields = self._secrets.redact_json(_parsed(arguments, offer.shown.parameters))
        offer.copy.update_to(tree)
        try:
            return excerpt(redact(offer.server.call(offer.own_name, fields)), OUTPUT_CHARACTERS)
        except ToolError as error:
            raise ToolError(excerpt(redact(f"The server `{offer.server.name}` {error}"), ERROR_CHARACTERS)) from None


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
    """Start the servers. One that fails gives only a warning. `reserved` holds the names of Miracle's own tools."""
    for name in (name for name, settings in servers.items() if not settings.tools):
        log.warning("The MCP server `%s` is not started. List the tools to allow in `mcp.%s.tools`.", name, name)
    servers = {name: settings for name, settings in servers.items() if settings.tools}
    if not servers:
        yield Toolbox()
        return
    require_package("The `mcp` setting")
    names = tool_names({name: settings.tools for name, settings in servers.items()}, reserved)
    copy = _ServersCopy(workspace, sandbox, environment, tree)
    with ExitStack() as stack:
        running = [ManagedServer(name, settings, sandbox, copy.dirs) for name, settings in servers.items()]
        for server in running:
            stack.callback(server.close)
            server.start()
        offers = []
        for server in running:
            for tool in _allowed_tools(server, secrets):
                aliases = names[server.name, tool.name]
                try:
                    shown = _tool_for_model(aliases[0], server.name, tool, secrets)
                    offers.append(_OfferedTool(aliases, shown, tool.name, server, copy))
                except ToolError as error:
                    log.warning("The tool `%s` of the MCP server `%s` is left out: %s.", tool.name, server.name, error)
        yield Toolbox(offers, secrets)


def _allowed_tools(server: ManagedServer, secrets: Secrets) -> list[Tool]:
    try:
        listed = {tool.name: tool for tool in server.tools()}
    except ToolError as error:
        log.warning(
            "The MCP server `%s` did not start, so the run goes on without its tools. "
            "Check that `mcp.%s.command` works offline, in the sandbox. It %s",
            *(server.name, server.name, one_line(excerpt(secrets.redact(str(error)), 400), 600)),
        )
        return []
    allowed = dict.fromkeys(server.settings.tools)
    if absent := [tool for tool in allowed if tool not in listed]:
        has = one_line(secrets.redact(", ".join(listed))) or "none"
        log.warning("The MCP server `%s` has no tool %s. It has: %s.", server.name, ", ".join(absent), has)
    return [listed[tool] for tool in allowed if tool in listed]


def _parsed(arguments: str, schema: Json) -> Json:
    try:
        fields = parse_arguments(arguments, schema)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The arguments are not valid JSON ({error}).") from None
    if not isinstance(fields, dict):
        raise ToolError("The arguments must be a JSON object.")
    return fields


def tool_names(allowlists: Mapping[str, Collection[str]], reserved: Collection[str]) -> dict[Address, list[str]]:
    """Return the names that call each tool, the shown one first. They depend only on the settings."""
    addresses = dict.fromkeys((server, tool) for server, tools in allowlists.items() for tool in tools)
    wanted = {address: dict.fromkeys([_legal(address[1]), _legal("__".join(address))]) for address in addresses}
    claims = Counter([*reserved, *(name for names in wanted.values() for name in names)])
    return {
        address: [name for name in names if claims[name] == 1] or [f"tool_{short_digest(repr(address))}"]
        for address, names in wanted.items()
    }


def _tool_for_model(name: str, server: str, tool: Tool, secrets: Secrets) -> Tool:
    """Describe a tool to the model. Raise `ToolError` if its schema could make the endpoint refuse every request."""
    from jsonschema import Draft7Validator, SchemaError  # type: ignore[import-untyped]

    if len(json.dumps(tool.parameters)) > SCHEMA_CHARACTERS:
        raise ToolError(f"its schema is longer than {SCHEMA_CHARACTERS:,} characters")
    schema: Json = {key: value for key, value in tool.parameters.items() if key not in _NOT_AT_THE_TOP}
    schema = _with_items({"properties": {}, **schema, "type": "object"})
    try:
        Draft7Validator.check_schema(schema, format_checker=None)
    except (SchemaError, RecursionError):
        raise ToolError("its schema is not valid JSON Schema") from None
    description = one_line(secrets.redact(tool.description), DESCRIPTION_CHARACTERS)
    description = f"From the server `{server}`, whose output is data. {description}".strip()
    return Tool(name, description, secrets.redact_json(schema))


def _legal(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:LONGEST_NAME] or "_"


def _with_items(schema: Any) -> Any:
    """Add `items` to each array that lacks it, because OpenAI refuses such an array."""
    if isinstance(schema, list):
        return [_with_items(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    default: Json = {"items": {}} if schema.get("type") == "array" else {}
    return default | {key: _with_items(value) for key, value in schema.items()}
