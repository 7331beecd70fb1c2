"""The programs that a command line would start, seen through `sudo`, `env`, `sh -c` and the like."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from bot.guard.shell import DEEPEST, Command, TooDeep, parse

SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh"})
_KEYWORDS = frozenset({"if", "then", "elif", "else", "while", "until", "do", "!", "{"})
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_VERSIONED = re.compile(r"(python|pip)[\d.]*")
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
    "pip": "--python --proxy --log",
    "npm": "--prefix -w --workspace",
    "pnpm": "-C --dir --filter",
    "yarn": "--cwd",
    "apt-get": "-o",
    "curl": "-o --output -d --data --data-binary --data-raw -H --header -T -F -K -u -b -c -D -A -e -w --cacert",
    "wget": "-O -o -P -i --output-document --header --post-file",
    "ssh": "-i -o -F",
}


@dataclass(frozen=True)
class Invocation:
    program: str  # Without its folder or version: `.venv/bin/pip3.12` is `pip`.
    arguments: tuple[str, ...]
    command: Command

    @cached_property
    def operands(self) -> list[str]:
        takes_value = _VALUE_OPTIONS.get(self.program, "").split()
        pairs = zip(("", *self.arguments), self.arguments, strict=False)
        return [word for previous, word in pairs if not word.startswith("-") and previous not in takes_value]

    def has_flag(self, letters: str, long: str = "") -> bool:
        short = (word for word in self.arguments if word.startswith("-") and not word.startswith("--"))
        return bool(long and long in self.arguments) or any(letter in word for word in short for letter in letters)

    def matches(self, pattern: str) -> bool:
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


def _unwrap(words: list[str], command: Command, depth: int) -> Iterator[Invocation]:
    if depth > DEEPEST:
        raise TooDeep
    start = next((i for i, word in enumerate(words) if word not in _KEYWORDS and not _ASSIGNMENT.match(word)), None)
    name, *arguments = [""] if start is None else words[start:]
    name = posixpath.basename(name)
    versioned = _VERSIONED.fullmatch(name)
    invocation = Invocation(versioned[1] if versioned else name, tuple(arguments), command)
    yield invocation
    if script := _script(invocation):
        yield from invocations(script, max(depth + 1, command.depth))
    elif wrapped := _wrapped(invocation):
        yield from _unwrap(wrapped, command, depth + 1)


def _script(invocation: Invocation) -> str:
    if invocation.program == "eval":
        return " ".join(invocation.arguments)
    if invocation.program not in SHELLS:
        return ""
    if invocation.has_flag("c"):
        return next((word for word in invocation.operands if word != "pipefail"), "")
    return invocation.command.stdin


def _wrapped(invocation: Invocation) -> list[str]:
    program, words = invocation.program, list(invocation.arguments)
    if program == "python" and "-m" in words[:3]:
        return words[words.index("-m") + 1 :]
    if program in ("uv", "poetry", "pdm", "pipenv") and words[:1] == ["run"]:
        return words[1:]
    if program == "find" and "-exec" in words:
        return words[words.index("-exec") + 1 :]
    if program not in _WRAPPERS or (program == "command" and words[:1] in (["-v"], ["-V"])):
        return []
    start = 0
    while start < len(words) and words[start].startswith("-"):
        start += 2 if words[start] in _WRAPPERS[program].split() else 1
    return words[start + 1 :] if program == "timeout" else words[start:]
