"""What the proof costs.

python benchmarks/proof.py runs               `miracle verify` against one plain run of a one-minute serial suite
python benchmarks/proof.py runs CHECKOUT...   the same for installed projects, each with a fix in its working tree
python benchmarks/proof.py reports            reading and judging reports of 10,000 and 100,000 tests
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Mapping, Sequence
from pathlib import Path

from bot.core.result import Result
from bot.proof.evidence import Evidence, ObservedRun
from bot.proof.judge import judge
from bot.run.outputs import read_outputs
from bot.suites import SuiteRun
from bot.suites.cases import numbered
from bot.suites.junit import merge_attempts, read_report

FILES, TESTS_PER_FILE = 40, 5
WORK = {
    "compute": "end = time.process_time() + {0}\n    while time.process_time() < end:\n        pass",
    "wait": "time.sleep({0})",
}
BIN = Path(sys.executable).parent
OFFLINE = ("unshare", "--map-root-user", "--net", "sh", "-c")
WITHOUT_STRENGTH: dict[str, object] = {"test": {"strength_seconds": 0}}


def make_project(folder: Path, work: str, seconds: float) -> None:
    """A committed project with a bug, and in its working tree the fix and a test added to an old file."""
    (folder / "tests").mkdir(parents=True)
    (folder / "pytest.ini").write_text("[pytest]\npythonpath = .\n")
    (folder / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    busy = WORK[work].format(seconds / FILES / TESTS_PER_FILE)
    tests = "".join(f"\ndef test_{n}():\n    {busy}\n    assert add({n}, 0) == {n}\n" for n in range(TESTS_PER_FILE))
    for number in range(FILES):
        (folder / f"tests/test_{number}.py").write_text(f"import time\nfrom calc import add\n{tests}")
    for command in ("init", "add .", "-c user.name=Benchmark -c user.email=b@example.invalid commit -m Start"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True, capture_output=True)
    (folder / "calc.py").write_text("def add(a, b):\n    return a + b\n")
    with (folder / "tests/test_0.py").open("a") as file:
        file.write("\ndef test_add():\n    assert add(2, 3) == 5\n")


def timed(command: Sequence[object], project: Path, env: Mapping[str, str]) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), cwd=project, env=env, capture_output=True)
    return time.perf_counter() - start


def measure(project: Path, env: dict[str, str], settings: dict[str, object], rounds: int) -> None:
    """Print medians of interleaved runs. Miracle has nothing cached. The plain run has its bytecode, and no network."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        env = {name: value for name, value in env.items() if name != "PYTHONDONTWRITEBYTECODE"}
        env |= {"XDG_CACHE_HOME": str(root / "cache"), "XDG_STATE_HOME": str(root / "state")}
        own_tools = {"PATH": f"{project}/.venv/bin:{project}/node_modules/.bin:{env['PATH']}", "CI": "true"}

        def verify(changes: dict[str, object]) -> tuple[float, Result]:
            shutil.rmtree(root / "cache", ignore_errors=True)
            (root / "settings.yml").write_text(json.dumps(settings | changes))
            command = [BIN / "miracle", "verify", "--config", root / "settings.yml", "--out", root / "out"]
            return timed(command, project, env), read_outputs(root / "out")

        def plain(result: Result) -> float:
            command = next(run.command for run in result.proof.runs if run.name == "after")
            return timed([*OFFLINE, f"ip link set lo up; {command}"], project, env | own_tools)

        plain(verify(WITHOUT_STRENGTH)[1])
        samples, verdicts = [], set()
        for _ in range(rounds):
            (bare, result), (default, other) = verify(WITHOUT_STRENGTH), verify({})
            seconds = plain(result)
            samples.append((seconds, bare / seconds, default / seconds, sum(run.starts for run in result.proof.runs)))
            verdicts |= {str(result.verdict), str(other.verdict)}
    print(f"{project.name}: {', '.join(sorted(verdicts))}; {len(result.proof.already_failing)} already failing")
    labels = ("plain run, seconds", "no strength checks / plain", "default settings / plain", "runner starts")
    for label, values in zip(labels, zip(*samples, strict=True), strict=True):
        print(f"  {label:28} median {statistics.median(values):6.2f}   range {min(values):.2f} to {max(values):.2f}")


def runs(work: str, seconds: float, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        make_project(project := Path(name, "generated"), work, seconds)
        # Miracle's own environment has pytest plugins that the sample project would not have.
        env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PATH": f"{BIN}:{os.environ['PATH']}"}
        measure(project, env, {"sandbox": {"env": ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]}}, rounds)


def report(size: int, failing: range) -> bytes:
    cases = (
        f'<testcase classname="tests.test_{n // 100}" name="test_row[{n}]">'
        f"{'<failure>assert 1 == 2</failure>' if n in failing else ''}</testcase>"
        for n in range(size)
    )
    return f"<testsuites><testsuite>{''.join(cases)}</testsuite></testsuites>".encode()


def read_and_judge(base: bytes, after: bytes) -> int:
    old, new = (
        ObservedRun(SuiteRun(numbered(merge_attempts(read_report(xml))), 0, "", "", 0)) for xml in (base, after)
    )
    return len(judge(Evidence(old, new)).proof.fixed)


def reports(rounds: int) -> None:
    measured = []
    for size in (10_000, 100_000):
        pair = report(size, range(0, size, 100)), report(size, range(0))
        seconds = []
        for _ in range(rounds):
            start = time.process_time()
            assert read_and_judge(*pair) == size // 100
            seconds.append(time.process_time() - start)
        tracemalloc.start()
        read_and_judge(*pair)
        measured.append((statistics.median(seconds), tracemalloc.get_traced_memory()[1] / 1e6))
        tracemalloc.stop()
        print(f"{size:7,} tests: {measured[-1][0]:.2f} s of processor time, {measured[-1][1]:.0f} MB at the peak")
    print(
        "ten times the tests: {:.1f} times the time, {:.1f} times the memory".format(
            *(b / a for a, b in zip(*measured, strict=True))
        )
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["runs", "reports"])
    parser.add_argument("checkouts", nargs="*", type=Path)
    parser.add_argument("--work", choices=sorted(WORK), default="compute", help="what the sample tests spend time on")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.what == "runs" and arguments.checkouts:
        for checkout in arguments.checkouts:
            measure(checkout.resolve(), dict(os.environ), {}, arguments.rounds)
    elif arguments.what == "runs":
        runs(arguments.work, arguments.seconds, arguments.rounds)
    else:
        reports(arguments.rounds)
