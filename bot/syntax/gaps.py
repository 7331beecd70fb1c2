"""What to do with valid code that a grammar does not accept, such as the newest syntax of its language.

Most gaps span a few words. These are read as plain words of their statement, and the rest of the tree is right.
A larger gap can garble the tree. Both versions of such a file are compared line by line instead.
"""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from bot.syntax.outline import LOOSE_CODE, Guard, Guards, Outline, Step, Unit
from bot.syntax.tree import ERROR, Node, compact

# Words that can keep the code after them from running or from failing, in any language.
_DIVERTS = re.compile(
    r"\b(return|break|continue|next(?!\()|if|unless|for|while|try|begin|rescue|recover|cfg\w*|ignore|todo|fail(s|ing))\b"
    r"|[sS]kip|[dD]isabled|assume|[mM]ock|/\*|^=begin"
)
_CHECKS = re.compile(r"assert|expect|verify|should|fail|\b(it|test|describe)\b", re.IGNORECASE)
_STARTS_TEST = re.compile(
    r"(\s*)((await )?(it|test|describe|context)\b[ (.]|@\w*Test\b|#\[[\w:]*test\b|func Test|def test)"
)
_DOES_NOTHING = re.compile(r"\s*($|//(?![/!])|# |(import|use)\b)")


class GrammarGapError(SyntaxError):
    """The tree of a file cannot be trusted."""


def require_readable(root: Node) -> None:
    """Raise GrammarGapError, unless every error in the tree is too small to hide a check or an early exit."""
    for error in (node for node in root.walk() if node.type == ERROR):
        code = compact([error])
        if "\n" in error.text.strip() or _DIVERTS.search(code) or _CHECKS.search(code) or {"{", "}"} & set(code):
            raise GrammarGapError(error.text)


def outline_lines(old: str, new: str) -> tuple[Outline, Outline]:
    """Outline two versions by their lines. Each old line is a check: it must stay, and nothing new may divert it."""
    before, after = ([line for line in text.split("\n") if not _DOES_NOTHING.match(line)] for text in (old, new))
    old_words, new_words = (["".join(line.split()) for line in lines] for lines in (before, after))
    old_steps = [Step("check", f"line {index} {old_words[index]}", line) for index, line in enumerate(before)]
    new_steps: list[Step] = []
    guards: Guards = frozenset()
    for _, start, end, new_start, new_end in SequenceMatcher(None, old_words, new_words).get_opcodes():
        if "".join(old_words[start:end]) == "".join(new_words[new_start:new_end]):
            new_steps += [Step("check", step.text, step.source, guards) for step in old_steps[start:end]]
            continue
        added = after[new_start:new_end]
        new_steps += [Step("action", line, line, shared=True) for line in added]
        if _diverts_old_code(added):
            guards |= {Guard("condition", added[0])}
    key = (LOOSE_CODE,)
    return {key: Unit(key, False, tuple(old_steps), "")}, {key: Unit(key, False, tuple(new_steps), "")}


def _diverts_old_code(added: Sequence[str]) -> bool:
    """Whether added lines can divert the code around them. Those that are indented under a new test cannot."""
    indents = [len(found[1]) for line in added if (found := _STARTS_TEST.match(line))]
    outside = (line for line in added if not indents or len(line) - len(line.lstrip()) <= min(indents))
    return any(_DIVERTS.search(re.sub(r"""(["'`]).*?\1""", "", line)) for line in outside)
