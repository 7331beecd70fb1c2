"""Finds the JUnit files or the TAP that a command wrote, and the source file of each test in them."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from shlex import quote

from bot.core import globs
from bot.suites.cases import REPORT_LIMIT, Case, NoEvidence, ReportTooLarge
from bot.suites.execution import Execution, read_report_file, walk
from bot.suites.junit import merge_attempts, read_report
from bot.suites.runner import SuiteRunner
from bot.suites.tap import is_tap, read_tap

_MOST_PARTS = 20  # Of a class's or a test's name, which the code under test can make as long as it likes.


def remove_reports(execution: Execution, patterns: Sequence[str]) -> str:
    """Return shell lines that delete old reports. They run in the sandbox, where a link cannot lead outside."""
    old = [f"{execution.inside.tree}/{file}\0" for pattern in patterns for file in _matching(execution, [pattern])]
    return f"xargs -0 rm -f < {quote(execution.write_scratch('old-reports', ''.join(old)))} || exit\n" if old else ""


def tree_reports(execution: Execution, patterns: Sequence[str]) -> list[bytes]:
    """Read the reports that the command left in the tree."""
    reports: list[bytes] = []
    size = 0
    for file in _matching(execution, patterns):
        if (content := read_report_file(execution.dirs.tree, file)) is not None:
            reports.append(content)
            if (size := size + len(content)) > REPORT_LIMIT:
                raise ReportTooLarge
    return reports


def scratch_reports(execution: Execution, name: str) -> list[bytes]:
    """Read a report in the scratch folder, or the XML files in it if the command made it a folder."""
    names = [f"{name}/{path}" for path in walk(execution.scratch_on_host / name) if path.endswith(".xml")] or [name]
    return [content for name in names if (content := execution.scratch_bytes(name)) is not None]


def cases_from(execution: Execution, reports: Sequence[bytes], runners: Sequence[type[SuiteRunner]]) -> list[Case]:
    """Return the tests in these reports, each with its file. `runners` are those that may have written them."""
    finder = _FileFinder(execution, runners)
    cases = (case for report in reports for case in merge_attempts(read_report(report)))
    return [replace(case, file=finder.file_of(case)) for case in cases]


def tap_cases(execution: Execution, name: str, runners: Sequence[type[SuiteRunner]]) -> list[Case]:
    """Return the tests in the output that `tap.capturing` kept in the scratch folder, each with its file."""
    text = execution.cleaned(execution.scratch_text(name))
    if not is_tap(text):
        problem = execution.no_report()
        remedy = "Have it print TAP or write JUnit XML to `{report}`, or name its files in `test.report`."
        raise NoEvidence(f"{problem} {remedy}") if type(problem) is NoEvidence else problem
    finder = _FileFinder(execution, runners)
    cases = [test.case(finder.file_of_titles(test.titles)) for test in read_tap(text)]
    execution.record_failures(cases)
    return cases


def _matching(execution: Execution, patterns: Sequence[str]) -> list[str]:
    """Return the files of the first pattern that matches any."""
    files = walk(execution.dirs.tree) if patterns else []
    for choices in map(globs.report_patterns, patterns):
        if found := [file for file in files if globs.matches(file, choices)]:
            return found
    return []


class _FileFinder:
    """Finds a test's file. Reports name it by path, by module or by class, if at all."""

    def __init__(self, execution: Execution, runners: Sequence[type[SuiteRunner]]) -> None:
        self._execution, self._runners = execution, runners
        self._files = frozenset(execution.files)
        self._find = cache(self._search)

    def file_of(self, case: Case) -> str | None:
        classname, _, name = case.id.partition("::")
        hints = filter(None, (classname, case.file, name if case.load_error else None))
        return next(filter(None, map(self._find, hints)), None) or self._declaring(classname, name)

    def file_of_titles(self, titles: Sequence[str]) -> str | None:
        """In TAP, the outermost test may be a file. Otherwise a title must be declared in only one."""
        if (path := self._execution.tree_path(titles[0])) in self._files:
            return path
        declaring = (set(self._declared.get(title.rpartition(" \u203a ")[2], ())) for title in titles)
        return next((files.pop() for files in declaring if len(files) == 1), None)

    def _search(self, hint: str) -> str | None:
        for path in (self._execution.tree_path(hint), posixpath.normpath(hint)):
            if path in self._files:
                return path
        parts = re.split(r"[.\\]", hint.partition("$")[0])
        modules = ("/".join(parts[:length]) for length in range(min(len(parts), _MOST_PARTS), 0, -1))
        return next(filter(None, map(self._module, modules)), None)

    def _module(self, name: str) -> str | None:
        files = self._modules.get(name, [])
        exact = [file for file in files if file.rpartition(".")[0] in (name, self._execution.project.rooted(name))]
        return files[0] if len(files) == 1 else exact[0] if len(exact) == 1 else None

    def _declaring(self, package: str, name: str) -> str | None:
        """Return the file that declares this test. A report may put a suite's name before it, or a subtest's after."""
        endings = (name.split(" ", cut)[-1] for cut in range(min(name.count(" "), _MOST_PARTS) + 1))
        files = next(filter(None, map(self._declared.get, [*endings, name.partition("/")[0]])), [])
        fitting = [file for file in files if package.endswith(posixpath.dirname(file))]
        return max(fitting or files, key=lambda file: file.count("/"), default=None)

    @cached_property
    def _modules(self) -> dict[str, list[str]]:
        """Source files by every ending of their path, without the suffix."""
        suffixes = tuple(suffix for runner in self._runners for suffix in runner.module_suffixes)
        modules: dict[str, list[str]] = {}
        for file in self._execution.files:
            parts = file.rpartition(".")[0].split("/") if file.endswith(suffixes) else []
            for start in range(len(parts)):
                modules.setdefault("/".join(parts[start:]), []).append(file)
        return modules

    @cached_property
    def _declared(self) -> dict[str, list[str]]:
        """Test files by the names of the tests in them."""
        tests: dict[str, list[str]] = {}
        for file in self._execution.files:
            for runner in self._runners:
                for name in runner.declared_tests(file, self._execution.dirs):
                    tests.setdefault(name, []).append(file)
        return tests
