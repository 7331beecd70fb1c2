"""How the workspace scales: `python -m benchmarks.large_repository`, from the top of this repository.

Each project has FILES tracked files and an ignored node_modules of 0.8 files and 20 kB for each of them: 40,000 files
and 1 GB at 50,000. The model is scripted and gives up at once, so the first figure is Miracle's own time.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bot.workspace import open_workspace
from tests.support.model import ModelServer, call
from tests.support.projects import CALC, FIXED, ISSUE, git, make_repository, write_files

REPEATS = 5
PROGRAMS = Path(sys.executable).parent


def make_project(folder, size):
    rng = random.Random(size)
    words = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(5000)]

    def module():
        return "".join("def {}({}):\n    return {}\n\n\n".format(*rng.sample(words, 3)) for _ in range(25))

    write_files(folder, {f"src/part{n // 500}/unit{n // 20}/module{n}.py": module() for n in range(size)})
    git(folder, "init")
    git(folder, "config", "gc.auto", "0")
    make_repository(folder, {**CALC, ".gitignore": "node_modules\n"})
    git(folder, "gc", "--quiet")  # As a clone has it.
    for n in range(size * 4 // 5):
        write_files(folder, {f"node_modules/package{n // 40}/lib{n // 10}/file{n}.js": rng.randbytes(25_000)})


def timed(action):
    """Seconds on the clock, and of processor time in this process and those that it has waited for."""
    started, used = time.perf_counter(), sum(os.times()[:4])
    action()
    return time.perf_counter() - started, sum(os.times()[:4]) - used


def median(action):
    return tuple(map(statistics.median, zip(*(timed(action) for _ in range(REPEATS)), strict=True)))


def first_request(project):
    asked = []

    def give_up(_):
        asked.append(time.perf_counter())
        return [call("give_up", reason="This is a benchmark.")]

    with ModelServer() as model, tempfile.TemporaryDirectory() as scratch:
        model.script(give_up)
        env = os.environ | {"XDG_STATE_HOME": scratch, "XDG_CACHE_HOME": scratch, "OPENAI_BASE_URL": model.url}
        env |= {"OPENAI_API_KEY": "made-up", "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"}
        command = [PROGRAMS / "miracle", "fix", ISSUE, "--repo", project, "--out", f"{scratch}/out"]
        started = time.perf_counter()
        done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert asked, done.stdout + done.stderr
    return asked[0] - started, None


def workspace_times(project, overlay):
    """A fresh tree's time includes the checks and the cleaning up that follow its use."""
    with open_workspace(project) as workspace:
        base = workspace.tracked_tree()
        environment = workspace.environment(base)
        trees = [workspace.compose(base, {"calc.py": b"%d" % number}) for number in range(1 + REPEATS)]

        def spoil(dirs):
            assert bool(dirs.holder) == overlay, "Overlays do not work on this machine. Pass `--trees copy`."
            assert (dirs.tree / "node_modules/package0/lib0/file0.js").stat().st_size == 25_000
            write_files(dirs.tree, {"node_modules/package0/lib0/file0.js": "spoilt", "litter": ""})

        def fresh_tree():
            if overlay:
                return workspace.on_fresh(trees.pop(), environment, spoil, lambda _: True)
            with workspace.fresh(trees.pop(), environment) as dirs:
                return spoil(dirs)

        def snapshot():
            working_copy.write("calc.py", FIXED.encode() + os.urandom(8))
            assert working_copy.snapshot() != base

        kind = "overlay" if overlay else "copy"
        yield f"first fresh tree, {kind}", timed(fresh_tree)
        yield f"each later fresh tree, {kind}", median(fresh_tree)
        if not overlay:
            working_copy = workspace.working_copy(base, environment)
            snapshot()
            yield "snapshot", median(snapshot)


def measure(project, kinds):
    yield "first model request", first_request(project)
    for kind in kinds:
        yield from workspace_times(project, kind == "overlay")
    with tempfile.TemporaryDirectory() as scratch:
        yield "`cp -a` of the checkout", timed(lambda: subprocess.run(["cp", "-a", project, scratch], check=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", metavar="FILES", type=int, nargs="*", default=[5_000, 50_000])
    parser.add_argument("--keep", metavar="DIR", type=Path, help="generate the projects here, or reuse them")
    parser.add_argument("--trees", nargs="+", choices=["overlay", "copy"], default=["overlay", "copy"])
    options = parser.parse_args()
    print("| Tracked files | Step | Seconds | Processor seconds | Ratio to `cp -a` |\n|--:|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for size in options.sizes:
            project = (options.keep or Path(scratch)).resolve() / str(size)
            if not project.exists():
                make_project(draft := project.with_suffix(".draft"), size)
                draft.rename(project)
            steps = list(measure(project, options.trees))
            plain_copy, _ = steps[-1][1]
            for step, (seconds, used) in steps:
                processor = "" if used is None else f"{used:.2f}"
                print(f"| {size:,} | {step} | {seconds:.2f} | {processor} | {seconds / plain_copy:.2f} |", flush=True)


if __name__ == "__main__":
    main()
