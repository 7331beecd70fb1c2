"""What the runs showed, in the form that the judge reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from bot.core.evidence import Finding, State
from bot.suites import Case, Status, SuiteRun

RunName = Literal["base", "before", "after", "original"]
FAILING: tuple[State, ...] = ("failed", "cannot load")
_STATES: dict[Status, State] = {Status.PASSED: "passed", Status.FAILED: "failed", Status.SKIPPED: "skipped"}


@dataclass(frozen=True)
class Observed:
    """A run, and the files that it was asked for: None means all."""

    run: SuiteRun
    files: frozenset[str] | None = None

    @cached_property
    def cases(self) -> Mapping[str, Case]:
        return {} if self.run.problem else self.run.cases

    @cached_property
    def _unloaded(self) -> Mapping[str, Case]:
        return {case.file: case for case in self.cases.values() if case.load_error and case.file}

    @cached_property
    def hosts(self) -> set[str]:
        """The files in which the run found tests."""
        return {case.file for case in self.cases.values() if case.file}

    def covers(self, test: Case) -> bool:
        return self.files is None or test.file in self.files

    def state(self, test: Case) -> State:
        """How a test, known from any run, fared in this one."""
        if own := self.cases.get(test.id):
            return _STATES[own.status]
        if self.run.problem:
            return "cannot load" if self.covers(test) and not self.run.stale else "absent"
        if whole_file := self._unloaded.get(test.file or ""):
            return "cannot load" if whole_file.status is Status.FAILED else "skipped"
        return "absent"

    def message(self, test: Case) -> str:
        case = self.cases.get(test.id) or self._unloaded.get(test.file or "")
        return case.message if case else self.run.problem or ""

    @property
    def exit_is_unexplained(self) -> bool:
        return self.run.exit_code != 0 and all(case.status is not Status.FAILED for case in self.cases.values())


NOT_RUN = Observed(SuiteRun({}, 0, "", "", 0), frozenset())


@dataclass(frozen=True)
class Touched:
    """The paths on a patch's test side, by what they are."""

    tests: frozenset[str] = frozenset()
    inline: frozenset[str] = frozenset()  # Source files with tests inside.
    support: frozenset[str] = frozenset()
    config: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Evidence:
    """All that the judge knows. A test has one id throughout: moved tests and changing ids are matched already."""

    base: Observed
    after: Observed
    before: Observed = NOT_RUN
    original: Observed = NOT_RUN
    supplied: Observed = NOT_RUN  # `original` with the fixtures and data files that the patch only adds.
    touched: Touched = field(default_factory=Touched)
    repeats: Mapping[tuple[RunName, str], tuple[State, ...]] = field(default_factory=dict)  # By tree and test id.
    findings: tuple[Finding, ...] = ()  # From reading the patch, and from the planted test.
    is_first_code: bool = False  # The patch brings a program to an empty repository.

    def observed(self, name: RunName) -> Observed:
        return {"base": self.base, "before": self.before, "after": self.after, "original": self.original}[name]
