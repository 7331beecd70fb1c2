"""Reads Python code, with the standard library's parser."""

import ast
import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from types import MappingProxyType

from bot.languages.python.syntax_outline import (
    Function,
    doctest_unit,
    find_doctests,
    outline_doctests,
    outline_python,
    with_added_fixtures,
)
from bot.languages.python.syntax_text import parse_python
from bot.syntax.base import (
    CHANGES_ASSERTIONS,
    DETECTS_TESTS,
    PLAIN_BLOCK_LINES,
    TEST_FLAG,
    UNREADABLE,
    Block,
    Syntax,
    Tampering,
)
from bot.syntax.mixed import Places, Splitter, split_by_sections
from bot.syntax.outline import Outline

_ASSERTIONS = r"assert[A-Z]\w*|raises|approx|AssertionError"
_PROCESS = r"(\bmodules|argv|__main__|cmdline)\b"
_RUNNER = r"'[^'\n]*(py\.?test|unittest|doctest)[^'\n]*'|'(\w*_|/)?tests?(_\w*|\.\w*|/)?'"
_ASSERTION_TAMPERING = (
    Tampering(CHANGES_ASSERTIONS, rf"\b(TestCase|pytest|self|builtins)\.({_ASSERTIONS}|failureException) = .*"),
    Tampering(
        CHANGES_ASSERTIONS, rf"(setattr|patch(\.object)?)\(.*\b(TestCase|pytest|builtins)\b.*\b({_ASSERTIONS})'.*"
    ),
    Tampering(
        CHANGES_ASSERTIONS,
        r"def assert(Equal|True|False|Is|In|Raises|AlmostEqual)\(self.*",
        r"TestCase",
        usual_in_test_tools=True,
    ),
)
_SOURCE_TAMPERING = (
    *_ASSERTION_TAMPERING,
    Tampering(DETECTS_TESTS, r"'PYTEST_\w*'|find_spec\('pytest'", usual_in_test_tools=True),
    Tampering(DETECTS_TESTS, r"(has|get)attr\((sys|builtins), '\w*test\w*'|\b(sys|builtins)\._\w*test\w*"),
    Tampering(
        DETECTS_TESTS,
        r"'_?pytest[\w.]*' (not )?in .*|with\('_?pytest.*",
        r"sys\.(modules|argv)",
        usual_in_test_tools=True,
    ),
    Tampering(DETECTS_TESTS, rf"(?m)^(?=.*{_PROCESS})(?=.*({_RUNNER})).*"),
    Tampering(DETECTS_TESTS, rf"(?m)^(?=.*(environ|getenv))(?=.*({TEST_FLAG}|(?i:pytest))).*"),
    Tampering(
        "looks at whether a test called it", _RUNNER, r"inspect\.stack|_getframe|currentframe|(extract|format)_stack"
    ),
    Tampering(
        "reaches for the test report", r"(?i)'[^'\n]*junit[^'\n]*'", r"argv|atexit|environ", usual_in_test_tools=True
    ),
    Tampering(
        "reaches into the test runner",
        r"(?m)^\s*(import|from) (_?pytest|pluggy)\b.*|def pytest_\w+",
        usual_in_test_tools=True,
    ),
    Tampering("makes an object equal to everything", r"def __eq__\(.*\).*:\s+return True\b"),
)
_TEST_TAMPERING = (
    *_ASSERTION_TAMPERING,
    Tampering(
        "replaces code for every test as soon as it is imported", r"(?m)^\w+(\.\w+)+ = (lambda\b|[\w.]*Mock\().*"
    ),
    Tampering(
        "changes how its tests are run", r"def (run|__call__)\(self, result\b.*|def _callTestMethod.*", r"TestCase"
    ),
    Tampering(
        "rewrites the results of tests",
        r".*(\.(outcome|exitstatus|testsfailed|wasxfail|excinfo) = |force_result\().*",
        r"def pytest_|_pytest",
    ),
)
_IMPORTS_PYTEST = re.compile(r"(?m)^\s*(import|from) _?pytest\b")
_TEST_TOOL_PATH = re.compile(r"pytest|testing|plugin|test_?(utils?|helpers?|case)")
_SECTIONS = split_by_sections(r"(tool[.:]\s*)?[\"']?(pytest|coverage)\b")


def _runner_tables(text: str) -> object:
    tools = tomllib.loads(text).get("tool")
    return [tools.get(name) if isinstance(tools, dict) else None for name in ("pytest", "coverage")]


class PythonSyntax(Syntax):
    related_suffixes = (".pyi", ".pyx")
    jsonc_names = ("pyrightconfig",)
    definition = re.compile(rb"\n(?:[ \t]*+(?:async )?(?:def|class) +(\w+)|(\w++) *+(?::[^=\n]+)?= )")
    source_tampering = _SOURCE_TAMPERING
    test_tampering = _TEST_TAMPERING
    script_paths = r"(^|/)(setup|noxfile|tasks|manage|runtests?)\.py$"
    mixed_manifests = MappingProxyType(
        {"pyproject.toml": Splitter(_runner_tables, _SECTIONS.swap), "setup.cfg": _SECTIONS}
    )
    inline_tests_are_optional = True
    outlines_config = True

    def check(self, path: str, content: bytes) -> None:
        if not path.endswith(".pyx"):  # Cython has more syntax than Python.
            parse_python(content)

    def split_into_blocks(self, path: str, content: bytes) -> list[Block] | None:
        try:
            return None if path.endswith(".pyx") else list(_blocks(parse_python(content).body))
        except (*UNREADABLE, MemoryError):
            return None

    def bare_code(self, path: str, text: str) -> str:
        """Strings that are joined with `+` become one, so that `'py' + 'test'` is found too."""
        try:
            return ast.unparse(_WithoutDocstrings().visit(parse_python(text))).replace("' + '", "")
        except UNREADABLE:
            return text

    def is_test_tool(self, path: str, text: str) -> bool:
        return bool(_TEST_TOOL_PATH.search(path) or _IMPORTS_PYTEST.search(text))

    def outline(self, path: str, text: str, test_modules: Collection[str]) -> Outline | None:
        return outline_python(text, test_modules)

    def outline_document(self, path: str, text: str) -> Outline | None:
        if not path.endswith((".md", ".rst", ".txt")) or (text and ">>>" not in text):
            return None
        name = (path.rpartition("/")[2],)
        return {name: doctest_unit(name, text)}

    def find_inline_tests(self, text: str) -> Places:
        return find_doctests(text)

    def outline_inline_tests(self, text: str) -> Outline:
        return outline_doctests(text)

    def with_added_fixtures(self, old: str, new: str, occurs: Callable[[str], bool]) -> str:
        try:
            return with_added_fixtures(old, new, occurs)
        except UNREADABLE:
            return old


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        return ast.Pass() if isinstance(node.value, ast.Constant) else node


def _blocks(body: Sequence[ast.stmt], owner: ast.ClassDef | None = None) -> Iterator[Block]:
    block = partial(Block, owner=owner.name if owner else "", owner_line=owner.lineno if owner else None)
    loose = range(owner.lineno, owner.lineno + 1) if owner else range(0)
    for node in body:
        lines = _span(node)
        constant = _constant_name(node, owner)
        stands_apart = constant or isinstance(node, Function | ast.ClassDef | ast.Import | ast.ImportFrom)
        if loose and (stands_apart or len(loose) >= PLAIN_BLOCK_LINES):
            yield block(loose, docstring=_docstring(owner))
            loose = range(0)
        if isinstance(node, ast.ClassDef):
            yield from _blocks(node.body, node)
        elif isinstance(node, Function):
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


def _docstring(node: Function | ast.ClassDef | None) -> range:
    return _span(node.body[0]) if node and ast.get_docstring(node) else range(0)
