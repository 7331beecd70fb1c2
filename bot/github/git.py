import re
from collections.abc import Collection, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from bot.core.errors import SetupError
from bot.git import Git
from bot.git import GitError as GitError  # MOVED
from bot.git import ask_git as ask_git  # MOVED


def git(  # MOVED
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    config: Mapping[str, str] = {},
    timeout: float = 900,
    accept: Collection[int] = (0,),
) -> bytes:
    return Git.online(folder).with_config(config).with_timeout(timeout).run(*arguments, stdin=stdin, accept=accept)


def origin_repository(checkout: Path, environ: Mapping[str, str]) -> str:
    host = urlsplit(environ.get("GITHUB_SERVER_URL") or "https://github.com").hostname or ""
    url = ask_git(checkout, "remote", "get-url", "origin") or ""
    found = re.search(rf"(?:^|[/@]){re.escape(host)}(?::\d+)?[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$", url)
    if not found:
        raise SetupError(
            f"The `origin` remote is not on {host}. Set GITHUB_REPOSITORY to OWNER/NAME, or use --issue-file."
        )
    return found[1]
