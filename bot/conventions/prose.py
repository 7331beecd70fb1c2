"""Splits a guide into passages, and tells a request from a refusal."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_BLOCK = re.compile(
    r"(?ms)^[ \t]*```.*?(?:^[ \t]*```[ \t]*$|\Z)|(?-s:^.*\S.*(?:\n(?![ \t]*```|#|[-*] |\d+\. ).*\S.*)*)"
)
_HEADING = re.compile(r"(?:#+|=+) +(.+)|(?:[-=~^*#]{3,}\n)?(.+)\n[-=~^*#\"]{3,}[ \t]*(?=\n|$)")
_CLAUSE_END = re.compile(r"(?<=[.!?;])\s|\b(?:but|however|instead(?! of)|so|unless|otherwise)\b", re.IGNORECASE)
_NOT = r"(?:\bnot|n['\u2019]t|\bnever|\bno longer)"
# In "commits that do not have it are refused", the thing is asked for.
_CONDITION = re.compile(rf"(?i)\b(without|lack\w*|missing|forg[eo]t\w*)\b|\b(that|which|who|if)\b[^,]{{0,30}}{_NOT}")
_REFUSED_AFTER = re.compile(
    rf"(?i)(\b(no|avoid)( [\w-]+){{0,4}} \W*|{_NOT} (need|require|use|add|ask|have to|include|list|credit|put|want|"
    r"edit|enforce|follow|expect|necessary)\w*\b[^,]{0,70}|"
    rf"{_NOT} (need to |have to )?\W*|\b(instead of|rather than) [^,]{{0,12}})$"
)
_REFUSED_BEFORE = re.compile(
    rf"(?i)[^,]{{0,50}}({_NOT} (be )?(required|needed|necessary|allowed|permitted|used|mandatory)|\bis optional|"
    r"\b(unnecessary|forbidden|prohibited))"
)


class Passage(NamedTuple):
    heading: str
    text: str


def passages(document: str) -> Iterator[Passage]:
    """Yield the paragraphs, list items and code blocks of Markdown, reStructuredText or plain text."""
    heading = ""
    for text in _BLOCK.findall(document):
        rest = text
        if found := _HEADING.match(text):
            heading, rest = (found[1] or found[2]).strip(), text[found.end() :]
        if rest.strip():
            yield Passage(heading, rest.strip("\n"))


def clauses(passage: Passage) -> list[str]:
    return _CLAUSE_END.split(" ".join(re.sub(r"(?m)^\s*>|\*\*", "", passage.text[:4000]).split()))


def refuses(clause: str, thing: re.Match[str]) -> bool:
    """Whether the clause says that the thing is not wanted, or not needed."""
    before, after = clause[: thing.start()], clause[thing.end() :]
    return not _CONDITION.search(before) and bool(_REFUSED_AFTER.search(before) or _REFUSED_BEFORE.match(after))


def mentions(said: Iterable[Passage], thing: re.Pattern[str]) -> Iterator[tuple[str, bool]]:
    """Yield each clause that names the thing, and whether it refuses it."""
    for passage in said:
        if thing.search(" ".join(passage.text.split())):
            yield from ((each, refuses(each, found)) for each in clauses(passage) if (found := thing.search(each)))
