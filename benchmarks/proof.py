"""What the proof costs.

python benchmarks/proof.py runs      `miracle verify` against one plain run of a 20 s suite, interleaved
python benchmarks/proof.py reports   reading and judging reports of 10,000 and 100,000 tests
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
from pathlib import Path

from bot.proof.evidence import Evidence, ObservedRun
from bot.proof.judge import judge
from bot.suites import SuiteRun
from bot.suites.cases import numbered
from bot.suites.junit import merge_attempts, read_report

FILES, TESTS_PER_FILE = 40, 5
WORK = {
    "compute": "end = time.process_time() + {0}\n    while time.process_time() < end:\n        pass",
    "wait": "time.sleep({0})",
}
BIN = Path(sys.executable).parent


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


def runs(work: str, seconds: float, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        make_project(root / "project", work, seconds)
        settings = {"test": {"strength_seconds": 0}, "sandbox": {"env": ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]}}
        (root / "settings.yml").write_text(json.dumps(settings))
        # Miracle's own environment has pytest plugins that the sample project would not have.
        env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PATH": f"{BIN}:{os.environ['PATH']}"}
        env |= {"XDG_CACHE_HOME": str(root / "cache"), "XDG_STATE_HOME": str(root / "state")}

        def timed(*command: object) -> float:
            start = time.perf_counter()
            subprocess.run(list(map(str, command)), cwd=root / "project", env=env, check=True, capture_output=True)
            return time.perf_counter() - start

        def verify(cached: bool) -> float:
            taken = timed(BIN / "miracle", "verify", "--config", root / "settings.yml", "--out", root / "out")
            result = json.loads((root / "out/result.json").read_text())
            assert (result["verdict"], result["proof"]["runs"][0]["cached"]) == ("proven", cached), result["reason"]
            return taken

        samples = []
        for _ in range(rounds):
            shutil.rmtree(root / "cache", ignore_errors=True)
            plain = timed(sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider")
            samples.append((plain, verify(cached=False) / plain, verify(cached=True) / plain))
    for label, values in zip(
        ("plain run, seconds", "uncached / plain", "cached / plain"), zip(*samples, strict=True), strict=True
    ):
        print(f"{label:20} median {statistics.median(values):6.2f}   range {min(values):.2f} to {max(values):.2f}")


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
    parser.add_argument("--work", choices=sorted(WORK), default="compute", help="what the sample tests spend time on")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.what == "runs":
        runs(arguments.work, arguments.seconds, arguments.rounds)
    else:
        reports(arguments.rounds)
