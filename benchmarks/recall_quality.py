"""How often a later failure recalls the right lesson, and an unrelated one any, with real embeddings and with none.

python -m benchmarks.recall_quality
"""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path

import yaml

from bot.config.settings import MemorySettings
from bot.core.lesson import Lesson
from bot.core.rendering import render
from bot.core.secrets import Secrets
from bot.memory import Memory
from bot.memory.embeddings import Embedder, pack
from bot.memory.lessons import failure_cue, make_lesson
from bot.memory.stores import FileStore
from tests.support.embeddings import MINILM, load_minilm

# Each set's file, its key there, and the sizes of the stores that its lessons are dealt into.
SETS = {
    "tuning, first": ("recall_pairs.yml", "first", [60]),
    "tuning, second": ("recall_pairs.yml", "second", [40]),
    "held out": ("recall_held_out.yml", None, [50, 5, 1]),
}


class LocalEmbedder(Embedder):
    """The real model, with no endpoint between."""

    def __init__(self) -> None:
        super().__init__(MINILM, "")
        model = load_minilm()
        self._vector = cache(lambda text: pack(model(text)))

    def embed(self, texts: Sequence[str]) -> list[str]:
        return list(map(self._vector, texts))


@dataclass(frozen=True)
class Score:
    right: list[bool] = field(default_factory=list)  # For each pair, whether its lesson was among the first three.
    noisy: list[bool] = field(default_factory=list)  # For each unrelated failure and store, whether it recalled any.


def lesson_of(test: str, error: str, cause: str, cure: str) -> Lesson:
    cue = failure_cue(test, error)
    text = render("memory/lesson.md", kind="failure", cue=cue, cause=cause, cure=cure)
    return make_lesson("failure", test, text, "issue 1", Secrets(), cue=cue)


def recalled(memory: Memory, test: str, error: str) -> list[str]:
    return [lesson.id for lesson in memory.recall(failure_cue(test, error), list)]


def score(name: str, size: int, folder: Path, embedder: Embedder | None) -> Score:
    """Deal the set's lessons into stores of `size`. The settings are the defaults."""
    file, key, _ = SETS[name]
    content = yaml.safe_load(Path(__file__).with_name(file).read_text())
    cases, found = content[key] if key else content, Score()
    for start in range(0, len(cases["pairs"]), size):
        memory = Memory(FileStore(folder / f"{start}.jsonl"), MemorySettings(), Secrets(), embedder)
        pairs = [(lesson_of(*pair["past"]), pair["later"]) for pair in cases["pairs"][start : start + size]]
        for lesson, _ in pairs:
            memory.learn([lesson])
            memory.keep(memory.take_unsaved())
        found.right.extend(lesson.id in recalled(memory, *later)[:3] for lesson, later in pairs)
        found.noisy.extend(bool(recalled(memory, *failure)) for failure in cases["unrelated"])
        assert not memory.problems, memory.problems
    return found


def share(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)} ({sum(outcomes) / len(outcomes):.1%})"


def main() -> None:
    print("| Set | Store | Embeddings | Right lesson in the first three | Unrelated failures that recall anything |")
    print("|---|---|---|---|---|")
    embedders = (None, LocalEmbedder())
    for name, (*_, sizes) in SETS.items():
        for embedder, size in product(embedders, sizes):
            with tempfile.TemporaryDirectory() as folder:
                found = score(name, size, Path(folder), embedder)
            print(f"| {name} | {size} | {'yes' if embedder else 'no'} | {share(found.right)} | {share(found.noisy)} |")


if __name__ == "__main__":
    main()
