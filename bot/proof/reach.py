"""Names the suites that were found and did not run, and tells whether the patch can reach them."""

import posixpath
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from bot.core.evidence import NotRun
from bot.languages import is_code
from bot.languages.discovery import test_files
from bot.languages.manifests import is_project_file
from bot.proof.evidence import ObservedRun
from bot.proof.split import Split, importers
from bot.proof.suite import Suite
from bot.suites import Status, SuiteRunner
from bot.workspace import Tree


@dataclass(frozen=True)
class SuiteOutcomes:
    ran: tuple[str, ...]  # Titles.
    unusable: Collection[str]  # The titles of those whose results must be left out.
    idle: Mapping[SuiteRunner, NotRun]  # Those with test files that no suite ran.
    untested: tuple[NotRun, ...]  # Of those, the ones that the patch can reach, and that no setting leaves out.


def suite_outcomes(suite: Suite, split: Split, base: ObservedRun, after: ObservedRun) -> SuiteOutcomes:
    runners, unusable = suite.executor.runner.suites, _unusable(base, after)
    reported = after.without_suites(unusable).files_with_tests
    reasons = {runner: unusable[runner.title] for runner in runners if runner.title in unusable}
    reasons |= dict.fromkeys(suite.left_out, "The settings name other suites.")
    working = [runner for runner in runners if runner.title not in unusable]

    def is_anothers(runner: SuiteRunner, path: str) -> bool:
        """An unknown runner only guesses at its files. And a file that was not asked for could not report."""
        is_unasked = after.files is not None and path not in after.files
        return (is_unasked or runner.name == "none") and any(
            each.collects(path) or each.configures(path) for each in working
        )

    tests = {
        runner: {path for path in set(test_files(runner)) - reported if not is_anothers(runner, path)}
        for runner in reasons
    }
    idle = {runner: NotRun(what=runner.title, why=why) for runner, why in reasons.items() if tests[runner]}
    untested = (
        idle[runner]
        for runner in runners
        if runner in idle and any(_reaches(path, runner, tests[runner], split.trees["after"]) for path in split.paths)
    )
    ran = (runner.title for runner in working)
    return SuiteOutcomes(tuple(ran), unusable, idle, tuple(untested))


def _unusable(base: ObservedRun, after: ObservedRun) -> dict[str, str]:
    """Why each suite of a group shows nothing, by its title."""
    tests = [*base.cases.values(), *after.cases.values()]
    working = {test.suite for test in tests if test.status is Status.PASSED}
    failing = {test.suite for test in base.cases.values() if test.status is Status.FAILED}
    reasons = dict.fromkeys(failing - working if working else (), "None of its tests passes here.")
    return {} if base.run.problem else reasons | dict(base.run.unusable)


def _reaches(path: str, suite: SuiteRunner, tests: set[str], tree: Tree) -> bool:
    """Whether a change to this file could alter the result of these tests of the suite."""
    project, workspace = suite.project, suite.project.workspace
    suffixes = (*suite.source_suffixes, *suite.module_suffixes, *(posixpath.splitext(test)[1] for test in tests))
    if path in tests or (project.local(path) and suite.configures(path)):
        return True
    if not (is_code(path) or path.endswith(suffixes)):  # Data, which the suite's code would have to name.
        users = (user for user, _, _ in workspace.search(tree, posixpath.basename(path), regex=False))
        return any(project.local(user) and user.endswith(suffixes) for user in users)
    if not path.endswith(suffixes):
        return False
    if project.local(path) or any(map(project.local, importers(workspace, tree, path))):
        return True
    # Another member of the workspace, which this one may depend on.
    manifests = [file for file in project.paths if is_project_file(file)]
    members = (posixpath.dirname(file) for file in manifests if path.startswith(posixpath.dirname(file) + "/"))
    own = "".join(project.read(local) for file in manifests if (local := project.local(file)))
    return any(posixpath.basename(member) in own for member in members)
