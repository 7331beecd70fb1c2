"""Runs `miracle verify` on the merged commits of real projects.

    python benchmarks/history.py CHECKOUT... [--skip N --count N | --commit SHA | --breaks DIR] [--out DIR]

Each checkout needs its dependencies installed. It is put at a commit's first parent, and the commit is the patch.
The commits are those on the first-parent line from HEAD that change code, but not what is installed.
If `CHECKOUT.yml` exists, it holds the settings. A break is a diff on top of a commit: `DIR/CHECKOUT/SHA.diff`.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from bot.languages import is_code
from bot.languages.manifests import changes_build, is_lock, is_manifest

MIRACLE = Path(sys.executable).with_name("miracle")
Patches = dict[str, bytes]  # By commit.
stopped = threading.Event()


def git(checkout: Path, *arguments: str | Path, check: bool = True, **variables: str) -> bytes:
    command = ["git", "-C", checkout, *arguments]
    return subprocess.run(command, check=check, capture_output=True, env=os.environ | variables).stdout


def find(checkout: Path, name: str) -> str:
    return git(checkout, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}", check=False).decode().strip()


def eligible(checkout: Path) -> Iterator[str]:
    def changes_install(commit: str, path: str) -> bool:
        old, new = (git(checkout, "show", f"{side}:{path}", check=False) for side in (f"{commit}^", commit))
        return changes_build(path, old, new)

    for commit in git(checkout, "rev-list", "--first-parent", "--min-parents=1", "HEAD").decode().split():
        paths = os.fsdecode(git(checkout, "diff", "-z", "--name-only", f"{commit}^", commit)).split("\0")
        manifests = (path for path in paths if is_manifest(path) or is_lock(path))
        if any(map(is_code, paths)) and not any(changes_install(commit, path) for path in manifests):
            yield commit


def patch_of(checkout: Path, commit: str, seeded: Path | None = None) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        index = f"{folder}/index"
        git(checkout, "read-tree", commit, GIT_INDEX_FILE=index)
        if seeded:
            git(checkout, "apply", "--cached", seeded.resolve(), GIT_INDEX_FILE=index)
        return git(checkout, "diff-index", "--cached", "--binary", "-M", f"{commit}^", GIT_INDEX_FILE=index)


def choose(checkout: Path, options: argparse.Namespace) -> Patches:
    if git(checkout, "status", "--porcelain", "--untracked-files=no"):
        sys.exit(f"{checkout} has uncommitted changes, and this moves its HEAD. Commit or stash them.")
    if options.breaks:
        files = sorted((options.breaks / checkout.name).glob("*.diff"))
        return {file.stem: patch_of(checkout, file.stem, file) for file in files}
    named = (name for name in options.commit if find(checkout, name))
    commits = named if options.commit else islice(eligible(checkout), options.skip, options.skip + options.count)
    return {commit: patch_of(checkout, commit) for commit in commits}


def verify(checkout: Path, patch: bytes, out: Path) -> tuple[str, str]:
    settings = checkout.with_name(f"{checkout.name}.yml")
    flags = ["--repo", checkout, "--patch", "-", "--out", out, *(["--config", settings] if settings.exists() else [])]
    shutil.rmtree(out, ignore_errors=True)
    env = os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parents[1])}
    done = subprocess.run([MIRACLE, "verify", *flags], input=patch, capture_output=True, env=env)
    if not (out / "result.json").exists():
        return "error", done.stderr.decode(errors="replace")[-300:]
    result = json.loads((out / "result.json").read_bytes())
    return result["verdict"] or result["outcome"], result["reason"]


def replay(checkout: Path, patches: Patches, out: Path) -> list[str]:
    head = git(checkout, "branch", "--show-current").decode().strip() or find(checkout, "HEAD")
    verdicts = []
    try:
        for commit, patch in patches.items():
            if stopped.is_set():
                break
            git(checkout, "checkout", "--quiet", "--detach", f"{commit}^")
            start = time.monotonic()
            verdict, reason = verify(checkout, patch, out / checkout.name / commit[:10])
            cells = [checkout.name, commit[:10], verdict, f"{time.monotonic() - start:.1f} s", *reason.split()]
            print(" ".join(cells) + "\n", end="", flush=True)
            verdicts.append(verdict)
    finally:
        git(checkout, "checkout", "--quiet", head, "--")
    return verdicts


def measure(options: argparse.Namespace, out: Path) -> Counter[str]:
    chosen = {checkout: choose(checkout, options) for checkout in map(Path.resolve, options.checkouts)}
    if unknown := set(options.commit).difference(*chosen.values()):
        sys.exit(f"No checkout has the commit {', '.join(sorted(unknown))}.")
    with ThreadPoolExecutor(max(options.jobs, 1)) as pool:
        try:
            runs = [pool.submit(replay, checkout, patches, out) for checkout, patches in chosen.items()]
            return Counter(verdict for run in runs for verdict in run.result())
        finally:
            stopped.set()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", type=Path, nargs="+", metavar="CHECKOUT")
    parser.add_argument("--skip", type=int, default=0, metavar="N", help="commits to pass over in each checkout")
    parser.add_argument("--count", type=int, default=4, metavar="N", help="commits to run in each checkout (4)")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--commit", action="append", default=[], metavar="SHA", help="run this one; may be repeated")
    source.add_argument("--breaks", type=Path, metavar="DIR", help="run the commits that have a break, with it")
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep each run's results")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="checkouts to run at once")
    options = parser.parse_args()
    if min(options.skip, options.count) < 0:
        parser.error("--skip and --count cannot be negative.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            tally = measure(options, options.out or Path(scratch))
    except subprocess.CalledProcessError as error:
        sys.exit(f"`{' '.join(map(str, error.cmd))}` failed: {error.stderr.decode(errors='replace').strip()}")
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
    print("", f"commits: {tally.total()}", *(f"{name}: {count}" for name, count in tally.most_common()), sep="\n")


if __name__ == "__main__":
    main()
