"""The values and names in canonical text. They survive a rewrite that the text itself does not."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache

from bot.syntax.outline import Unit

_STRING = re.compile(r"«(?:\[b(?=['\"]))?(.*?)»", re.DOTALL)
_NUMBER = r"\d[\d_]*(?:\.\d+)?(?:e[-+]?\d+)?"
_TOKEN = re.compile(rf"({_NUMBER})|[^\W\d]\w*")
_BARE_VALUE = re.compile(rf"(?<![\w#])(?:{_NUMBER}(?![\da-f]{{9}})|true\b|false\b)")
_NAME = re.compile(r"(?<![\w:])(\w+:)?([^\W\d]\w{0,62})(?![\w(\[#]|:\w)")
_FIELD = re.compile(r"\{\w*![rs]\}|%[sdrv]\b")  # Of a format string.
_ASSIGNED = re.compile(r"(\w+) *=(?![=>])")
_BOOLEANS = {"True": "true", "False": "false"}
_RUNS_FIRST = re.compile(r"(?i)set_?up|before|\w+\(\)")
# Words of the languages and their libraries. They do not tell what is tested.
_COMMON = re.compile(
    r"None|null|nil|undefined|true|false|table|self|this|new|await|async|return|typeof|instanceof|const|let|var|mut|for"
    r"|Exception|message|if|else|in|of|range|class|t|len|length|size|list|tuple|dict|set|str|int|float|bool|type|sorted|all|any|isinstance"
    r"|enumerate|zip|items|keys|values|value|String|Object|Array|JSON|string|toString|to_string|unwrap|[cC]lose|includes"
    r"|mock|calls|reflect|DeepEqual|strings|Contains|fmt|approx|raises|warns|logs|fail|done|then|forEach|expect|assert\w*"
)


@lru_cache(maxsize=1024)
def tokens(code: str) -> frozenset[str]:
    """The words and numbers in any text. `1.0` and `1` are one number."""
    found = _TOKEN.finditer(re.sub(r"\\[nrt]", " ", code))
    return frozenset(_plain(token[1]) if token[1] else _BOOLEANS.get(token[0], token[0]) for token in found)


def _plain(number: str) -> str:
    return number if len(number) > 15 and number.isdigit() else f"{float(number.replace('_', '')):.15g}"


@lru_cache(maxsize=4096)
def values(text: str) -> frozenset[str]:
    """The numbers and truth values, and the words in strings."""
    strings = [tokens(_FIELD.sub(" ", string)) or {string.strip()} for string in _STRING.findall(text)]
    return tokens(" ".join(_BARE_VALUE.findall(_STRING.sub(" ", text)))).union(*strings) - {"", "None"}


@lru_cache(maxsize=4096)
def names(text: str) -> frozenset[str]:
    """Every name, with its origin if it is not the project's. As in `own:check` or `arg:client`."""
    found = _NAME.findall(_STRING.sub(" ", text))
    return frozenset(origin + name for origin, name in found if origin or not _COMMON.fullmatch(name))


def code_names(text: str) -> frozenset[str]:
    """The names that may belong to the code under test."""
    return frozenset(name for name in names(text) if ":" not in name)


def bare_names(text: str) -> frozenset[str]:
    return frozenset(name.rpartition(":")[2] for name in names(text))


def strings(text: str) -> list[str]:
    return _STRING.findall(text)


def shape(text: str) -> str:
    """The text without its values."""
    return re.sub(r"UnaryOp\(USub\(\), \)|- ?", "", _BARE_VALUE.sub("", _STRING.sub("", text)))


class Helpers:
    """The helpers, fixtures and constants that a test can use, by name. Those of the first files come first."""

    def __init__(self, *files: Iterable[Unit]) -> None:
        self._units: dict[str, list[Unit]] = {}
        self._spelt_out: dict[str, str] = {}
        for units in files:
            own = defaultdict(list)
            for unit in (unit for unit in units if unit.is_helper):
                assigned = _ASSIGNED.findall(unit.source) if _RUNS_FIRST.match(unit.names[-1]) else []
                for name in {*unit.names[-1].split(", "), *assigned}:
                    own[name].append(unit)
            self._units = own | self._units

    def named(self, name: str) -> list[Unit]:
        return self._units.get(name, [])

    def behind(self, text: str) -> Iterator[Unit]:
        """Yield the units that a text uses, directly or not."""
        seen, waiting = set(), set(bare_names(text))
        while waiting:
            seen.add(name := waiting.pop())
            for unit in self.named(name):
                yield unit
                waiting |= bare_names(unit.text) - seen

    def spelt_out(self, text: str) -> str:
        if text not in self._spelt_out:
            self._spelt_out[text] = "\n".join([text, *sorted({unit.text for unit in self.behind(text)})])
        return self._spelt_out[text]
