"""How often the first message holds the code that a real fix changed, and how long it is.

python benchmarks/first_message.py --before 2026-01-01 REPOSITORY...

It takes each repository's latest commits that change both tests and one to three source files. The commit's message
stands for the issue, and its parent for the project.
"""

import argparse
import re
import statistics
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from bot.agent.loop import BRIEF_TOKENS
from bot.locate import brief
from bot.locate.briefing import CHARACTERS_PER_TOKEN
from bot.locate.files import LARGEST_FILE, Kind, Source, kind_of, may_be_text

FEWEST_WORDS = 10
ABOUT_A_FAULT = re.compile(r"\b(fix(e[sd])?|bug|crash|regression|incorrect(ly)?|wrong)\b", re.IGNORECASE)
TRAILER = re.compile(r"(?im)^[\w-]+-by: .*$")
HUNK = re.compile(r"(?m)^@@ -(\d+)(?:,(\d+))? ")


@dataclass(frozen=True)
class Fix:
    project: str
    message: str
    files: dict[str, bytes]
    changed: list[tuple[str, range]]  # The path and lines of each function that it changed.


def git(repository: Path, *arguments: str, given: str = "") -> bytes:
    return subprocess.run(["git", "-C", repository, *arguments], input=given.encode(), capture_output=True).stdout


def fixes(repository: Path, before: str) -> Iterator[Fix]:
    options = ["--no-merges", "--no-renames", "-n1500", f"--before={before}T00:00Z", "--name-status"]
    log = git(repository, "log", *options, "--format=%x00%H%x00%B%x00").decode(errors="replace").split("\0")[1:]
    for commit, body, listing in zip(log[::3], log[1::3], log[2::3], strict=True):
        message = TRAILER.sub("", body).strip()
        statuses = {line[2:]: line[0] for line in listing.splitlines() if line}
        sources = [path for path in statuses if kind_of(path) is Kind.SOURCE]
        is_fix = ABOUT_A_FAULT.search(message) and len(message.split()) >= FEWEST_WORDS
        is_tested = any(kind_of(path) is Kind.TEST for path in statuses)
        if is_fix and is_tested and 1 <= len(sources) <= 3 and all(statuses[path] == "M" for path in sources):
            files = files_at(repository, f"{commit}~")
            old = (Source(path, files[path]) for path in sources if path in files)
            if changed := [(each.path, lines) for each in old for lines in changed_in(repository, commit, each)]:
                yield Fix(str(repository), message, files, changed)


def changed_in(repository: Path, commit: str, source: Source) -> list[range]:
    diff = git(repository, "diff", "-U0", f"{commit}~", commit, "--", source.path).decode(errors="replace")
    # Added lines change a function only if they have its lines on both sides.
    places = [
        place
        for start, count in HUNK.findall(diff)
        for place in (
            [{int(start), int(start) + 1}] if count == "0" else [{int(start) + n} for n in range(int(count or 1))]
        )
    ]
    functions = (block for block in source.blocks if block.name and not block.is_constant)
    return [
        range(max(block.lines.start, block.docstring.stop), block.lines.stop)
        for block in functions
        if any(place <= set(block.lines) - set(block.docstring) for place in places)
    ]


def files_at(repository: Path, commit: str) -> dict[str, bytes]:
    rows = (row.split(maxsplit=3) for row in git(repository, "ls-tree", "-rz", commit).decode().split("\0") if row)
    blobs = {path: name for mode, _, name, path in rows if mode.startswith("100") and may_be_text(path)}
    known = contents_of(repository)
    missing = sorted(set(blobs.values()) - known.keys())
    output, position = git(repository, "cat-file", "--batch", given="".join(f"{name}\n" for name in missing)), 0
    for name in missing:
        start = output.index(b"\n", position) + 1
        size = output[position:start].split()[-1]
        known[name] = output[start : start + int(size)] if size.isdigit() else b""
        position = start + len(known[name]) + size.isdigit()
    texts = {path: known[name] for path, name in blobs.items() if not path.endswith((".po", ".pot", ".csv", ".tsv"))}
    return {path: text for path, text in texts.items() if len(text) <= LARGEST_FILE and b"\0" not in text[:8000]}


@cache
def contents_of(repository: Path) -> dict[str, bytes]:
    return {}


def shown_whole(fix: Fix, message: str) -> list[bool]:
    """For each changed function, whether all its code is in the message."""
    return [Source(path, fix.files[path]).text(lines).strip() in message for path, lines in fix.changed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repositories", nargs="+", type=Path)
    parser.add_argument("--before", required=True, metavar="DATE")
    parser.add_argument("--commits", type=int, default=12, help="from each repository")
    options = parser.parse_args()
    shown, sizes = [], []
    for repository in options.repositories:
        for fix in islice(fixes(repository, options.before), options.commits):
            message = brief(fix.message, fix.files, BRIEF_TOKENS)
            shown.append(shown_whole(fix, message))
            sizes.append(len(message) / CHARACTERS_PER_TOKEN)
    print(f"{len(shown)} fixes, {statistics.mean(sizes):.0f} tokens on average")
    print(f"A changed function is shown whole for {statistics.mean(map(any, shown)):.0%}")
    print(f"All are for {statistics.mean(map(all, shown)):.0%}")


if __name__ == "__main__":
    main()
