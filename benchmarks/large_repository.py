"""How the workspace scales: `python -m benchmarks.large_repository [FILES ...]`, from the top of this repository.

Each project has FILES tracked files and an ignored node_modules of 0.8 files and 20 kB for each of them: 40,000 files
and 1 GB at 50,000. The model is scripted and gives up at once, so the first figure is Miracle's own time.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bot.workspace import open_workspace
from tests.support.command import EXECUTABLE
from tests.support.model import ModelServer, call
from tests.support.projects import CALC, FIXED, ISSUE, git, make_repository, write_files

REPEATS = 5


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
    return folder


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def first_request(project, scratch):
    asked = []

    def give_up(_):
        asked.append(time.perf_counter())
        return [call("give_up", reason="This is a benchmark.")]

    with ModelServer() as model:
        model.script(give_up)
        folders = {"XDG_STATE_HOME": str(scratch / "state"), "XDG_CACHE_HOME": str(scratch / "cache")}
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | folders | {"OPENAI_API_KEY": "made-up", "OPENAI_BASE_URL": model.url, "PATH": path}
        started = time.perf_counter()
        done = subprocess.run([EXECUTABLE, "fix", ISSUE, "--repo", project], env=env, capture_output=True, text=True)
    assert asked, done.stdout + done.stderr
    return asked[0] - started


def workspace_times(project):
    with open_workspace(project) as workspace:
        base = workspace.tracked_tree()
        environment = workspace.environment(base)

        def fresh_tree():
            tree = workspace.compose(base, {"calc.py": os.urandom(8)})
            with workspace.fresh(tree, environment) as site:
                write_files(site.tree, {"node_modules/package0/lib0/file0.js": "spoilt", "litter": ""})

        def snapshot():
            desk.write("calc.py", FIXED.encode() + os.urandom(8))
            assert desk.snapshot() != base

        yield "first fresh tree (a full copy)", timed(fresh_tree)
        yield "each later fresh tree", statistics.median(timed(fresh_tree) for _ in range(REPEATS))
        desk = workspace.desk(base, environment)
        snapshot()
        yield "snapshot", statistics.median(timed(snapshot) for _ in range(REPEATS))


def main(sizes):
    print("| Tracked files | Step | Seconds | Ratio to `cp -a` |\n|---|---|---|---|")
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            project = make_project(scratch / "project", size)
            copy = timed(lambda: subprocess.run(["cp", "-a", project, scratch / "copy"], check=True))  # noqa: B023
            steps = [("`cp -a` of the checkout", copy), ("first model request", first_request(project, scratch))]
            for step, seconds in [*steps, *workspace_times(project)]:
                print(f"| {size:,} | {step} | {seconds:.2f} | {seconds / copy:.2f} |", flush=True)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [5_000, 50_000])
