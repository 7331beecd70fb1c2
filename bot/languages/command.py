"""Runs any `test.command` that writes JUnit."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from shlex import quote

from bot.core import shell
from bot.core.sandbox_dirs import SandboxDirs
from bot.languages import ALL
from bot.languages.python.runner import NO_TESTS
from bot.sandbox.protocol import Sandbox
from bot.suites.cases import NoEvidence
from bot.suites.coverage import coverage_files, read_coverage
from bot.suites.execution import Execution
from bot.suites.project import Project
from bot.suites.reports import cases_from, remove_reports, scratch_reports, tree_reports
from bot.suites.runner import Canary, CanaryValues, Results, SuiteRunner

_RUNNERS = [runner for language in ALL for runner in language.runners]
_PLACEHOLDER = re.compile(r"""(["']?)\{report\}\1""")
_INTERPRETER = re.compile(r"(ba|da|z)?sh|\.|source|python[\d.]*|node|tsx|ruby|perl|php|lua|Rscript|pwsh")
_TASK_FILES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile"),
    "tox": ("tox.ini", "tox.toml"),
    "nox": ("noxfile.py",),
}


class CommandRunner(SuiteRunner):
    """Runs the command as it is. `known` is the runner behind it, as far as the command or the project shows."""

    name = "command"
    selects = False
    start_error = "|".join(runner.start_error for runner in _RUNNERS if runner.start_error)

    def __init__(self, project: Project, sandbox: Sandbox, user_command: str, known: SuiteRunner) -> None:
        super().__init__(project, sandbox, user_command)
        self.known = known

    def collects(self, path: str) -> bool:
        return self.known.collects(path)

    def configures(self, path: str) -> bool:
        return path in self._scripts or self.known.configures(path)

    def needs_setup(self, path: str) -> bool:
        return self.known.needs_setup(path)

    def write_canary(self, values: CanaryValues, dirs: SandboxDirs, sibling: str | None) -> Canary | None:
        return self.known.write_canary(values, dirs, sibling)

    def execute(self, execution: Execution) -> Results:
        pattern = self.project.settings.report
        patterns = [self.project.rooted(pattern), posixpath.normpath(pattern)] if pattern else []
        old_coverage = coverage_files(execution)
        lines = remove_reports(execution, patterns) + self.known.prepare_user_command(execution)
        execution.run(lines + _PLACEHOLDER.sub(lambda _: quote(execution.scratch("report.xml")), self.command))
        cases = cases_from(execution, self._reports(execution, patterns), _RUNNERS)
        found_no_tests = not cases and execution.exit_code == NO_TESTS  # Any script may pass on pytest's exit code.
        return Results(cases, read_coverage(execution, old_coverage), exit_code=0 if found_no_tests else None)

    def _reports(self, execution: Execution, patterns: Sequence[str]) -> list[bytes]:
        if reports := scratch_reports(execution, "report.xml") or tree_reports(execution, patterns):
            return reports
        problem = execution.no_report()
        if type(problem) is NoEvidence and not patterns and "{report}" not in self.command:
            raise NoEvidence(f"{problem} Have it write JUnit XML to `{{report}}`, or name its files in `test.report`.")
        raise problem

    @cached_property
    def _scripts(self) -> frozenset[str]:
        """The files of the project that the command starts, which decide what it reports."""
        paths = {
            self.project.rooted(path)
            for folder, words in _steps_with_folders(self.command)
            for path in self._started_by(words, folder)
            if self.project.has(path)
        }
        return frozenset(path for path in paths if not self.known.collects(path))

    def _started_by(self, words: Sequence[str], folder: str) -> list[str]:
        """Return the paths at which the scripts that one step starts may be."""
        names = list(words[:1])
        for index, word in enumerate(words):
            program, arguments = posixpath.basename(word), words[index + 1 :]
            names += _TASK_FILES.get(program, ())
            if not _INTERPRETER.fullmatch(program):
                continue
            if "-m" in arguments[:-1]:
                module = arguments[arguments.index("-m") + 1].replace(".", "/")
                names += [f"{module}.py", f"{module}/__main__.py"]
            else:
                names += [name for name in arguments if self.project.has(posixpath.join(folder, name))][:1]
        return [posixpath.join(folder, name) for name in names]


def _steps_with_folders(command: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each step's words, once for every folder in which it may run.

    A `cd` may have ended with its subshell, or may depend on a variable, so no earlier folder is ruled out.
    """
    folders = ["."]
    for step in shell.steps(command):
        words = [shell.unquoted(word) for word in step if not shell.ASSIGNMENT.match(word)]
        if words[:1] == ["cd"]:
            folders += [words[-1], posixpath.join(folders[-1], words[-1])]
        yield from ((folder, words) for folder in folders)
