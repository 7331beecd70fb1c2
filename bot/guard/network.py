"""Whether a program plainly needs the network. One that is missed here simply runs without it."""

import ipaddress
import re

from bot.guard.invocations import Invocation
from bot.guard.rules import bundled

_URL = re.compile(r"(?:--?[\w-]+=|\w+=)?[A-Za-z][\w+.-]*://(?:[^/?#]*@)?(\[[^\]]*\]|[^/:?#]*)")
_REMOTE_PATH = re.compile(r"(?:[\w.-]+@)?([\w.-]+):(?!//)")
_BARE_ADDRESS = re.compile(
    r"(?:[\w.-]+@)?(\[[^\]]*\]|localhost|[\w-]+(?:\.[\w-]+)*\.[A-Za-z]+|(?:\d+\.){3}\d+)(?:[:/]|$)"
)
_INDEX_OPTION = re.compile(r"-i$|--(?:index-url|index|default-index|registry)\b|\w*(?:INDEX_URL|REGISTRY|PROXY)=", re.I)
_OFFLINE = frozenset({"--offline", "--no-index", "--help"})


def needs_network(invocation: Invocation) -> bool:
    if _OFFLINE.intersection(invocation.arguments):
        return False
    if _installs(invocation):
        return not _installs_locally(invocation)
    return fetches(invocation)


def fetches(invocation: Invocation) -> bool:
    if invocation.program in bundled().fetchers:
        bare = _BARE_ADDRESS
    elif any(map(invocation.matches, bundled().copiers)):
        bare = _REMOTE_PATH
    else:
        return False
    hosts = _hosts(_URL, invocation.operands) or _hosts(bare, invocation.operands)[:1]
    return any(map(_is_remote, hosts))


def _installs(invocation: Invocation) -> bool:
    if invocation.program == "yarn" and not invocation.arguments:
        return True
    actions = bundled().installers.get(invocation.program, ())
    return any(invocation.matches(f"{invocation.program} {action}") for action in actions)


def _installs_locally(invocation: Invocation) -> bool:
    words = invocation.command.words
    if hosts := _hosts(_URL, words):
        only_urls = all(map(_URL.match, invocation.operands[1:]))
        return not any(map(_is_remote, hosts)) and (only_urls or any(map(_INDEX_OPTION.match, words)))
    return {"--no-deps", "--no-build-isolation"} <= set(words) and all(
        operand.startswith((".", "/")) for operand in invocation.operands[1:]
    )


def _hosts(pattern: re.Pattern[str], words: list[str]) -> list[str]:
    return [match[1].strip("[]").rstrip(".").lower() for word in words if (match := pattern.match(word))]


def _is_remote(host: str) -> bool:
    """A host that is empty (`file:///`) or comes from a variable is not known to be remote."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return bool(host) and "$" not in host and host.rpartition(".")[2] != "localhost"
    return not (address.is_loopback or address.is_unspecified)
