"""`SuiteRunner`, the base class of every test runner, and the canary: a test that must fail."""

import logging
import random
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Self

from bot.core.globs import matches_ending
from bot.core.sandbox_dirs import SandboxDirs
from bot.sandbox.protocol import Sandbox
from bot.suites.cases import EVERYTHING, CannotStart, Case, NoEvidence, Selection, SuiteRun, Uncovered, clip, numbered
from bot.suites.execution import Execution, read_text, walk
from bot.suites.pace import Pace
from bot.suites.project import Project, Reader

log = logging.getLogger(__name__)

OUTPUT_LIMIT = 200_000
GRACE_SECONDS = 5

_VERBS = "keeps handles accepts reads merges counts orders trims joins splits copies finds builds parses maps limits"
_KINDS = "empty nested large short mixed plain sorted unique partial default leading trailing repeated single odd wide"
_THINGS = "values items ranges names keys lines fields entries options tokens paths records groups rows labels parts"


@dataclass(frozen=True)
class Canary:
    """A test that must fail. Add its files to a tree, and select them or run everything."""

    name: str
    files: Mapping[str, bytes] = field(default_factory=dict)

    def owns(self, case: Case) -> bool:
        return self.name in case.id or case.file in self.files


@dataclass(frozen=True)
class CanaryValues:
    """A canary's name and numbers. They are random, so that code that forges results cannot recognise the test."""

    words: tuple[str, ...]
    left: int
    right: int
    wrong: int  # Not the sum of the two.

    @classmethod
    def new(cls) -> Self:
        chance = random.SystemRandom()
        words = tuple(chance.choice(words.split()) for words in (_VERBS, _KINDS, _KINDS, _THINGS))
        left, right = chance.randint(1, 99), chance.randint(1, 99)
        return cls(words, left, right, left + right + chance.randint(1, 9))

    @property
    def snake(self) -> str:
        return "_".join(self.words)

    @property
    def camel(self) -> str:
        return "".join(word.title() for word in self.words)

    def paths_beside(self, sibling: str) -> list[str]:
        """Return paths for the canary's file, the most usual first. The later ones keep the sibling's whole name."""
        path = PurePosixPath(sibling)
        stem, dot, ending = path.name.partition(".")
        stems = [f"{stem}_{self.snake}", f"{self.snake}_{stem}"]
        if stem.startswith("test_"):
            stems.insert(0, f"test_{self.snake}")
        elif stem.endswith("_test"):
            stems.insert(0, f"{self.snake}_test")
        elif "." in ending:
            stems.insert(0, self.snake)
        return [str(path.with_name(f"{stem}{dot}{ending}")) for stem in stems]


@dataclass(frozen=True)
class Results:
    """What a runner read from its tool."""

    cases: Sequence[Case] = ()
    uncovered: Uncovered | None = None
    exit_code: int | None = None  # Given only if it must replace the exit code that the execution recorded.


class SuiteRunner(ABC):
    """Runs a project's tests with one tool. To add a runner, subclass this and list it in its language's `runners`.

    Several threads may use a runner at once, each with its own `SandboxDirs`.
    Paths start at the repository's root, whatever `test.directory` is.
    """

    # How a project that uses it is recognised.
    project_files: tuple[str, ...] = ()  # One of these files in the test directory marks such a project.
    needs_project_file = True  # False if it can also run loose source files.
    project_file_is_weak = False  # True if projects in other languages often have the file too, for their tools.
    source_suffixes: tuple[str, ...] = ()

    # How a `test.command` that uses it is recognised. Both are regexes.
    programs = ""  # Matches the name of a program that shows that this runner is behind a command.
    plain_command = ""  # Matches a whole command that `execute` can run with options added. Variables may precede it.

    # Its files. The patterns are for `globs.matches_ending`.
    config_files: tuple[str, ...] = ()
    setup_files: tuple[str, ...] = ()  # Changes to these take effect only when `setup` runs.
    module_suffixes: tuple[str, ...] = ()  # A `classname` in a JUnit report may name a file with such a suffix.

    default_command = ""  # As a person would type it.
    start_error = ""  # A regex for a last line of output that means that the tool is not installed.
    selects = True  # False if every run is a whole run.
    isolates_files = False  # True if each test file has a process, or modules, of its own.
    lists = False  # True if it follows a `Pace`: it can stop short, and then names the tests that it left out.

    def __init__(self, project: Project, sandbox: Sandbox, user_command: str | None = None) -> None:
        """`user_command` is the `test.command`, if `can_run` accepts it."""
        self.project, self.sandbox, self.user_command = project, sandbox, user_command

    @classmethod
    def supports(cls, project: Project) -> bool:
        """Return False for a project that looks like this runner's, but that it cannot run."""
        return True

    @classmethod
    def delegates(cls, project: Project) -> bool:
        """Whether this project only has its members run their tests. Those are then found as suites of their own."""
        return False

    @classmethod
    def can_run(cls, command: str, read: Reader) -> bool:
        """Whether it can run this simple command in the user's place, and so select tests and write its own report.

        A command with `{report}` runs as it is, so that the ids in the user's own report are kept.
        """
        is_plain = cls.plain_command and re.fullmatch(rf"(?:\w+=\S* )*(?:{cls.plain_command})", command)
        return bool(is_plain) and "{report}" not in command

    @classmethod
    def behind_command(cls, project: Project, sandbox: Sandbox, command: str) -> Self:
        """Make the runner that answers questions about files, for a command that must run as it is."""
        return cls(project, sandbox)

    @classmethod
    def declared_tests(cls, path: str, dirs: SandboxDirs) -> Iterable[str]:
        """Return the names of the tests in a file. Needed only if the tool's JUnit reports name no file or module."""
        return ()

    @property
    @abstractmethod
    def name(self) -> str:
        """The tool's name, as `result.json` shows it."""

    @property
    def command(self) -> str:
        return self.user_command or self.default_command

    @property
    def suites(self) -> "Sequence[SuiteRunner]":
        return (self,)

    @property
    def title(self) -> str:
        """Names the suite for a reader."""
        directory = self.project.settings.directory
        return (f"`{self.command}`" if self.command else "the tests") + (
            "" if directory == "." else f" in `{directory}/`"
        )

    def runs_nested(self, nested: Project) -> bool:
        """Whether a project of the same kind in a subfolder is a part of this suite, and needs no run of its own."""
        return False

    def local(self, path: str) -> str:
        """The path as seen from the suite's folder, if it lies there."""
        return self.project.local(path) or path

    @abstractmethod
    def collects(self, path: str) -> bool:
        """Whether the tool would look for tests in this file, and it is not a source file too."""

    @abstractmethod
    def execute(self, execution: Execution) -> Results:
        """Run the selected tests, and return one case for each. Raises `NoEvidence`."""

    def write_canary(self, values: CanaryValues, dirs: SandboxDirs, sibling: str | None) -> Canary | None:
        """Return a failing test in the style of `sibling`, which is None in a project with no test file."""
        return None

    def prepare(self, execution: Execution) -> str:
        """Return the shell lines that make the tool use the tree's code."""
        return ""

    def prepare_user_command(self, execution: Execution) -> str:
        """Return the shell lines that precede a `test.command` that must run as it is."""
        return self.prepare(execution)

    def describe(self) -> str:
        """Say in one line which runner this is and how it is called."""
        directory = self.project.settings.directory
        return f"{self.name}: `{self.command}`" + ("" if directory == "." else f" in {directory}/")

    def configures(self, path: str) -> bool:
        """Whether the whole file is the runner's configuration, or a script that the test command starts."""
        return matches_ending(path, self.config_files)

    def needs_setup(self, path: str) -> bool:
        """Whether a change to this file may take effect only through `setup`: dependencies and compiled code."""
        return matches_ending(path, self.setup_files)

    def make_canary(self, dirs: SandboxDirs, near: Sequence[str] = ()) -> Canary | None:
        """Return a canary, beside one of the test files `near` if any fits. Writes nothing. None if there is no way."""
        siblings = [path for path in near if self.collects(path) and read_text(dirs.tree, path)]
        siblings = siblings or [path for path in walk(dirs.tree) if self.collects(path)]
        return self.write_canary(CanaryValues.new(), dirs, secrets.choice(siblings) if siblings else None)

    def run(
        self,
        dirs: SandboxDirs,
        selection: Selection = EVERYTHING,
        *,
        timeout: float | None = None,
        test_timeout: float | None = None,
        cover: Sequence[str] = (),
        pace: Pace | None = None,
    ) -> SuiteRun:
        """Run the tests against the code in `dirs`.

        `timeout` defaults to `test.timeout`. Where the tool can stop one test and go on, a test fails after
        `test_timeout` seconds (by default half the timeout, or less). `cover` names files to measure, which is slower.
        Without a `pace`, a run that does not finish is no evidence.
        """
        timeout = timeout or self.project.settings.timeout
        test_timeout = test_timeout or timeout / 2
        limits, grace = (
            (timeout, test_timeout),
            min(GRACE_SECONDS, timeout) if pace and pace.keeps_part and self.lists else 0,
        )
        execution = Execution(
            self.project, self.sandbox, dirs, selection, cover, *limits, self.command, self.start_error, pace, grace
        )
        results, problem = self._try_to_execute(execution)
        run = SuiteRun(
            numbered(_cleaned(execution, case) for case in results.cases),
            execution.exit_code if results.exit_code is None else results.exit_code,
            clip(execution.output, OUTPUT_LIMIT),
            execution.command,
            execution.seconds,
            problem=execution.cleaned(str(problem)) if problem else None,
            timed_out=execution.timed_out,
            cannot_start=isinstance(problem, CannotStart),
            stale=execution.stale,
            uncovered=results.uncovered,
            was_killed=execution.timed_out and bool(problem),
            hit_deadline=execution.timed_out and execution.has_earlier_deadline,
            may_split=execution.may_split,
            memory=execution.memory,
        )
        facts = {"command": run.command, "tests": len(run.cases), "exit_code": run.exit_code, "problem": run.problem}
        log.info("Ran tests", extra={"data": facts})
        return run

    def _try_to_execute(self, execution: Execution) -> tuple[Results, NoEvidence | None]:
        if self.selects and execution.selected_files() == []:
            return Results(), None
        try:
            return self.execute(execution), None
        except NoEvidence as problem:
            return Results(), problem
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            # The code under test can write anything where the tool's results belong.
            log.warning("Unreadable test results", exc_info=True)
            return Results(), NoEvidence(f"The test results are cut short or malformed ({type(error).__name__}).")


def _cleaned(execution: Execution, case: Case) -> Case:
    texts = map(execution.cleaned, (case.id, case.message))
    name, message = (text.encode(errors="backslashreplace").decode() for text in texts)  # JSON may hold surrogates.
    return case if (name, message) == (case.id, case.message) else replace(case, id=name, message=message)
