"""How a language tells that a patch is whole: that its files parse, and that no name it removes is still used."""

import importlib
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from shlex import quote

from bot.languages.references import Resolver
from bot.syntax.tree import parse

_CONFLICT = re.compile(r"(?ms)^<{7} .*?^={7}\r?$.*?^>{7} ")
_OPENERS = {"(": "(", "[": "[", "{": "{", "${": "{", "#{": "{", "%w(": "(", "%i(": "("}
_CLOSERS = {")": "(", "]": "[", "}": "{"}


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


class Integrity:
    """The defaults find nothing. An error is described as in `line 3: invalid syntax`."""

    resolver: type[Resolver] | None = None  # Not needed where the test run compiles the code.
    tool = ""  # A shell command that parses the file `{}`.
    tool_error = r":(?P<line>\d+):(?:\d+:)? *(?P<message>.+)"  # Without a match, its failure is no answer.
    import_error = ""  # What `import_command` prints of a fault in the code, as opposed to one in its environment.

    def is_doubtful(self, path: str, content: bytes) -> bool:
        """Whether to ask the project's own toolchain. Miracle's parser may be older than the code."""
        return False

    def command(self, path: str, text: str) -> str:
        return self.tool.replace("{}", quote(f"./{path}"))

    def import_command(self, path: str, old: str, new: str, paths: Collection[str]) -> str:
        """A shell command that loads this file, if its change could close a cycle of imports."""
        return ""

    def certain_error(self, path: str, text: str) -> str | None:
        """An error in a doubtful file that no newer syntax explains."""
        conflict = _CONFLICT.search(text)
        return f"line {line_at(text, conflict.start())}: a conflict marker" if conflict else None


class TreeIntegrity(Integrity):
    """For a language that has a tree-sitter grammar."""

    def __init__(self, grammar: str = "", tool: str = "", tool_error: str = Integrity.tool_error) -> None:
        self._grammar, self.tool, self.tool_error = grammar, tool, tool_error

    def grammars(self, path: str) -> Sequence[str]:
        return [self._grammar]

    def is_doubtful(self, path: str, content: bytes) -> bool:
        return all(_has_error(grammar, content) for grammar in self.grammars(path))

    def certain_error(self, path: str, text: str) -> str | None:
        return super().certain_error(path, text) or self._unmatched_bracket(path, text)

    def _unmatched_bracket(self, path: str, text: str) -> str | None:
        """After an error the parser may misread a string, so the plain text must be out of balance too."""
        opened: dict[str, list[int]] = defaultdict(list)
        stray = []
        for token in (node for node in parse(text, self.grammars(path), ()).walk() if not node.is_named):
            if token.type in _OPENERS:
                opened[_OPENERS[token.type]].append(token.start)
            elif token.type in _CLOSERS and opened[_CLOSERS[token.type]]:
                opened[_CLOSERS[token.type]].pop()
            elif token.type in _CLOSERS:
                stray.append(token)
        for closer, opener in _CLOSERS.items():
            surplus = text.count(opener) - text.count(closer)
            extra = [token.start for token in stray if token.type == closer]
            if surplus > 0 and len(opened[opener]) > len(extra):
                return f"line {line_at(text, opened[opener][-1])}: '{opener}' was never closed"
            if surplus < 0 and len(extra) > len(opened[opener]):
                return f"line {line_at(text, extra[0])}: unmatched '{closer}'"
        return None


def _has_error(grammar: str, content: bytes) -> bool:
    """Unlike a tree from `parse`, this also shows a token that is missing."""
    import tree_sitter

    module, _, function = grammar.partition(":")
    language = tree_sitter.Language(getattr(importlib.import_module(module), function)())
    return tree_sitter.Parser(language).parse(content).root_node.has_error
