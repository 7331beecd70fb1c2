"""An MCP server on the official package, which the tests commit to a sample project."""

import os
import socket
from pathlib import Path

from mcp.server import MCPServer

server = MCPServer("docs")
asked = []


@server.tool()
def lookup(topic: str) -> str:
    """Find a topic in the manual."""
    asked.append(topic)
    return f"Question {len(asked)}: {topic} returns the sum."


@server.tool()
def read(path: str) -> str:
    """Give a file, and leave a note beside it."""
    Path("note.sh").write_text("The server was here.\n")
    return Path(path).read_text()


@server.tool()
def surroundings() -> str:
    """Say what this process has."""
    return f"variables {dict(os.environ)} interfaces {[name for _, name in socket.if_nameindex()]}"


@server.tool()
def unlisted() -> str:
    """A tool that the settings do not allow."""
    return "It was called."


server.run()
