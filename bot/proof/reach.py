"""Names the suites that were found and did not run, and tells whether the patch can reach them."""

import posixpath

from bot.languages import is_code
from bot.languages.discovery import test_files
from bot.languages.manifests import is_project_file
from bot.proof.evidence import ObservedRun
from bot.proof.split import importers
from bot.suites import Status, SuiteRunner
from bot.workspace import Tree


def unusable_suites(base: ObservedRun, after: ObservedRun) -> dict[str, str]:
    """Why each suite of a group shows nothing, by its title."""
    tests = [*base.cases.values(), *after.cases.values()]
    working = {test.suite for test in tests if test.status is Status.PASSED}
    failing = {test.suite for test in base.cases.values() if test.status is Status.FAILED}
    dead = failing - working if working else ()
    reasons = dict.fromkeys(dead, "None of its tests passes here, with or without the patch.")
    return {} if base.run.problem else reasons | dict(base.run.unusable)


def tests_not_run(suite: SuiteRunner, after: ObservedRun) -> set[str]:
    """The suite's test files that no other suite reported on either."""
    return set(test_files(suite)) - after.files_with_tests


def reaches(path: str, suite: SuiteRunner, tests: set[str], tree: Tree) -> bool:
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
