"""What a Python file defines."""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from bot.languages.python.syntax_text import parse_python
from bot.syntax.definitions import Definition, Scope

_TRAP = '__import__("os")._exit(9)'
_END_OF_PARAMETERS = re.compile(r"\)\s*(:|->)")


class PythonDefinitions:
    def __init__(self, text: str) -> None:
        self._text, self._lines = text, text.split("\n")
        self._starts = [0, *accumulate(len(line) + 1 for line in self._lines)]

    def read(self) -> list[Definition]:
        return list(self._defined_in(parse_python(self._text).body, ()))

    def _defined_in(self, body: Sequence[ast.stmt], scope: Scope) -> Iterator[Definition]:
        for node in body:
            span = self._span(node)
            if self._text[span.start : self._place(node).start].strip()[:1] not in ("", "@"):
                continue  # It shares its line with other code.
            match node:
                case ast.Import() | ast.ImportFrom():
                    yield Definition((*scope, ast.unparse(node)), "import", span)
                case ast.Assign(targets=[ast.Name(id="__all__")]):
                    yield Definition((*scope, ast.unparse(node)), "import", span)
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    yield self._function(node, scope, span)
                case ast.ClassDef():
                    yield Definition((*scope, node.name), "container", span, range(span.stop, span.stop))
                    yield from self._defined_in(node.body, (*scope, node.name))
                case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                    value = self._place(node.value) if node.value else range(0)
                    yield Definition((*scope, name), "value", span, value, "None" if value else "")

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef, scope: Scope, span: range) -> Definition:
        """The docstring is no part of the body. A property's setter has a name of its own."""
        accessors = [each.attr for each in node.decorator_list if isinstance(each, ast.Attribute)]
        names = (*scope, ".".join([node.name, *(name for name in accessors if name in ("setter", "deleter"))]))
        code = node.body[1:] if ast.get_docstring(node) is not None else node.body
        if not code:
            return Definition(names, "function", span)
        line, end = self._span(code[0]).start, self._place(code[-1]).stop
        before = self._text[line : self._place(code[0]).start]
        indent = before[: len(before) - len(before.lstrip())]
        has_own_line = before.strip()[:1] in ("", "@")
        start, trap = (len(indent), f"{_TRAP}\n{indent}") if has_own_line else (len(before), f"{_TRAP}; ")
        body = range(line + start, end)
        return Definition(names, "function", span, body, "pass", trap, parameters=self._parameters(node))

    def _parameters(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> range:
        start = self._text.index("(", self._place(node).start)
        ends = (self._place(each).stop for each in ast.walk(node.args) if isinstance(each, ast.arg | ast.expr))
        closing = _END_OF_PARAMETERS.search(self._text, max(ends, default=start))
        return range(start, closing.start() + 1) if closing else range(0)

    def _span(self, node: ast.stmt) -> range:
        """Whole lines."""
        first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        return range(self._starts[first - 1], min(self._starts[node.end_lineno or first], len(self._text)))

    def _place(self, node: ast.stmt | ast.expr | ast.arg) -> range:
        start = self._offset(node.lineno, node.col_offset)
        return range(start, self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0))

    def _offset(self, line: int, column: int) -> int:
        """`ast` counts columns in bytes."""
        return self._starts[line - 1] + len(self._lines[line - 1].encode()[:column].decode())
