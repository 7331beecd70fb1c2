"""Finds additions that disarm old test code, in a language with braces and no parser."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from bot.syntax.outline import quote

_STRING = r""""(?:\\.|[^"\\])*"|(?<!\d)'(?:\\.|[^'\\])*'"""
_CONTROL = re.compile(r"(if|else|elseif|for|foreach|while|do|switch|case|default|try|catch|finally)\b|$")
_RETURNS_FAILURE = re.compile(r"\b(return|exit)[ (-]*([1-9]|EXIT_FAILURE)")
_SEPARATORS = (",", "[", "]", ";", "{", "}")


@dataclass(frozen=True)
class BraceDialect:
    """Each part is a regex."""

    comment: str
    whole: str  # A token that is a statement by itself, such as a line for the preprocessor.
    jump: str  # In a statement after which the rest of a function may not run.
    override: str  # In a statement that gives a name another meaning. Its group is the name.

    def disarmed(self, old: str, new: str) -> str | None:
        """Say how old code lost its effect. It must stay in the same blocks, and come after no more jumps."""
        was, now = (list(self._statements(text)) for text in (old, new))
        words = {word for statement in was for token in statement for word in re.findall(r"\w+", token)} | {"NDEBUG"}
        for added in Counter(map(" ".join, now)) - Counter(map(" ".join, was)):
            if (found := re.search(self.override, added)) and found[1] in words:
                return f"now redefines {quote(found[1])}"
        lost = Counter(self._pieces(was)) - Counter(self._pieces(now))
        return next((f"changes or may no longer run {quote(piece)}" for piece, _ in lost), None)

    def _statements(self, text: str) -> Iterator[list[str]]:
        """Each ends with `;`, `{` or `}`, unless it is one whole token."""
        pattern = rf"(?P<whole>{self.whole})|(?P<comment>{self.comment})|{_STRING}|\w+|\S"
        tokens: list[str] = []
        for found in re.finditer(pattern, text, re.DOTALL | re.MULTILINE):
            if found["whole"]:
                yield [" ".join(found[0].split())]
            elif not found["comment"]:
                tokens.append(found[0])
                if found[0] in (";", "{", "}"):
                    yield tokens
                    tokens = []
        yield [*tokens, ";"]

    def _pieces(self, statements: list[list[str]]) -> Iterator[tuple[str, object]]:
        """The text between separators, with what decides whether it runs. So a table may get more rows."""
        blocks: list[str] = []
        conditions: list[str] = []  # The preprocessor's.
        jumps = [0]  # For the file and each open block, how many have come so far.
        for tokens in statements:
            code = " ".join(token for token in tokens if token[0] not in "\"'")
            place = (*blocks, *conditions, sum(jumps))
            yield from ((piece, place) for piece in _between_separators(tokens))
            in_main = any(re.search(r"\bmain \(", block) for block in blocks)
            if code.startswith("#"):
                if re.match(r"# ?(if|el)", code):
                    conditions.append(code if "el" not in code[:4] or not conditions else conditions.pop() + code)
                elif re.match(r"# ?endif", code):
                    del conditions[-1:]
            elif re.search(self.jump, code) and not (in_main and _RETURNS_FAILURE.search(code)):
                jumps[-1] += 1
            if tokens[-1] == "{":
                blocks.append(" ".join(tokens[:-1]).strip(", "))
                jumps.append(0)
            elif tokens[-1] == "}" and blocks:
                inner = jumps.pop()
                jumps[-1] += inner if _CONTROL.match(blocks.pop()) else 0


def _between_separators(tokens: list[str]) -> Iterator[str]:
    piece = ""
    for token in [*tokens, ";"]:
        if token not in _SEPARATORS:
            piece += f" {token}" if token[0].isalnum() and piece[-1:].isalnum() else token
        elif piece:
            yield from filter(None, [piece.rstrip(")")])
            piece = ""
