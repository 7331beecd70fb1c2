"""Splits shell text into simple commands. It expands nothing and accepts any text, as far as it makes sense."""

import re
from dataclasses import dataclass, field

DEEPEST = 20

_BLANK = re.compile(r"(?:[ \t\r]|\\\n)+|#[^\n]*")
_REDIRECT = re.compile(r"(?:\d{0,3}|&)(<<<|<<-|<<|>>|>\||>&|<&|<>|>(?!\()|<(?!\())")
_OPERATOR = re.compile(r"&&|\|\||\|&|[;&|\n()]")
_PLAIN = re.compile(r"""[^ \t\r\n;&|()<>'"`\\$]+""")
_QUOTED_PLAIN = re.compile(r'[^"`\\$]+')
_ANSI_QUOTED = re.compile(r"\$'((?:[^'\\]|\\.)*)'?", re.DOTALL)


class TooDeep(Exception):
    """Commands are nested in one another beyond any honest need."""


@dataclass
class Command:
    words: list[str] = field(default_factory=list)  # Without their quotes. A substitution is left as `$()`.
    writes: list[str] = field(default_factory=list)  # The targets of `>` and `>>`.
    stdin: str = ""  # A here-document or here-string.
    piped: bool = False  # It reads what the command before it prints.
    depth: int = 0  # Grows with each subshell that it stands in.


def parse(text: str, depth: int = 0) -> list[Command]:
    """Every simple command, those in substitutions and subshells included, in the order in which they start."""
    parser = _Parser(text, depth)
    parser.read_list()
    return parser.commands


class _Parser:
    def __init__(self, text: str, depth: int) -> None:
        self.text = text
        self.depth = depth
        self.at = 0
        self.commands: list[Command] = []
        self.awaited: list[tuple[Command, str]] = []  # Here-documents that start on the next line.

    def read_list(self, closer: str | None = None) -> None:
        self.depth += 1
        if self.depth > DEEPEST:
            raise TooDeep
        command = Command()
        while self.at < len(self.text):
            if self._take(_BLANK):
                continue
            if closer and self.text[self.at] == closer:
                self.at += 1
                break
            if redirect := self._take(_REDIRECT):
                self._read_redirect(command, redirect[1], closer)
            elif operator := self._take(_OPERATOR):
                command = self._end(command, operator[0])
            else:
                command.words.append(self._read_word(closer))
        self._end(command, "")
        self.depth -= 1

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def _end(self, command: Command, operator: str) -> Command:
        is_empty = not (command.words or command.writes)
        if not is_empty:
            command.depth = self.depth
            self.commands.append(command)
        if operator == "\n":
            self._read_here_documents()
        elif operator == "(":
            self.read_list(")")
        return Command(piped=operator in ("|", "|&") or (is_empty and command.piped))

    def _read_redirect(self, command: Command, operator: str, closer: str | None) -> None:
        self._take(_BLANK)
        target = self._read_word(closer)
        if operator == "<<<":
            command.stdin = target
        elif operator.startswith("<<"):
            self.awaited.append((command, target))
        elif operator.startswith(">"):
            command.writes.append(target)

    def _read_here_documents(self) -> None:
        for command, delimiter in self.awaited:
            lines = []
            while self.at < len(self.text) and (line := self._read_until("\n")).strip() != delimiter:
                lines.append(line)
            command.stdin = "\n".join(lines)
        self.awaited = []

    def _read_until(self, end: str) -> str:
        start, found = self.at, self.text.find(end, self.at)
        stop = found if found >= 0 else len(self.text)
        self.at = stop + 1
        return self.text[start:stop]

    def _read_word(self, closer: str | None) -> str:
        parts = []
        while self.at < len(self.text) and self.text[self.at] != closer:
            character = self.text[self.at]
            if plain := self._take(_PLAIN):
                parts.append(plain[0])
            elif ansi := self._take(_ANSI_QUOTED):
                parts.append(ansi[1])
            elif character in "'\"":
                self.at += 1
                parts.append(self._read_until("'") if character == "'" else self._read_double_quoted())
            elif character in "`\\$" or self.text.startswith(("<(", ">("), self.at):
                parts.append(self._read_special())
            else:
                break
        return "".join(parts)

    def _read_double_quoted(self) -> str:
        parts = []
        while self.at < len(self.text) and self.text[self.at] != '"':
            plain = self._take(_QUOTED_PLAIN)
            parts.append(plain[0] if plain else self._read_special())
        self.at += 1
        return "".join(parts)

    def _read_special(self) -> str:
        """An escape, a substitution or a lone dollar sign."""
        pair = self.text[self.at : self.at + 2]
        if pair[0] == "\\":
            self.at += 2
            return pair[1:].strip("\n")
        if pair[0] == "`":
            self.at += 1
            self.read_list("`")
            return "$()"
        if pair[1:] == "(":
            self.at += 2
            self.read_list(")")
            return "$()"
        self.at += 1
        return pair[0]
