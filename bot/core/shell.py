"""Just enough of the shell's syntax to see which runner a command calls."""

import re
import shlex
from pathlib import PurePosixPath

_TOKEN = re.compile(r"""(?:[^\s'"\\;&|<>()`#]|\\.|'[^']*'|"(?:\\.|[^"\\])*")++|&&|\|\||\n|\S""", re.DOTALL)
_OPERATOR = re.compile(r"""[;&|<>()`#'"\\\n]|&&|\|\|""")
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


def tokens(command: str) -> list[str]:
    """Words and operators as written, so that joining them with spaces keeps quotes and globs."""
    return _TOKEN.findall(command.replace("\\\n", " ").strip())


def steps(command: str) -> list[list[str]]:
    """The words of each command in a chain, up to any pipe or redirection."""
    found: list[list[str]] = [[]]
    open_step = True
    for token in tokens(command):
        if token in ("&&", "||", ";", "\n"):
            found.append([])
            open_step = True
        elif _OPERATOR.fullmatch(token):
            if open_step and token == ">" and found[-1][-1:] in (["1"], ["2"]):
                found[-1].pop()
            open_step = False
        elif open_step:
            found[-1].append(token)
    return [step for step in found if step]


def is_simple(command: str) -> bool:
    """One program with its arguments, to which more can be added."""
    return not any(_OPERATOR.fullmatch(token) for token in tokens(command))


def unquoted(word: str) -> str:
    return "".join(shlex.split(word))


def program(word: str) -> str:
    return PurePosixPath(unquoted(word)).name
