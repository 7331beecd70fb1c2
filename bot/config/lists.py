"""Reads a list that is typed as one string, such as `migrations/, deploy/`."""

import re
from typing import Any

from bot.core import shell

MOST_PATTERNS = 1000

_BRACKETED = r"\{[^{}\n]*+(?:\{[^{}\n]*+\}[^{}\n]*+)*+\}|\[[^\[\]\n]*+\]"
_CHOICES = re.compile(r"\{([^{},]*+,[^{}]*+)\}")
_SEVERAL_PATTERNS = re.compile(r"""^(- |["']|\[.*, .*\]$)|(\*\*|\*\.\w+)\s""")
_VARIABLE = re.compile(r"\s*[A-Za-z_]\w*(=|,|\s*$)")
_ANOTHER_VARIABLE = re.compile(r"[^=]*?,(\s*[A-Z_][A-Z\d_]*=|\s+[A-Z_][A-Z\d_]*\s*(,|$))")
_AS_A_LIST = "Write a list, with `- ` before each on a line of its own"


def listed(value: Any) -> Any:
    """Names, one to a line or with commas between them."""
    return _split(str(value), r"[,\n]") if isinstance(value, str | int) else value


def listed_patterns(value: Any) -> Any:
    """Patterns for paths. One that names several places would match none, even as an item of a list."""
    items = listed(value)
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        return items
    patterns = [part for item in items for part in _split(item, r",|;\s|(?<=/)[;\s]|\n")]
    if any(map(_SEVERAL_PATTERNS.search, patterns)):
        raise ValueError(f"that is a list inside one string, and would match nothing. {_AS_A_LIST}")
    # An item may also be one name, as `Hello, world.md` is.
    patterns += [item for item in items if re.search(r"\w, ?\w", item) and item not in patterns]
    while any(map(_CHOICES.search, patterns)):
        patterns = [choice for pattern in patterns for choice in _choices(pattern)]
        if len(patterns) > MOST_PATTERNS:
            raise ValueError(f"its braces stand for more than {MOST_PATTERNS:,} patterns. Use `*`")
    return patterns


def listed_variables(value: Any) -> Any:
    """`NAME` or `NAME=value`. A value may hold commas and line breaks of its own."""
    if not isinstance(value, str):
        return listed(value)
    lines = value.strip().split("\n")
    entries = []
    for line in lines if all(map(_VARIABLE.match, lines)) else [value]:
        names, equals, text = line.partition("=")
        if _ANOTHER_VARIABLE.match(text):
            raise ValueError(f"that may be one variable or several. {_AS_A_LIST}")
        entries += listed(names)
        entries[-1:] = [f"{name}{equals}{text}" for name in entries[-1:]]
    return entries


def listed_commands(value: Any) -> Any:
    """A command may hold commas, as in `--select E,F`, so it is never split."""
    if not isinstance(value, str | int):
        return value
    for program, *arguments in shell.steps(str(value)):
        is_joined = "," in program and not shell.ASSIGNMENT.match(program)
        if is_joined or (program not in ("echo", "printf") and any(word.endswith(",") for word in arguments)):
            raise ValueError(f"commas do not separate commands. {_AS_A_LIST}")
    return [value]


def _split(text: str, separator: str) -> list[str]:
    """Split, but not inside braces or brackets."""
    marked = re.sub(f"({_BRACKETED})|{separator}", lambda found: found[1] or "\n", text)
    return [part.strip() for part in marked.split("\n") if part.strip()]


def _choices(pattern: str) -> list[str]:
    if not (braces := _CHOICES.search(pattern)):
        return [pattern]
    return [pattern[: braces.start()] + choice.strip() + pattern[braces.end() :] for choice in braces[1].split(",")]
