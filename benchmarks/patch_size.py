"""How the CPU time of the work on a patch grows with the patch. No test is run.

python benchmarks/patch_size.py [SHAPE...] [--profile STEP]

Each cell is the time for a patch of ten times the size, divided by that for the smaller one. 10 is linear.
The time is that of this process and of git. The larger patch's is in brackets.
"""

import argparse
import cProfile
import gc
import pstats
import re
import resource
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from bot.config.settings import GuardrailSettings, SandboxSettings, SuiteSettings
from bot.core.result import Outcome, Result
from bot.core.secrets import Secrets
from bot.guard import added_syntax_error, assess_patch
from bot.languages.detection import detect_runner
from bot.proof.added_tests import tests_that_never_run
from bot.proof.evidence import ObservedRun
from bot.proof.hunks import find_hunks
from bot.proof.integrity import name_findings
from bot.proof.revision import is_unchanged
from bot.proof.roles import FileRoles
from bot.proof.split import split_patch
from bot.proof.static_checks import StaticChecks
from bot.proof.stubs import stub_tree, trap_tree
from bot.proof.touched_lines import format_touched_lines
from bot.run.report import render_report
from bot.run.results import patch_fields
from bot.sandbox import open_sandbox
from bot.suites import Case, Status, SuiteRun
from bot.workspace import open_workspace

Files = dict[str, str]
Versions = tuple[Files, Files]

TEST_NAME = re.compile(r"def (test_\d+)|test\('(\d+)'")
PYTHON = (
    "def f{n}(a):\n    b = a * {n}\n    c = b + 2\n    return c {sign} {value}\n\n\n\n\n\n",
    "def test_{n}():\n    a = 1\n    b = 2\n    assert calc{file}.f{n}(a) {sign} b == {value}\n\n\n\n\n\n",
    ("calc{file}.py", "tests/test_calc{file}.py", "import calc{file}\n"),
)
JAVASCRIPT = (
    "export function f{n}(a) {{\n  const b = a * {n};\n  return b {sign} {value};\n}}\n\n\n\n\n\n",
    "test('{n}', () => {{\n  const b = 2;\n  expect(calc.f{n}(1) {sign} b).toEqual({value});\n}});\n\n\n\n\n\n",
    ("calc{file}.js", "tests/calc{file}.test.js", "import * as calc from '../calc{file}.js';\n"),
)


def edited(language: tuple, files: int = 1, hunks: int = 2, width: int = 0, added: int = 0) -> Versions:
    """Each function and each test changes in one line. `added` more of each are new."""
    function, test, (source_path, test_path, imports) = language
    value = f"[{', '.join(map(str, range(10_000, 10_000 + width // 7)))}]" if width else "1"

    def version(sign: str, count: int) -> Files:
        result = {}
        for file in range(files):
            parts = [{"n": n, "file": file, "sign": sign, "value": value} for n in range(count)]
            result[source_path.format(file=file)] = "".join(function.format(**each) for each in parts)
            tests = "".join(test.format(**each) for each in parts)
            result[test_path.format(file=file)] = imports.format(file=file) + tests
        return result

    return version("-", hunks), version("+", hunks + added)


def renamed(language: tuple, count: int) -> Versions:
    old, new = edited(language, hunks=count)
    return old, {
        path: text.replace(" f", " g").replace(".f", ".g").replace("gunc", "func") for path, text in new.items()
    }


SHAPES: dict[str, Callable[[int], Versions]] = {
    "py-files": lambda times: edited(PYTHON, files=10 * times, added=1),
    "py-hunks": lambda times: edited(PYTHON, hunks=100 * times),
    "py-new-names": lambda times: edited(PYTHON, added=100 * times),
    "py-renames": lambda times: renamed(PYTHON, 20 * times),
    "py-line": lambda times: edited(PYTHON, width=5000 * times, added=1),
    "js-files": lambda times: edited(JAVASCRIPT, files=10 * times, added=1),
    "js-hunks": lambda times: edited(JAVASCRIPT, hunks=100 * times),
    "js-new-names": lambda times: edited(JAVASCRIPT, added=100 * times),
    "js-renames": lambda times: renamed(JAVASCRIPT, 20 * times),
    "js-line": lambda times: edited(JAVASCRIPT, width=5000 * times, added=1),
}


def all_passing(files: Files) -> ObservedRun:
    found = ((path, "".join(name)) for path, text in files.items() for name in TEST_NAME.findall(text))
    cases = (Case(f"{path}::{name}", Status.PASSED, file=path) for path, name in found)
    return ObservedRun(SuiteRun({case.id: case for case in cases}, 0, "", "", 0))


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def measure(old: Files, new: Files, folder: Path, profiled: str = "") -> dict[str, float]:
    seconds = {}

    @contextmanager
    def step(name: str) -> Iterator[None]:
        gc.collect()
        gc.freeze()  # Or each step would pay for looking through what the earlier ones left.
        with cProfile.Profile() if name == profiled else nullcontext() as profile:
            began = cpu_seconds()
            yield
            seconds[name] = cpu_seconds() - began
        if profile:
            pstats.Stats(profile).strip_dirs().sort_stats("tottime").print_stats(15)

    (folder / "tests").mkdir()
    for path, text in old.items():
        (folder / path).write_text(text)
    for command in ("init", "add .", "-c user.name=Benchmark -c user.email=b@example.invalid commit -m Start"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True, capture_output=True)
    with open_workspace(folder) as workspace, open_sandbox(SandboxSettings(kind="none"), folder) as sandbox:
        base = workspace.commit_tree("HEAD")
        tree = workspace.compose(base, {path: text.encode() for path, text in new.items()})
        patch = workspace.compare(base, tree)
        runner = detect_runner(workspace, base, SuiteSettings(), sandbox)
        roles = FileRoles(runner, SuiteSettings(), workspace.paths(base))
        with step("apply"):
            workspace.apply(base, patch.diff)
        with step("split"):
            split = split_patch(workspace, roles, base, tree)
        with step("hunks"):
            list(find_hunks(workspace, base, tree, patch.paths))
        with step("integrity"):
            for path, text in new.items():
                added_syntax_error(path, old[path].encode(), text.encode())
            name_findings(workspace, roles.is_test_side, base, tree)
        with step("tests"):
            checks = StaticChecks(workspace, roles, split)
            before, after = all_passing(old), all_passing(new)
            checks.findings(before, after)
            list(tests_that_never_run(checks.revisions, before, after))
            [is_unchanged(test, checks.revisions) for test in after.cases.values()]
        with step("stubs"):
            stub_tree(workspace, split)
            trap_tree(workspace, split)
        with step("guardrails"):
            assess_patch(workspace, patch, GuardrailSettings(max_files=1000), Secrets(()))
        with step("format"):
            for path, text in new.items():
                format_touched_lines(old[path].encode(), text.encode(), text.replace(" + ", " +\n  ").encode())
        with step("report"):
            render_report(Result(outcome=Outcome.VERIFIED, reason="Done.", **patch_fields(patch)))
    return seconds


def measured(versions: Versions, profiled: str = "") -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        return measure(*versions, Path(folder), profiled)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--profile", default="", metavar="STEP", help="profile this step of the larger patch")
    options = parser.parse_args()
    steps = measured(edited(PYTHON)) | measured(edited(JAVASCRIPT))  # This also loads the parsers.
    print(f"| Patch | {' | '.join(steps)} |\n|---|{'--:|' * len(steps)}")
    for name in options.shapes or SHAPES:
        small, large = measured(SHAPES[name](1)), measured(SHAPES[name](10), options.profile)
        cells = (f"{large[step] / max(small[step], 1e-4):.0f} ({large[step]:.2f} s)" for step in steps)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
