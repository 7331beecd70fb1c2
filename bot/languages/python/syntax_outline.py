"""The outline of a Python test file, and of the doctests in a source file."""

import ast
import builtins
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from bot.languages.python.syntax_steps import PythonStepReader
from bot.languages.python.syntax_text import canonical, last_name, parse_python
from bot.syntax.mixed import Places
from bot.syntax.outline import LOOSE_CODE, Guard, Guards, Outline, OutlineStep, Unit

Function = ast.FunctionDef | ast.AsyncFunctionDef
Documented = Function | ast.ClassDef | ast.Module

_EXAMPLE = re.compile(r"^[ \t]*>>>(.*(?:\n[ \t]*\.\.\.(?: .*)?$)*)((?:\n[ \t]*(?!>>>|```)\S.*)*)", re.MULTILINE)
_DOCTEST_SKIP = re.compile(r"#\s*doctest:.*\+SKIP.*")
_RUNNER_FIXTURES = re.compile(r"tmp_?(path|dir)\w*|cap(sys|fd|log)\w*|monkeypatch|recwarn|request|mocker")


def outline_python(text: str, test_modules: Collection[str] = ()) -> Outline:
    """If a name is defined twice, the last definition counts."""
    module, lines = parse_python(text), text.split("\n")
    top = PythonStepReader({}, lines, test_modules, frozenset())
    for node, _ in _unconditional(module.body, frozenset()):
        if isinstance(node, ast.Import | ast.ImportFrom):
            top.bind_import(node)
        else:
            top.names |= {name: f"own:{name}" for name in _defined(node)}

    def reader(guards: Guards) -> PythonStepReader:
        return PythonStepReader(top.names, lines, test_modules, guards)

    return {unit.names: unit for unit in _units(module.body, (), frozenset(), reader, lines)}


def _units(
    body: list[ast.stmt],
    scope: tuple[str, ...],
    guards: Guards,
    reader: Callable[[Guards], PythonStepReader],
    lines: Sequence[str],
) -> Iterator[Unit]:
    marked = reader(guards)
    for node in body:
        if isinstance(node, ast.Assign) and _defined(node) == ["pytestmark"]:
            marked.decorators(node.value.elts if isinstance(node.value, ast.List | ast.Tuple) else [node.value])
    loose = reader(frozenset())
    for node, conditions in _unconditional(body, marked.guards):
        names, steps = _defined(node), reader(conditions)
        if isinstance(node, ast.ClassDef):
            steps.decorators(node.decorator_list)
            yield from _units(node.body, (*scope, node.name), steps.guards, reader, lines)
        elif isinstance(node, Function):
            steps.function(node)
        elif names and names != ["pytestmark"] and isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            steps.value(node.value)
            calls = any(isinstance(part, ast.Call) and last_name(part) != "param" for part in ast.walk(node.value))
            steps.steps = [replace(step, shared=calls) for step in steps.steps]
        elif not names and not isinstance(node, ast.Import | ast.ImportFrom):
            loose.block([node])
        elif isinstance(node, ast.ImportFrom):
            names = [name for alias in node.names if (name := alias.asname or alias.name).startswith("test")]
        for name in names:
            is_test = name.startswith("test") and isinstance(node, Function) and not _is_fixture(node)
            yield Unit((*scope, name), is_test, tuple(steps.steps), _source(node, lines))
    yield Unit((*scope, LOOSE_CODE), False, (*marked.steps, *loose.steps), "")


def _unconditional(body: list[ast.stmt], guards: Guards) -> Iterator[tuple[ast.stmt, Guards]]:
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
    if isinstance(node, ast.Import | ast.ImportFrom):
        return []
    targets = node.targets if isinstance(node, ast.Assign) else [node.target] if isinstance(node, ast.AnnAssign) else []
    parts = (part for target in targets for part in ast.walk(target))
    return [part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]


def _source(node: ast.stmt, lines: Sequence[str]) -> str:
    first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
    return "\n".join(lines[first - 1 : node.end_lineno])


def _is_fixture(node: Function) -> bool:
    return any(last_name(decorator) == "fixture" for decorator in node.decorator_list)


def with_added_fixtures(old: str, new: str, occurs: Callable[[str], bool]) -> str:
    """Return the old file, plus the new definitions that replace nothing and run only when they are used."""
    lines, old_module = new.split("\n"), parse_python(old)
    imports = [node for node in ast.walk(old_module) if isinstance(node, ast.Import | ast.ImportFrom)]
    taken = {name for node, _ in _unconditional(old_module.body, frozenset()) for name in _defined(node)}
    taken |= {alias.asname or alias.name for node in imports for alias in node.names} | set(vars(builtins))
    added = []
    for node in parse_python(new).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            node.names = [alias for alias in node.names if (alias.asname or alias.name) not in {*taken, "*"}]
            added += [ast.unparse(node)] if node.names and "__future__" not in ast.unparse(node) else []
        elif (names := _defined(node)) and taken.isdisjoint(names) and _is_passive(node, _source(node, lines)):
            is_fixture = isinstance(node, Function) and _is_fixture(node)
            if not (occurs(f"def {names[0]}(") or _RUNNER_FIXTURES.fullmatch(names[0]) if is_fixture else "*" in taken):
                added.append(_source(node, lines))
    return "\n\n".join([old, *added]) + "\n" if added else old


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


def outline_doctests(text: str) -> Outline:
    docstrings = ((names, ast.get_docstring(node) or "") for names, node in _documented(parse_python(text)))
    units = (doctest_unit(names or (LOOSE_CODE,), docstring) for names, docstring in docstrings)
    return {unit.names: unit for unit in units if unit.steps}


def doctest_unit(names: tuple[str, ...], text: str) -> Unit:
    steps = []
    for example in _EXAMPLE.finditer(text):
        code, skips = _DOCTEST_SKIP.subn("", example[1])
        guards = frozenset({Guard("skip", "+SKIP")} if skips else ())
        words = "".join(f"{code}→{example[2]}".replace('"', "'").split())
        steps.append(OutlineStep("check" if example[2] else "action", words, example[0], guards))
    return Unit(names, True, tuple(steps), text)


def find_doctests(text: str) -> Places:
    """Return the span of each docstring with examples, and an empty span where one could be put."""
    lines = text.split("\n")
    offsets = [0, *accumulate(len(line) + 1 for line in lines)]
    places: Places = {}
    for names, node in _documented(parse_python(text)):
        if not node.body:
            continue
        first = node.body[0]
        top = min(part.lineno for part in [first, *getattr(first, "decorator_list", [])])
        if lines[first.lineno - 1][: first.col_offset].strip():
            continue  # A body on the line of its `def`.
        has_examples = ">>>" in (ast.get_docstring(node) or "")
        end = offsets[first.end_lineno or top] if has_examples else offsets[top - 1]
        places.setdefault(names, [(offsets[top - 1], end)])
    return places
