"""GitHub's `${{ }}` expressions, as far as they can be worked out before a run."""

import json
import operator
import re
from collections.abc import Callable
from typing import Any

_EMBEDDED = re.compile(r"\$\{\{((?:'[^']*'|[^'])*?)\}\}")
_TOKEN = re.compile(r"'(?:[^']|'')*'|-?\d+(?:\.\d+)?|[A-Za-z_][\w-]*|[=!<>]=|&&|\|\||\S")
_SECRET = re.compile(r"\bsecrets\b|\bgithub\W+token\b", re.IGNORECASE)
_LITERALS = {"true": True, "false": False, "null": None}
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


class Unknown(Exception):
    """A value that cannot be carried over. The message is the reason, for the user."""


class Partial(dict[str, Any]):
    """A context of which only these keys are known. In any other, a missing key is null."""


def interpolate(template: str, context: Partial) -> str:
    return _EMBEDDED.sub(lambda found: text(evaluate(found[1], context)), template)


def holds(condition: str, context: Partial) -> bool:
    """An `if:`, which may be written with or without the braces."""
    return _truthy(evaluate(condition.strip().removeprefix("${{").removesuffix("}}"), context))


def evaluate(expression: str, context: Partial) -> Any:
    try:
        return _ExpressionParser(expression, context).whole()
    except (LookupError, ValueError, TypeError, RecursionError):
        if _SECRET.search(expression):
            raise Unknown("it needs a secret") from None
        raise Unknown(f"`{expression.strip()}` is not known before a run") from None


def text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _truthy(value: Any) -> bool:
    return bool(value) and value != "false"  # The YAML reader leaves every value as text.


def _compare(sign: str, left: Any, right: Any) -> bool:
    sides: list[Any] = [text(side).lower() for side in (left, right)]
    if all(re.fullmatch(r"\d+(\.\d+)?", side) for side in sides) and sign not in ("==", "!="):
        sides = [float(side) for side in sides]
    elif isinstance(left, bool) or isinstance(right, bool):
        sides = [_truthy(left), _truthy(right)]
    return bool(getattr(operator, _COMPARISONS[sign])(*sides))


def _contains(whole: Any, part: Any) -> bool:
    within = [text(item).lower() for item in whole] if isinstance(whole, list) else text(whole).lower()
    return text(part).lower() in within


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "contains": _contains,
    "startswith": lambda whole, part: text(whole).lower().startswith(text(part).lower()),
    "endswith": lambda whole, part: text(whole).lower().endswith(text(part).lower()),
    "format": lambda pattern, *values: re.sub(r"\{(\d+)\}", lambda found: text(values[int(found[1])]), pattern),
    "join": lambda items, between=",": between.join(map(text, items if isinstance(items, list) else [items])),
    "fromjson": lambda value: json.loads(text(value), parse_float=str),
    **dict.fromkeys(("success", "always"), lambda: True),
    **dict.fromkeys(("failure", "cancelled"), lambda: False),
}


class _ExpressionParser:
    """Both sides of `&&` and `||` are worked out, so one unknown part makes the whole unknown."""

    def __init__(self, expression: str, context: Partial) -> None:
        self._tokens, self._context = ["", *_TOKEN.findall(expression)[::-1]], context

    def whole(self) -> Any:
        return self._closed_by("")

    def _closed_by(self, closer: str) -> Any:
        value = self._either()
        if not self._take(closer):
            raise ValueError
        return value

    def _take(self, *wanted: str) -> bool:
        return self._tokens[-1] in wanted and self._tokens.pop() in wanted

    def _either(self) -> Any:
        value = self._both()
        while self._take("||"):
            other = self._both()
            value = value if _truthy(value) else other
        return value

    def _both(self) -> Any:
        value = self._comparison()
        while self._take("&&"):
            other = self._comparison()
            value = other if _truthy(value) else value
        return value

    def _comparison(self) -> Any:
        value = self._operand()
        while self._tokens[-1] in _COMPARISONS:
            value = _compare(self._tokens.pop(), value, self._operand())
        return value

    def _operand(self) -> Any:
        if self._take("!"):
            return not _truthy(self._operand())
        value = self._atom(self._tokens.pop())
        while self._tokens[-1] in (".", "["):
            value = _member(value, self._tokens.pop() if self._tokens.pop() == "." else text(self._closed_by("]")))
        return value

    def _atom(self, token: str) -> Any:
        if token == "(":
            return self._closed_by(")")
        if token[0] == "'":
            return token[1:-1].replace("''", "'")
        if token[-1].isdigit() and not token[0].isalpha():
            return token
        if not self._take("("):
            return _LITERALS[token] if token in _LITERALS else _member(self._context, token)
        arguments = []
        while not self._take(")"):
            arguments.append(self._either())
            self._take(",")
        return _FUNCTIONS[token.lower()](*arguments)


def _member(owner: Any, key: str) -> Any:
    if isinstance(owner, list):
        return owner[int(key)]
    found = [value for name, value in owner.items() if name.lower() == key.lower()] if isinstance(owner, dict) else []
    if not found and isinstance(owner, Partial):
        raise KeyError(key)
    if found and isinstance(found[0], Unknown):
        raise found[0]
    return found[0] if found else None
