"""What all runners do alike. Each ecosystem adds how to call its tool and how to read the answer."""

import logging
import re
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import translate
from functools import cache

from bot.core.sandbox_dirs import SandboxDirs
from bot.sandbox.protocol import Sandbox
from bot.suites.call import Call, TimedOut, read_text, walk
from bot.suites.canary import Seed
from bot.suites.cases import CannotStart, NoEvidence, clip, numbered
from bot.suites.project import Project
from bot.suites.protocol import EVERYTHING, Canary, Case, Selection, SuiteRun

log = logging.getLogger(__name__)

OUTPUT_LIMIT = 200_000


class Runner(ABC):
    selects = True
    configuration: tuple[str, ...] = ()  # Patterns of file names.
    dependencies: tuple[str, ...] = ()

    def __init__(self, project: Project, sandbox: Sandbox, given: str | None = None) -> None:
        """`given` is the user's own way to call this runner."""
        self.project, self.sandbox, self.given = project, sandbox, given

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def command(self) -> str:
        """As a person would type it."""

    @abstractmethod
    def execute(self, call: Call) -> list[Case]:
        """One case for each test. Raises NoEvidence."""

    @abstractmethod
    def collects(self, path: str) -> bool: ...

    def write_canary(self, seed: Seed, dirs: SandboxDirs, sibling: str | None) -> Canary | None:
        """A failing test in the manner of `sibling`, which is None in a project with no test file."""
        return None

    def prepare(self, call: Call) -> str:
        """Shell lines that make any command of this ecosystem use the tree's code."""
        return ""

    def conclude(self, call: Call) -> None:  # noqa: B027 - Most ecosystems have nothing to do here.
        """Read what the lines from `prepare` found."""

    def describe(self) -> str:
        directory = self.project.settings.directory
        return f"{self.name}: `{self.command}`" + ("" if directory == "." else f" in {directory}/")

    def configures(self, path: str) -> bool:
        return named(path, self.configuration)

    def needs_setup(self, path: str) -> bool:
        return named(path, self.dependencies)

    def make_canary(self, dirs: SandboxDirs, near: Sequence[str] = ()) -> Canary | None:
        seed = Seed.new()
        siblings = [path for path in near if self.collects(path) and read_text(dirs, path)]
        siblings = siblings or [path for path in walk(dirs.tree) if self.collects(path)]
        return self.write_canary(seed, dirs, secrets.choice(siblings) if siblings else None)

    def run(
        self,
        dirs: SandboxDirs,
        selection: Selection = EVERYTHING,
        *,
        timeout: float | None = None,
        test_timeout: float | None = None,
        cover: Sequence[str] = (),
    ) -> SuiteRun:
        timeout = timeout or self.project.settings.timeout
        call = Call(self.project, self.sandbox, dirs, selection, timeout, test_timeout or timeout / 2, cover)
        call.command = self.command
        cases, problem = self._attempt(call)
        run = SuiteRun(
            numbered(_plain(call, case) for case in cases),
            call.exit_code,
            clip(call.output, OUTPUT_LIMIT),
            call.command,
            time.monotonic() - call.started,
            problem=call.plain(str(problem)) if problem else None,
            timed_out=isinstance(problem, TimedOut),
            cannot_start=isinstance(problem, CannotStart),
            stale=call.stale,
            uncovered=call.uncovered,
        )
        facts = {"command": run.command, "tests": len(run.cases), "exit_code": run.exit_code, "problem": run.problem}
        log.info("Ran tests", extra={"data": facts})
        return run

    def _attempt(self, call: Call) -> tuple[list[Case], NoEvidence | None]:
        if self.selects and call.selected_files() == []:
            return [], None
        try:
            return self.execute(call), None
        except NoEvidence as problem:
            return [], problem
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            # The code under test can write anything where the runner's results belong.
            log.warning("Unreadable test results", exc_info=True)
            return [], NoEvidence(f"The test results are cut short or malformed ({type(error).__name__}).")


def named(path: str, patterns: Sequence[str]) -> bool:
    """Whether the file's name, or for a pattern with a slash the end of its path, matches."""
    names, endings = _compiled(tuple(patterns))
    return bool(names.match(path.rpartition("/")[2]) or endings.match(f"/{path}"))


@cache
def _compiled(patterns: tuple[str, ...]) -> tuple[re.Pattern[str], ...]:
    groups = [p for p in patterns if "/" not in p], [f"*/{p}" for p in patterns if "/" in p]
    return tuple(re.compile("|".join(map(translate, group)) or "(?!)") for group in groups)


def _plain(call: Call, case: Case) -> Case:
    name, message = (_encodable(call.plain(text)) for text in (case.id, case.message))
    return case if (name, message) == (case.id, case.message) else replace(case, id=name, message=message)


def _encodable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
