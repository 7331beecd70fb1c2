"""Miracle's answers in a pull request template.

A hidden comment before each answer holds a digest of each of its lines. So a later run can replace those lines, and
keep any that a person has written or changed.
"""

import re
from collections import Counter
from collections.abc import Mapping

from bot.conventions.template import with_places
from bot.core.text import short_digest
from bot.github.client.records import MARKER

_ANSWER = re.compile(rf"{MARKER}answer (\w+) ([0-9a-f ]*)-->")
_UP_TO_THE_NEXT = re.compile(rf"{_ANSWER.pattern}(.*?)(?={MARKER}answer |\Z)", re.DOTALL)
_VERDICT = re.compile(r"(?m)^\*\*\W+ (Proven|Unproven|Needs review|Inconclusive)\.?\*\*")
_TEMPLATE = re.compile(rf"{MARKER}template ([0-9a-f ]*)-->")


def filled(template: str, issue: int | None, answers: Mapping[str, str]) -> str:
    pieces = with_places(template.replace(MARKER, MARKER.replace(":", " ")), issue)
    parts = [part for text, kind in pieces for part in (text, kind and answer(kind, answers[kind]))]
    own = _digests("\n".join(text for text, _ in pieces))
    return "\n\n".join(filter(None, [*parts, f"{MARKER}template {own} -->"]))


def answer(kind: str, text: str) -> str:
    return f"{MARKER}answer {kind} {_digests(text)} -->\n{text}"


def has_answer(text: str, kind: str) -> bool:
    return any(found[1] == kind for found in _ANSWER.finditer(text))


def refreshed(text: str, answers: Mapping[str, str]) -> str:
    """Replace these kinds of answer. One that a person has wholly rewritten is theirs, unless it is the proof."""

    def renewed(found: re.Match[str]) -> str:
        kind, digests, old = found.groups()
        rest = _without(old, digests)
        if kind not in answers or (rest == old and kind != "proof"):
            return found[0]
        if kind == "proof":  # A person has added to its line.
            rest = _VERDICT.sub(r"~~\g<0>~~", rest)
        return answer(kind, answers[kind]) + "\n\n" + rest.lstrip("\r\n")

    return _UP_TO_THE_NEXT.sub(renewed, text).rstrip()


def peoples_words(text: str) -> str:
    """Return the text without Miracle's answers, and without the template's untouched lines."""
    words = _UP_TO_THE_NEXT.sub(lambda found: _without(found[3], found[2]), text)
    if template := _TEMPLATE.search(words):
        words = _without(words[: template.start()], template[1]) + words[template.end() :]
    return text if words == text else re.sub(r"(\r?\n){3,}", "\n\n", words).strip()


def _digests(text: str) -> str:
    return " ".join(_digest(line) for line in text.split("\n") if line.strip())


def _digest(line: str) -> str:
    return short_digest(line.strip())[:6]


def _without(text: str, digests: str) -> str:
    left, kept = Counter(digests.split()), []
    for line in text.split("\n"):
        left[digest := _digest(line)] -= 1
        if left[digest] < 0:
            kept.append(line)
    return "\n".join(kept)
