"""What to do with valid code that a grammar does not accept, such as the newest syntax of its language.

Most gaps span a few words. These are read as plain words of their statement, and the rest of the tree is right.
A larger gap can garble the tree. Both versions of such a file are compared line by line instead.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from bot.core.matching import matched_runs
from bot.syntax.outline import LOOSE_CODE, Guard, Outline, OutlineStep, Unit
from bot.syntax.tree import ERROR, Node, compact

# Words that can keep the code after them from running or from failing, in any language.
_DIVERTS = re.compile(
    r"\b(return|break|continue|next(?!\()|if|unless|for|while|try|begin|rescue|recover|cfg\w*|ignore|todo|fail(s|ing))\b"
    r"|[sS]kip|[dD]isabled|assume|[mM]ock|/\*|^=begin"
    r"|^\s*(exit\b|set \+\w*e|: *<<|[\w-]+ *\(\) *[{(])|(\|\||&&|\\)\s*$"  # In a shell.
)
_CHECKS = re.compile(r"assert|expect|verify|should|fail|\b(it|test|describe)\b", re.IGNORECASE)
_STARTS_TEST = re.compile(
    r"\s*((await )?(it|test|describe|context)\b[ (.]|@(\w*T|t)est\b|#\[[\w:]*test\b|func Test|def test)"
)
_DOES_NOTHING = re.compile(r"\s*($|//(?![/!])|# |(import|use)\b)")
_TRAILING_COMMENT = re.compile(r"""(?<=\S)\s+//[^"'`;<]*$""")
_HAS_CODE = re.compile(r"\W*(?!end\s*$)\b\w")
_STRING = re.compile(r"""(["'`]).*?\1""")


class GrammarGapError(SyntaxError):
    """The tree of a file cannot be trusted."""

    has_layout = False  # Whether spaces and line breaks change what the code means.


class ShellGapError(GrammarGapError):
    """There is no grammar for the shell, in which `[ a = b ]` is not `[ a=b ]`."""

    has_layout = True


def require_readable(root: Node) -> None:
    """Raise GrammarGapError, unless every error in the tree is too small to hide a check or an early exit."""
    for error in (node for node in root.walk() if node.type == ERROR):
        code = compact([error])
        if "\n" in error.text.strip() or _DIVERTS.search(code) or _CHECKS.search(code) or {"{", "}"} & set(code):
            raise GrammarGapError(error.text)


def require_whole(statement: Node, blocks: Collection[str]) -> None:
    """Raise GrammarGapError if a gap may have joined a statement to a check on a later line."""
    errors = (node for node in statement.walk(blocks) if node.type == ERROR)
    later = (statement.source[error.end : statement.end].partition("\n")[2] for error in errors)
    if not any(node.type in blocks for node in statement.walk(blocks)) and any(map(_CHECKS.search, later)):
        raise GrammarGapError(statement.text)


def outline_lines(old: str, new: str, has_layout: bool = False) -> tuple[Outline, Outline]:
    """Outline two versions by their lines. Each old line is a check: it must stay, and nothing new may divert it."""
    before, after = _code_lines(old), _code_lines(new)
    blank, newline = (" ", "\n") if has_layout else ("", "")
    old_words, new_words = ([blank.join(line.split()) for line in lines] for lines in (before, after))
    old_steps = [OutlineStep("check", f"line {index} {old_words[index]}", line) for index, line in enumerate(before)]
    new_steps: list[OutlineStep] = []
    diverting: list[str] = []
    for _, was, now in matched_runs(old_words, new_words):
        start, end, new_start, new_end = was.start, was.stop, now.start, now.stop
        if newline.join(old_words[start:end]) != newline.join(new_words[new_start:new_end]):
            new_steps += [OutlineStep("action", line, line, shared=True) for line in after[new_start:new_end]]
            diverting += _diverting_lines(after[new_start:new_end])
            continue
        for step in old_steps[start:end]:
            if _STARTS_TEST.match(step.source):  # What was added to the previous test ends here.
                diverting = [line for line in diverting if _indent(line) <= _indent(step.source)]
            # A closing bracket checks nothing, but it may end a loop that is cut short.
            guards = (line for line in diverting if _HAS_CODE.match(step.source) or "break" in line)
            new_steps.append(replace(step, guards=frozenset(Guard("condition", line) for line in guards)))
    key = (LOOSE_CODE,)
    return {key: Unit(key, False, tuple(old_steps), "")}, {key: Unit(key, False, tuple(new_steps), "")}


def _code_lines(text: str) -> list[str]:
    return [_TRAILING_COMMENT.sub("", line) for line in text.split("\n") if not _DOES_NOTHING.match(line)]


def _diverting_lines(added: Sequence[str]) -> list[str]:
    """Return the added lines that can divert the old code. Those that are indented under a new test cannot."""
    indents = [_indent(line) for line in added if _STARTS_TEST.match(line)]
    outside = (line for line in added if not indents or _indent(line) <= min(indents))
    return [line for line in outside if _DIVERTS.search(_STRING.sub("", line))]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
