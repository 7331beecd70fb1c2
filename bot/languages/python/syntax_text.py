"""Python expressions as canonical text: two that mean the same in a test read the same."""

import ast
import warnings
from collections.abc import Iterator, Mapping

from bot.syntax.outline import unindented

# From a variable to what it stands for. A module is `*`, after its origin.
Names = Mapping[str, str]

_COMPARISONS: dict[str, ast.cmpop] = {
    "assertEqual": ast.Eq(),
    "assertEquals": ast.Eq(),
    "assertListEqual": ast.Eq(),
    "assertDictEqual": ast.Eq(),
    "assertNotEqual": ast.NotEq(),
    "assertIs": ast.Is(),
    "assertIsNot": ast.IsNot(),
    "assertIn": ast.In(),
    "assertNotIn": ast.NotIn(),
    "assertLess": ast.Lt(),
    "assertLessEqual": ast.LtE(),
    "assertGreater": ast.Gt(),
    "assertGreaterEqual": ast.GtE(),
}
_UNSEEN_FIELDS = frozenset({"ctx", "kind", "type_comment", "annotation", "returns"})
_TOLERANCES = frozenset({"abs", "rel", "atol", "rtol", "abs_tol", "rel_tol", "delta", "places", "decimal"})
_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def parse_python(content: bytes | str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(content)


def canonical(node: object, names: Names) -> str:
    match node:
        case ast.Name(id=name):
            return names.get(name, name)
        case ast.Attribute(value=owner, attr=attribute):
            text = canonical(owner, names)
            return text[:-1] + attribute if text.endswith("*") else f"{text}.{attribute}"
        case ast.Constant(value=value):
            return f"«{unindented(value) if isinstance(value, str) else [value]}»"
        case ast.Call(func=function, args=arguments, keywords=keywords):
            given = [canonical(argument, names) for argument in arguments]
            keywords = [k for k in keywords if k.arg != "msg" or not last_name(function).startswith("assert")]
            given += sorted(f"{keyword.arg}={canonical(keyword.value, names)}" for keyword in keywords)
            # A helper may pass on a new optional argument.
            kept = [text for text in given if not _is_option(text)]
            return f"call({', '.join([canonical(function, names), *kept])})"
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return canonical(items, names)
        case list():
            return f"[{', '.join(canonical(item, names) for item in node)}]"
        case ast.AST():
            if isinstance(node, _SCOPES):
                names = {**names, **{name: f"bound#{index}" for index, name in enumerate(_bound(node))}}
            fields = (canonical(value, names) for field, value in ast.iter_fields(node) if field not in _UNSEEN_FIELDS)
            return f"{type(node).__name__}({', '.join(fields)})"
    return str(node)


def checks_in(test: ast.expr, names: Names) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield each check in an asserted expression, with the weaker checks that it implies."""
    match test:
        case ast.BoolOp(op=ast.And(), values=parts):
            for part in parts:
                yield from checks_in(part, names)
        case ast.Compare(left=left, ops=[ast.Eq() | ast.Is() as operator], comparators=[right]):
            sides = sorted([canonical(left, names), canonical(right, names)])
            implied = [*_implied(left, right, names), *_implied(right, left, names)]
            yield f"{type(operator).__name__}{sides}", (f"Eq{sides}", *implied)
        case _:
            yield canonical(test, names), ()


def as_assertion(call: ast.Call) -> ast.expr | None:
    """Turn a call of one of unittest's assertions into the expression that `assert` would take."""
    name = last_name(call)
    match name, call.args:
        case _, [left, right, *_] if name in _COMPARISONS:
            return ast.Compare(left, [_COMPARISONS[name]], [right])
        case "assertIsInstance", [value, kind, *_]:
            return ast.Call(ast.Name("isinstance", ast.Load()), [value, kind], [])
        case "assertTrue", [value, *_]:
            return value
        case "assertFalse", [value, *_]:
            return ast.UnaryOp(ast.Not(), value)
        case "assertIsNone" | "assertIsNotNone", [value, *_]:
            return ast.Compare(value, [ast.IsNot() if "Not" in name else ast.Is()], [ast.Constant(None)])
    return None


def last_name(node: ast.AST | None) -> str:
    """The `c` of `a.b.c` and of `a.b.c(...)`."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _implied(subject: ast.expr, expected: ast.expr, names: Names) -> list[str]:
    try:
        value = ast.literal_eval(expected)
    except (ValueError, TypeError):
        return []
    weaker = [subject if value else ast.UnaryOp(ast.Not(), subject)]
    if value is not None:
        weaker.append(ast.Compare(subject, [ast.IsNot()], [ast.Constant(None)]))
    return [canonical(test, names) for test in weaker]


def _is_option(argument: str) -> bool:
    keyword, _, value = argument.rpartition("=")
    is_passed_on = value.removeprefix("Starred(").startswith("optional:") and not set(argument) & set(".,[")
    return is_passed_on and keyword not in _TOLERANCES


def _bound(scope: ast.AST) -> Iterator[str]:
    for node in ast.walk(scope):
        if isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
