"""How often `miracle locate` finds the file that was fixed, cross-validated by project.

python benchmarks/locate_accuracy.py CASES CHECKOUTS

CASES has a JSON object on each line, with `issue`, `file`, `package` and `release`. CHECKOUTS has a git checkout named
PACKAGE-RELEASE for each. Each project is scored with weights fitted to the other projects alone.
"""

import argparse
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import mul
from pathlib import Path

from bot.locate import checkout_files
from bot.locate.files import kind_of
from bot.locate.ranking import PRIORS, SHORTLIST, WEIGHTS, Scores, combined, signals

PENALTY = 0.3  # On the weights' squares.
STEPS = 300


@dataclass(frozen=True)
class Case:
    project: str
    file: str
    found: dict[str, Scores]

    def place(self, weights: dict[str, float]) -> float:
        paths = [each.path for each in combined(self.found, weights)]
        return paths.index(self.file) + 1 if self.file in paths else math.inf

    def rows(self) -> list[list[float]]:
        """The signals of the fixed file, then those of its closest rivals."""
        rivals = [each.path for each in combined(self.found, dict.fromkeys(WEIGHTS, 1)) if each.path != self.file]
        paths = [self.file, *rivals[:SHORTLIST]]
        return [[self.found[name].get(path, 0) * PRIORS[kind_of(path)] for name in WEIGHTS] for path in paths]


def fit(cases: Sequence[Case]) -> dict[str, float]:
    """Find the weights under which the fixed files are likeliest, taking scores as log odds. None is negative."""
    tables = [case.rows() for case in cases]
    weights = [1.0] * len(WEIGHTS)
    for _ in range(STEPS):
        slopes = [-PENALTY * weight for weight in weights]
        for rows in tables:
            odds = [math.exp(sum(map(mul, weights, row))) for row in rows]
            for index, column in enumerate(zip(*rows, strict=True)):
                slopes[index] += column[0] - sum(map(mul, odds, column)) / sum(odds)
        weights = [max(0, weight + 3 * slope / len(tables)) for weight, slope in zip(weights, slopes, strict=True)]
    return dict(zip(WEIGHTS, weights, strict=True))


def row(title: str, places: Sequence[float]) -> str:
    counts = (sum(place <= last for place in places) for last in (1, 5))
    return f"| {title} | {len(places)} | {' | '.join(f'{count} ({count / len(places):.0%})' for count in counts)} |"


def report(cases: Sequence[Case]) -> None:
    print("| Project | Issues | First | In the first five |\n|---|--:|--:|--:|")
    everywhere = []
    for project in sorted({case.project for case in cases}):
        weights = fit([case for case in cases if case.project != project])
        places = [case.place(weights) for case in cases if case.project == project]
        everywhere += places
        print(row(project, places))
    print(row("all, cross-validated", everywhere))
    print(row("all, with the weights in use", [case.place(WEIGHTS) for case in cases]))
    print("\nFitted to all:", {name: round(weight, 1) for name, weight in fit(cases).items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("checkouts", type=Path)
    options = parser.parse_args()
    cases = []
    for case in map(json.loads, options.cases.read_text(encoding="utf-8").splitlines()):
        files = checkout_files(options.checkouts.resolve() / f"{case['package']}-{case['release']}")
        cases.append(Case(case["package"], case["file"], signals(case["issue"], files)))
    report(cases)


if __name__ == "__main__":
    main()
