"""Finds all of a project's test suites: one for each ecosystem, in each folder that holds a project."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from bot.config.settings import Settings
from bot.languages import LAYOUTS, has_test_name, layout_of
from bot.languages.detection import RUNNERS, detect_runner, marked_runners
from bot.sandbox.protocol import Sandbox
from bot.suites import SuiteRunner
from bot.suites.group import SuiteGroup
from bot.suites.project import Project
from bot.workspace import Tree, Workspace

# What lies in these folders is someone else's code, or a sample.
NOT_THE_PROJECT = re.compile(
    r"(^|/)(node_modules|vendor|third_party|_*fixtures?_*|test_?data|examples?|samples?|templates?|demos?|\.[^/]+)/|\{\{"
)
_INSIDE_TESTS = re.compile(r"(^|/)_*(tests?|spec)_*/")
_PROJECT_FILES = frozenset(name for runner in RUNNERS for name in runner.project_files) - {"conftest.py"}


def project_runner(workspace: Workspace, tree: Tree, settings: Settings, sandbox: Sandbox) -> SuiteRunner:
    """The runner for the suites that the settings name, or else for all that are found."""
    suites = [detect_runner(workspace, tree, each, sandbox) for each in settings.named_suites]
    project = Project(workspace, tree, settings.for_all_suites)
    return grouped(project, suites or find_suites(project, sandbox))


def grouped(project: Project, suites: Sequence[SuiteRunner]) -> SuiteRunner:
    return suites[0] if len(suites) == 1 else SuiteGroup(project, suites)


def find_suites(project: Project, sandbox: Sandbox) -> list[SuiteRunner]:
    """The main suite, and then each other one that has tests. `project` is the whole repository."""
    main = detect_runner(project.workspace, project.tree, project.settings, sandbox)
    suites = [main]
    for candidate in _candidates(project, sandbox):
        if _is_another_suite(candidate, suites):
            suites.append(candidate)
    others = suites[1:]
    own = test_files(main)
    if main.name == "none" and any(runner.delegates(project) for runner in RUNNERS):
        own = [path for path in own if path.endswith(main.source_suffixes)]
    has_own_tests = any(not any(suite.collects(path) for suite in others) for path in own)
    return others if others and not (has_own_tests or project.has(*main.project_files)) else suites


def test_files(suite: SuiteRunner) -> list[str]:
    """The files of the project itself in which this suite has tests."""
    project = suite.project
    files = set(filter(suite.collects, project.paths))
    for layout in (layout for layout in LAYOUTS if layout.inline_test_marker):
        if any(layout_of(suffix) is layout for suffix in suite.source_suffixes):
            hits = project.workspace.search(project.tree, layout.inline_test_marker, regex=False)
            files.update(path for path, _, _ in hits if layout_of(path) is layout and project.local(path))
    return sorted(path for path in files if not NOT_THE_PROJECT.search(suite.local(path)))


def _candidates(root: Project, sandbox: Sandbox) -> Iterator[SuiteRunner]:
    """A runner for each project file, outer folders first. Then those that need none."""
    markers = (path for path in root.paths if posixpath.basename(path) in _PROJECT_FILES)
    own = (path for path in markers if not (NOT_THE_PROJECT.search(path) or _INSIDE_TESTS.search(path)))
    for folder in sorted({posixpath.dirname(path) or "." for path in own}, key=lambda name: (len(name), name)):
        project = root.at(folder)
        yield from (runner(project, sandbox) for runner in marked_runners(project))
    for runner in RUNNERS:
        if not (runner.needs_project_file or root.has(*runner.project_files)) and runner.supports(root):
            yield runner(root, sandbox)


def _is_another_suite(candidate: SuiteRunner, suites: Sequence[SuiteRunner]) -> bool:
    folder = candidate.project.settings.directory
    known = [suite for suite in suites if suite.name != "none" or candidate.name == "none"]
    beside = [suite for suite in known if suite.project.settings.directory == folder]
    above = [suite for suite in known if suite not in beside and suite.project.local(f"{folder}/x")]
    if any(type(suite) is type(candidate) for suite in beside):
        return False
    if any(type(suite) is type(candidate) and suite.runs_nested(candidate.project) for suite in above):
        return False
    files = test_files(candidate)
    if not candidate.project.has(*candidate.project_files):  # With no project file, only a test's name is a sign.
        return any(has_test_name(path) and not any(suite.collects(path) for suite in known) for path in files)
    return any(not any(suite.collects(path) for suite in beside) for path in files)
