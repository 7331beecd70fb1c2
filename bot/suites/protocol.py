"""What every test runner offers. All paths are relative to the repository's root, whatever `test.directory` is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

from bot.core.sandbox_dirs import SandboxDirs


class Status(StrEnum):
    """Best first. An error is a failure, and an expected failure is a skip."""

    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Case:
    id: str  # `classname::name`, or `name`. Different tests that share one get ` #2`, ` #3` in the order they ran.
    status: Status
    message: str = ""
    file: str | None = None
    load_error: bool = False  # Stands for a file or package that did not load or compile, or was skipped whole.
    unsteady: bool = False  # It both failed and passed in this run, under a rerun plugin.
    selector: str = ""  # How its runner names it. Means nothing to anyone else.


@dataclass(frozen=True)
class SuiteRun:
    cases: Mapping[str, Case]
    exit_code: int  # 0 also where the runner's own code only says that it found no tests.
    output: str
    command: str  # For people: without temporary paths.
    seconds: float
    problem: str | None = None  # Why the run is no evidence. Any cases that it has are then only hints.
    timed_out: bool = False
    cannot_start: bool = False  # The problem is a missing program or a wrong command, and names the remedy.
    stale: str | None = None  # Why the tests did not run the tree's code.
    uncovered: Mapping[str, frozenset[int]] | None = None  # Lines of code that did not run, in the files measured.


@dataclass(frozen=True)
class Selection:
    """Empty means every test. A runner may run more than is selected, and passes over files that do not exist."""

    files: Sequence[str] = ()
    cases: Sequence[Case] = ()  # From an earlier run, of any tree.

    def __bool__(self) -> bool:
        return bool(self.files or self.cases)


EVERYTHING = Selection()


@dataclass(frozen=True)
class Canary:
    """A test that must fail. Add its files to a tree, and select them or run everything."""

    name: str
    files: Mapping[str, bytes] = field(default_factory=dict)

    def owns(self, case: Case) -> bool:
        return self.name in case.id or case.file in self.files


class SuiteRunner(Protocol):
    """Keeps no state between runs, so several threads may use it at once, each on a site of its own."""

    @property
    def name(self) -> str:
        """`pytest`, `jest`, `vitest`, `mocha`, `node`, `go`, `cargo`, `maven`, `gradle`, `command` or `none`."""

    @property
    def selects(self) -> bool:
        """False if every run is a whole run."""

    def describe(self) -> str:
        """One line: the runner and how it is called."""

    def run(
        self,
        dirs: SandboxDirs,
        selection: Selection = EVERYTHING,
        *,
        timeout: float | None = None,
        test_timeout: float | None = None,
        cover: Sequence[str] = (),
    ) -> SuiteRun:
        """Run the tests against the site's own code.

        `timeout` is `test.timeout` unless given. Where the runner can stop one test and go on, a test fails after
        `patience` seconds (by default half the timeout, or less). `cover` names files to measure, which is slower.
        """

    def collects(self, path: str) -> bool:
        """Whether the runner would look for tests in this file, and it is no source file too."""

    def configures(self, path: str) -> bool:
        """Whether the whole file is the runner's configuration, or a script that the test command names."""

    def needs_setup(self, path: str) -> bool:
        """Whether a change to this file may take effect only through `setup`: dependencies and compiled code."""

    def make_canary(self, dirs: SandboxDirs, near: Sequence[str] = ()) -> Canary | None:
        """A new test, beside one of the test files `near` if any fits. Writes nothing. None if there is no way."""
