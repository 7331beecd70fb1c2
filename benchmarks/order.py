"""How often the order of tests puts a test file that a real commit changed into its first tenth.

    python benchmarks/order.py CHECKOUT... [--half tuning] [--count N] [--misses]

The commits are each project's newest that are not merges, change at most 20 files, and change both source code and
a test file of their parent. The older half is for tuning, and the newer half is held out. Only a commit's source side
is applied, so the tests and the history are those of its parent. No checkout is changed, and none of its code runs.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bot.languages import has_test_name, is_code, is_test_path
from bot.proof.nearness import nearest_first
from bot.workspace import Tree, Workspace, open_workspace

MOST_FILES = 20  # A sweeping commit changes so many tests that any order would do.
SEARCHED_COMMITS = 5000
HEADINGS = ("Project", "Test files", "Commits", "Left out", "First tenth", "Without history", "By chance", "Median s")


@dataclass(frozen=True)
class Commit:
    id: str
    source: list[str]
    tests: set[str]  # The changed test files that the parent has.
    passed_over: int  # The commits since the last one that were left out because all their test files are new.


@dataclass(frozen=True)
class Placing:
    place: int  # Of the first changed test file, from 1.
    tests: int
    seconds: float

    @property
    def is_early(self) -> bool:
        return self.place <= self.tests // 10


Replay = tuple[Commit, Placing, Placing]  # With history, and without.


def git(checkout: Path, *arguments: str | Path) -> str:
    return os.fsdecode(subprocess.run(["git", "-C", checkout, *arguments], check=True, capture_output=True).stdout)


def is_test(path: str) -> bool:
    return is_code(path) and has_test_name(path)


def choose(checkout: Path, count: int) -> list[Commit]:
    options = ("--no-merges", "--min-parents=1", "--no-renames", "--name-status", "-z", "--format=%x01%H")
    commits: list[Commit] = []
    passed_over = 0
    for entry in git(checkout, "log", f"-{SEARCHED_COMMITS}", *options).split("\x01")[1:]:
        name, *fields = entry.removesuffix("\0").split("\0")
        letters = dict(zip(fields[1::2], map(str.strip, fields[::2]), strict=True))
        source = [path for path in letters if not is_test_path(path)]
        if len(letters) > MOST_FILES or not any(map(is_code, source)) or not any(map(is_test, letters)):
            continue
        if tests := {path for path in letters if is_test(path) and letters[path] != "A"}:
            commits.append(Commit(name, source, tests, passed_over))
        passed_over = 0 if tests else passed_over + 1
    return commits[:count]


@contextmanager
def at_parent(clone: Path, commit: Commit, *, history: bool) -> Iterator[tuple[Workspace, Tree, Tree]]:
    """Yield a workspace whose HEAD is the commit's parent, its tree, and that tree with the commit's source side."""
    shallow = clone / ".git/shallow"
    shallow.unlink(missing_ok=True)
    git(clone, "update-ref", "--no-deref", "HEAD", f"{commit.id}^")
    if not history:
        shallow.write_text(git(clone, "rev-parse", "HEAD"))
    with open_workspace(clone) as workspace:
        base = workspace.commit_tree("HEAD")
        yield workspace, base, workspace.graft(base, workspace.commit_tree(commit.id), commit.source)


def place(clone: Path, commit: Commit, *, history: bool) -> Placing:
    with at_parent(clone, commit, history=history) as (workspace, base, tree):
        tests = list(filter(is_test, workspace.paths(tree)))
        start = time.perf_counter()
        order = nearest_first(workspace, base, tree, tests)
        return Placing(min(map(order.index, commit.tests)) + 1, len(tests), time.perf_counter() - start)


def replay(checkout: Path, commits: list[Commit]) -> list[Replay]:
    with tempfile.TemporaryDirectory() as folder:
        clone = Path(folder)
        git(clone, "clone", "--shared", "--no-checkout", checkout, ".")
        return [(each, place(clone, each, history=True), place(clone, each, history=False)) for each in commits]


def chance(commit: Commit, tests: int) -> float:
    """How often a random order has a changed test file in its first tenth."""
    return 1 - math.comb(tests - len(commit.tests), tests // 10) / math.comb(tests, tests // 10)


def row(name: str, replays: list[Replay]) -> str:
    def early(placings: tuple[Placing, ...]) -> str:
        count = sum(each.is_early for each in placings)
        return f"{count} ({count / len(placings):.1%})"

    commits, deep, shallow = zip(*replays, strict=True)
    cells = [
        name,
        statistics.median_low(each.tests for each in deep),
        len(commits),
        sum(each.passed_over for each in commits),
        early(deep),
        early(shallow),
        f"{statistics.mean(chance(commit, placing.tests) for commit, placing, _ in replays):.0%}",
        f"{statistics.median(each.seconds for each in deep):.2f}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", type=Path, nargs="+", metavar="CHECKOUT")
    parser.add_argument("--half", choices=("tuning", "held-out"), default="held-out")
    parser.add_argument("--count", type=int, default=80, metavar="N", help="commits of each project, both halves (80)")
    parser.add_argument("--misses", action="store_true", help="list the commits that miss, with history")
    options = parser.parse_args()
    print(f"| {' | '.join(HEADINGS)} |\n|---|{'--:|' * (len(HEADINGS) - 1)}")
    everything: list[Replay] = []
    for checkout in map(Path.resolve, options.checkouts):
        commits = choose(checkout, options.count)
        if not (middle := len(commits) // 2):
            sys.exit(f"{checkout} has fewer than two commits that fit. Give a checkout with its history.")
        everything += (replays := replay(checkout, commits[middle:] if options.half == "tuning" else commits[:middle]))
        print(row(checkout.name, replays), flush=True)
    print(row("all", everything))
    for commit, placing, _ in everything:
        if options.misses and not placing.is_early:
            print(commit.id[:10], f"{placing.place} of {placing.tests}:", *sorted(commit.tests))


if __name__ == "__main__":
    main()
