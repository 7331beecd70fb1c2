"""Finds the programs that a command line would start, also behind `sudo`, `env`, `sh -c` and the like."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from bot.core.shell import ASSIGNMENT, MAX_DEPTH, SHELLS, SimpleCommand, TooDeep, parse
from bot.languages.manifests import DOWNLOAD_COMMANDS, ECOSYSTEMS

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
