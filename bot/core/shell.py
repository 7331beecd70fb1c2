"""Splits shell text into simple commands. It expands nothing, and reads as much of malformed text as it can."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath

MAX_DEPTH = 20
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh"})

_QUOTES = ("'", '"')
_BLANK = re.compile(r"(?:[ \t\r]|\\\n)+")
_COMMENT = re.compile(r"#[^\n]*")
_REDIRECT = re.compile(r"(?:\d{0,3}|&)(<<<|<<-|<<|>>|>\||>&|<&|<>|>(?!\()|<(?!\())")
_OPERATOR = re.compile(r"&&|\|\||\|&|[;&|\n()]")
_PLAIN = re.compile(r"""[^ \t\r\n;&|()<>'"`\\$]+""")
_SINGLE_QUOTED = re.compile(r"'([^']*+)'|\$'((?:[^'\\]|\\.)*+)'", re.DOTALL)
_OPENING_DOUBLE_QUOTE = re.compile(r'"(?=(?:[^"\\]|\\.)*+")', re.DOTALL)
_PLAIN_IN_QUOTES = re.compile(r'[^"`\\$]+')
_SUBSTITUTION = re.compile(r"`|[$<>]\(")
_OPEN_WORD = re.compile(rf"""{_SUBSTITUTION.pattern}|['"]|\\\Z""")


class TooDeep(Exception):
    """Commands are nested more than `MAX_DEPTH` levels deep."""


@dataclass
class SimpleCommand:
    """One program with its variables, arguments and redirections."""

    depth: int  # Grows by one in each subshell and substitution.
    piped: bool = False  # It reads the output of the command before it.
    substituted: bool = False  # It is inside `$(...)` or the like.
    words: list[str] = field(default_factory=list)  # Without their quotes. A substitution becomes `$()`.
    raw_words: list[str] = field(default_factory=list)  # As written, with quotes and substitutions.
    writes: list[str] = field(default_factory=list)  # The targets of `>` and `>>`.
    stdin: list[str] = field(default_factory=list)  # The lines of a here-document or here-string.


def parse(text: str, depth: int = 0) -> list[SimpleCommand]:
    """Return every simple command, also those in substitutions and subshells. Raises `TooDeep`."""
    parser = _ShellParser(text, depth)
    parser.read_commands()
    return parser.commands


def tokens(text: str) -> list[str]:
    """Return the words, operators and comments as written. A quote that is never closed is a token of its own."""
    return _read(text).tokens


def steps(text: str, depth: int = 0) -> list[list[str]]:
    """Return the words, as written, of each command that starts a pipeline. Subshells and here-documents count."""
    found = []
    for command in _read(text, depth).commands:
        if command.raw_words and not (command.piped or command.substituted):
            found.append(command.raw_words)
        if command.stdin:
            found += steps("\n".join(command.stdin), command.depth)
    return found


def is_simple(text: str) -> bool:
    """Whether this is one program with its arguments, so that more arguments can be added at its end."""
    parser = _read(text)
    return not parser.has_open_words and parser.tokens in (command.raw_words for command in parser.commands)


def unquoted(word: str) -> str:
    return "".join(part for command in _read(word).commands if not command.substituted for part in command.words)


def program(word: str) -> str:
    """Return the name of the program that this word starts, without its folder."""
    return PurePosixPath(unquoted(word)).name


def _read(text: str, depth: int = 0) -> "_ShellParser":
    """Parse the text, up to the place where it is nested too deeply."""
    parser = _ShellParser(text.strip(), depth)
    with suppress(TooDeep):
        parser.read_commands()
    return parser


class _ShellParser:
    def __init__(self, text: str, depth: int) -> None:
        self.commands: list[SimpleCommand] = []
        self.tokens: list[str] = []
        self.has_open_words = False  # A word is unfinished, or an unquoted substitution may make it several words.
        self._text = text
        self._at = 0
        self._depth = depth
        self._here_documents: list[tuple[SimpleCommand, str]] = []  # They start on the next line.

    def read_commands(self, closer: str | None = None, *, substituted: bool = False) -> None:
        """Read up to the closing character, or to the end of the text."""
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise TooDeep
        command = SimpleCommand(self._depth, substituted=substituted)
        while self._at < len(self._text):
            if self._take(_BLANK) or self._take_token(_COMMENT):
                continue
            if self._text[self._at] == closer:
                self.tokens.append(closer)
                self._at += 1
                break
            if redirect := self._take_token(_REDIRECT):
                self._read_redirect(command, redirect[1], closer)
            elif operator := self._take_token(_OPERATOR):
                command = self._end(command, operator[0])
            else:
                word, raw = self._read_word(closer)
                command.words.append(word)
                command.raw_words.append(raw)
        self._end(command, "")
        self._depth -= 1

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return match

    def _take_token(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := self._take(pattern):
            self.tokens.append(match[0])
        return match

    def _end(self, command: SimpleCommand, operator: str) -> SimpleCommand:
        """Finish a command at an operator, and start the next."""
        is_empty = not (command.words or command.writes)
        if not is_empty:
            self.commands.append(command)
        if operator == "\n":
            self._read_here_documents()
        elif operator == "(":
            self.read_commands(")", substituted=command.substituted)
        piped = operator in ("|", "|&") or (is_empty and command.piped)
        return SimpleCommand(self._depth, piped, command.substituted)

    def _read_redirect(self, command: SimpleCommand, operator: str, closer: str | None) -> None:
        self._take(_BLANK)
        target, _ = self._read_word(closer)
        if operator == "<<<":
            command.stdin.append(target)
        elif operator.startswith("<<"):
            self._here_documents.append((command, target))
        elif operator.startswith(">"):
            command.writes.append(target)

    def _read_here_documents(self) -> None:
        for command, delimiter in self._here_documents:
            while self._at < len(self._text) and (line := self._read_line()).strip() != delimiter:
                command.stdin.append(line)
        self._here_documents.clear()

    def _read_line(self) -> str:
        start, end = self._at, self._text.find("\n", self._at)
        self._at = end + 1 if end >= 0 else len(self._text)
        return self._text[start : self._at].removesuffix("\n")

    def _read_word(self, closer: str | None) -> tuple[str, str]:
        """Return the word without its quotes, and as written."""
        start, first_token = self._at, len(self.tokens)
        parts = []
        while self._at < len(self._text) and self._text[self._at] != closer and (part := self._read_part()) is not None:
            parts.append(part)
        raw = self._text[start : self._at].replace("\\\n", "")
        # The word replaces the tokens of the substitutions in it.
        open_quotes = [token for token in self.tokens[first_token:] if token in _QUOTES and token != raw]
        self.tokens[first_token:] = filter(None, [raw, *open_quotes])
        return "".join(parts), raw

    def _read_part(self) -> str | None:
        """Read the next piece of a word. Return None at the word's end."""
        character = self._text[self._at]
        if plain := self._take(_PLAIN):
            return plain[0]
        if quoted := self._take(_SINGLE_QUOTED):
            return quoted[1] or quoted[2] or ""
        if self._take(_OPENING_DOUBLE_QUOTE):
            return self._read_double_quoted()
        if character in _QUOTES:
            self.tokens.append(character)
        if _OPEN_WORD.match(self._text, self._at):
            self.has_open_words = True
        elif character not in "\\$":
            return None
        return self._read_special()

    def _read_double_quoted(self) -> str:
        parts = []
        while self._at < len(self._text) and self._text[self._at] != '"':
            plain = self._take(_PLAIN_IN_QUOTES)
            parts.append(plain[0] if plain else self._read_special())
        self.has_open_words |= self._at >= len(self._text)
        self._at += 1
        return "".join(parts)

    def _read_special(self) -> str:
        """Read a substitution, an escaped character, or one character that stands for itself."""
        if opening := self._take(_SUBSTITUTION):
            self.read_commands("`" if opening[0] == "`" else ")", substituted=True)
            return "$()"
        pair = self._text[self._at : self._at + 2]
        self._at += 2 if pair[0] == "\\" else 1
        return pair[1:].strip("\n") if pair[0] == "\\" else pair[0]
