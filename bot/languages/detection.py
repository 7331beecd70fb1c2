"""Chooses the test runner, from `test.command` or from the files of the base tree.

A command that no runner can take over goes to `CommandRunner`, which runs it as it is.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from shlex import quote

from bot.config.settings import SuiteSettings
from bot.core import shell
from bot.core.sandbox_dirs import SandboxDirs
from bot.core.scripts import remembering_failure
from bot.languages import LANGUAGES
from bot.languages.bats import BatsRunner
from bot.languages.generic import UnknownRunner
from bot.languages.python.runner import NO_TESTS
from bot.sandbox.protocol import Sandbox
from bot.suites.coverage import coverage_files, read_coverage
from bot.suites.execution import Execution
from bot.suites.project import Project, Reader
from bot.suites.reports import cases_from, remove_reports, scratch_reports, tap_cases, tree_reports
from bot.suites.runner import Canary, CanaryValues, Results, SuiteRunner
from bot.suites.tap import capturing
from bot.workspace import Tree, Workspace

# In a tie, the first wins.
RUNNERS: tuple[type[SuiteRunner], ...] = (
    *(runner for language in LANGUAGES for runner in language.runners),
    BatsRunner,
)
_PLACEHOLDER = re.compile(r"""(["']?)\{report\}\1""")
_INTERPRETER = re.compile(r"(ba|da|z)?sh|\.|source|python[\d.]*|node|tsx|ruby|perl|php|lua|Rscript|pwsh")
_TASK_FILES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile"),
    "tox": ("tox.ini", "tox.toml"),
    "nox": ("noxfile.py",),
}


def detect_runner(workspace: Workspace, tree: Tree, settings: SuiteSettings, sandbox: Sandbox) -> SuiteRunner:
    project = Project(workspace, tree, settings)
    command = (settings.command or "").strip()
    if not command:
        return _from_files(project, sandbox)
    if not settings.report and (runner := plain_call(project.read, command)):
        return runner(project, sandbox, command)
    return CommandRunner(project, sandbox, command, _behind(project, sandbox, command))


def plain_call(read: Reader, command: str) -> type[SuiteRunner] | None:
    """Return the runner that can run this command in the user's place, if there is one."""
    if not shell.is_simple(command):
        return None
    text = " ".join(shell.tokens(command))
    return next((runner for runner in RUNNERS if runner.can_run(text, read)), None)


def _behind(project: Project, sandbox: Sandbox, command: str) -> SuiteRunner:
    """Return the runner whose program the command names, or else the project's."""
    programs = {shell.program(word) for step in shell.steps(command) for word in step} - {""}
    # Runners of loose scripts come first: in `cargo build && npm test`, the compiler only prepares their tests.
    for runner in sorted(RUNNERS, key=lambda runner: runner.needs_project_file):
        if any(re.fullmatch(runner.programs, program) for program in programs):
            return runner.behind_command(project, sandbox, command)
    return _from_files(project, sandbox)


def _from_files(project: Project, sandbox: Sandbox) -> SuiteRunner:
    """Of the runners that may fit, return the one with the most test files, then with the most source files."""
    marked = marked_runners(project)
    # A few helper scripts do not outweigh a project file, unless that file says little.
    is_open = all(runner.project_file_is_weak for runner in marked)
    loose = [each for each in RUNNERS if is_open and not (each.needs_project_file or project.has(*each.project_files))]
    runners = [runner(project, sandbox) for runner in (*marked, *loose)]
    if len(runners) == 1 and marked:
        return runners[0]

    def weight(runner: SuiteRunner) -> tuple[int, bool, int]:
        sources = [project.rooted(path) for path in project.local_paths if path.endswith(runner.source_suffixes)]
        return sum(map(runner.collects, sources)), type(runner) in marked, len(sources)

    best = max(runners, key=weight)
    if marked:
        return best
    others = [suffix for runner in RUNNERS if runner not in loose for suffix in runner.source_suffixes]
    is_other_language = any(path.endswith((*others, *UnknownRunner.source_suffixes)) for path in project.local_paths)
    has_tests, _, _ = weight(best)
    return best if best.supports(project) and (has_tests or not is_other_language) else UnknownRunner(project, sandbox)


def marked_runners(project: Project) -> list[type[SuiteRunner]]:
    """Return the runners whose project file is there. `UnknownRunner` stands for a language in which none fits."""
    marked: list[type[SuiteRunner]] = []
    for language in LANGUAGES:
        if found := [
            each for each in language.runners if project.has(*each.project_files) and not each.delegates(project)
        ]:
            marked += [runner for runner in found if runner.supports(project)] or [UnknownRunner]
    return marked


class CommandRunner(SuiteRunner):
    """Runs the command as it is. `known` is the runner behind it, as far as the command or the project shows."""

    name = "command"
    selects = False
    start_error = "|".join(runner.start_error for runner in RUNNERS if runner.start_error)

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
        script = remembering_failure(self.command)
        if patterns or "{report}" in self.command:
            execution.run(lines + _PLACEHOLDER.sub(lambda _: quote(execution.scratch("report.xml")), script))
            cases = cases_from(execution, self._reports(execution, patterns), [*RUNNERS, UnknownRunner])
        else:
            execution.run(lines + capturing(script, execution.scratch("report.tap")))
            cases = tap_cases(execution, "report.tap", RUNNERS)
        found_no_tests = not cases and execution.exit_code == NO_TESTS  # Any script may pass on pytest's exit code.
        return Results(cases, read_coverage(execution, old_coverage), exit_code=0 if found_no_tests else None)

    def _reports(self, execution: Execution, patterns: Sequence[str]) -> list[bytes]:
        if reports := scratch_reports(execution, "report.xml") or tree_reports(execution, patterns):
            return reports
        raise execution.no_report()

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
