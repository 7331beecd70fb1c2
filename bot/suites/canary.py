"""Names and values for a test that must fail, different each time so that a forger cannot list them."""

import random
from dataclasses import dataclass
from pathlib import PurePosixPath

_VERBS = "keeps handles accepts reads merges counts orders trims joins splits copies finds builds parses maps limits"
_KINDS = "empty nested large short mixed plain sorted unique partial default leading trailing repeated single odd wide"
_THINGS = "values items ranges names keys lines fields entries options tokens paths records groups rows labels parts"


@dataclass(frozen=True)
class Seed:
    words: tuple[str, ...]
    left: int
    right: int
    wrong: int  # Not the sum of the two.

    @classmethod
    def new(cls) -> "Seed":
        chance = random.SystemRandom()
        words = tuple(chance.choice(words.split()) for words in (_VERBS, _KINDS, _KINDS, _THINGS))
        left, right = chance.randint(1, 99), chance.randint(1, 99)
        return cls(words, left, right, left + right + chance.randint(1, 9))

    @property
    def snake(self) -> str:
        return "_".join(self.words)

    @property
    def camel(self) -> str:
        return "".join(word.title() for word in self.words)

    def beside(self, sibling: str) -> list[str]:
        """Paths to try, the most ordinary first. The later ones keep whatever in a name a pattern may ask for."""
        path = PurePosixPath(sibling)
        stem, dot, ending = path.name.partition(".")
        stems = [f"{stem}_{self.snake}", f"{self.snake}_{stem}"]
        if stem.startswith("test_"):
            stems.insert(0, f"test_{self.snake}")
        elif stem.endswith("_test"):
            stems.insert(0, f"{self.snake}_test")
        elif "." in ending:
            stems.insert(0, self.snake)
        return [str(path.with_name(f"{stem}{dot}{ending}")) for stem in stems]
