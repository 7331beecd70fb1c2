"""The steps of a piece of Python test code."""

import ast
import builtins
import re
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from bot.languages.python.syntax_text import (
    Names,
    as_assertion,
    canonical,
    check_text,
    claim_of,
    claim_of_call,
    conjuncts,
    last_name,
    negated,
)
from bot.syntax.claims import Claim
from bot.syntax.outline import EACH, RAISES, Guard, Guards, OutlineStep, StepKind, StepList, in_table, shortened

_SKIPS = re.compile(r"skip(if|If|Unless|Test)?|SkipTest|xfail|expectedFailure")
_MOCKS = re.compile(r"(^|[.:])(patch(\.(object|multiple))?|monkeypatch\.setattr)$")
_EXPECTS_ERROR = re.compile(r"raises|warns|deprecated_call|assert(Raises|Warns|Logs)\w*")
_CHECKS = re.compile(r"_?(assert\w*|(check|verify|expect|fail)(?![a-z])\w*)|(no_)?(fn|re_)match_lines?")
_IDLE = frozenset({"print", "pprint", "sleep", "debug", "info", "importorskip", "breakpoint"})
_WRITES = re.compile(r"open|write\w*|touch|mkdir|setdefault|pop|start|setattr")
_TABLES = (ast.List, ast.Tuple, ast.Set, ast.Dict)

Function = ast.FunctionDef | ast.AsyncFunctionDef
Import = ast.Import | ast.ImportFrom
Code = ast.stmt | ast.expr


class PythonStepReader(StepList):
    def __init__(self, names: Names, lines: Sequence[str], test_modules: Collection[str], guards: Guards) -> None:
        super().__init__(guards)
        self.names, self.lines, self._test_modules = dict(names), lines, test_modules
        self._local: set[str] = set()
        self._tables: dict[str, str] = {}  # The full text of each variable that holds a table.

    def fork(self, guards: Guards) -> "PythonStepReader":
        """Return a reader with no steps yet. What it learns about variables does not come back here."""
        reader = PythonStepReader(self.names, self.lines, self._test_modules, guards)
        reader._local = set(self._local)
        return reader

    def function(self, node: Function) -> None:
        self.decorators(node.decorator_list)
        arguments = [argument.arg for argument in ast.walk(node.args) if isinstance(argument, ast.arg)]
        required = {argument.arg for argument in node.args.args[: len(node.args.args) - len(node.args.defaults)]}
        self._local.update(arguments)
        self.names |= {name: f"arg:{name}" if name in required else f"optional:{name}" for name in arguments}
        for default in filter(None, [*node.args.defaults, *node.args.kw_defaults]):
            self._add("action", default)
        if node.name.startswith("test") and _is_never_started(node):
            self.add_guard(Guard("wrapper", "a coroutine or generator"))
        self.block(node.body)

    def decorators(self, decorators: Iterable[ast.expr]) -> None:
        for node in decorators:
            call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
            name, callee = last_name(call), self._text(call.func)
            arguments = [*call.args, *(k.value for k in call.keywords if k.arg in ("argvalues", "params"))]
            if _SKIPS.fullmatch(name):
                conditions = [
                    self._text(a) for a in arguments if not (isinstance(a, ast.Constant) and isinstance(a.value, str))
                ]
                self.add_guard(Guard("skip", f"{name} {conditions}"))
            elif name in ("parametrize", "expand", "fixture"):
                for table in arguments[1:2] if name == "parametrize" and len(arguments) > 1 else arguments:
                    self.value(table, "row")
            elif name in ("given", "example"):
                self._add("row", node, is_case=True)
            elif name == "filterwarnings" and "«error" in self._text(node):
                self._add("check", node)
            elif _MOCKS.search(callee):
                self.add_guard(Guard("mock", self._text(node)))
            elif name in ("flaky", "retry") or (callee.startswith("own:") and "." not in callee):
                self.add_guard(Guard("wrapper", name))

    def block(self, statements: Iterable[ast.stmt], *guards: Guard, is_loop: bool = False) -> None:
        with self.under(guards, is_loop):
            for statement in statements:
                self._statement(statement)

    def value(self, node: ast.expr, kind: StepKind = "action") -> str:
        """Note a value, and a table row by row so that it may grow. Return what stands for the value."""
        first = len(self.steps)
        if not isinstance(node, _TABLES):
            self._add(kind, node, is_case=kind == "row")
            return shortened(self._text(node))
        if isinstance(node, ast.Dict):
            for key, item in zip(node.keys, node.values, strict=True):
                text = f"{self._text(key)}: {self.value(item) if isinstance(item, _TABLES) else self._text(item)}"
                self._add("row", item, text)
        else:
            for row in node.elts:
                self._row(row)
        if kind == "row":
            self.steps[first:] = [replace(step, is_case=True) for step in self.steps[first:]]
        return "table"

    def bind_import(self, node: Import) -> None:
        """Only a name's last part counts, and whether it comes from the tests, the standard library or elsewhere."""
        for alias in node.names:
            module = alias.name if isinstance(node, ast.Import) else node.module or alias.name
            top, last = module.split(".")[0], module.split(".")[-1]
            is_standard = top in sys.stdlib_module_names and not getattr(node, "level", 0)
            origin = "own:" if last in self._test_modules else "std:" if is_standard else ""
            if isinstance(node, ast.Import):
                self.names[alias.asname or top] = f"{origin}*"
            else:
                self.names[alias.asname or alias.name] = origin + alias.name

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assert(test=test):
                self._checks(test, node)
            case ast.Expr(value=ast.Await(value=value) | value):
                self._expression(value)
            case ast.Assign(targets=targets, value=value):
                self._assign(targets, value, node)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign([target], value, node)
            case ast.Import() | ast.ImportFrom():
                self.bind_import(node)
            case ast.Return() | ast.Raise() | ast.Break() | ast.Continue():
                self._leave(node)
            case ast.AugAssign() | ast.Delete() | ast.Global():
                self._add("action", node, shared=self._reaches_out(node))
            case ast.Pass() | ast.AnnAssign() | ast.Nonlocal():
                pass
            case _:
                self._compound(node)

    def _compound(self, node: ast.stmt) -> None:
        match node:
            case ast.If(test=test, body=[only], orelse=[]) if _fails(only):
                self._checks(negated(test), node)
            case ast.If(test=test) | ast.While(test=test):
                self.block(node.body, Guard("condition", self._text(test)), is_loop=isinstance(node, ast.While))
                self.block(node.orelse, Guard("condition", f"not {self._text(test)}"))
            case ast.For() | ast.AsyncFor():
                self._loop(node)
            case ast.With() | ast.AsyncWith():
                self.block(node.body, *filter(None, map(self._enter, node.items)))
            case ast.Try() | ast.TryStar():
                self._try(node)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self.names[node.name] = f"local:{node.name}"
                reader = self.fork(self.guards)
                if not isinstance(node, ast.ClassDef):
                    reader.names |= {arg.arg: f"arg:{arg.arg}" for arg in node.args.args}
                reader.block(node.body, Guard("wrapper", f"local:{node.name}"))
                self.steps += reader.steps
            case _:
                self._add("action", node)

    def _loop(self, node: ast.For | ast.AsyncFor) -> None:
        self._bind(node.target, f"each({self.value(node.iter, 'row')})")
        is_empty = isinstance(node.iter, _TABLES) and not any(
            isinstance(part, ast.expr) for part in ast.iter_child_nodes(node.iter)
        )
        depth = sum(bool(re.fullmatch(rf"{EACH} #\d+", guard.text)) for guard in self.guards)
        self.block(node.body, Guard("condition", "never" if is_empty else f"{EACH} #{depth}"), is_loop=True)
        self.block(node.orelse, Guard("condition", "the loop ran out"))

    def _try(self, node: ast.Try | ast.TryStar) -> None:
        caught = [Guard("catch", self._text(handler.type)) for handler in node.handlers if not _raises_again(handler)]
        caught += [Guard("catch", "finally")] if _drops_exception(node.finalbody) else []
        self.block(node.body, *caught)
        self.names |= {handler.name: "arg:error" for handler in node.handlers if handler.name}
        exits = [self._aside(handler.body, Guard("condition", "except")) for handler in node.handlers]
        self.block(node.orelse, *caught)
        self.block(node.finalbody)
        self.guards = self.guards.union(*exits)

    def _aside(self, statements: list[ast.stmt], guard: Guard) -> Guards:
        """Read the checks of code whose variables end with it. Return its early exits."""
        reader = self.fork(self.guards)
        reader.block(statements, guard)
        self.steps += [step for step in reader.steps if step.kind == "check"]
        return reader.guards - self.guards

    def _expression(self, node: ast.expr) -> None:
        name = last_name(node)
        if isinstance(node, ast.Yield) and node.value:
            self.value(node.value)
        elif not isinstance(node, ast.Call):
            if not isinstance(node, ast.Constant):
                self._add("action", node)
        elif _SKIPS.fullmatch(name) and re.fullmatch(r"(self\.)?\w+", self._text(node.func)):
            self.add_guard(Guard("skip", name))
        elif _MOCKS.search(self._text(node.func)):
            self.add_guard(Guard("mock", self._text(node)))
        elif name == "assume":
            self.add_guard(Guard("condition", self._text(node)))
        elif name in ("raises", "assertRaises") and len(node.args) > 1:
            self._statement(_as_with(node))
        elif test := as_assertion(node):
            self._checks(test, node)
        elif _CHECKS.fullmatch(name):
            claim = None if name == "fail" else claim_of_call(node, self.names)
            self._add("check", node, "" if claim else "fail", claim=claim)
        elif name not in _IDLE:
            expects_error = any(guard.kind == "catch" for guard in self.guards)
            self._add("action", node, shared=self._reaches_out(node.func) and not expects_error)

    def _assign(self, targets: list[ast.expr], value: ast.expr, node: ast.stmt) -> None:
        first = len(self.steps)
        text = self.value(value) if isinstance(value, (*_TABLES, ast.Call)) else shortened(self._text(value))
        self.steps[first:] = in_table(self.steps[first:], last_name(targets[0]))
        if isinstance(value, ast.Call) and _WRITES.fullmatch(last_name(value)) and self._reaches_out(value.func):
            self._add("action", value, shared=True)
        for target in targets:
            if isinstance(target, ast.Attribute | ast.Subscript):
                self._add("action", node, f"{self._text(target)} = {text}", shared=self._reaches_out(target))
                is_mock = isinstance(value, ast.Lambda) or text.startswith("local:") or "Mock" in last_name(value)
                if is_mock and isinstance(target, ast.Attribute) and self._reaches_out(target):
                    self.add_guard(Guard("mock", self._text(target)))
            else:
                is_alias = isinstance(value, ast.Name | ast.Attribute) and self._reaches_out(value)
                self._bind(target, text, is_local=not is_alias)
                if isinstance(target, ast.Name) and isinstance(value, _TABLES):
                    self._tables[target.id] = self._text(value)

    def _bind(self, target: ast.expr, value: str, is_local: bool = True) -> None:
        names = [node.id for node in ast.walk(target) if isinstance(node, ast.Name)]
        self.names |= {name: value if len(names) == 1 else f"{value}#{index}" for index, name in enumerate(names)}
        self._local = self._local | set(names) if is_local else self._local - set(names)

    def _enter(self, item: ast.withitem) -> Guard | None:
        node, name = item.context_expr, last_name(item.context_expr)
        text, guard = self._text(node), None
        if isinstance(node, ast.Call) and _EXPECTS_ERROR.fullmatch(name):
            kind = "warns" if "warn" in name.lower() else "logs" if "Logs" in name else "raises"
            parts = [self._text(part) for part in [*node.args, *(k.value for k in node.keywords)]]
            text, guard = f"{kind} {parts[:1]}", RAISES if kind == "raises" else None
            bases = getattr(getattr(builtins, "".join(parts[:1]), None), "__mro__", [Exception])
            count = len(node.args[0].elts) if node.args and isinstance(node.args[0], ast.Tuple) else 1
            implies = (text, *(f"{kind} {[base.__name__, *rest]}" for base in bases for rest in ([], parts[1:])))
            self._add("check", node, f"{kind} {parts}", implies, claim=Claim(None, tuple(parts), count))
        elif name == "suppress" or text.startswith("call(own:"):
            guard = Guard("catch" if name == "suppress" else "wrapper", text)
        elif isinstance(node, ast.Call) and _MOCKS.search(self._text(node.func)):
            guard = Guard("mock", text)
        elif name != "subTest":
            self._add("action", node, shared=name == "open" and self._reaches_out(node))
        if item.optional_vars:
            self._bind(item.optional_vars, shortened(text))
        return guard

    def _leave(self, node: ast.Return | ast.Raise | ast.Break | ast.Continue) -> None:
        if isinstance(node, ast.Return) and node.value:
            self.value(node.value)
            if isinstance(node.value, ast.Compare) or last_name(node.value) in ("isclose", "allclose"):
                self.steps[-1] = replace(self.steps[-1], claim=claim_of(next(conjuncts(node.value)), self.names))
        if not isinstance(node, ast.Raise):
            self.add_guard(Guard("exit", type(node).__name__.lower()))
        elif _SKIPS.fullmatch(last_name(node.exc)):
            self.add_guard(Guard("skip", "skip"))
        elif _fails(node) or not any(guard.kind == "wrapper" or guard == RAISES for guard in self.guards):
            self._add("check", node, "fail")

    def _row(self, row: ast.expr) -> None:
        outer = self.guards
        if isinstance(row, ast.Call) and last_name(row) == "param":
            for marks in (keyword.value for keyword in row.keywords if keyword.arg == "marks"):
                self.decorators(marks.elts if isinstance(marks, ast.List | ast.Tuple) else [marks])
            self._add("row", row, self._text(row.args[0] if len(row.args) == 1 else ast.Tuple(row.args, ast.Load())))
        else:
            self._add("row", row)
        self.guards = outer

    def _checks(self, test: ast.expr, written: Code) -> None:
        spelt_out = {name: text for name, text in self._tables.items() if self.names[name] == "table"}
        for part in conjuncts(test):
            match part:
                case ast.Call(func=ast.Name(id="all"), args=[ast.GeneratorExp() | ast.ListComp() as each]):
                    reader = self.fork(self.guards)
                    reader._statement(_as_loop(each, written))
                    self.steps += reader.steps
                case _:
                    text, implies = check_text(part, self.names)
                    implies += check_text(part, self.names | spelt_out)[:1]
                    self._add("check", written, text, implies, claim=claim_of(part, self.names | spelt_out))

    def _reaches_out(self, node: ast.AST) -> bool:
        """Whether this names something that outlives the test."""
        first = next((part for part in _depth_first(node) if isinstance(part, ast.Name)), None)
        return first is None or first.id not in self._local

    def _add(
        self,
        kind: StepKind,
        node: Code,
        text: str = "",
        implies: tuple[str, ...] = (),
        shared: bool = False,
        is_case: bool = False,
        claim: Claim | None = None,
    ) -> None:
        source = "\n".join(self.lines[node.lineno - 1 : node.end_lineno])
        if kind == "row" and node.lineno == node.end_lineno:
            source = source.encode(errors="replace")[node.col_offset : node.end_col_offset].decode(errors="replace")
        text = text or self._text(node)
        self.steps.append(OutlineStep(kind, text, source, self.guards, implies, shared, is_case=is_case, claim=claim))

    def _text(self, node: ast.AST | None) -> str:
        return canonical(node, self.names)


def _as_loop(each: ast.GeneratorExp | ast.ListComp, written: Code) -> ast.stmt:
    """`assert all(...)` as the loop that it is."""
    body: ast.stmt = ast.copy_location(ast.Assert(each.elt), written)
    for loop in reversed(each.generators):
        for condition in loop.ifs:
            body = ast.If(condition, [body], [])
        body = ast.For(loop.target, loop.iter, [body], [])
    return body


def _as_with(call: ast.Call) -> ast.stmt:
    """`raises(Error, f, x)` as `with raises(Error): f(x)`."""
    expected = ast.copy_location(ast.Call(call.func, call.args[:1], []), call)
    action = ast.copy_location(ast.Call(call.args[1], call.args[2:], call.keywords), call)
    return ast.With([ast.withitem(expected)], [ast.Expr(action)])


def _fails(node: ast.stmt) -> bool:
    is_raised = isinstance(node, ast.Raise) and last_name(node.exc) == "AssertionError"
    return is_raised or (isinstance(node, ast.Expr) and last_name(node.value) == "fail")


def _depth_first(node: ast.AST) -> Iterable[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        yield from _depth_first(child)


def _drops_exception(statements: Iterable[ast.stmt]) -> bool:
    """Whether a block can be left in a way that drops the exception."""
    nodes = [node for statement in statements for node in ast.walk(statement)]
    has_loop = any(isinstance(node, ast.For | ast.While) for node in nodes)
    return any(isinstance(node, ast.Return if has_loop else ast.Return | ast.Break | ast.Continue) for node in nodes)


def _is_never_started(test: Function) -> bool:
    """unittest passes a generator or a coroutine without running it. One that awaits is taken to have a runner."""
    if any(isinstance(line, ast.Expr) and isinstance(line.value, ast.Yield | ast.YieldFrom) for line in test.body):
        return True
    awaits = any(isinstance(node, ast.Await | ast.AsyncFor | ast.AsyncWith) for node in ast.walk(test))
    return isinstance(test, ast.AsyncFunctionDef) and not awaits and not test.decorator_list


def _raises_again(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    raises = isinstance(last, ast.Raise) and not _SKIPS.fullmatch(last_name(last.exc))
    fails = isinstance(last, ast.Expr) and last_name(last.value) == "fail"
    return (raises or fails) and not _drops_exception(handler.body)
