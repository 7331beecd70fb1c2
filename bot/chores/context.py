"""The version of the code that one round of chores starts from, set up once for all of them."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property

from bot.chores.coverage import coverage_percent, report_files
from bot.core.errors import SetupError
from bot.core.sandbox_dirs import SandboxDirs
from bot.core.task import Revisions
from bot.proof import Prover
from bot.run.job import Job, Progress
from bot.sandbox import Finished, Sandbox, open_sandbox
from bot.suites import EVERYTHING, Selection, SuiteRun
from bot.workspace import Tree, Workspace, open_workspace

COMMAND_SECONDS = 600


@dataclass(frozen=True)
class Health:
    run: SuiteRun
    coverage: float | None  # In percent, if the project's own test command measures it.


class ChoreContext:
    """Nothing is copied, started or run before a chore needs it."""

    def __init__(self, job: Job, revisions: Revisions | None, workspace: Workspace, stack: ExitStack) -> None:
        self.job, self.revisions, self.workspace, self._stack = job, revisions, workspace, stack
        self.commit = revisions.base if revisions else workspace.head
        self.tree = (
            workspace.commit_tree(revisions.base, revisions.repository) if revisions else workspace.tracked_tree()
        )
        self.flaky: tuple[str, ...] | None = None  # Until a chore has looked for them.

    @cached_property
    def sandbox(self) -> Sandbox:
        return self._stack.enter_context(open_sandbox(self.job.settings.sandbox, self.job.checkout))

    @property
    def prover(self) -> Prover:
        if isinstance(self._prover, SetupError):
            raise self._prover
        return self._prover

    @cached_property
    def health(self) -> Health:
        self.report("Running the tests")
        with self.dirs(self.tree) as dirs:
            stale = report_files(dirs, self.job.settings.test.directory)
            run = self.prover.bench.runner.run(dirs)
            written = report_files(dirs, self.job.settings.test.directory).items() - stale.items()
        if run.cannot_start:
            raise SetupError(run.problem)
        return Health(run, coverage_percent(run.output, dict(written)))

    def report(self, message: str) -> None:
        self.job.progress(Progress("chores", self.job.secrets.redact(message)))

    def read(self, path: str) -> bytes | None:
        return self.workspace.read(self.tree, path)

    def test(self, tree: Tree, selection: Selection = EVERYTHING) -> SuiteRun:
        return self.prover.bench.run(tree, selection)

    @contextmanager
    def dirs(self, tree: Tree) -> Iterator[SandboxDirs]:
        """A fresh copy, as `setup` leaves it for this tree."""
        bench = self.prover.bench
        with self.workspace.fresh(tree, bench.builds.environment(tree, bench.runner)) as dirs:
            yield dirs

    def run(self, command: str, dirs: SandboxDirs, directory: str = ".", *, network: bool = False) -> Finished:
        return self.sandbox.run(command, dirs, timeout=COMMAND_SECONDS, directory=directory, network=network)

    @cached_property
    def _prover(self) -> Prover | SetupError:
        """A `setup` that fails is not run again for each chore."""
        job = self.job
        try:
            prover = Prover(self.workspace, self.sandbox, job.settings, self.tree, job.cache, self.report)
        except SetupError as error:
            return error
        return self._stack.enter_context(closing(prover))


@contextmanager
def open_context(job: Job, revisions: Revisions | None = None) -> Iterator[ChoreContext]:
    with open_workspace(job.checkout) as workspace, ExitStack() as stack:
        try:
            yield ChoreContext(job, revisions, workspace, stack)
        finally:
            workspace.stop()
