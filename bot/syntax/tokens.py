"""One small reader for JavaScript, TypeScript, Go, Rust and Java: tokens, nested by their brackets."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Literal

Language = Literal["js", "go", "rust", "java"]

_LANGUAGES: dict[str, Language] = {".go": "go", ".rs": "rust", ".java": "java"}
_LANGUAGES |= dict.fromkeys((".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts"), "js")
_QUOTED = r'"(?:\\.|[^"\\\n])*"'
_CHARACTER = r"'(?:\\.[^'\n]*|[^'\\\n])'"
_STRINGS = {
    "js": _QUOTED + r"|'(?:\\.|[^'\\\n])*'|`(?:\\.|[^`\\])*`",
    "go": rf"{_QUOTED}|{_CHARACTER}|`[^`]*`",
    "rust": rf'b?r(?P<fence>#*)".*?"(?P=fence)|b?"(?:\\.|[^"\\])*"|b?{_CHARACTER}',
    "java": rf'""".*?"""|{_QUOTED}|{_CHARACTER}',
}
_TOKENS = {
    language: re.compile(
        rf"(?P<space>\s+)|(?P<comment>//[^\n]*|/\*.*?(?:\*/|\Z))|(?P<string>{strings})|(?P<word>[\w$]+)"
        r"|(?P<sign>[=!]==?|[-=]>|:=|::|[-+*/<>|&]=|&&|\|\||\+\+|--|.)",
        re.DOTALL,
    )
    for language, strings in _STRINGS.items()
}
_REGEX = re.compile(r"(?P<string>/(?![*/])(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\\\[\n])+/[a-z]*)")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_CONTINUATIONS = frozenset({"else", "catch", "finally"})


@dataclass(slots=True)
class Token:
    """A bracket stands for its whole group."""

    kind: str  # word, string, sign or group
    text: str
    start: int
    end: int
    starts_line: bool
    inside: list["Token"] = field(default_factory=list)


Tokens = Sequence[Token]


def language_of(path: str) -> Language | None:
    return _LANGUAGES.get(PurePosixPath(path).suffix)


def tokenize(text: str, language: Language) -> list[Token]:
    """Never fails: a stray closing bracket is a sign, and open ones end with the text."""
    stack = [Token("group", "", 0, len(text), True)]
    position, starts_line = 0, True
    while position < len(text):
        siblings = stack[-1].inside
        found = _REGEX.match(text, position) if language == "js" and _expects_value(siblings) else None
        found = found or _TOKENS[language].match(text, position)
        assert found and found.lastgroup  # The last alternative takes any character.
        position, word = found.end(), found[0]
        if found.lastgroup in ("space", "comment"):
            starts_line = starts_line or "\n" in word
            continue
        if word == _CLOSERS.get(stack[-1].text):
            stack.pop().end = position
        elif word in _CLOSERS:
            siblings.append(Token("group", word, found.start(), len(text), starts_line))
            stack.append(siblings[-1])
        else:
            siblings.append(Token(found.lastgroup, word, found.start(), position, starts_line))
        starts_line = False
    return stack[0].inside


def _expects_value(before: Tokens) -> bool:
    return not before or before[-1].text == "return" or (before[-1].kind == "sign" and before[-1].text != "<")


def statements(tokens: Tokens, language: Language) -> Iterator[list[Token]]:
    current: list[Token] = []
    for token in tokens:
        if current and _ends_before(current, token, language):
            yield current
            current = []
        in_go_header = (
            language == "go" and current and current[0].text in ("if", "for", "switch") and current[-1].text != "{"
        )
        if token.text != ";" or in_go_header:
            current.append(token)
        elif current:
            yield current
            current = []
    if current:
        yield current


def _ends_before(current: Tokens, token: Token, language: Language) -> bool:
    last = current[-1]
    begins = token.kind in ("word", "string") or token.text in ("@", "#")
    if not begins or token.text in _CONTINUATIONS:
        return False
    if language in ("rust", "java"):
        return last.text == "{" and token.text not in ("as", "in")
    is_header = last.text == "else" or (
        language == "js" and last.text == "(" and current[-2:][0].text in ("if", "for", "while")
    )
    ends = last.kind != "sign" or last.text in ("++", "--")
    return (
        not is_header
        and ends
        and (
            token.starts_line
            or (last.text == "{" and language == "js" and token.text not in ("from", "as", "of", "in"))
        )
    )


def split_at(tokens: Tokens, separator: str = ",") -> list[list[Token]]:
    parts: list[list[Token]] = [[]]
    for token in tokens:
        if token.text == separator:
            parts.append([])
        else:
            parts[-1].append(token)
    return [part for part in parts if part]


def flat(tokens: Tokens) -> str:
    """The code without comments or layout, for patterns to search."""
    parts = []
    for index, token in enumerate(tokens):
        if index and (token.starts_line or token.kind == tokens[index - 1].kind == "word") and token.kind == "word":
            parts.append(" ")
        parts.append(token.text + flat(token.inside) + _CLOSERS[token.text] if token.kind == "group" else token.text)
    return "".join(parts)
