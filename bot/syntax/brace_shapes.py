"""What a statement in one of the brace languages is, going by its tokens."""

import re
from dataclasses import replace
from itertools import pairwise

from bot.syntax.outline import Guard
from bot.syntax.tokens import Language, Tokens, flat, split_at, statements

FAIL = re.compile(r"\w+\.(Error|Fatal|Fail)(f|Now)?\((?!\)\W)|(assert\.|Assertions\.)?fail\(|panic!|throw ")
_SKIP = re.compile(r"(return )?(\w+\.(Skip(f|Now)?|skip|todo)\(|(Assum\w+\.)?assume\w+\()")
_MOCK = re.compile(r"(jest|vi)\.(mock|doMock)\(.\.|(jest|vi)\.spyOn\(.*\)\.mock|(t\.)?mock\.method\(|sinon\.stub\(")
# Statements that guard all that follows them.
_GUARDS = {
    Guard("skip", "skip"): _SKIP,
    Guard("wrapper", "retries"): re.compile(r"jest\.retryTimes\(|this\.retries\("),
    Guard("condition", "an assumption"): re.compile(r"fc\.pre\(|prop_assume!"),
    Guard("catch", "recover"): re.compile(r"defer func\(\)\{(?!.*\.(Error|Fatal|Fail)|.*panic\().*recover\(\)", re.S),
}
# Assertions that demand more with one more argument, by how many they need.
_THROWS = {"toThrow": 0, "toThrowError": 0, "throw": 0, "throws": 1, "rejects": 1}
# Assertions whose further arguments are only a message.
_ARITY = {
    1: re.compile(r"assert|ok|assertTrue|assertFalse|assertNull|assertNotNull"),
    2: re.compile(r"assert_(eq|ne)|(deep)?(strict)?equal|assert(Not)?(Equals|Same)|assertArrayEquals", re.I),
}
DECLARATIONS = frozenset({"const", "let", "var", "mut", "final", "static", "export"})


def is_function_body(tokens: Tokens, index: int) -> bool:
    if tokens[index].text != "{" or not index:
        return False
    if tokens[index - 1].text in ("=>", "->", "|", "||", "async", "move"):
        return True
    for token in reversed(tokens[max(index - 8, 0) : index]):
        if token.text in ("function", "func", "{", ","):
            return token.text in ("function", "func")
    return False


def declared_names(left: Tokens, language: Language) -> list[str]:
    """The variables on the left of an `=`, without their types."""
    if language == "java":
        return [token.text for token in left[-1:]]
    untyped = next(iter(split_at(left, ":")), [])
    parts = [inner for token in untyped for inner in (token.inside or [token])]
    names = [token.text for token in parts if token.kind == "word" and token.text not in DECLARATIONS]
    return names if language != "go" or "," in [token.text for token in left] else names[:1]


def guard_in(code: str) -> Guard | None:
    if _MOCK.match(code):
        return Guard("mock", code)
    return next((guard for guard, pattern in _GUARDS.items() if pattern.match(code)), None)


def is_promise_chain(tokens: Tokens) -> bool:
    words = [token.text for token in tokens]
    return "=" not in words and not {(".", "then"), (".", "catch")}.isdisjoint(pairwise(words))


def drops_failure(clause: Tokens, language: Language) -> bool:
    """A `catch` that need not fail, or a `finally` that leaves."""
    body = list(statements(clause[-1].inside, language))
    leaves = any(_leaves(statement) for statement in body)
    if clause[0].text == "catch":
        return leaves or not any(FAIL.match(flat(statement)) for statement in body)
    return clause[0].text == "finally" and leaves


def _leaves(statement: Tokens) -> bool:
    is_branch = statement[0].text in ("if", "{")
    return statement[0].text in ("return", "break", "continue") or (is_branch and "return" in flat(statement))


def header_and_body(clause: Tokens) -> tuple[Tokens, Tokens]:
    if clause[-1].text == "{":
        return clause[:-1], clause[-1].inside
    end = next((index for index, token in enumerate(clause[:3]) if token.text == "("), 0) + 1
    return clause[:end], clause[end:]


def with_any_error(tokens: Tokens) -> list[Tokens]:
    """An assertion that something throws, without what it says of the error."""
    words = [token.text for token in tokens]
    needed = _THROWS.get(words[-2:][0])
    if needed is None or "not" in words or len(arguments := split_at(tokens[-1].inside)) <= needed:
        return []
    return [[*tokens[:-1], replace(tokens[-1], inside=arguments[0] if needed else [])]]


def without_message(tokens: Tokens, language: Language) -> Tokens:
    words = [token.text for token in tokens if token.kind == "word"]
    call = tokens[-1]
    for arity, names in _ARITY.items():
        arguments = split_at(call.inside)
        if (
            call.text == "("
            and names.fullmatch(words[-1])
            and len(arguments) > arity
            and arguments[arity][0].kind == "string"
        ):
            if language == "java" and arguments[0][0].kind == "string":
                break  # JUnit 4 puts the message first.
            kept = [token for token in call.inside if token.end <= arguments[arity - 1][-1].end]
            return [*tokens[:-1], replace(call, inside=kept)]
    return tokens
