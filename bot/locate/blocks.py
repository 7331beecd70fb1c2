"""A file cut into the pieces that a person would read or change: functions, constants and what lies between."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from bot.locate.definitions import definitions
from bot.locate.kinds import is_code

_TEST_CALL = re.compile(r"""\s*(?:it|test)(?:\.\w+)?[( ]\s*['"`]([^'"`]*)""")
_LEADS_IN = ("@", "#", "//", "/*", "*")
_TYPE = re.compile(r"\b(class|module|interface|trait|impl|object|namespace)\b")
_CONSTANT = re.compile(r"\s*(?:[a-z][\w<>]* )*(?:[A-Z]\w* )?(_?[A-Z][A-Z\d_]+)\b[^=(]*= ")
_PLAIN_BLOCK_LINES = 25
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Block:
    lines: range  # Counted from 1.
    name: str = ""
    owner: str = ""  # The class that it is in.
    owner_line: int | None = None
    docstring: range = range(0)
    is_constant: bool = False


@dataclass(frozen=True)
class Source:
    path: str
    content: bytes

    @cached_property
    def lines(self) -> list[str]:
        return [line.decode("utf-8-sig", errors="replace") for line in self.content.splitlines()]

    @cached_property
    def blocks(self) -> list[Block]:
        try:
            if self.path.endswith((".py", ".pyi")):
                with warnings.catch_warnings(action="ignore"):
                    return list(_python_blocks(ast.parse(self.content).body))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            pass
        return _guessed_blocks(self)

    def text(self, numbers: Sequence[int]) -> str:
        return "\n".join(self.lines[number - 1] for number in numbers)


def _python_blocks(body: Sequence[ast.stmt], owner: ast.ClassDef | None = None) -> Iterator[Block]:
    block = partial(Block, owner=owner.name if owner else "", owner_line=owner.lineno if owner else None)
    loose = range(owner.lineno, owner.lineno + 1) if owner else range(0)
    for node in body:
        lines = _span(node)
        constant = _constant_name(node, owner)
        stands_apart = constant or isinstance(node, _Function | ast.ClassDef | ast.Import | ast.ImportFrom)
        if loose and (stands_apart or len(loose) >= _PLAIN_BLOCK_LINES):
            yield block(loose, docstring=_docstring(owner))
            loose = range(0)
        if isinstance(node, ast.ClassDef):
            yield from _python_blocks(node.body, node)
        elif isinstance(node, _Function):
            yield block(lines, node.name, docstring=_docstring(node))
        elif constant and not constant.startswith("__"):
            yield block(lines, constant, is_constant=True)
        elif not stands_apart:
            loose = range(loose.start or lines.start, lines.stop)
    if loose:
        yield block(loose, docstring=_docstring(owner))


def _constant_name(node: ast.stmt, owner: ast.ClassDef | None) -> str:
    match node:
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name if owner is None or name.isupper() else ""
    return ""


def _span(node: ast.stmt) -> range:
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or node.lineno) + 1)


def _docstring(node: _Function | ast.ClassDef | None) -> range:
    return _span(node.body[0]) if node and ast.get_docstring(node) else range(0)


def _guessed_blocks(source: Source) -> list[Block]:
    """Each runs from one definition to the next, with the comments and annotations above it."""
    starts = {1: ""}
    for number, name in _named_lines(source):
        while number > 1 and source.lines[number - 2].lstrip().startswith(_LEADS_IN) and number - 1 not in starts:
            number -= 1
        starts[number] = name
    if len(starts) == 1:
        starts = dict.fromkeys(range(1, len(source.lines) + 1, _PLAIN_BLOCK_LINES), starts[1])
    numbers = sorted(starts)
    ends = [*numbers[1:], len(source.lines) + 1]
    spans = (range(start, end) for start, end in zip(numbers, ends, strict=False) if start < end)
    return [Block(lines, starts[lines.start], is_constant=starts[lines.start].isupper()) for lines in spans]


def _named_lines(source: Source) -> Iterator[tuple[int, str]]:
    """A definition inside a function belongs to that function."""
    if not is_code(source.path):
        return
    names, number, previous = {}, 1, 0
    content = b"\n".join(source.content.splitlines())
    for name, offset in definitions(source.path, content):
        number, previous = number + content.count(b"\n", previous, offset), offset
        names[number] = name
    function_indent = None
    for number, line in enumerate(source.lines, 1):
        indent = len(line) - len(line.lstrip())
        if function_indent is not None and line.strip() and indent <= function_indent and line.strip()[0] not in "){":
            function_indent = None
        name = match[1] if (match := _TEST_CALL.match(line) or _CONSTANT.match(line)) else names.get(number, "")
        if name and function_indent is None:
            function_indent = None if _TYPE.search(line.partition("(")[0]) else indent
            yield number, name
