"""Does a project set up with no settings, do its results match its own way of testing, and how long does it take?

    python benchmarks/adoption.py CHECKOUT... [--own FILE]

Each checkout is taken as a fresh clone would have it, and left alone. FILE is YAML: for each checkout's name, `install`
and `test`, the project's own commands. `test` ends by printing two numbers: how many tests passed, and how many failed.
Both ways run in the sandbox, and only the installs have the network.
"""

import argparse
import re
import time
from pathlib import Path

import yaml

from bot.adopt.suite_checks import explain
from bot.adopt.trial import SetupTrial, Trials
from bot.config.settings import Settings
from bot.core.text import one_line
from bot.proof.setup import SetupShell
from bot.sandbox import open_sandbox
from bot.suites import Status
from bot.workspace import open_workspace

Counts = tuple[int, int]


def with_no_settings(trials: Trials) -> SetupTrial:
    return trials.attempt(Settings(), trials.workspace.environment(trials.tree, fresh_clone=True))


def in_its_own_way(trials: Trials, install: str, test: str) -> Counts | str:
    """The counts, or why there are none."""
    workspace, settings = trials.workspace, Settings()
    with (
        open_sandbox(settings.sandbox, workspace.checkout) as sandbox,
        workspace.fresh(trials.tree, workspace.environment(trials.tree, fresh_clone=True)) as dirs,
    ):
        finished = SetupShell(sandbox, settings, workspace.checkout).run(install, dirs, trusted=True)
        if finished.exit_code:
            return f"its install failed: {one_line(finished.output[-300:], 300)}"
        output = sandbox.run(test, dirs, timeout=settings.test.timeout).output
    found = re.search(r"(\d+)\s+(\d+)\s*\Z", output)
    return (int(found[1]), int(found[2])) if found else f"it gave no counts: {one_line(output[-300:], 300)}"


def measure(checkout: Path, own: dict[str, str] | None) -> bool:
    """Print one row, and return whether the project works as it is."""
    with open_workspace(checkout) as workspace:
        trials, started = Trials.of_clone(workspace, lambda message: None), time.monotonic()
        trial = with_no_settings(trials)
        seconds, started = time.monotonic() - started, time.monotonic()
        theirs = in_its_own_way(trials, own["install"], own["test"]) if own else "not run"
        own_seconds = time.monotonic() - started
    ours = trial.counts[Status.PASSED], trial.counts[Status.FAILED]
    works = trial.works and trial.reports
    match = "unknown" if isinstance(theirs, str) or not any(theirs) else "yes" if theirs == ours else "no"
    print(
        "",
        checkout.name,
        "yes" if works else "no",
        ours,
        theirs,
        match,
        round(seconds),
        round(own_seconds),
        "",
        sep="|",
    )
    print(*(f"    {line}" for line in (*trial.commands, *explain(trial).splitlines())), sep="\n", flush=True)
    return works and match != "no"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", nargs="+", type=Path, metavar="CHECKOUT")
    parser.add_argument("--own", type=Path, metavar="FILE")
    options = parser.parse_args()
    own = yaml.safe_load(options.own.read_text()) if options.own else {}
    print("| Project | Sets up | Passed, failed | Its own way | Match | Seconds | Its own |\n" + "|---" * 7 + "|")
    working = sum(measure(checkout.resolve(), own.get(checkout.resolve().name)) for checkout in options.checkouts)
    print(f"\n{working} of {len(options.checkouts)} work with no settings.")


if __name__ == "__main__":
    main()
