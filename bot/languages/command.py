"""A `test.command` of the user's own, which writes JUnit."""

import posixpath
import re
from collections.abc import Sequence
from functools import cached_property
from shlex import quote

from bot.core import shell
from bot.core.sandbox_dirs import SandboxDirs
from bot.languages.python.runner import KEEP_GOING, NO_TESTS, PythonRunner
from bot.sandbox.protocol import Sandbox
from bot.suites.call import Call
from bot.suites.canary import Seed
from bot.suites.cases import NoEvidence
from bot.suites.coverage import coverage_files, read_coverage
from bot.suites.project import Project
from bot.suites.protocol import Canary, Case
from bot.suites.reports import cases_from, fresh_reports, remove_reports
from bot.suites.runner import Runner

_INTERPRETER = re.compile(r"(ba|da|z)?sh|\.|source|python[\d.]*|node|tsx|ruby|perl|php|lua|Rscript|pwsh")
_TASK_FILES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile"),
    "tox": ("tox.ini", "tox.toml"),
    "nox": ("noxfile.py",),
}


class CommandRunner(Runner):
    """Runs the command whole. `known` is the runner behind it, as far as the command or the project shows."""

    name = "command"
    selects = False

    def __init__(self, project: Project, sandbox: Sandbox, given: str, known: Runner) -> None:
        super().__init__(project, sandbox, given)
        self.known = known

    @property
    def command(self) -> str:
        return self.given or ""

    def collects(self, path: str) -> bool:
        return self.known.collects(path)

    def configures(self, path: str) -> bool:
        return path in self._scripts or self.known.configures(path)

    def needs_setup(self, path: str) -> bool:
        return self.known.needs_setup(path)

    def write_canary(self, seed: Seed, dirs: SandboxDirs, sibling: str | None) -> Canary | None:
        return self.known.write_canary(seed, dirs, sibling)

    def execute(self, call: Call) -> list[Case]:
        pattern = self.project.settings.report
        patterns = [self.project.rooted(pattern), posixpath.normpath(pattern)] if pattern else []
        old_coverage = coverage_files(call)
        lines = remove_reports(call, patterns) + self.known.prepare(call)
        if isinstance(self.known, PythonRunner):
            lines += f'export PYTEST_ADDOPTS="$PYTEST_ADDOPTS {KEEP_GOING}"\n'
        call.shell(lines + _with_report(self.command, call.scratch("report.xml")))
        self.known.conclude(call)
        cases = cases_from(call, self._reports(call, patterns))
        if not cases and call.exit_code == NO_TESTS:
            call.exit_code = 0
        call.uncovered = read_coverage(call, old_coverage)
        return cases

    def _reports(self, call: Call, patterns: Sequence[str]) -> list[bytes]:
        if reports := call.get_all("report.xml") or fresh_reports(call, patterns):
            return reports
        problem = call.no_report()
        if type(problem) is NoEvidence and not patterns and "{report}" not in self.command:
            raise NoEvidence(f"{problem} Have it write JUnit XML to `{{report}}`, or name its files in `test.report`.")
        raise problem

    @cached_property
    def _scripts(self) -> frozenset[str]:
        """The files of the project that the command starts, which decide what it reports."""
        names: list[str] = []
        for step in shell.steps(self.command):
            words = [word for word in step if not shell.ASSIGNMENT.match(word)]
            names += [shell.unquoted(word) for word in words[:1]]
            for index, word in enumerate(words):
                names += _TASK_FILES.get(shell.program(word), ())
                if _INTERPRETER.fullmatch(shell.program(word)):
                    names += self._script_in(words[index + 1 :])
        paths = {self.project.rooted(name) for name in names if self.project.has(name)}
        return frozenset(path for path in paths if not self.known.collects(path))

    def _script_in(self, arguments: Sequence[str]) -> list[str]:
        """An interpreter's first argument that is a file, or with `-m` a module, of the project."""
        names = [shell.unquoted(word) for word in arguments]
        if "-m" in names[:-1]:
            module = names[names.index("-m") + 1].replace(".", "/")
            return [f"{module}.py", f"{module}/__main__.py"]
        return [name for name in names if self.project.has(name)][:1]


def _with_report(command: str, path: str) -> str:
    for quoted in ('"{report}"', "'{report}'", "{report}"):
        command = command.replace(quoted, quote(path))
    return command
