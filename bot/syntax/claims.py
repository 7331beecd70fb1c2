"""What a check demands, in a form that is the same for all assertion libraries."""

import math
import re
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple


class Strictness(IntEnum):
    VAGUE = 1  # The value is truthy, has some type, or differs from another.
    PARTIAL = 2  # It is within bounds, or contains something.
    EXACT = 3


class Claim(NamedTuple):
    strictness: Strictness | None  # None for an assertion that is not known.
    operands: tuple[str, ...]  # As canonical text.
    leeway: float | None = None  # Grows as more passes: a tolerance, a bound, or a number of alternatives.
    limit: str = ""  # The text that gives the leeway.
    is_constant: bool = False  # It names nothing, as in `assert True`.


_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_UPPER, _LOWER = "less|below|most|lte?", "greater|above|least|gte?"
_CLOSE = "close|allclose|isclose|almost|approx|approximately|within|delta|epsilon"
# The first that is a part of an assertion's name decides.
_MATCHERS = (
    ("throws?|thrown|raises?|rejects?|panics?|error|warns", None),
    ("snapshot|exactly", Strictness.EXACT),
    (
        f"{_UPPER}|{_LOWER}|{_CLOSE}|contains?|includes?|match|matches|regexp?|subset|between|property",
        Strictness.PARTIAL,
    ),
    ("like|search|fullmatch|starts?|ends?|prefix|suffix", Strictness.PARTIAL),
    (
        "defined|truthy|falsy|falsey|exists?|instance|isinstance|instanceof|type|kind|positive|negative",
        Strictness.VAGUE,
    ),
    ("equals?|eql?|ne|same|null|nil|none|undefined|empty|zero|length|len|size|times|with|once", Strictness.EXACT),
    ("called|awaited", Strictness.VAGUE),
)
_NEGATIONS = frozenset({"not", "refute", "ne", "wont"})
_DIGITS = re.compile(r"places|decimal|digits")
_NUMBER = re.compile(r"(UnaryOp\(USub\(\), |- )?(?:«\[)?(\d[\d_]*\.?\d*(?:e[-+]?\d+)?)(?:\]»)?\)?")


def name_parts(name: str) -> list[str]:
    """`toBeNull` and `to_be_null` are both `to`, `be` and `null`."""
    return [part.lower() for part in _PARTS.findall(name)]


def is_negation(name: str) -> bool:
    return not _NEGATIONS.isdisjoint(name_parts(name))


def matched(name: str, operands: Sequence[str], negated: bool = False) -> Claim:
    """The claim of an assertion or a predicate, by its name. As in `toBeLessThan` or `assert_called_with`."""
    parts, negated = name_parts(name), negated != is_negation(name)

    def has(words: str) -> bool:
        return any(re.fullmatch(words, part) for part in parts)

    if len(operands) == 2 and has(f"{_UPPER}|{_LOWER}"):
        return compared("<" if has(_UPPER) else ">", operands[0], operands[1], negated)
    if has(_CLOSE) and not negated and len(operands) > 1:
        counts_digits = "CloseTo" in name and "toBe" in name
        return near(operands[:2], "digits" if counts_digits else "", "".join(operands[2:3]) or "2" * counts_digits)
    is_bare = parts[-1:] in (["be"], ["is"])
    strictness = next((found for words, found in _MATCHERS if has(words)), Strictness.EXACT if is_bare else None)
    if has("property") and len(operands) == 3:  # With the property's value.
        strictness = Strictness.EXACT
    if strictness is Strictness.EXACT and negated:
        strictness = Strictness.VAGUE
    if strictness is Strictness.EXACT and has("equals") and len(operands) == 3 and number_in(operands[2]):
        return near(operands[:2], "", operands[2])
    return Claim(strictness, tuple(operands))


def compared(operator: str, left: str, right: str, negated: bool = False) -> Claim:
    """The claim of `==`, `!=`, `<`, `>=` and the like."""
    if operator[0] in "=!":
        return Claim(Strictness.EXACT if (operator[0] == "!") == negated else Strictness.VAGUE, (left, right))
    is_upper = (operator[0] == "<") != negated
    if number_in(left) is not None:
        left, right, is_upper = right, left, not is_upper
    bound = number_in(right)
    leeway = math.inf if bound is None else bound if is_upper else -bound
    if ("=" in operator) != negated:
        leeway = math.nextafter(leeway, math.inf)
    return Claim(Strictness.PARTIAL, (left, right), leeway, right)


def near(operands: Sequence[str], keyword: str, tolerance: str) -> Claim:
    """The claim that two numbers are close. `keyword` is the tolerance's name, if it has one."""
    value = number_in(tolerance) if tolerance else 1e-6
    leeway = math.inf if value is None else 10 ** -min(abs(value), 99) if _DIGITS.search(keyword) else value
    return Claim(Strictness.PARTIAL, (*operands, tolerance), leeway, tolerance)


def number_in(text: str) -> float | None:
    """The value of canonical text that is just a number."""
    found = _NUMBER.fullmatch(text)
    return float(found[2].replace("_", "")) * (-1 if found[1] else 1) if found else None
