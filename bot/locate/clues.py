"""What an issue's text says about where to look."""

import math
import re
from collections import Counter
from dataclasses import dataclass

from bot.locate.words import terms_in

LONGEST_ISSUE = 60_000
TITLE_WEIGHT = 3
_MOST_PHRASES = 40

_URL = re.compile(r"https?://\S+")
_PYTHON_FRAME = re.compile(r'File "?([^"\n]{1,300}\.py)(?:", line |:)(\d{1,7})')
_PATH = re.compile(r"(?<![\w./\\-])([\w./\\-]+\.[A-Za-z]{1,6})\b(?::(\d{1,7})|#L(\d{1,7}))?")
_DOTTED = re.compile(r"\b[A-Za-z_]\w*(?:(?:\.|::)[A-Za-z_]\w*)+")
_NAME = re.compile(r"([.`]?)\b([A-Za-z_]\w{2,})([(`]?)")
_COMPOUND = re.compile(r"_|[a-z][A-Z]|[A-Z]{2}[a-z]")
_QUOTED = re.compile(r"""(?:Error|Exception|Warning|error|panic): (.+)|["`“]([^"`”\n]{12,})["`”]""")
_SENTENCE = re.compile(r"(?: [A-Za-z][a-z']*+,?){4}")
_OPERATORS = {
    r"\bdel \w+\[": "__delitem__",
    r"\] = ": "__setitem__",
    r"[\w\])] \+=? ": "__add__",
    r"[\w\])] \*=? ": "__mul__",
    r"[\w\])] /=? ": "__truediv__",
    r"[\w\])] [=!]= ": "__eq__",
    r"\bhash\(": "__hash__",
    r"\blen\(": "__len__",
    r"\brepr\(": "__repr__",
}
_WORD_RUN = re.compile(r"[A-Za-z][a-z]*(?:,? [A-Za-z][a-z]*\b){2,}")


@dataclass(frozen=True)
class Mention:
    """A path as the issue writes it, perhaps from another machine."""

    path: str
    weight: float
    line: int | None = None


@dataclass(frozen=True)
class Clues:
    terms: dict[str, float]
    names: dict[str, float]  # Identifiers, by how surely they name code that matters.
    operators: frozenset[str]  # The special methods that Python calls for the operators in the issue's examples.
    mentions: list[Mention]
    dotted: dict[str, float]  # One in a sentence is pointed at. One in an example is only used.
    phrases: list[str]  # Pieces of messages and lines of code, which the source may hold word for word.


def read_clues(issue: str) -> Clues:
    text = "\n".join(issue[:LONGEST_ISSUE].lstrip("\ufeff").strip().splitlines())
    title, prose = text.partition("\n")[0], _URL.sub(" ", text)
    return Clues(
        terms=_terms(title, prose),
        names=_names(title, prose),
        operators=frozenset(name for sign, name in _OPERATORS.items() if re.search(sign, prose)),
        mentions=_mentions(text),
        dotted=_dotted(prose, 0.25) | _dotted(f"{title}\n{_sentences(prose)}", 1),
        phrases=_phrases(text),
    )


def _terms(title: str, text: str) -> dict[str, float]:
    in_title = set(terms_in(title))
    in_prose = Counter(terms_in(_sentences(text)))
    pasted = Counter(terms_in(text)) - in_prose
    counts = {term: in_prose[term] + min(pasted[term] / 2, 1) for term in [*in_prose, *pasted]}
    return {term: math.log2(1 + count) + TITLE_WEIGHT * (term in in_title) for term, count in counts.items()}


def _sentences(text: str) -> str:
    """What the reporter wrote, as against pasted code and output, which is long and mostly beside the point."""
    return "\n".join(line for line in text.splitlines() if _SENTENCE.search(line))


def _names(title: str, text: str) -> dict[str, float]:
    in_title, in_prose = (set(re.findall(r"\w+", each)) for each in (title, _sentences(text)))
    names: dict[str, float] = {}
    for before, name, after in _NAME.findall(text):
        is_code = bool(before or after or _COMPOUND.search(name))
        weight = (1 if is_code else 0.25) * (TITLE_WEIGHT if name in in_title else 1 if name in in_prose else 0.5)
        names[name.strip("_")] = max(weight, names.get(name.strip("_"), 0))
    return names


def _dotted(text: str, weight: float) -> dict[str, float]:
    return {name.replace("::", "."): weight for name in _DOTTED.findall(text)}


def _mentions(text: str) -> list[Mention]:
    """In a Python traceback the last frames are nearest to the fault."""
    frames = _PYTHON_FRAME.findall(text)
    traced = [Mention(path, 1 / depth, int(line)) for depth, (path, line) in enumerate(reversed(frames), 1)]
    written = _PATH.findall(_PYTHON_FRAME.sub(" ", text))
    return [*traced, *(Mention(path, 1, int(line or anchor or 0) or None) for path, line, anchor in written)]


def _phrases(text: str) -> list[str]:
    messages = [run for match in _QUOTED.finditer(text) for run in _WORD_RUN.findall(match[1] or match[2])]
    lines = (line.strip().lstrip("+-> \t") for line in text.splitlines())
    code = [line for line in lines if re.search(r"[=(\[]", line) and "import " not in line and len(line) < 120]
    return list(dict.fromkeys(phrase for phrase in [*messages, *code] if len(phrase) >= 16))[:_MOST_PHRASES]
