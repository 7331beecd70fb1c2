"""A person's own way to the repository: their checkout's `origin`, with the access that they have to it."""

import subprocess
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bot.github.clone import Clone
from bot.memory.opening import origin_of


def clone_of_origin(checkout: Path, folder: Path, environ: Mapping[str, str]) -> Clone | None:
    url = origin_of(checkout)
    if not url or url.startswith("-"):
        return None
    if not url.startswith(("https://", "http://")):  # SSH finds its own keys.
        return Clone(folder, url if ":" in url else str(checkout / url), "")
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    url = f"{parts.scheme}://{host}{parts.path.rstrip('/').removesuffix('.git')}.git"
    server = urlsplit(environ.get("GITHUB_SERVER_URL") or "https://github.com")
    token = environ.get("GITHUB_TOKEN", "").strip() if (server.scheme, server.netloc) == (parts.scheme, host) else ""
    return Clone(folder, url, token or unquote(parts.password or "") or _saved_token(checkout, url, environ))


def _saved_token(checkout: Path, url: str, environ: Mapping[str, str]) -> str:
    """From the helper that `git push` would ask, such as the one that `gh auth login` sets up."""
    quiet = {**environ, "GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}
    command = ["git", "-C", str(checkout), "credential", "fill"]
    answer = subprocess.run(command, input=f"url={url}\n\n", capture_output=True, text=True, env=quiet, check=False)
    return dict(line.partition("=")[::2] for line in answer.stdout.splitlines()).get("password", "")
