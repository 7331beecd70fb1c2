"""One file before and after a patch."""

import ast
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from bot.guard.syntax import parse_python


@dataclass(frozen=True)
class Edit:
    path: str
    old: bytes
    new: bytes

    @cached_property
    def added_lines(self) -> dict[int, bytes]:
        """By number. Read from the contents, as a diff can call any file binary. Moving or indenting adds nothing."""
        lines = [line.strip() for line in self.new.splitlines()]
        gained = Counter(lines) - Counter(line.strip() for line in self.old.splitlines())
        return {number: line for number, line in enumerate(lines, 1) if line and line in gained}

    @property
    def is_python(self) -> bool:
        first_line = (self.new or self.old)[:100].partition(b"\n")[0]
        return self.path.lower().endswith((".py", ".pyw")) or (first_line[:2] == b"#!" and b"python" in first_line)

    @cached_property
    def old_module(self) -> ast.Module | None:
        return _module(self.old)

    @cached_property
    def new_module(self) -> ast.Module | None:
        return _module(self.new)


def _module(content: bytes) -> ast.Module | None:
    try:
        return parse_python(content)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
