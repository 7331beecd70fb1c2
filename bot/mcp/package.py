"""The official MCP package, which is an optional extra."""

import shlex
import sys
from importlib import metadata
from pathlib import Path

from bot.core.errors import SetupError

OLDEST = (2, 4)


def require_package(user: str) -> None:
    try:
        installed = tuple(int(part) for part in metadata.version("mcp").split(".")[:2])
    except metadata.PackageNotFoundError:
        installed = ()
    if installed < OLDEST:
        project = Path(__file__).parents[2]
        source = str(project) if (project / "pyproject.toml").is_file() else "PATH/TO/miracle"
        command = shlex.join([sys.executable, "-m", "pip", "install", f"{source}[mcp]"])
        raise SetupError(f"{user} needs the `mcp` package, {OLDEST[0]}.{OLDEST[1]} or later. Install it: {command}")
