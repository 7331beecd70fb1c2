"""How the time of `miracle locate` grows with the code, from a cold process each time.

python benchmarks/locate.py                 generated packages of 90, 900 and 9,000 files
python benchmarks/locate.py REPOSITORY...   those checkouts
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path

from bot.locate import checkout_files

ISSUE = """Saving a record with an empty field raises ValueError

When I call `Record.save()` after clearing a field, the query is built with the old value.

  File "/srv/app/package/part0/module0.py", line 12, in save
ValueError: the value cannot be empty
"""
COMMON_WORDS = ["value", "field", "query", "record", "save", "empty", "name", "error"]


def generate(folder: Path, count: int) -> Path:
    """Modules of about 6 kB, whose words follow Zipf's law as real identifiers do."""
    chance = random.Random(count)
    words = COMMON_WORDS + ["".join(chance.choices("abcdefghiklmnoprstu", k=6)) for _ in range(3000)]
    frequencies = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def name() -> str:
        return "_".join(chance.choices(words, cum_weights=frequencies, k=chance.choice([1, 1, 2])))

    def function() -> str:
        body = "".join(f"    {name()} = {name()}.{name()}({name()})\n" for _ in range(8))
        return f"def {name()}({name()}):\n{body}\n\n"

    for number in range(count):
        path = folder / f"package/part{number // 30}/module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(function() for _ in range(16)))
    # Without gc.auto=0, git would go on packing in the background while the clock runs.
    options = "-c gc.auto=0 -c user.name=benchmark -c user.email=benchmark@example.invalid"
    for step in ("init -q", "add -A", "commit -qm Start"):
        subprocess.run(["git", *options.split(), *step.split()], cwd=folder, check=True)
    return folder


def seconds_to_locate(repository: Path) -> float:
    command = [Path(sys.executable).with_name("miracle"), "locate", "--json", "--repo", repository, ISSUE]
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repositories", nargs="*", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        repositories = options.repositories or [generate(Path(scratch, f"generated-{n}"), n) for n in (90, 900, 9000)]
        rounds = [[seconds_to_locate(each) for each in repositories] for _ in range(options.rounds)]
        print("| Code | Files | MB | Median s | Range | Against the row above |\n|---|---|---|---|---|---|")
        previous = None
        for repository, times in zip(repositories, zip(*rounds, strict=True), strict=True):
            files, median = checkout_files(repository.resolve()), statistics.median(times)
            size = sum(map(len, files.values())) / 1e6
            growth = (
                f"{median / previous[1]:.1f} times as long for {size / previous[0]:.1f} the code" if previous else ""
            )
            spread = f"{min(times):.2f} to {max(times):.2f}"
            print(f"| {repository.name} | {len(files)} | {size:.1f} | {median:.2f} | {spread} | {growth} |")
            previous = size, median


if __name__ == "__main__":
    main()
