"""How often a reworded failure recalls the right lesson, with a real embedding model and with none.

python -m benchmarks.recall_quality
"""

import tempfile
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import yaml

from bot.config.settings import MemorySettings
from bot.core.rendering import render
from bot.core.secrets import Secrets
from bot.memory import Memory
from bot.memory.embeddings import Embedder
from bot.memory.lessons import failure_cue, make_lesson
from bot.memory.stores import FileStore
from tests.support.embeddings import MINILM, embeddings_server, load_minilm

SETS = yaml.safe_load(Path(__file__).with_name("recall_pairs.yml").read_text())


@dataclass(frozen=True)
class Score:
    right: list[bool]  # For each pair, whether its lesson was among the first three.
    noisy: list[bool]  # For each unrelated failure, whether it recalled anything.


def score(name: str, folder: Path, embedder: Embedder | None) -> Score:
    """All the set's lessons lie in one store, and the settings are the defaults."""
    memory = Memory(FileStore(folder / "lessons.jsonl"), MemorySettings(), Secrets(), embedder)
    cases, ids = SETS[name], []
    for test, error, cause, cure in (pair["past"] for pair in cases["pairs"]):
        cue = failure_cue(test, error)
        text = render("memory/lesson.md", kind="failure", cue=cue, cause=cause, cure=cure)
        lesson = make_lesson("failure", test, text, "issue 1", memory.secrets, cue=cue)
        memory.learn([lesson])
        memory.keep(memory.take_unsaved())
        ids.append(lesson.id)

    def recalled(test: str, error: str) -> list[str]:
        return [lesson.id for lesson in memory.recall(failure_cue(test, error), list)]

    right = [key in recalled(*pair["later"])[:3] for key, pair in zip(ids, cases["pairs"], strict=True)]
    noisy = [bool(recalled(*failure)) for failure in cases["unrelated"]]
    assert not memory.problems, memory.problems
    return Score(right, noisy)


def share(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)} ({sum(outcomes) / len(outcomes):.0%})"


def main() -> None:
    print("| Set | Embeddings | Right lesson in the first three | Unrelated failures that recall anything |")
    print("|---|---|---|---|")
    with embeddings_server(load_minilm()) as (url, _):
        for name, embedder in product(SETS, (Embedder(MINILM, url), None)):
            with tempfile.TemporaryDirectory() as folder:
                found = score(name, Path(folder), embedder)
            print(f"| {name} | {MINILM if embedder else 'none'} | {share(found.right)} | {share(found.noisy)} |")


if __name__ == "__main__":
    main()
