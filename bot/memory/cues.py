"""What a failure or a text is recognised by."""

import re
from collections.abc import Iterator

from bot.core.text import one_line, short_digest
from bot.locate.words import terms_in

MOST_LINES = 400
# Nearly every failure and every fix has these, so sharing them says nothing.
_COMMON = frozenset(
    terms_in(
        "AssertionError Exception Traceback test tests fail failed failure expected actual got received "
        "most recent call last file line py js self none true false fix bug issue change changed"
    )
)
# Two failures that share only these are no more alike than any two.
_STOCK_ERROR = re.compile(r"\b(?:(?:Attribute|IO|Key|OS|Runtime|Type|Value)Error|Errno)\b")
_VAGUE = frozenset(terms_in("above already before below down each other out over still under up"))
_ERROR = re.compile(r"\b\w{0,60}(?:Error|Exception)\b:|\b(?:error(?:\[\w+\])?|panic|fatal):|^E {2,}", re.IGNORECASE)
_BOILERPLATE = re.compile(r"\b(AssertionError|FAILED|tests?(?=[._:])|[Ee]rror(?=:))|(?<=[_.:])[Tt]est(?=[_A-Z])")
_VARYING = re.compile(r"0x[0-9a-f]+|\b[0-9a-f-]{12,}\b|(?<![\w.])/[\w./-]+|[-+]?\d+(?:\.\d+)*")


def terms(text: str) -> set[str]:
    return set(terms_in(text)) - _COMMON


def telling_terms(query: str) -> set[str]:
    """A failing test counts by the words in its name, since the whole name is a signature."""
    spaced = re.sub(r"(?m)^FAILED .*", lambda line: plain_words(line[0]), query)
    return terms(_STOCK_ERROR.sub(" ", spaced)) - _VAGUE


def failure_cue(test: str, message: str) -> str:
    """The line that names the error, and the test that it came from."""
    lines = [line for line in _lines(message) if line]
    named = next(filter(_ERROR.search, lines), lines[0] if lines else "")
    return "\n".join(filter(None, [one_line(named, 240), test and f"FAILED {one_line(test)}"]))


def signatures(text: str) -> set[str]:
    """One for each line that says something of its own, whatever numbers, addresses and folders it holds."""
    found = set()
    for line in _lines(text):
        error = _ERROR.search(line)
        steady = " ".join(_VARYING.sub("#", line[error.start() if error else 0 :].removeprefix("E ")).split())
        if len(terms(steady)) >= 2:
            found.add(short_digest(steady.casefold()))
    return found


def plain_words(text: str) -> str:
    """For an embedding model, to which any two failures would otherwise look alike."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|::|_|(?<=\s)[.:]", " ", _BOILERPLATE.sub(" ", text))
    return " ".join(spaced.split()) or text


def _lines(text: str) -> Iterator[str]:
    return (line[:400].strip() for line in text.splitlines()[:MOST_LINES])
