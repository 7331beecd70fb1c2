"""Commands that plainly wreck the machine or the whole working copy."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from bot.guard.invocations import Invocation
from bot.guard.rules import bundled

_DISK = re.compile(r"/dev/(?:[shv]d[a-z]|xvd|nvme|mmcblk|disk|mapper/|mem$)")
_HOME = re.compile(r"^(?:~|\$HOME|\$\{HOME(?::\?)?\})(?=/|$)")
_WORKING = re.compile(r"^(?:\$PWD|\$\{PWD\})(?=/|$)")
_CHECKOUT = re.compile(r"\.|\.git|\.\.(?:/\.\.)*")
_FIND_EVERYTHING = frozenset({"-delete", "-type", "-mindepth", "-depth", "-xdev", "-exec", "-rf", "-f", "-r"})


def destructive_acts(invocations: Sequence[Invocation]) -> Iterator[str]:
    """What each destructive invocation would do, in words."""
    folders = {0: "."}  # By depth, since a `cd` ends with its subshell.
    for invocation in invocations:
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
    if _forks_without_end(invocations):
        yield "start processes without end"


def _resolve(folder: str, path: str) -> str:
    """The folder that a path stands for: `x/*` empties `x`. A path that starts with another variable is unknown."""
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


def _forks_without_end(invocations: Sequence[Invocation]) -> bool:
    """`f() { f | f & }` is read as `f`, then `{ f`, then `f` behind a pipe."""
    return any(
        name.command.words == [first.program] == second.command.words
        and first.command.words == ["{", first.program]
        and second.command.piped
        for name, first, second in zip(invocations, invocations[1:], invocations[2:], strict=False)
    )
