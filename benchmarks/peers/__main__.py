"""Miracle beside mini-swe-agent and aider: `python -m benchmarks.peers`, from the top of this repository.

All three solve the same tasks against the same scripted endpoint, in turns. No model is involved, so the figures are
each bot's own overhead. It needs Linux, bubblewrap, Node.js, and Python 3.11 or 3.12, which aider insists on.
"""

import argparse
import os
import platform
import re
import statistics
import tempfile
from pathlib import Path

from benchmarks.peers.bots import BOTS, MINI, MIRACLE
from benchmarks.peers.environments import install, install_miracle, megabytes, packages
from benchmarks.peers.running import run, warm_up
from benchmarks.peers.tasks import TASKS

# For each field of a timing: its title, its decimals, and the most that Miracle may take of mini-swe-agent's.
MEASURES = {
    "first_request": ("first request, s", 2, 0.45),
    "whole_run": ("whole run, s", 2, 0.75),
    "megabytes": ("peak memory, MB", 0, 0.4),
}
SIZE_GOAL = 0.35


def install_all(environments):
    install(environments / "pytest", "pytest")  # The projects' own.
    for bot in BOTS:
        if bot.version:
            install(environments / bot.package, f"{bot.package}=={bot.version}")
        else:
            install_miracle(environments / bot.package)


def timings_of(task, rounds, environments):
    for bot in BOTS:
        warm_up(bot, task, environments)
    timings = {bot: [] for bot in BOTS}
    for number in range(rounds):
        first = number % len(BOTS)
        for bot in BOTS[first:] + BOTS[:first]:
            timings[bot].append(run(bot, task, environments))
    return timings


def print_row(title, values, decimals, goal):
    medians = {bot: statistics.median(each) for bot, each in values.items()}
    cells = [
        f"{medians[bot]:.{decimals}f}" + f" ({min(each):.{decimals}f} to {max(each):.{decimals}f})" * (len(each) > 1)
        for bot, each in values.items()
    ]
    ratio = medians[MIRACLE] / medians[MINI]
    verdict = f"{goal}, {'met' if ratio <= goal else '**missed**'}" if goal else ""
    print(f"| {title} | {' | '.join(cells)} | {ratio:.2f} | {verdict} |", flush=True)


def hardware():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{os.cpu_count()} cores of {processor[1] if processor else platform.machine()}, {memory:.0f} GiB, "
        f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Python {platform.python_version()}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environments", metavar="DIR", type=Path, help="install the bots here, or reuse them")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--no-install", action="store_true", help="take the environments as they are, Miracle's too")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        environments = (options.environments or Path(scratch)).resolve()
        if not options.no_install:
            install_all(environments)
        print(f"{hardware()}. Medians of {options.rounds} runs, with the least and the most.\n")
        print(f"| | {' | '.join(bot.title for bot in BOTS)} | Ratio to {MINI.package} | Goal |\n|---|{'--:|' * 4}---|")
        for name in options.tasks:
            timings = timings_of(TASKS[name], options.rounds, environments)
            for field, (title, decimals, goal) in MEASURES.items():
                values = {bot: [getattr(timing, field) for timing in each] for bot, each in timings.items()}
                print_row(f"{name}: {title}", values, decimals, goal)
        print_row("installed size, MB", {bot: [megabytes(environments / bot.package)] for bot in BOTS}, 0, SIZE_GOAL)
        print_row("installed packages", {bot: [packages(environments / bot.package)] for bot in BOTS}, 0, None)


main()
