"""How long recall takes among 10,000 lessons in the embedded store, reading and parsing the file included.

python benchmarks/recall.py

The lessons and vectors are random. The endpoint's time to embed the query is no part of it.
"""

import random
import statistics
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from bot.config.settings import MemorySettings
from bot.core.lesson import Lesson
from bot.core.secrets import Secrets
from bot.memory import Memory
from bot.memory.embeddings import Embedder, pack
from bot.memory.lessons import make_lesson
from bot.memory.stores import FileStore

LESSONS = 10_000
RUNS = 15
chance = random.Random(7)
WORDS = ["".join(chance.choices("abcdefghiklmnoprstu", k=chance.randint(4, 9))) for _ in range(5000)]
FREQUENCIES = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))  # Zipf's law.
PATHS = [f"src/module_{number}.py" for number in range(2000)]


@dataclass(frozen=True)
class FixedEmbedder(Embedder):
    vector: str = ""

    def embed(self, texts: Sequence[str]) -> list[str]:
        return [self.vector]


def words(count: int) -> str:
    return " ".join(chance.choices(WORDS, cum_weights=FREQUENCIES, k=count))


def lesson(number: int) -> Lesson:
    cue, files = f"ValueError: {words(8)}\nFAILED tests.{words(1)}::test_{words(1)}", chance.sample(PATHS, 2)
    return make_lesson("failure", str(number), words(35), f"issue {number}", Secrets(), cue=cue, files=files)


def measure(path: Path, size: int) -> str:
    lessons = [lesson(number) for number in range(LESSONS)]
    vectors = [pack([chance.gauss() for _ in range(size)]) for _ in range(200 if size else 0)]
    if size:  # Lessons share vectors, which are slow to make. Only the first, which is asked for, has its own.
        lessons = [each.model_copy(update={"vector": chance.choice(vectors), "embedded_by": "m"}) for each in lessons]
        lessons[0] = lessons[0].model_copy(update={"vector": pack([chance.gauss() for _ in range(size)])})
    FileStore(path).write(lessons)
    wanted = lessons[0]
    query, embedder = f"{words(150)}\n{wanted.cue}", FixedEmbedder("m", "", vector=wanted.vector) if size else None
    del lessons
    walls, used = [], []
    for _ in range(RUNS):
        memory = Memory(FileStore(path), MemorySettings(), Secrets(), embedder)
        wall, cpu = time.perf_counter(), time.process_time()
        recalled = memory.recall(query, lambda: PATHS, with_remarks=True)
        walls.append((time.perf_counter() - wall) * 1000)
        used.append((time.process_time() - cpu) * 1000)
        assert recalled[0].id == wanted.id
    cpu_time = f"{statistics.median(used):.0f} ms ({min(used):.0f} to {max(used):.0f})"
    return f"| {size or 'none'} | {path.stat().st_size / 1e6:.1f} MB | {cpu_time} | {statistics.median(walls):.0f} ms |"


def main() -> None:
    print(f"| Dimensions | File | CPU time, median of {RUNS} | Wall time |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for size in (0, 384, 1536):
            print(measure(Path(folder, f"{size}.jsonl"), size))


if __name__ == "__main__":
    main()
