"""Rates the risk of one shell command: what it would destroy, whether it needs the network, and the listed rules.

Each program that it would start is rated, also behind `sudo`, `env`, `sh -c` and the like.
"""

import ipaddress
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import takewhile

from bot.config.settings import GuardrailSettings
from bot.core.risk import Assessment, Concern, Risk, weigh
from bot.core.shell import ASSIGNMENT, MAX_DEPTH, SHELLS, SimpleCommand, TooDeep, parse
from bot.guard.rules import bundled
from bot.languages.manifests import BARE_INSTALLERS, DOWNLOAD_COMMANDS, ECOSYSTEMS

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

_KEYWORDS = frozenset({"if", "then", "elif", "else", "while", "until", "do", "!", "{"})
# The languages' own wrappers, each with the word after which it names the program to run.
_LAUNCHERS = [command.split() for ecosystem in ECOSYSTEMS for command in ecosystem.wrapper_commands]
_VERSIONED = {*DOWNLOAD_COMMANDS, *(program for program, _ in _LAUNCHERS)}  # A version may follow these names.
# Programs that start the one named in their operands, each with its options that take a value.
_WRAPPERS = {
    "sudo": "-u -g",
    "doas": "-u",
    "env": "-u -C",
    "nice": "-n",
    "timeout": "-s -k",
    "xargs": "-I -n -P -d -L",
    "time": "-f -o",
    **dict.fromkeys(["nohup", "setsid", "stdbuf", "exec", "command", "builtin", "busybox"], ""),
}
_VALUE_OPTIONS = {
    "git": "-C -c -b --branch --depth",
    "apt-get": "-o",
    "curl": "-o --output -d --data --data-binary --data-raw -H --header -T -F -K -u -b -c -D -A -e -w --cacert",
    "wget": "-O -o -P -i --output-document --header --post-file",
    "ssh": "-i -o -F",
    **{name: " ".join(options) for ecosystem in ECOSYSTEMS for name, options in ecosystem.value_options.items()},
}


@dataclass(frozen=True)
class Invocation:
    program: str  # Without its folder or version: `bin/tool3.12` is `tool`.
    arguments: tuple[str, ...]
    command: SimpleCommand

    @cached_property
    def operands(self) -> list[str]:
        """The arguments that are neither options nor their values."""
        takes_value = _VALUE_OPTIONS.get(self.program, "").split()
        pairs = zip(("", *self.arguments), self.arguments, strict=False)
        return [word for previous, word in pairs if not word.startswith("-") and previous not in takes_value]

    def has_flag(self, letters: str, long: str = "") -> bool:
        short = (word for word in self.arguments if word.startswith("-") and not word.startswith("--"))
        return bool(long and long in self.arguments) or any(letter in word for word in short for letter in letters)

    def matches(self, pattern: str) -> bool:
        """A pattern is a program, its first operands in order, and options in any place. Each word is a glob."""
        program, *words = pattern.split()
        if not fnmatchcase(self.program, program):
            return False
        operands = [word for word in words if not word.startswith("-")]
        options = [word for word in words if word.startswith("-")]
        return (
            len(operands) <= len(self.operands)
            and all(map(fnmatchcase, self.operands, operands))
            and all(any(fnmatchcase(given, option) for given in self.arguments) for option in options)
        )


def invocations(text: str, depth: int = 0) -> Iterator[Invocation]:
    for command in parse(text, depth):
        yield from _unwrap(command.words, command, depth)


def _unwrap(words: list[str], command: SimpleCommand, depth: int) -> Iterator[Invocation]:
    if depth > MAX_DEPTH:
        raise TooDeep
    start = next((i for i, word in enumerate(words) if word not in _KEYWORDS and not ASSIGNMENT.match(word)), None)
    name, *arguments = [""] if start is None else words[start:]
    name = posixpath.basename(name)
    unversioned = name.rstrip("0123456789.")
    invocation = Invocation(unversioned if unversioned in _VERSIONED else name, tuple(arguments), command)
    yield invocation
    if script := _script(invocation):
        yield from invocations(script, max(depth + 1, command.depth))
    elif wrapped := _wrapped(invocation):
        yield from _unwrap(wrapped, command, depth + 1)


def _script(invocation: Invocation) -> str:
    """Return the shell text that this program would run, or ""."""
    if invocation.program == "eval":
        return " ".join(invocation.arguments)
    if invocation.program not in SHELLS:
        return ""
    if invocation.has_flag("c"):
        return next((word for word in invocation.operands if word != "pipefail"), "")
    return "\n".join(invocation.command.stdin)


def _wrapped(invocation: Invocation) -> list[str]:
    """Return the words of the command that this program would start, if it is a wrapper."""
    program, words = invocation.program, list(invocation.arguments)
    for launcher, marker in _LAUNCHERS:
        # An option may follow other options. A subcommand comes first.
        if program == launcher and marker in words[: 3 if marker.startswith("-") else 1]:
            return words[words.index(marker) + 1 :]
    if program == "find" and "-exec" in words:
        return words[words.index("-exec") + 1 :]
    if program not in _WRAPPERS or (program == "command" and words[:1] in (["-v"], ["-V"])):
        return []
    start = 0
    while start < len(words) and words[start].startswith("-"):
        start += 2 if words[start] in _WRAPPERS[program].split() else 1
    return words[start + 1 :] if program == "timeout" else words[start:]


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
