"""Rates the risk of one shell command: what it would destroy, whether it needs the network, and the listed rules."""

import ipaddress
import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from bot.config.settings import GuardrailSettings
from bot.core.risk import Assessment, Concern, Risk, weigh
from bot.core.shell import SHELLS, TooDeep
from bot.guard.invocations import Invocation, invocations
from bot.guard.rules import bundled
from bot.languages.manifests import BARE_INSTALLERS

LONGEST_COMMAND = 100_000
_LISTED = {
    Risk.MEDIUM: "A command used `{pattern}`.",
    Risk.HIGH: "Run this command, which uses `{pattern}`: {command}",
    Risk.REFUSED: "The guardrails do not allow `{pattern}`. Go on without it.",
}

_DISK = re.compile(r"/dev/(?:[shv]d[a-z]|xvd|nvme|mmcblk|disk|mapper/|mem$)")
_HOME = re.compile(r"^(?:~|\$HOME|\$\{HOME(?::\?)?\})(?=/|$)")
_WORKING = re.compile(r"^(?:\$PWD|\$\{PWD\})(?=/|$)")
_CHECKOUT = re.compile(r"\.|\.git|\.\.(?:/\.\.)*")
_FIND_EVERYTHING = frozenset({"-delete", "-type", "-mindepth", "-depth", "-xdev", "-exec", "-rf", "-f", "-r"})

_URL = re.compile(r"(?:--?[\w-]+=|\w+=)?[A-Za-z][\w+.-]*://(?:[^/?#]*@)?(\[[^\]]*\]|[^/:?#]*)")
_REMOTE_PATH = re.compile(r"(?:[\w.-]+@)?([\w.-]+):(?!//)")
_BARE_ADDRESS = re.compile(
    r"(?:[\w.-]+@)?(\[[^\]]*\]|localhost|[\w-]+(?:\.[\w-]+)*\.[A-Za-z]+|(?:\d+\.){3}\d+)(?:[:/]|$)"
)
_INDEX_OPTION = re.compile(r"-i$|--(?:index-url|index|default-index|registry)\b|\w*(?:INDEX_URL|REGISTRY|PROXY)=", re.I)
_OFFLINE = frozenset({"--offline", "--no-index", "--help"})


def assess_command(command: str, settings: GuardrailSettings) -> Assessment:
    if len(command) > LONGEST_COMMAND:
        return _unreadable(f"is longer than {LONGEST_COMMAND:,} characters")
    try:
        return weigh(_concerns(command, list(invocations(command)), settings))
    except TooDeep:
        return _unreadable("is nested too deeply")


def _unreadable(why: str) -> Assessment:
    message = f"The command {why}. Write a script file and run that."
    return weigh([Concern(Risk.REFUSED, "unreadable_command", message)])


def _concerns(command: str, started: Sequence[Invocation], settings: GuardrailSettings) -> Iterator[Concern]:
    for act in _destructive_acts(started):
        yield Concern(Risk.REFUSED, "destructive_command", f"The command would {act}. Name only what must change.")
    if _runs_a_download(started):
        yield Concern(Risk.REFUSED, "download_to_shell", "The command would run a download unread. Save it first.")
    if any(map(_needs_network, started)):
        yield Concern(Risk.HIGH, "network", f"Run this command with network access: {command}", kind="network")
    for pattern, level in {**bundled().commands, **settings.commands}.items():
        if level != Risk.LOW and any(invocation.matches(pattern) for invocation in started):
            message = _LISTED[Risk(level)].format(pattern=pattern, command=command)
            yield Concern(Risk(level), "listed_command", message)


def _runs_a_download(started: Sequence[Invocation]) -> bool:
    """Whether a download is piped into a shell."""
    downloading = False
    for invocation in started:
        downloading = downloading and invocation.command.piped
        if downloading and invocation.program in SHELLS and not invocation.has_flag("c"):
            return True
        downloading = downloading or _fetches(invocation)
    return False


def _destructive_acts(started: Sequence[Invocation]) -> Iterator[str]:
    """Describe each act that would wreck the machine or the whole working copy."""
    folders = {0: "."}  # By depth, since a `cd` ends with its subshell.
    for invocation in started:
        folders = {depth: path for depth, path in folders.items() if depth <= invocation.command.depth}
        folder = folders[max(folders)]
        if invocation.program in ("cd", "pushd"):
            folders[invocation.command.depth] = _resolve(folder, next(iter(invocation.operands), "~"))
        yield from (f"overwrite the device {path}" for path in _written(invocation) if _DISK.match(path))
        for path in (_resolve(folder, target) for target in _removed(invocation)):
            if _is_system(path) or _CHECKOUT.fullmatch(path):
                yield f"remove {'the whole working copy' if path == '.' else path}"
        if invocation.program in ("chmod", "chown", "chgrp") and invocation.has_flag("R", "--recursive"):
            paths = (_resolve(folder, target) for target in invocation.operands[1:])
            yield from (f"change the rights of everything in {path}" for path in paths if _is_system(path))
        if invocation.program == "kill" and invocation.arguments[1:][-1:] == ("-1",):
            yield "kill every process"
    if _is_fork_bomb(started):
        yield "start processes without end"


def _resolve(folder: str, path: str) -> str:
    """Return the folder that a path stands for: `x` for `x/*`, and `$` if it starts with an unknown variable."""
    path = _WORKING.sub(".", _HOME.sub("/home/~", path))
    if not path or path.startswith("$") or (folder.startswith("$") and not path.startswith("/")):
        return "$"
    resolved = posixpath.normpath(re.sub("/+", "/", posixpath.join(folder, path)))
    return (posixpath.dirname(resolved) or ".") if posixpath.basename(resolved) == "*" else resolved


def _is_system(path: str) -> bool:
    return path == "/home/~" or path in bundled().system_folders


def _written(invocation: Invocation) -> list[str]:
    if invocation.program == "dd":
        return [word.removeprefix("of=") for word in invocation.operands if word.startswith("of=")]
    return [*invocation.command.writes, *(invocation.operands if invocation.program in ("tee", "shred") else ())]


def _removed(invocation: Invocation) -> list[str]:
    arguments = invocation.arguments
    if invocation.program == "rm" and invocation.has_flag("rR", "--recursive"):
        return invocation.operands
    if invocation.program == "find" and ("-delete" in arguments or ("-exec" in arguments and "rm" in arguments)):
        picks_files = any(word.startswith("-") and word not in _FIND_EVERYTHING for word in arguments)
        return [] if picks_files else list(takewhile(lambda word: not word.startswith("-"), arguments))
    return []


def _is_fork_bomb(started: Sequence[Invocation]) -> bool:
    """Detect a fork bomb. `f() { f | f & }` is read as `f`, then `{ f`, then `f` behind a pipe."""
    return any(
        name.command.words == [first.program] == second.command.words
        and first.command.words == ["{", first.program]
        and second.command.piped
        for name, first, second in zip(started, started[1:], started[2:], strict=False)
    )


def _needs_network(invocation: Invocation) -> bool:
    """A command that is missed here does no harm: it runs without the network."""
    if _OFFLINE.intersection(invocation.arguments):
        return False
    program = invocation.program
    installs = any(invocation.matches(f"{program} {action}") for action in bundled().installers.get(program, ()))
    if installs or (program in BARE_INSTALLERS and not invocation.arguments):
        return not _installs_locally(invocation)
    return _fetches(invocation)


def _fetches(invocation: Invocation) -> bool:
    if invocation.program in bundled().fetchers:
        bare = _BARE_ADDRESS
    elif any(map(invocation.matches, bundled().copiers)):
        bare = _REMOTE_PATH
    else:
        return False
    hosts = _hosts(_URL, invocation.operands) or _hosts(bare, invocation.operands)[:1]
    return any(map(_is_remote, hosts))


def _installs_locally(invocation: Invocation) -> bool:
    """Whether all packages come from this machine: from a local index, or from local folders."""
    words = invocation.command.words
    if hosts := _hosts(_URL, words):
        only_urls = all(map(_URL.match, invocation.operands[1:]))
        return not any(map(_is_remote, hosts)) and (only_urls or any(map(_INDEX_OPTION.match, words)))
    only_folders = all(operand.startswith((".", "/")) for operand in invocation.operands[1:])
    return only_folders and {"--no-deps", "--no-build-isolation"} <= set(words)


def _hosts(pattern: re.Pattern[str], words: list[str]) -> list[str]:
    return [match[1].strip("[]").rstrip(".").lower() for word in words if (match := pattern.match(word))]


def _is_remote(host: str) -> bool:
    """A host that is empty (`file:///`) or comes from a variable is not known to be remote."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return bool(host) and "$" not in host and host.rpartition(".")[2] != "localhost"
    return not (address.is_loopback or address.is_unspecified)
