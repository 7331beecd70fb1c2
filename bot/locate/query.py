"""Turns an issue into a search query, and scores texts against its terms with BM25."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import filterfalse
from typing import TypeVar

from bot.languages import LANGUAGES

LONGEST_ISSUE = 60_000
TITLE_WEIGHT = 3
_MOST_PHRASES = 40

_URL = re.compile(r"https?://\S+")
_STACK_FRAMES = [re.compile(each.hints.stack_frame) for each in LANGUAGES if each.hints.stack_frame]
_OPERATORS = [pair for each in LANGUAGES for pair in each.hints.operators.items()]
_PATH = re.compile(r"(?<![\w./\\-])([\w./\\-]+\.[A-Za-z]{1,6})\b(?::(\d{1,7})|#L(\d{1,7}))?")
_DOTTED = re.compile(r"\b[A-Za-z_]\w*(?:(?:\.|::)[A-Za-z_]\w*)+")
_NAME = re.compile(r"([.`]?)\b([A-Za-z_]\w{2,})([(`]?)")
_COMPOUND = re.compile(r"_|[a-z][A-Z]|[A-Z]{2}[a-z]")
_QUOTED = re.compile(r"""(?:Error|Exception|Warning|error|panic): (.+)|["`“]([^"`”\n]{12,})["`”]""")
_SENTENCE = re.compile(r"(?: [A-Za-z][a-z']*+,?){4}")
_WORD_RUN = re.compile(r"[A-Za-z][a-z]*(?:,? [A-Za-z][a-z]*\b){2,}")

Key = TypeVar("Key")

_SEPARATORS = bytes(byte if chr(byte).isalnum() or byte == ord("_") or byte > 127 else 32 for byte in range(256))
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\x00-\x7f]+")
_ENDING = re.compile(r"(?<=...)(ations?|ators?|at(e[sd]?|ing)|ings?|ions?|ers?|ie[sd]|e[sd]?|(?<!s)s|y)$")
_COMMON_WORDS = """
    a about after all also am an and any are as at be because been but by can could did do does for from had has
    have how i if in into is it its just like may me more my no not of on one only or our same should so some such
    than that the their them then there these they this to too us very was we were what when where which while who
    why will with would you your
"""
_STOP_WORDS = frozenset(_COMMON_WORDS.split())
_SATURATION, _LENGTH_PENALTY = 1.2, 0.75  # BM25's usual k1 and b.


@dataclass(frozen=True)
class PathMention:
    """A path as the issue writes it, perhaps from another machine, but with forward slashes."""

    path: str
    depth: int  # In a stack trace: 1 for the innermost frame. 0 elsewhere.
    line: int  # 0 if the issue gives none.
    beside: frozenset[str]  # The other words on its line. In a stack frame, one is the function's name.


@dataclass(frozen=True)
class Query:
    """What an issue says about where to look. Each number is a weight."""

    terms: dict[str, float]  # Word stems.
    names: dict[str, float]  # Identifiers.
    operators: frozenset[str]  # The methods behind the operators in the issue's examples.
    mentions: list[PathMention]
    dotted: dict[str, float]  # Names such as `a.b.c`. One in a sentence weighs more than one in an example.
    phrases: list[str]  # Pieces of messages and lines of code, which the source may hold word for word.


def parse_issue(issue: str) -> Query:
    text = "\n".join(issue[:LONGEST_ISSUE].lstrip("\ufeff").strip().splitlines())
    title, prose = text.partition("\n")[0], _URL.sub(" ", text)
    return Query(
        terms=_terms(title, prose),
        names=_names(title, prose),
        operators=frozenset(name for sign, name in _OPERATORS if re.search(sign, prose)),
        mentions=_mentions(text),
        dotted=_dotted(prose, 0.25) | _dotted(f"{title}\n{_sentences(prose)}", 1),
        phrases=_phrases(text),
    )


def _terms(title: str, text: str) -> dict[str, float]:
    in_title = set(_search_terms_in(title))
    in_prose = Counter(_search_terms_in(_sentences(text)))
    pasted = Counter(_search_terms_in(text)) - in_prose
    counts = {term: in_prose[term] + min(pasted[term] / 2, 1) for term in [*in_prose, *pasted]}
    return {term: math.log2(1 + count) + TITLE_WEIGHT * (term in in_title) for term, count in counts.items()}


def _sentences(text: str) -> str:
    """Return the lines of prose. Pasted code and output are long, and mostly irrelevant."""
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


def _mentions(text: str) -> list[PathMention]:
    """Return the paths in the text. Stack frames come first, from the innermost outwards."""
    frames, written = [], []
    for row in text.splitlines():
        found = [frame for pattern in _STACK_FRAMES for frame in pattern.findall(row)]
        beside = frozenset(re.findall(r"\w+", _PATH.sub(" ", row)))
        frames += [(path, line, beside) for path, line in found]
        if not found:
            written += [(path, line or anchor or 0, beside) for path, line, anchor in _PATH.findall(row)]
    found_at = [*enumerate(reversed(frames), 1), *((0, each) for each in written)]
    return [PathMention(path.replace("\\", "/"), depth, int(line), beside) for depth, (path, line, beside) in found_at]


def _phrases(text: str) -> list[str]:
    messages = [run for match in _QUOTED.finditer(text) for run in _WORD_RUN.findall(match[1] or match[2])]
    lines = (line.strip().lstrip("+-> \t") for line in text.splitlines())
    code = [line for line in lines if re.search(r"[=(\[]", line) and "import " not in line and len(line) < 120]
    return list(dict.fromkeys(phrase for phrase in [*messages, *code] if len(phrase) >= 16))[:_MOST_PHRASES]


def terms_of(identifier: str) -> list[str]:
    """Return the stems of an identifier's words. A name of several words also counts as one term."""
    words = [part.lower() for part in _PART.findall(identifier)]
    stems = [_stem(word) for word in words if len(word) > 1 and word not in _STOP_WORDS]
    return [*stems, _ENDING.sub("", "".join(words))] if len(words) > 1 else stems


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    return _ENDING.sub("", word)


def terms_in(text: str) -> list[str]:
    return [term for identifier in re.findall(r"\w+", text) for term in terms_of(identifier)]


def _search_terms(identifier: str) -> list[str]:
    """A name that ends in a number, such as an error's code, is a term as it stands."""
    is_code = identifier[-1].isdigit() and identifier[0].isalpha() and len(identifier) > 3
    return [*terms_of(identifier), identifier.lower()] if is_code else terms_of(identifier)


def _search_terms_in(text: str) -> list[str]:
    return [term for identifier in re.findall(r"\w+", text) for term in _search_terms(identifier)]


@dataclass(frozen=True)
class TermCounts:
    counts: Mapping[str, int]  # Of the query's terms only.
    length: int


class TermCounter:
    """Counts the query's terms in texts. It splits each identifier only once."""

    def __init__(self, weights: Mapping[str, float]) -> None:
        self.weights = weights
        self._terms: dict[bytes, list[str]] = {}

    def count(self, content: bytes) -> TermCounts:
        words = content.translate(_SEPARATORS).split()
        occurrences = Counter(words)
        for word in filterfalse(self._terms.__contains__, occurrences):
            self._terms[word] = [term for term in _search_terms(word.decode(errors="replace")) if term in self.weights]
        counts: dict[str, int] = {}
        for word in filter(self._terms.get, occurrences):
            for term in self._terms[word]:
                counts[term] = counts.get(term, 0) + occurrences[word]
        return TermCounts(counts, len(words))

    def weigh(self, texts: Collection[TermCounts]) -> dict[str, float]:
        """Return each term's weight, multiplied by its rarity in these texts (IDF)."""
        holders = Counter(term for counted in texts for term in counted.counts)
        return {
            term: weight * math.log(1 + (len(texts) - holders[term] + 0.5) / (holders[term] + 0.5))
            for term, weight in self.weights.items()
        }


def bm25(counts: Mapping[Key, TermCounts], weights: Mapping[str, float]) -> dict[Key, float]:
    mean_length = sum(counted.length for counted in counts.values()) / max(len(counts), 1) or 1
    scores = {}
    for key, counted in counts.items():
        damping = _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * counted.length / mean_length)
        scores[key] = sum(weights[term] * count / (count + damping) for term, count in counted.counts.items())
    return scores


def scaled(scores: Mapping[Key, float]) -> dict[Key, float]:
    """Scale the scores so that the best is 1."""
    best = max(scores.values(), default=0) or 1
    return {key: score / best for key, score in scores.items()}
