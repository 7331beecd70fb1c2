"""pytest, and unittest where the project's interpreter has no pytest."""

import json
import re
from dataclasses import replace
from functools import cached_property
from shlex import quote
from typing import Any

from bot.core.sandbox_dirs import SandboxDirs
from bot.suites.call import Call, read_text, walk
from bot.suites.canary import Seed
from bot.suites.cases import CannotStart, NoEvidence, load_errors
from bot.suites.junit import merge_attempts, read_report
from bot.suites.project import table
from bot.suites.protocol import Canary, Case
from bot.suites.runner import Runner, named

KEEP_GOING = "--continue-on-collection-errors --maxfail=0"
NO_TESTS = 5
_HELPERS = ("miracle_imports.py", "miracle_watch.py", "miracle_pytest.py", "miracle_unittest.py")
_CONFIGURATIONS = (
    *(("pytest.toml", "pytest"), (".pytest.toml", "pytest"), ("pytest.ini", "pytest"), (".pytest.ini", "pytest")),
    *(("pyproject.toml", "tool.pytest.ini_options"), ("pyproject.toml", "tool.pytest")),
    *(("tox.ini", "pytest"), ("setup.cfg", "tool:pytest")),
)
_UNITTEST_FILES = ("test.py", "tests.py", "tests_*.py", "test[A-Z0-9]*.py", "*_tests.py")
_DATA_FOLDER = re.compile(r"(^|/)(tests?|docs?|examples?)/")
_TEST_REQUIREMENTS = re.compile(r"(^|/)tests?/[^/]*requirements[^/]*(/[^/]*)?$")
_TEST_CLASS = re.compile(r"^class \w+\(.*Test\w*", re.MULTILINE)


class PythonRunner(Runner):
    name = "pytest"
    configuration = ("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", ".coveragerc")
    dependencies = (
        *("pyproject.toml", "setup.py", "setup.cfg", "*requirements*.txt", "*requirements*.in", "constraints*.txt"),
        *("requirements/*.txt", "requirements/*.in", "Pipfile", "Pipfile.lock", "poetry.lock", "uv.lock", "pdm.lock"),
        *("pylock*.toml", "environment.yml", "environment.yaml"),
    )
    compiled = (
        *("*.c", "*.cc", "*.cpp", "*.cxx", "*.h", "*.hpp", "*.pyx", "*.pxd", "*.pxi", "*.rs", "*.f", "*.f90", "*.cu"),
        *("Cargo.toml", "Cargo.lock", "CMakeLists.txt", "meson.build"),
    )

    @property
    def command(self) -> str:
        return self.given or "python -m pytest"

    def describe(self) -> str:
        return super().describe() + ("" if self.given else " (unittest, if pytest is not installed)")

    def collects(self, path: str) -> bool:
        return path.endswith(".py") and self.project.local(path) is not None and named(path, self._patterns)

    def needs_setup(self, path: str) -> bool:
        is_data = _DATA_FOLDER.search(path) and not _TEST_REQUIREMENTS.search(path)
        return not is_data and named(path, [*self.dependencies, *self.compiled])

    def write_canary(self, seed: Seed, dirs: SandboxDirs, sibling: str | None) -> Canary | None:
        paths = seed.beside(sibling or self.project.rooted("tests/test_.py"))
        model = read_text(dirs, sibling) if sibling else ""
        if re.search(r"^(async )?def test|^import pytest", model, re.MULTILINE):
            body = f"def test_{seed.snake}():\n    assert {seed.left} + {seed.right} == {seed.wrong}\n"
        else:
            body = (
                f"import unittest\n\n\nclass Test{seed.camel}(unittest.TestCase):\n    def test_{seed.snake}(self):\n"
                f"        self.assertEqual({seed.left} + {seed.right}, {seed.wrong})\n"
            )
        return next((Canary(seed.snake, {path: body.encode()}) for path in paths if self.collects(path)), None)

    def prepare(self, call: Call) -> str:
        call.put("tracked.txt", self._tracked)
        call.lend(
            *_HELPERS,
            tree=str(call.inside.tree),
            home=str(call.inside.home),
            checkout=str(self.project.workspace.checkout),
            files=call.selected_files() if self.selects else None,
            tests=self._selected_tests(call),
            patterns=[*self._patterns, *_UNITTEST_FILES],
            test_timeout=call.test_timeout,
            cover=[path for path in call.cover if path.endswith(".py")],
        )
        return (
            "miracle_python=$(command -v python || command -v python3 || echo python)\n"
            f'eval "$("$miracle_python" {quote(call.scratch("miracle_imports.py"))})"\n'
        )

    def conclude(self, call: Call) -> None:
        call.stale = call.get_text("stale.txt")[:500] or None

    def execute(self, call: Call) -> list[Case]:
        call.shell(self.prepare(call) + self._script(call))
        self.conclude(call)
        notes = _notes(call)
        if notes.get("runner") == "unittest" and not self.given:
            call.command = "python -m unittest"
        if (report := call.get("report.xml")) is None or not notes:
            return self._without_report(call)
        if notes.get("needs_pytest"):
            raise _no_pytest()
        cases = [_located(call, case, notes["tests"]) for case in merge_attempts(read_report(report), by_pytest=True)]
        if unfinished := notes["unfinished"]:
            raise NoEvidence(f"The run ended before {len(unfinished)} of its tests had run, such as {unfinished[0]}.")
        if call.exit_code in (2, 3, 4) and notes["runner"] == "pytest":
            raise NoEvidence(f"pytest stopped early, with exit code {call.exit_code}.")
        if call.exit_code == NO_TESTS:
            call.exit_code = 0
        if "uncovered" in notes:
            call.uncovered = {path: frozenset(map(int, lines)) for path, lines in notes["uncovered"].items()}
        return [each for case in cases for each in self._for_each_file(call, case)]

    def _script(self, call: Call) -> str:
        report = quote(call.scratch("report.xml"))
        flags = f"-p miracle_pytest --junitxml={report} --junit-prefix= -o junit_logging=no --color=no {KEEP_GOING}"
        unittest = f'"$miracle_python" {quote(call.scratch("miracle_unittest.py"))}'
        if not self.given:
            flags += f" -o {quote('python_files=' + ' '.join(self._patterns))}" if self._unittest_names else ""
            return f'if [ -n "$miracle_pytest" ]; then "$miracle_python" -m pytest {flags}; else {unittest}; fi'
        if arguments := re.search(r"-m\s+unittest\b(.*)", self.given):
            return f"{self.given[: arguments.start()]} {quote(call.scratch('miracle_unittest.py'))} -- {arguments[1]}"
        return f"{self.given.replace('{report}', call.scratch('report.xml'))} {flags}"

    def _without_report(self, call: Call) -> list[Case]:
        output = call.output
        if re.search(r"No module named '?pytest'?$", output, re.MULTILINE):
            raise _no_pytest()
        if "while loading conftest" in output and (files := call.selected_files(self.collects)):
            return load_errors(files, output)
        if unknown := re.search(r"error: (unrecognized arguments: .*)", output):
            raise CannotStart(f"pytest cannot start: {unknown[1]}. Install the plugin that they need in `setup`.")
        raise call.no_report()

    def _for_each_file(self, call: Call, case: Case) -> list[Case]:
        """A folder whose conftest.py does not load is reported as one error."""
        if not (case.load_error and case.file) or call.exists(case.file):
            return [case]
        prefix = "" if case.file == "." else f"{case.file}/"
        files = [file for file in call.files if file.startswith(prefix) and self.collects(file)]
        return [replace(case, id=file, file=file) for file in files] or [case]

    def _selected_tests(self, call: Call) -> dict[str, list[str]]:
        """For each file that is not wanted whole, the functions to run."""
        whole = {*call.selection.files, *(c.file for c in call.selection.cases if c.load_error or not c.selector)}
        tests: dict[str, list[str]] = {}
        for case in call.selection.cases:
            if case.file and case.file not in whole:
                tests.setdefault(case.file, []).append(case.selector)
        return tests

    @cached_property
    def _options(self) -> dict[str, Any]:
        tables = (table(self.project.read, name, section) for name, section in _CONFIGURATIONS)
        return next(filter(None, tables), {})

    @cached_property
    def _patterns(self) -> tuple[str, ...]:
        if chosen := self._options.get("python_files"):
            return tuple(map(str, chosen if isinstance(chosen, list) else str(chosen).split()))
        return ("test_*.py", "*_test.py", *self._unittest_names)

    @cached_property
    def _unittest_names(self) -> list[str]:
        """Test files, such as tests.py, that pytest would pass over in a project that was not written for it."""
        paths = [] if self._options else sorted(p for p in self.project.local_paths if named(p, _UNITTEST_FILES))
        kinds = {next(pattern for pattern in _UNITTEST_FILES if named(path, [pattern])): path for path in paths}
        return [pattern for pattern, path in kinds.items() if _holds_test_classes(self.project.read(path))]

    @cached_property
    def _tracked(self) -> str:
        """What an installed copy holds beyond these files was made by the build."""
        return "\n".join(self.project.paths.union(walk(self.project.workspace.checkout)))


def _holds_test_classes(source: str) -> bool:
    return bool(_TEST_CLASS.search(source)) and "    def test" in source


def _no_pytest() -> CannotStart:
    return CannotStart(
        "The tests need pytest, which the project's Python does not have. "
        "Install it before Miracle runs or in `setup`, for example with `pip install pytest`."
    )


def _notes(call: Call) -> dict[str, Any]:
    return dict(json.loads(call.get("notes.json") or b"{}"))


def _located(call: Call, case: Case, tests: dict[str, Any]) -> Case:
    file, selector, rerun = tests.get(case.id, (None, "", False))
    return replace(case, file=file and str(file), selector=str(selector), unsteady=bool(rerun))
