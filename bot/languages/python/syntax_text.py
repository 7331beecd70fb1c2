"""Python expressions as canonical text: two that mean the same in a test read the same."""

import ast
import re
import warnings
from collections.abc import Iterator, Mapping

from bot.syntax.claims import Claim, Strictness, compared, matched, near
from bot.syntax.outline import unindented

# From a variable to what it stands for. A module is `*`, after its origin.
Names = Mapping[str, str]

_COMPARISONS: dict[str, ast.cmpop] = {
    "assertEqual": ast.Eq(),
    "assertEquals": ast.Eq(),
    "assertListEqual": ast.Eq(),
    "assertDictEqual": ast.Eq(),
    "assertTupleEqual": ast.Eq(),
    "assertSetEqual": ast.Eq(),
    "assertMultiLineEqual": ast.Eq(),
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
_SIGNS = {
    ast.Eq: "==",
    ast.Is: "==",
    ast.NotEq: "!=",
    ast.IsNot: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_CLOSENESS = re.compile(r"approx|isclose|(assert_)?allclose|assert\w*(AlmostEquals?|almost_equal)")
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


def conjuncts(test: ast.expr) -> Iterator[ast.expr]:
    """Yield each thing that an asserted expression demands."""
    match test:
        case ast.BoolOp(op=ast.And(), values=parts):
            for part in parts:
                yield from conjuncts(part)
        case ast.Compare(left=left, ops=[_, _, *_] as operators, comparators=others):
            for first, operator, second in zip([left, *others], operators, others, strict=False):
                yield ast.Compare(first, [operator], [second])
        case _:
            yield test


def negated(test: ast.expr) -> ast.expr:
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return operand
        case ast.Compare(left=left, ops=[ast.NotEq() | ast.IsNot() | ast.NotIn() as operator], comparators=others):
            opposite = {ast.NotEq: ast.Eq(), ast.IsNot: ast.Is(), ast.NotIn: ast.In()}[type(operator)]
            return ast.Compare(left, [opposite], others)
        case ast.BoolOp(op=ast.Or(), values=parts):
            return ast.BoolOp(ast.And(), [negated(part) for part in parts])
    return ast.UnaryOp(ast.Not(), test)


def claim_of(test: ast.expr, names: Names, is_negated: bool = False) -> Claim:
    """What an asserted expression demands."""
    is_constant = not any(isinstance(part, ast.Name) for part in ast.walk(test))
    sides = [test.left, *test.comparators] if isinstance(test, ast.Compare) else [test]
    close = next((side for side in sides if isinstance(side, ast.Call) and _CLOSENESS.fullmatch(last_name(side))), None)
    texts = [canonical(side, names) for side in sides]
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return claim_of(operand, names, not is_negated)
        case _ if close and not is_negated:
            claim = _closeness(close, [side for side in sides if side is not close], names)
        case ast.Compare(ops=[ast.In() | ast.NotIn() as operator], comparators=[container]):
            accepts = isinstance(operator, ast.In) != is_negated
            count = len(container.elts) if accepts and isinstance(container, ast.List | ast.Tuple | ast.Set) else None
            claim = Claim(Strictness.PARTIAL, tuple(texts if count else texts[::-1]), count, texts[1] if count else "")
        case ast.Compare(ops=[operator]):
            claim = compared(_SIGNS[type(operator)], texts[0], texts[1], is_negated)
        case ast.Call(args=[_, kinds]) if last_name(test) == "isinstance":
            claim = Claim(Strictness.VAGUE, tuple(texts), len(kinds.elts) if isinstance(kinds, ast.Tuple) else 1)
        case ast.BoolOp(values=parts):
            claim = Claim(Strictness.VAGUE, tuple(texts), len(parts))
        case ast.Tuple():
            return Claim(Strictness.VAGUE, tuple(texts), is_constant=True)
        case _:
            known = matched(last_name(test), (), is_negated).strictness if isinstance(test, ast.Call) else None
            claim = Claim(known or Strictness.VAGUE, tuple(texts))
    return claim._replace(is_constant=is_constant)


def claim_of_call(call: ast.Call, names: Names) -> Claim:
    """What an assertion method demands, such as `assert_called_with`."""
    if _CLOSENESS.fullmatch(last_name(call)):
        return _closeness(call, [], names)
    owner = [call.func.value] if isinstance(call.func, ast.Attribute) and "_" in call.func.attr else []
    given = [*owner, *call.args, *(keyword.value for keyword in call.keywords if keyword.arg != "msg")]
    return matched(last_name(call), [text for part in given if (text := canonical(part, names))[-1:] != "*"])


def _closeness(call: ast.Call, others: list[ast.expr], names: Names) -> Claim:
    operands = [canonical(part, names) for part in [*others, *call.args]]
    default = "places" if "lmost" in last_name(call) else ""
    given = [(k.arg or "", canonical(k.value, names)) for k in call.keywords if k.arg in _TOLERANCES]
    given += [(default, text) for text in operands[2:3]]
    claims = (near(operands[:2], *tolerance) for tolerance in given or [("", "")])
    return max(claims, key=lambda claim: claim.leeway or 0)


def check_text(test: ast.expr, names: Names) -> tuple[str, tuple[str, ...]]:
    """Return the text of a check, and the weaker checks that it implies."""
    match test:
        case ast.Compare(left=left, ops=[ast.Eq() | ast.Is() as operator], comparators=[right]):
            sides = sorted([canonical(left, names), canonical(right, names)])
            implied = [*_implied(left, right, names), *_implied(right, left, names)]
            return f"{type(operator).__name__}{sides}", (f"Eq{sides}", *implied)
    return canonical(test, names), (canonical(ast.Compare(test, [ast.IsNot()], [ast.Constant(None)]), names),)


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
