"""More tools for the model, from MCP servers that run in the sandbox."""

from bot.mcp.server import ToolError, require_package
from bot.mcp.toolbox import Toolbox, open_toolbox

__all__ = ["ToolError", "Toolbox", "open_toolbox", "require_package"]
