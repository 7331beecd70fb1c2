"""Chooses the test runner, from `test.command` or from the files of the base tree. The registry lists the runners."""

import re

from bot.config.settings import SuiteSettings
from bot.core import shell
from bot.languages import LANGUAGES
from bot.languages.command import CommandRunner
from bot.languages.generic import UnknownRunner
from bot.sandbox.protocol import Sandbox
from bot.suites import SuiteRunner
from bot.suites.project import Project, Reader
from bot.workspace import Tree, Workspace

RUNNERS = tuple(runner for language in LANGUAGES for runner in language.runners)  # In a tie, the first wins.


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
    marked = _marked_runners(project)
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


def _marked_runners(project: Project) -> list[type[SuiteRunner]]:
    """Return the runners whose project file is there. `UnknownRunner` stands for a language in which none fits."""
    marked: list[type[SuiteRunner]] = []
    for language in LANGUAGES:
        if found := [runner for runner in language.runners if project.has(*runner.project_files)]:
            marked += [runner for runner in found if runner.supports(project)] or [UnknownRunner]
    return marked
