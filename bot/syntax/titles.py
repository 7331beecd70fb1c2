"""Finds the test that a report's id stands for, without trying every test of the file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from bot.syntax.outline import Unit, unit_of

_WORD = re.compile(r"\w+")


class Titles:
    """Files each test under the rarest word of its title, which its id must hold too."""

    def __init__(self, units: Iterable[Unit]) -> None:
        self._tests = [unit for unit in units if unit.is_test]
        # A title with a placeholder, such as `%s` or `$name`, has no word that is certain.
        words = [[] if re.search("[%$]", test.names[-1]) else _WORD.findall(test.names[-1]) for test in self._tests]
        counts = Counter(word for each in words for word in each)
        self._by_word: dict[str, list[int]] = defaultdict(list)
        for index, own in enumerate(words):
            self._by_word[min(own, key=counts.__getitem__, default="")].append(index)

    def unit_of(self, test_id: str) -> Unit | None:
        indexes = (index for word in {"", *_WORD.findall(test_id)} for index in self._by_word.get(word, ()))
        return unit_of(test_id, (self._tests[index] for index in sorted(indexes)))
