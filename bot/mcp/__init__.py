"""More tools for the model, from MCP servers that run in the sandbox."""

from bot.mcp.package import require_package
from bot.mcp.process import ToolError
from bot.mcp.toolbox import Toolbox, open_toolbox

__all__ = ["ToolError", "Toolbox", "open_toolbox", "require_package"]
