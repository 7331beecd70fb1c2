"""Chooses the variables that commands see: only those in `bot.core.toolchains` or in `sandbox.env`."""

import re
from collections.abc import Iterable, Mapping

from bot.core import toolchains
from bot.core.errors import SetupError

FIXED = {
    "CI": "true",
    "LANG": "C.UTF-8",
    "GIT_AUTHOR_NAME": "Miracle",
    "GIT_AUTHOR_EMAIL": "miracle@localhost",
    "GIT_COMMITTER_NAME": "Miracle",
    "GIT_COMMITTER_EMAIL": "miracle@localhost",
    "GIT_TERMINAL_PROMPT": "0",
    **toolchains.FIXED_VARIABLES,
}
_INDEXES = re.compile(toolchains.INDEX_VARIABLES, re.IGNORECASE)
_NETWORK_FILES = re.compile(toolchains.NETWORK_FILE_VARIABLES, re.IGNORECASE)
MIRACLES_SECRETS = re.compile(
    r"(OPENAI|ANTHROPIC)_API_KEY|(GITHUB|GH)_TOKEN|MIRACLE_(.*_)?(KEY|TOKEN|URL)|INPUT_.*|ACTIONS_.*(TOKEN|URL)",
    re.IGNORECASE,
)
# The `user:password@` in a URL. A proxy may be written without a scheme.
URL_LOGIN = re.compile(r"(?<=://)[^/\s]*@|(?<![^\s=])[^/\s=:@]+:[^/\s]*@")


def online_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables for `setup`: proxies, package indexes and certificates."""
    indexes = {name: without_logins(value) for name, value in environ.items() if _INDEXES.fullmatch(name)}
    return {**toolchains.ONLINE_VARIABLES, **indexes, **network_file_variables(environ)}


def network_file_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that name certificates or folders of packages."""
    return {name: without_logins(value) for name, value in environ.items() if _NETWORK_FILES.fullmatch(name)}


def without_logins(text: str) -> str:
    return URL_LOGIN.sub("", text)


def named_variables(entries: Iterable[str], environ: Mapping[str, str]) -> dict[str, str]:
    """`sandbox.env`: `NAME` passes a variable through if it is set, and `NAME=value` sets one."""
    variables = {}
    for entry in entries:
        name, has_value, value = entry.strip().partition("=")
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or "\0" in value:
            raise SetupError(f"`sandbox.env` has {name!r}, which is no variable. Write NAME or NAME=value.")
        if has_value:
            variables[name] = value
        elif MIRACLES_SECRETS.fullmatch(name):
            raise SetupError(
                f"`sandbox.env` names {name}, which the repository's code must never see. "
                f"If the tests only need it to be set, write {name}=placeholder."
            )
        elif name in environ:
            variables[name] = environ[name]
    return variables
