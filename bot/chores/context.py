"""What all chores of a maintenance run share: the code that they start from, its sandbox and its test results."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from posixpath import normpath

from bot.core.errors import SetupError
from bot.core.markdown import printable
from bot.core.sandbox_dirs import SandboxDirs
from bot.core.task import Revisions
from bot.proof import Prover
from bot.run.job import Job, Progress
from bot.run.own_files import own_files
from bot.sandbox import Finished, Sandbox, open_sandbox
from bot.suites import EVERYTHING, Selection, SuiteRun
from bot.suites.coverage import cobertura, lcov
from bot.workspace import PathError, Tree, Workspace, open_workspace, read_inside

COMMAND_SECONDS = 600
_COVERAGE_FILES = ("coverage.xml", "lcov.info", "coverage/lcov.info", "coverage/cobertura-coverage.xml")
_LARGEST_FILE = 50_000_000
# The last line of a coverage table, in its two common forms.
_COVERAGE_TOTAL = re.compile(r"(?mi)^TOTAL(?: +\d+)+ +(\d+(?:\.\d+)?)%|^\W*All files *\| *(\d+(?:\.\d+)?) *\|")


@dataclass(frozen=True)
class SuiteHealth:
    run: SuiteRun
    coverage: float | None  # In percent, if the project's own test command measures it.


class ChoreContext:
    """Each part is set up when a chore first needs it."""

    def __init__(self, job: Job, revisions: Revisions | None, workspace: Workspace, stack: ExitStack) -> None:
        self.job, self.revisions, self.workspace, self._stack = job, revisions, workspace, stack
        self.commit = revisions.base if revisions else workspace.head
        self.tree = (
            workspace.commit_tree(revisions.base, revisions.repository) if revisions else workspace.tracked_tree()
        )
        self.flaky: tuple[str, ...] | None = None  # The flaky tests, once a chore has looked for them.
        self._setup_error: SetupError | None = None  # Kept, so that a failed `setup` does not run for each chore.

    def record_flaky(self, tests: Iterable[str]) -> None:
        self.flaky = tuple(sorted(tests))

    @cached_property
    def sandbox(self) -> Sandbox:
        return self._stack.enter_context(open_sandbox(self.job.settings.sandbox, self.job.checkout))

    @cached_property
    def prover(self) -> Prover:
        if self._setup_error:
            raise self._setup_error
        try:
            prover = Prover(self.workspace, self.sandbox, self.job.settings, self.tree, self.job.cache, self.report)
        except SetupError as error:
            self._setup_error = error
            raise
        return self._stack.enter_context(closing(prover))

    @cached_property
    def health(self) -> SuiteHealth:
        self.report("Running the tests")
        with self.dirs(self.tree) as dirs:
            stale = _coverage_files(dirs, self.job.settings.test.directory)
            run = self.prover.executor.runner.run(dirs)
            written = _coverage_files(dirs, self.job.settings.test.directory).items() - stale.items()
        if run.cannot_start:
            raise SetupError(run.problem)
        return SuiteHealth(run, coverage_percent(run.output, dict(written)))

    def report(self, message: str) -> None:
        self.job.progress(Progress("chores", self.job.secrets.redact(message)))

    def test(self, tree: Tree, selection: Selection = EVERYTHING) -> SuiteRun:
        return self.prover.executor.run(tree, selection)

    def dirs(self, tree: Tree) -> AbstractContextManager[SandboxDirs]:
        """A fresh copy of the tree, after `setup` has run for it."""
        return self.workspace.fresh(tree, self.prover.environment_for(tree))

    def run(self, command: str, dirs: SandboxDirs, directory: str = ".", *, network: bool = False) -> Finished:
        return self.sandbox.run(command, dirs, timeout=COMMAND_SECONDS, directory=directory, network=network)


@contextmanager
def open_context(job: Job, revisions: Revisions | None = None) -> Iterator[ChoreContext]:
    with open_workspace(job.checkout, partial(own_files, job.out)) as workspace, ExitStack() as stack:
        try:
            yield ChoreContext(job, revisions, workspace, stack)
        finally:
            workspace.stop()


def _coverage_files(dirs: SandboxDirs, directory: str) -> dict[str, bytes]:
    found = {}
    for name in _COVERAGE_FILES:
        with suppress(PathError):
            if content := read_inside(dirs.tree, normpath(f"{directory}/{name}"), _LARGEST_FILE):
                found[name] = content
    return found


def coverage_percent(output: str, files: Mapping[str, bytes]) -> float | None:
    """The share of lines that the tests ran. The tool's own total is preferred, since the project knows that one."""
    if totals := _COVERAGE_TOTAL.findall(printable(output)):
        return float("".join(totals[-1]))
    for name, content in sorted(files.items()):
        hits = list((cobertura if name.endswith(".xml") else lcov)(content.decode(errors="replace")))
        if lines := {(file, line) for file, line, _ in hits}:
            return 100 * len({(file, line) for file, line, ran in hits if ran}) / len(lines)
    return None
