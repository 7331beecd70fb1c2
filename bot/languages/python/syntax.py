"""Reads Python code, with the standard library's parser."""

import ast
import builtins
import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import ClassVar

from bot.languages.python.definitions import PythonDefinitions
from bot.languages.python.syntax_steps import Function, Import, PythonStepReader
from bot.languages.python.syntax_text import canonical, last_name, parse_python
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
from bot.syntax.claims import Claim, Strictness
from bot.syntax.definitions import Definition
from bot.syntax.mixed import Places, Splitter, split_by_sections
from bot.syntax.outline import LOOSE_CODE, Guard, Guards, Outline, OutlineStep, Unit

Documented = Function | ast.ClassDef | ast.Module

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
_EXAMPLE = re.compile(r"^[ \t]*>>>(.*(?:\n[ \t]*\.\.\.(?: .*)?$)*)((?:\n[ \t]*(?!>>>|```)\S.*)*)", re.MULTILINE)
_DOCTEST_SKIP = re.compile(r"#\s*doctest:.*\+SKIP.*")
_RUNNER_FIXTURES = re.compile(r"tmp_?(path|dir)\w*|cap(sys|fd|log)\w*|monkeypatch|recwarn|request|mocker")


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
    mixed_manifests: ClassVar = {"pyproject.toml": Splitter(_runner_tables, _SECTIONS.swap), "setup.cfg": _SECTIONS}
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

    def definitions(self, path: str, text: str) -> list[Definition]:
        return PythonDefinitions(text).read()

    def is_test_tool(self, path: str, text: str) -> bool:
        return bool(_TEST_TOOL_PATH.search(path) or _IMPORTS_PYTEST.search(text))

    def outline(self, path: str, text: str, test_modules: Collection[str]) -> Outline | None:
        """If a name is defined twice, the last definition counts."""
        module = parse_python(text)
        top = PythonStepReader({}, text.split("\n"), test_modules, frozenset())
        for node, _ in _unconditional(module.body):
            if isinstance(node, Import):
                top.bind_import(node)
            else:
                top.names |= {name: f"own:{name}" for name in _defined(node)}
        return {unit.names: unit for unit in _units(module.body, (), frozenset(), top)}

    def outline_document(self, path: str, text: str) -> Outline | None:
        if not path.endswith((".md", ".rst", ".txt")) or (text and ">>>" not in text):
            return None
        name = (path.rpartition("/")[2],)
        return {name: _doctest_unit(name, text)}

    def find_inline_tests(self, text: str) -> Places:
        """Return the span of each docstring with examples, and an empty span where one could be put."""
        lines = text.split("\n")
        offsets = [0, *accumulate(len(line) + 1 for line in lines)]
        places: Places = {}
        for names, node in _documented(parse_python(text)):
            if not node.body or lines[node.body[0].lineno - 1][: node.body[0].col_offset].strip():
                continue  # An empty file, or a body on the line of its `def`.
            first = _span(node.body[0])
            end = first.stop if ">>>" in (ast.get_docstring(node) or "") else first.start
            places.setdefault(names, [(offsets[first.start - 1], offsets[end - 1])])
        return places

    def outline_inline_tests(self, text: str) -> Outline:
        docstrings = ((names, ast.get_docstring(node) or "") for names, node in _documented(parse_python(text)))
        units = (_doctest_unit(names or (LOOSE_CODE,), docstring) for names, docstring in docstrings)
        return {unit.names: unit for unit in units if unit.steps}

    def with_added_fixtures(self, old: str, new: str, occurs: Callable[[str], bool]) -> str:
        try:
            added = list(_harmless_additions(old, new, occurs))
        except UNREADABLE:
            return old
        return "\n\n".join([old, *added]) + "\n" if added else old


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        return ast.Pass() if isinstance(node.value, ast.Constant) else node


def _units(body: list[ast.stmt], scope: tuple[str, ...], guards: Guards, top: PythonStepReader) -> Iterator[Unit]:
    """`top` knows what the module's names stand for."""
    marked, loose = top.fork(guards), top.fork(frozenset())
    for node in body:
        if isinstance(node, ast.Assign) and _defined(node) == ["pytestmark"]:
            marked.decorators(node.value.elts if isinstance(node.value, ast.List | ast.Tuple) else [node.value])
    for node, conditions in _unconditional(body, marked.guards):
        names, steps = _defined(node), top.fork(conditions)
        if isinstance(node, ast.ClassDef):
            steps.decorators(node.decorator_list)
            yield from _units(node.body, (*scope, node.name), steps.guards, top)
        elif isinstance(node, Function):
            steps.function(node)
        elif names and names != ["pytestmark"] and isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            steps.value(node.value)
            calls = any(isinstance(part, ast.Call) and last_name(part) != "param" for part in ast.walk(node.value))
            steps.steps = [replace(step, shared=calls) for step in steps.steps]
        elif not names and not isinstance(node, Import):
            loose.block([node])
        elif isinstance(node, ast.ImportFrom):
            names = [name for alias in node.names if (name := alias.asname or alias.name).startswith("test")]
        for name in names:
            is_test = name.startswith("test") and isinstance(node, Function) and not _is_fixture(node)
            yield Unit((*scope, name), is_test, tuple(steps.steps), _source(node, top.lines))
    yield Unit((*scope, LOOSE_CODE), False, (*marked.steps, *loose.steps), "")


def _unconditional(body: list[ast.stmt], guards: Guards = frozenset()) -> Iterator[tuple[ast.stmt, Guards]]:
    """Yield the statements of a module or a class, including those inside `if` and `try`."""
    for node in body:
        if isinstance(node, ast.If):
            if "__main__" not in (condition := canonical(node.test, {})):
                yield from _unconditional(node.body + node.orelse, guards | {Guard("condition", condition)})
        elif isinstance(node, ast.Try):
            yield from _unconditional([*(s for h in node.handlers for s in h.body), *node.body, *node.orelse], guards)
        else:
            yield node, guards


def _defined(node: ast.stmt) -> list[str]:
    if isinstance(node, Function | ast.ClassDef):
        return [node.name]
    targets = node.targets if isinstance(node, ast.Assign) else [node.target] if isinstance(node, ast.AnnAssign) else []
    parts = (part for target in targets for part in ast.walk(target))
    return [part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]


def _source(node: ast.stmt, lines: Sequence[str]) -> str:
    return "\n".join(lines[_span(node).start - 1 : node.end_lineno])


def _is_fixture(node: ast.stmt) -> bool:
    return isinstance(node, Function) and any(last_name(decorator) == "fixture" for decorator in node.decorator_list)


def _harmless_additions(old: str, new: str, occurs: Callable[[str], bool]) -> Iterator[str]:
    """Yield the new imports and definitions that replace nothing, and run only when they are used."""
    lines, old_module = new.split("\n"), parse_python(old)
    imports = [node for node in ast.walk(old_module) if isinstance(node, Import)]
    taken = {name for node, _ in _unconditional(old_module.body) for name in _defined(node)}
    taken |= {alias.asname or alias.name for node in imports for alias in node.names} | set(vars(builtins))
    for node in parse_python(new).body:
        if isinstance(node, Import):
            node.names = [alias for alias in node.names if (alias.asname or alias.name) not in {*taken, "*"}]
            if node.names and "__future__" not in ast.unparse(node):
                yield ast.unparse(node)
        elif (names := _defined(node)) and taken.isdisjoint(names) and _is_passive(node, _source(node, lines)):
            is_fixture = _is_fixture(node)
            if not (occurs(f"def {names[0]}(") or _RUNNER_FIXTURES.fullmatch(names[0]) if is_fixture else "*" in taken):
                yield _source(node, lines)


def _is_passive(node: ast.stmt, source: str) -> bool:
    acts_by_itself = re.match(r"(?i)test|pytest|collect_ignore|set_?up|tear_?down|load_tests", _defined(node)[0])
    if acts_by_itself or re.search(r"\b(autouse|name)\s*=", source.partition("def ")[0]):
        return False
    return isinstance(node, Function | ast.ClassDef) or not any(isinstance(part, ast.Call) for part in ast.walk(node))


def _documented(node: Documented, scope: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Documented]]:
    """Yield everything whose docstring doctest reads."""
    yield scope, node
    for child in [] if isinstance(node, Function) else node.body:
        if isinstance(child, Function | ast.ClassDef):
            yield from _documented(child, (*scope, child.name))


def _doctest_unit(names: tuple[str, ...], text: str) -> Unit:
    steps = []
    for example in _EXAMPLE.finditer(text):
        code, skips = _DOCTEST_SKIP.subn("", example[1])
        guards = frozenset({Guard("skip", "+SKIP")} if skips else ())
        words = "".join(f"{code}→{example[2]}".replace('"', "'").split())
        claim = (
            Claim(Strictness.EXACT, (" ".join(re.findall(r"\w+|\S", code)), f"«{example[2]}»")) if example[2] else None
        )
        steps.append(OutlineStep("check" if claim else "action", words, example[0], guards, claim=claim))
    return Unit(names, True, tuple(steps), text)


def _blocks(body: Sequence[ast.stmt], owner: ast.ClassDef | None = None) -> Iterator[Block]:
    block = partial(Block, owner=owner.name if owner else "", owner_line=owner.lineno if owner else None)
    loose = range(owner.lineno, owner.lineno + 1) if owner else range(0)
    for node in body:
        lines = _span(node)
        constant = _constant_name(node, owner)
        stands_apart = constant or isinstance(node, Function | ast.ClassDef | Import)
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
