"""Git with none of the user's configuration, hooks or prompts."""

import os
import re
import subprocess
from collections.abc import Collection, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from bot.core.errors import MiracleError, SetupError

_CONFIG = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "credential.helper": "",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "safe.directory": "*",  # In a container job the checkout belongs to another user.
    "http.followRedirects": "false",  # The token would follow too.
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "60",
}


class GitError(MiracleError):
    def __init__(self, command: str, detail: str) -> None:
        self.detail = " ".join(detail.split())[-500:]
        super().__init__(f"`git {command}` failed: {self.detail}")


def git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    config: Mapping[str, str] = {},
    timeout: float = 900,
    accept: Collection[int] = (0,),
) -> bytes:
    """`config` travels in the environment, which unlike arguments and files is closed to other users."""
    settings = {**_CONFIG, **config}
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("GIT_") or name.startswith("GIT_SSL_")
    }
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "LC_ALL": "C"}
    environment["GIT_CONFIG_COUNT"] = str(len(settings))
    for number, (key, value) in enumerate(settings.items()):
        environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    command = ["git", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, env=environment, timeout=timeout, check=False)
    except FileNotFoundError:
        raise SetupError("Git is not installed. Install it in a step before Miracle's.") from None
    except subprocess.TimeoutExpired:
        raise GitError(arguments[0], f"no answer in {timeout:.0f} s") from None
    if done.returncode not in accept:
        raise GitError(arguments[0], done.stderr.decode(errors="replace"))
    return done.stdout


def ask_git(folder: Path, *arguments: str) -> str | None:
    """The answer to a question, or None where git has none."""
    try:
        return git(folder, *arguments).decode(errors="replace").strip()
    except GitError:
        return None


def origin_repository(checkout: Path, environ: Mapping[str, str]) -> str:
    host = urlsplit(environ.get("GITHUB_SERVER_URL") or "https://github.com").hostname or ""
    url = ask_git(checkout, "remote", "get-url", "origin") or ""
    found = re.search(rf"(?:^|[/@]){re.escape(host)}(?::\d+)?[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$", url)
    if not found:
        raise SetupError(
            f"The `origin` remote is not on {host}. Set GITHUB_REPOSITORY to OWNER/NAME, or use --issue-file."
        )
    return found[1]
