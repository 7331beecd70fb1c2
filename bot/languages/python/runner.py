"""Runs Django's runner if the project uses it; else pytest, or unittest if its interpreter has no pytest."""

import json
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from shlex import quote
from typing import Any

from bot.core.globs import matches_ending
from bot.core.sandbox_dirs import SandboxDirs
from bot.languages.python import django
from bot.languages.python.ecosystem import PythonEcosystem
from bot.languages.python.tasks import pytest_options
from bot.sandbox.protocol import Sandbox
from bot.suites.cases import CannotStart, Case, NoEvidence, Status, load_errors
from bot.suites.execution import Execution, read_text, walk
from bot.suites.junit import merge_attempts, read_report
from bot.suites.project import Project, Reader
from bot.suites.runner import Canary, CanaryValues, Results, SuiteRunner

_KEEP_GOING = "--continue-on-collection-errors --maxfail=0"
NO_TESTS = 5
_STARTUP = Path(__file__).with_name("helpers") / "miracle_startup.py"
_HELPERS = list(Path(__file__).with_name("helpers").glob("*.py"))
_MODULE = r"\S*python[\d.]*(?: -[BbOu]+| -[WX] ?\S+)* -m "
# A command that sets PYTHONPATH would not find the helpers.
_PLAIN_COMMAND = re.compile(
    r"(?:(?!PYTHONPATH=)\w+=\S* )*(?:(?:uv|poetry|pdm|pipenv) run )?"
    rf"(?:(?:{_MODULE}|\S*/)?py\.?test|{_MODULE}unittest)(?: .*)?"
)
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "conftest.py")
_UNITTEST_FILES = ("test.py", "tests.py", "tests_*.py", "test[A-Z0-9]*.py", "*_tests.py")
_DATA_FOLDER = re.compile(r"(^|/)(tests?|docs?|examples?)/")
_TEST_REQUIREMENTS = re.compile(r"(^|/)tests?/[^/]*requirements[^/]*(/[^/]*)?$")
_TEST_CLASS = re.compile(r"^class \w+\(.*Test\w*", re.MULTILINE)
_NO_PYTEST = (
    "The tests need pytest, which the project's Python does not have. "
    "Install it before Miracle runs or in `setup`, for example with `pip install pytest`."
)


class PythonRunner(SuiteRunner):
    name = "pytest"
    project_files = (*_PROJECT_FILES, "manage.py")
    needs_project_file = False
    source_suffixes = module_suffixes = (".py",)
    programs = r"py\.?test|unittest|xmlrunner|tox|nox|manage\.py|django-admin"
    config_files = ("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", ".coveragerc")
    setup_files = PythonEcosystem.setup_files
    default_command = "python -m pytest"
    lists = True
    start_error = r"python[\d.]*: (No module named|can't open file)"

    def __init__(self, project: Project, sandbox: Sandbox, user_command: str | None = None) -> None:
        super().__init__(project, sandbox, user_command)
        self._django = django.parse_call(user_command, project.read) if user_command else django.find_call(project)
        if self._django:
            self.name, self.default_command = "django", self._django.command()

    @classmethod
    def can_run(cls, command: str, read: Reader) -> bool:
        """Also with `{report}`, since the ids in pytest's report are the ones that this runner gives."""
        is_django = "{report}" not in command and django.parse_call(command, read)
        return bool(is_django or _PLAIN_COMMAND.fullmatch(command))

    def describe(self) -> str:
        is_settled = self.user_command or self._django
        return super().describe() + ("" if is_settled else " (unittest, if pytest is not installed)")

    def runs_nested(self, nested: Project) -> bool:
        """A folder with only a manage.py is a suite of its own if it needs Django's runner, unlike this one."""
        if nested.has(*_PROJECT_FILES):
            return False
        return bool(self._django or not django.find_call(nested) or django.uses_pytest_django(self.project))

    def configures(self, path: str) -> bool:
        return super().configures(path) or path in self._django_configuration

    def collects(self, path: str) -> bool:
        is_own = path.endswith(".py") and self.project.local(path) is not None
        return is_own and path not in self._django_configuration and matches_ending(path, self._patterns)

    def needs_setup(self, path: str) -> bool:
        is_data = _DATA_FOLDER.search(path) and not _TEST_REQUIREMENTS.search(path)
        return not is_data and super().needs_setup(path)

    def write_canary(self, values: CanaryValues, dirs: SandboxDirs, sibling: str | None) -> Canary | None:
        paths = values.paths_beside(sibling or self.project.rooted("tests/test_.py"))
        model = read_text(dirs.tree, sibling) if sibling else ""
        if not self._django and re.search(r"^(async )?def test|^import pytest", model, re.MULTILINE):
            body = f"def test_{values.snake}():\n    assert {values.left} + {values.right} == {values.wrong}\n"
        else:
            body = (
                f"import unittest\n\n\nclass Test{values.camel}(unittest.TestCase):\n"
                f"    def test_{values.snake}(self):\n"
                f"        self.assertEqual({values.left} + {values.right}, {values.wrong})\n"
            )
        return next((Canary(values.snake, {path: body.encode()}) for path in paths if self.collects(path)), None)

    def prepare(self, execution: Execution) -> str:
        execution.write_scratch("tracked.txt", self._tracked)
        execution.add_helpers(
            *_HELPERS,
            tree=str(execution.inside.tree),
            home=str(execution.inside.home),
            checkout=str(self.project.workspace.checkout),
            files=execution.selected_files(),
            tests=self._selected_functions(execution),
            patterns=[*self._patterns, *_UNITTEST_FILES],
            test_timeout=execution.test_timeout,
            seconds_left=execution.seconds_to_stop,
            cover=[path for path in execution.cover if path.endswith(".py")],
        )
        settings = None if self._django else self._settings_for_pytest
        default = f'export {django.SETTINGS}="${{{django.SETTINGS}:-{settings}}}"\n' if settings else ""
        return default + (
            "miracle_python=$(command -v python || command -v python3 || echo python)\n"
            f'eval "$("$miracle_python" {quote(execution.scratch("miracle_imports.py"))})"\n'
        )

    def prepare_user_command(self, execution: Execution) -> str:
        return self.prepare(execution) + f'export PYTEST_ADDOPTS="$PYTEST_ADDOPTS {_KEEP_GOING}"\n'

    def execute(self, execution: Execution) -> Results:
        files = [self.local(file) for file in execution.selected_files() or ()]
        if self._django and (call := self._django.with_labels(files, self.project.read)):
            finished = execution.run_unrecorded(self.prepare(execution) + _django_script(execution, call))
            notes = dict(json.loads(execution.scratch_bytes("notes.json") or b"{}"))
            if any(map(notes.get, ("tests", "listed", "unfinished"))):
                execution.record_run(finished)
                return self._results(execution)
            execution.run_unrecorded(f"rm -f {quote(execution.scratch('notes.json'))}")  # It refused the labels.
        execution.run(self.prepare(execution) + self._script(execution))
        return self._results(execution)

    def _results(self, execution: Execution) -> Results:
        notes = dict(json.loads(execution.scratch_bytes("notes.json") or b"{}"))
        if notes.get("runner") == "unittest" and not self.user_command:
            execution.record_command("python -m unittest")
        if (report := execution.scratch_bytes("report.xml")) is None or not notes:
            return Results(self._without_django(execution) if self._django else self._without_report(execution))
        if notes.get("needs_pytest"):
            raise CannotStart(_NO_PYTEST)
        tests = merge_attempts(read_report(report), repeats_are_retries=True)
        cases = [each for test in tests for each in self._for_each_file(execution, _located(test, notes["tests"]))]
        if unfinished := notes["unfinished"]:
            raise NoEvidence(f"The run ended before {len(unfinished)} of its tests had run, such as {unfinished[0]}.")
        if execution.exit_code in (2, 3, 4) and notes["runner"] == "pytest":
            raise NoEvidence(f"pytest stopped early, with exit code {execution.exit_code}.")
        if self._django:  # A script may not pass on the runner's exit code.
            execution.record_failures(cases)
        measured = {path: frozenset(map(int, lines)) for path, lines in notes.get("uncovered", {}).items()}
        exit_code = 0 if execution.exit_code == NO_TESTS else None
        execution.record_pace(is_late=bool(notes["is_late"]), may_split=bool(notes["may_split"]))
        if notes["listed"]:
            cases = _with_listed(cases, notes)
        if notes["listed"] and (notes["interrupted_after"] or not notes["may_split"]):  # Stopping caused an error.
            exit_code = int(any(case.status is Status.FAILED for case in cases))
        return Results(cases, measured if "uncovered" in notes else None, exit_code)

    def _script(self, execution: Execution) -> str:
        if self._django:
            return _django_script(execution, self._django)
        report = quote(execution.scratch("report.xml"))
        flags = f"-p miracle_pytest --junitxml={report} --junit-prefix= -o junit_logging=no --color=no {_KEEP_GOING}"
        helper = quote(execution.scratch("miracle_unittest.py"))
        if not self.user_command:
            flags += f" -o {quote('python_files=' + ' '.join(self._patterns))}" if self._unittest_names else ""
            python = '"$miracle_python"'
            return f'if [ -n "$miracle_pytest" ]; then {python} -m pytest {flags}; else {python} {helper}; fi'
        if arguments := re.search(r"-m\s+unittest\b(.*)", self.user_command):
            return f"{self.user_command[: arguments.start()]} {helper} -- {arguments[1]}"
        return f"{self.user_command.replace('{report}', execution.scratch('report.xml'))} {flags}"

    def _without_report(self, execution: Execution) -> list[Case]:
        output = execution.output
        if re.search(r"No module named '?pytest'?$", output, re.MULTILINE):
            raise CannotStart(_NO_PYTEST)
        if "while loading conftest" in output and (files := execution.selected_files(self.collects)):
            return load_errors(files, output)
        if unknown := re.search(r"error: (unrecognized arguments: .*)", output):
            raise CannotStart(f"pytest cannot start: {unknown[1]}. Install the plugin that they need in `setup`.")
        raise execution.no_report()

    def _without_django(self, execution: Execution) -> list[Case]:
        """Django did not start. It loads the tests' own models first, and those may import what a patch adds."""
        output, files = execution.output, execution.selected_files(self.collects)
        missing = re.search(r"No module named '?(\w+)\S*", output)
        is_own = not missing or any(f"/{missing[1]}/__init__.py" in f"/{path}" for path in self.project.paths)
        if files and is_own and "Traceback (most recent call last)" in output:
            return load_errors(files, output)
        if missing:
            raise CannotStart(
                f"Django's tests cannot start: {missing[0]}. "
                "Install the project's dependencies before Miracle runs or in `setup`, or correct `test.command`."
            )
        raise execution.no_report()

    def _for_each_file(self, execution: Execution, case: Case) -> list[Case]:
        """pytest reports a folder whose conftest.py does not load as one error. Make it one for each test file."""
        if not (case.load_error and case.file) or execution.exists(case.file):
            return [case]
        prefix = "" if case.file == "." else f"{case.file}/"
        files = [file for file in execution.files if file.startswith(prefix) and self.collects(file)]
        return [replace(case, id=file, file=file) for file in files] or [case]

    def _selected_functions(self, execution: Execution) -> dict[str, list[str]]:
        """Return the functions to run, for each file of which only a part is selected."""
        files, cases = execution.selection.files, execution.selection.cases
        whole = {*files, *(case.file for case in cases if case.load_error or not case.selector)}
        tests: dict[str, list[str]] = {}
        for case in cases:
            if case.file and case.file not in whole:
                tests.setdefault(case.file, []).append(case.selector)
        return tests

    @cached_property
    def _django_configuration(self) -> frozenset[str]:
        return self._django.configuration(self.project) if self._django else frozenset()

    @cached_property
    def _settings_for_pytest(self) -> str | None:
        return django.settings_for_pytest(self.project.read)

    @cached_property
    def _options(self) -> dict[str, object]:
        return pytest_options(self.project.read)

    @cached_property
    def _patterns(self) -> tuple[str, ...]:
        chosen = self._options.get("python_files")
        names = chosen if isinstance(chosen, list) else str(chosen or "").split()
        usual = ("test_*.py", "*_test.py", *self._unittest_names)
        return (*map(str, names or usual), *(self._django.patterns if self._django else ()))

    @cached_property
    def _unittest_names(self) -> list[str]:
        """Patterns for unittest's files, such as tests.py, that pytest would not collect by itself."""
        if self._options:
            return []
        paths = sorted(path for path in self.project.local_paths if matches_ending(path, _UNITTEST_FILES))
        samples = {next(kind for kind in _UNITTEST_FILES if matches_ending(path, [kind])): path for path in paths}
        sources = {kind: self.project.read(path) for kind, path in samples.items()}
        return [kind for kind, source in sources.items() if _TEST_CLASS.search(source) and "    def test" in source]

    @cached_property
    def _tracked(self) -> str:
        """The project's own files. Any other file in an installed copy of the project was made by its build."""
        return "\n".join(self.project.paths.union(walk(self.project.workspace.checkout)))


def _django_script(execution: Execution, call: django.DjangoCall) -> str:
    execution.write_scratch("startup/sitecustomize.py", _STARTUP.read_bytes())
    hook = f'MIRACLE_DJANGO="$(pwd -P)" PYTHONPATH={quote(execution.scratch("startup"))}:"$PYTHONPATH"'
    return f"export {hook}\n" + call.command('"$miracle_python"')


def _located(case: Case, tests: dict[str, Any]) -> Case:
    """Add what the helpers know of this test, and JUnit leaves out."""
    file, selector, rerun = tests.get(case.id, (None, "", False))
    return replace(case, file=file and str(file), selector=str(selector), unsteady=bool(rerun))


def _with_listed(cases: list[Case], notes: dict[str, Any]) -> list[Case]:
    """Add the tests that the run stopped before. The first may have been interrupted, which reports as a failure."""
    first, *others = (
        Case(str(name), Status.LISTED, file=file and str(file), selector=str(selector))
        for name, file, selector in notes["listed"]
    )
    seconds = float(notes["interrupted_after"])
    return [
        *(case for case in cases if not (seconds and case.id == first.id)),
        replace(first, seconds=seconds),
        *others,
    ]
