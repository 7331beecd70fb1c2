"""What a Python module binds, and what each name in it refers to."""

import ast
import builtins
import re
import symtable
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

from bot.languages.python.syntax_text import parse_python
from bot.languages.references import Reference

INSTANCE = "()"  # As a name in a reference: an instance of the class before it.

Meanings = Mapping[str, Reference | None]  # None for a variable whose value syntax cannot tell.

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SCOPES = (*_FUNCTIONS, ast.ClassDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_EXPECTS_ABSENCE = re.compile(r"\b(Import|ModuleNotFound|Attribute|Name)Error\b")
_PROBES = re.compile(r"\b(hasattr|getattr|find_spec|dir|version_info|PY[23]\w*)\b|^False$")
_MAKES_NAMES = re.compile(r"\b(globals|vars)\(\)|(?<![\w.])exec\(|modules\[__name__\]|global_enum|\._convert_\(")
_BUILTINS = frozenset({*dir(builtins), "ExceptionGroup", "WindowsError", "PythonFinalizationError", "frozendict"})
# Names that another Python, gettext, or a program that runs the file provides.
_GIVEN_NAMES = r"""
    _ __\w+ sentinel ImportCycleError reveal_(type|locals) unicode basestring long unichr xrange raw_input execfile
    reload [np]*gettext get_ipython display get_config c tags spark dbutils snakemake profile Import env
"""
_GIVEN = re.compile("|".join(_GIVEN_NAMES.split()))
_MAY_NOT_CRASH = re.compile(
    r"\b(TYPE_CHECKING|MYPY|exists|is_?file|signature|\w*version\w*|TypeError|(Base)?Exception)\b"
)


class PythonModule:
    def __init__(self, text: str) -> None:
        self._tree = parse_python(text)
        self._guarded: set[ast.AST] = set()  # Filled as each scope is read.
        self._locals: dict[tuple[int, bool], set[str]] = defaultdict(set)  # By line, and whether it starts a class.
        self._globals: set[str] = set()
        self._read_globals: set[str] = set()
        with warnings.catch_warnings(action="ignore"):
            self._read_table(symtable.symtable(text, "", "exec"), is_top=True)
        top = list(_own_nodes(self._tree))
        self.meanings = self._meanings(self._tree, self._globals, {})
        self.stars = [_source(node) for node in top if isinstance(node, ast.ImportFrom) and node.names[0].name == "*"]
        self.makes_names = "__getattr__" in self._globals or bool(_MAKES_NAMES.search(text))
        is_program = any(isinstance(node, (ast.alias, ast.ClassDef, *_FUNCTIONS)) for node in top)  # Not mere settings.
        self._expects_names = not is_program or bool(re.search(r"NameError|F821|undefined-variable|name-defined", text))
        classes = [node for node in top if isinstance(node, ast.ClassDef)]
        others = [node.id for node in top if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
        bound = Counter([*others, *(node.name for node in top if isinstance(node, ast.ClassDef | ast.alias))])
        self.classes = {node.name: node for node in classes if bound[node.name] == 1}
        self._listed = list(_listed_in_all(top))
        is_plain = len(re.findall(r"\b__all__\b", text)) == 1 and self._listed
        self.public = {name for name, _ in self._listed} if is_plain else None  # None if `__all__` does not tell.

    def references(self) -> Iterator[Reference]:
        yield from (Reference("", (name,), line) for name, line in self._listed)
        attributes = [node for node in ast.walk(self._tree) if isinstance(node, ast.Attribute)]
        assigned = {ast.unparse(node) for node in attributes if isinstance(node.ctx, ast.Store)}
        calls = (node for node in ast.walk(self._tree) if isinstance(node, ast.Call) and len(node.args) == 2)
        probed = {ast.unparse(call.args[1])[1:-1] for call in calls if getattr(call.func, "id", "") == "hasattr"}
        for node, meanings in self._in_scope(self._tree, self._imports, self._imports):
            if node in self._guarded:
                continue
            if isinstance(node, ast.Import):
                yield from (Reference(alias.name, (), node.lineno) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (_source(node).to(alias.name, line=alias.lineno) for alias in node.names)
            elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                found = refer(node, meanings)
                if found and probed.isdisjoint(found.names) and not (assigned and ast.unparse(node) in assigned):
                    yield found.to(line=node.end_lineno or node.lineno)

    def required(self) -> Iterator[Reference]:
        """Its imports, and the global names that it reads and does not bind."""
        unbound = set() if self._expects_names else self._read_globals - self._globals
        for node, meanings in self._certain:
            if isinstance(node, ast.Import):
                yield from (Reference(alias.name, (), node.lineno) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (_source(node).to(alias.name, line=alias.lineno) for alias in node.names)
            elif isinstance(node, ast.Name) and node.id in unbound and not _GIVEN.fullmatch(node.id):
                yield from [found.to(line=node.lineno)] if (found := refer(node, meanings)) else []

    def keywords_passed(self) -> Iterator[tuple[Reference, str]]:
        for node, meanings in self._certain:
            if isinstance(node, ast.Call) and (called := refer(node.func, meanings)) and called.names:
                yield from ((called.to(line=each.lineno), each.arg) for each in node.keywords if each.arg)

    @cached_property
    def signatures(self) -> dict[tuple[str, ...], set[str]]:
        """All the keywords of each function, method and class that nothing wraps or replaces, and has no `**`."""
        found = {}
        for owner, scope in [((), self._tree), *(((name,), node) for name, node in self.classes.items())]:
            if isinstance(scope, ast.ClassDef) and (scope.decorator_list or scope.keywords):
                continue
            bound = Counter(getattr(each, "asname", None) or getattr(each, "name", None) for each in _own_nodes(scope))
            bound.update(
                each.id for each in ast.walk(scope) if isinstance(each, ast.Name) and type(each.ctx) is ast.Store
            )
            for node in (
                each for each in ast.iter_child_nodes(scope) if isinstance(each, _FUNCTIONS) and not each.args.kwarg
            ):
                is_plain = {*map(ast.unparse, node.decorator_list)} <= {"staticmethod", "classmethod"}
                if is_plain and bound[node.name] == 1 and "__new__" not in bound:
                    names = owner if owner and node.name == "__init__" else (*owner, node.name)
                    found[names] = {each.arg for each in (*node.args.args, *node.args.kwonlyargs)}
        return found

    @cached_property
    def _certain(self) -> list[tuple[ast.AST, Meanings]]:
        """The nodes that are no annotation, and whose failure nothing expects."""
        nodes = list(self._in_scope(self._tree, self._imports, self._imports))
        unsure = {inner for node, _ in nodes for part in _unsure_parts(node) for inner in ast.walk(part)}
        return [(node, meanings) for node, meanings in nodes if node not in unsure and node not in self._guarded]

    def bases(self, node: ast.ClassDef) -> list[Reference | None]:
        return [refer(base.value if isinstance(base, ast.Subscript) else base, self._imports) for base in node.bases]

    def members(self, node: ast.ClassDef) -> set[str]:
        """Private names are given as they are written."""
        return {re.sub(rf"^_{node.name.lstrip('_')}(?=__)", "", name) for name in self._locals[node.lineno, True]}

    @cached_property
    def _imports(self) -> Meanings:
        """Other global names are looked up in the module itself."""
        own = {name: Reference("", (name,)) for name in self._globals & _BUILTINS}
        return own | {name: meaning for name, meaning in self.meanings.items() if meaning}

    def _read_table(self, table: symtable.SymbolTable, is_top: bool = False) -> None:
        for symbol in table.get_symbols():
            if symbol.is_global():
                self._read_globals.add(symbol.get_name())
            if symbol.is_assigned() or symbol.is_imported() or symbol.is_parameter():
                is_global = is_top or symbol.is_declared_global()
                names = self._globals if is_global else self._locals[table.get_lineno(), table.get_type() == "class"]
                names.add(symbol.get_name())
        for child in table.get_children():
            self._read_table(child)

    def _in_scope(self, scope: ast.AST, seen: Meanings, inherited: Meanings) -> Iterator[tuple[ast.AST, Meanings]]:
        """Each node, with what names mean there. The names in a class are not `inherited` by its methods."""
        for node in _own_nodes(scope):
            yield node, seen
            if isinstance(node, _SCOPES):
                is_class = isinstance(node, ast.ClassDef)
                own = self._meanings(node, self._locals[node.lineno, is_class], inherited)
                if isinstance(scope, ast.ClassDef) and self.classes.get(scope.name) is scope:
                    own |= dict.fromkeys(own.keys() & _receiver(node), Reference("", (scope.name, INSTANCE)))
                parameters = dict.fromkeys(self._locals[node.lineno, False])  # Of a generic class.
                inside = {**inherited, **parameters, **own}
                # Decorators and default values see the names of the class around them.
                head = _head(node) if isinstance(scope, ast.ClassDef) else set()
                for inner, there in self._in_scope(node, inside, {**inherited, **parameters} if is_class else inside):
                    yield inner, {**seen, **own} if inner in head else there

    def _meanings(self, scope: ast.AST, names: set[str], outer: Meanings) -> dict[str, Reference | None]:
        """A name has a meaning if everything that binds it agrees: an import, or an instance of one class."""
        nodes = list(_own_nodes(scope))
        self._guarded.update(inner for node in nodes for inner in _guarded_by(node))
        found: dict[str, set[Reference | None]] = defaultdict(set)
        for node in nodes:
            for name, meaning in _imported(node):
                found[name].add(None if node in self._guarded else meaning)
        known = {**outer, **({} if scope is self._tree else dict.fromkeys(names))}
        known |= {name: next(iter(each)) if len(each) == 1 else None for name, each in found.items()}
        made = {node.targets[0]: node.value for node in nodes if isinstance(node, ast.Assign)}
        for node in nodes:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                found[node.id].add(refer(made[node], known) if isinstance(made.get(node), ast.Call) else None)
            elif isinstance(node, ast.arg):
                kind = node.annotation and refer(node.annotation, outer)
                is_packed = node in (getattr(getattr(scope, "args", None), each, None) for each in ("vararg", "kwarg"))
                found[node.arg].add(kind.to(INSTANCE) if kind and not is_packed else None)
            elif isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
                found[node.name].add(None)
        return {name: next(iter(found[name])) if len(found[name]) == 1 else None for name in names}


def refer(node: ast.expr, meanings: Meanings) -> Reference | None:
    match node:
        case ast.Name(id=name):
            return meanings.get(name, None if name in _BUILTINS else Reference("", (name,)))
        case ast.Attribute(value=value, attr=name) if owner := refer(value, meanings):
            return owner.to(name)
        case ast.Call(func=function) if kind := refer(function, meanings):
            return kind.to(INSTANCE)
    return None


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes in a scope. An inner scope is yielded, but not entered."""
    stack = list(ast.iter_child_nodes(scope))
    while stack:
        yield (node := stack.pop())
        if not isinstance(node, _SCOPES):
            stack += ast.iter_child_nodes(node)


def _head(scope: ast.AST) -> set[ast.AST]:
    parts = (part for part in ast.iter_child_nodes(scope) if not isinstance(part, ast.stmt))
    return {node for part in parts for node in ast.walk(part)}


def _source(node: ast.ImportFrom) -> Reference:
    return Reference("." * node.level + (node.module or ""))


def _imported(node: ast.AST) -> Iterator[tuple[str, Reference]]:
    if isinstance(node, ast.ImportFrom):
        yield from ((alias.asname or alias.name, _source(node).to(alias.name)) for alias in node.names)
    elif isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield (alias.asname, Reference(alias.name)) if alias.asname else (top, Reference(top))


def _receiver(node: ast.AST) -> set[str]:
    first = [each.arg for each in (*node.args.posonlyargs, *node.args.args)][:1] if isinstance(node, _FUNCTIONS) else []
    return {"self", "cls"}.intersection(first)


def _listed_in_all(nodes: list[ast.AST]) -> Iterator[tuple[str, int]]:
    for node in nodes:
        match node:
            case (
                ast.Assign(targets=[ast.Name(id="__all__")], value=ast.List(elts=items) | ast.Tuple(elts=items))
                | ast.AnnAssign(target=ast.Name(id="__all__"), value=ast.List(elts=items) | ast.Tuple(elts=items))
                | ast.AugAssign(target=ast.Name(id="__all__"), value=ast.List(elts=items) | ast.Tuple(elts=items))
            ) if all(isinstance(item, ast.Constant) for item in items):
                yield from ((ast.literal_eval(item), item.lineno) for item in items)


def _unsure_parts(node: ast.AST) -> list[ast.AST]:
    tests: list[ast.AST | None] = []
    match node:
        case ast.Try(handlers=handlers) | ast.TryStar(handlers=handlers):
            tests, parts = [each.type for each in handlers], node.body
        case ast.With(items=items):
            tests, parts = [*items], node.body
        case ast.If(test=test):
            tests, parts = [test], node.body + node.orelse
    if any(not each or _MAY_NOT_CRASH.search(ast.unparse(each)) for each in tests):
        return [*parts]
    return [part for field in ("annotation", "returns") if (part := getattr(node, field, None))]


def _guarded_by(node: ast.AST) -> list[ast.AST]:
    """The nodes below this one that may fail to find a name, or that may be meant for another version."""
    match node:
        case ast.Try(handlers=handlers):
            caught = " ".join(ast.unparse(each.type) if each.type else "Exception" for each in handlers)
            if _EXPECTS_ABSENCE.search(caught):
                return [inner for part in (*node.body, *node.orelse, *handlers) for inner in ast.walk(part)]
            if re.search(r"\b(Base)?Exception\b", caught):
                return [part for part in node.body if isinstance(part, ast.Import | ast.ImportFrom)]
        case ast.With(items=items) if any(_EXPECTS_ABSENCE.search(ast.unparse(item)) for item in items):
            return list(ast.walk(node))
        case ast.If(test=test) | ast.IfExp(test=test) if _PROBES.search(ast.unparse(test)):
            return [inner for part in ast.iter_child_nodes(node) if part is not test for inner in ast.walk(part)]
    return []
