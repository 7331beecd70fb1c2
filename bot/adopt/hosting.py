"""Where Miracle's action lives, and what GitHub says about the project's repository."""

import json
import re
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from bot.adopt.workflow import PLACEHOLDER
from bot.core.errors import SetupError
from bot.github.git import ask_git, origin_repository
from bot.suites.project import dig

if TYPE_CHECKING:
    from bot.github.transport import Transport


def action_name(given: str | None) -> str:
    """Else the repository that this copy of Miracle was installed from."""
    if not given:
        found = re.search(r"github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$", _installed_from())
        return f"{found[1]}@v1" if found else PLACEHOLDER
    if not (found := re.fullmatch(r"([\w.-]+)(/[\w./-]+)?(@[\w./-]+)?", given.strip(), re.ASCII)):
        raise SetupError(f"--action is {given!r}. Write it as OWNER/REPO@REF, such as acme/miracle@v1.")
    return found[1] + (found[2] or "/miracle") + (found[3] or "@v1")


def _installed_from() -> str:
    records = (each.read_text("direct_url.json") for each in metadata.distributions(name="miracle-bot"))
    url = str(dig(json.loads(next(filter(None, records), "{}")), "url") or "")
    folder = Path(unquote(url.removeprefix("file://")))
    if url.startswith("file://") and (folder / ".git").exists():
        return ask_git(folder, "remote", "get-url", "origin") or ""
    return url


def connect(checkout: Path, environ: Mapping[str, str]) -> "tuple[Transport, str] | None":
    """A client and the repository's name. Without a token, GitHub is never asked."""
    if not (token := environ.get("GITHUB_TOKEN", "").strip()):
        return None
    if not re.fullmatch(r"[!-~]+", token):
        raise SetupError("GITHUB_TOKEN holds a space or a character that no token has. Copy the token again.")
    from bot.github.transport import Transport

    repository = environ.get("GITHUB_REPOSITORY") or origin_repository(checkout, environ)
    transport = Transport(environ.get("GITHUB_API_URL") or "https://api.github.com", token)
    return transport, repository


def is_private(checkout: Path, environ: Mapping[str, str]) -> bool | None:
    """None if there is no telling."""
    try:
        connection = connect(checkout, environ)
    except SetupError:
        return None
    if connection:
        transport, repository = connection
        with transport.nicety("learn whether the repository is private"):
            private = dig(transport.send("GET", f"/repos/{repository}"), "private")
            return private if isinstance(private, bool) else None
    return None
