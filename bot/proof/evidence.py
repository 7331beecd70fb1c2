"""What the runs showed, in the form that the judge reads, and how one test is recognised in several runs."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from bot.core.evidence import Finding, NotRun, RunSummary, Share, State
from bot.suites import Case, Status, SuiteRun

RunName = Literal["base", "before", "after", "original"]
Files = frozenset[str] | None  # Test files. None is the whole suite.
# Why a test that fails before and passes after is no evidence. See `behaviour`.
Discount = Literal["spoiled", "stub", "trap"]
FAILING: tuple[State, ...] = ("failed", "cannot load")
_STATES: dict[Status, State] = {
    Status.PASSED: "passed",
    Status.FAILED: "failed",
    Status.SKIPPED: "skipped",
    Status.LISTED: "not run",
}
_PARAMETERS = re.compile(r"\[.*", re.DOTALL)
_NUMBERS = re.compile(r"[0-9a-f]*\d[0-9a-fx]*", re.IGNORECASE)


@dataclass(frozen=True)
class ObservedRun:
    """A run, and the files that it was asked to run."""

    run: SuiteRun
    files: Files = None
    is_cached: bool = False
    apart: frozenset[str] = frozenset()  # The failures that were not seen in the project's own order.

    @cached_property
    def cases(self) -> Mapping[str, Case]:
        return {} if self.run.problem else self.run.cases

    @cached_property
    def _load_errors(self) -> Mapping[str | None, list[Case]]:
        errors: dict[str | None, list[Case]] = {}
        for case in self.cases.values():
            if case.load_error and case.file:
                errors.setdefault(case.file, []).append(case)
        return errors

    def _load_error_of(self, test: Case) -> Case | None:
        return next((error for error in self._load_errors.get(test.file, ()) if error.stands_for(test)), None)

    @cached_property
    def files_with_tests(self) -> set[str]:
        return {case.file for case in self.cases.values() if case.file}

    @cached_property
    def failures(self) -> list[Case]:
        return [case for case in self.cases.values() if case.status is Status.FAILED]

    @cached_property
    def listed(self) -> list[Case]:
        """The tests that are there, and have no result."""
        return [case for case in self.cases.values() if case.status is Status.LISTED]

    @cached_property
    def unfinished_files(self) -> set[str]:
        return {case.file for case in self.listed if case.file}

    @property
    def is_whole(self) -> bool:
        """Whether each test that was asked for has a result."""
        return not (self.run.problem or self.listed)

    def covers(self, test: Case) -> bool:
        return self.files is None or test.file in self.files

    def state(self, test: Case) -> State:
        """This run's result for a test, which may be known only from another run."""
        if own := self.cases.get(test.id):
            return _STATES[own.status]
        if self.run.problem or test.suite in self.run.unusable:
            return "cannot load" if self.covers(test) and not self.run.stale else "absent"
        if error := self._load_error_of(test):
            return "cannot load" if error.status is Status.FAILED else "skipped"
        return "absent"

    def message(self, test: Case) -> str:
        case = self.cases.get(test.id) or self._load_error_of(test)
        return case.message if case else self.run.problem or ""

    @property
    def exit_is_unexplained(self) -> bool:
        return bool(self.unexplained_exits)

    @property
    def unexplained_exits(self) -> dict[str, int]:
        """The exit code of each suite that fails although none of its tests does."""
        failing = {case.suite for case in self.cases.values() if case.status is Status.FAILED}
        codes = self.run.exit_codes or {"": self.run.exit_code}
        return {suite: code for suite, code in codes.items() if code and suite not in failing}

    def without_suites(self, titles: Collection[str]) -> "ObservedRun":
        if not titles:
            return self
        cases = {key: test for key, test in self.run.cases.items() if test.suite not in titles}
        codes = {**self.run.exit_codes, **dict.fromkeys(titles, 0)}
        unusable = {title: why for title, why in self.run.unusable.items() if title not in titles}
        return replace(self, run=replace(self.run, cases=cases, exit_codes=codes, unusable=unusable))


NOT_RUN = ObservedRun(SuiteRun({}, 0, "", "", 0), frozenset())


@dataclass(frozen=True)
class TouchedFiles:
    """The paths on a patch's test side, by their role."""

    tests: frozenset[str] = frozenset()
    inline: frozenset[str] = frozenset()  # Source files with tests inside.
    support: frozenset[str] = frozenset()
    config: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Shortfall:
    """What the lack of time left undone."""

    share: Share
    needs_all: bool  # `test.scope` is `all`.
    gap: str = ""  # A step that no verdict can do without, as it follows "Time ran out before".
    needs_original: bool = False  # Tests that the test side could sway did not run. The project's CI cannot try that.


@dataclass(frozen=True)
class Evidence:
    """All that the judge knows. A test has one id throughout: moved tests and changing ids are matched already."""

    base: ObservedRun  # Without the patch.
    after: ObservedRun  # With the whole patch.
    before: ObservedRun = NOT_RUN  # The patch's tests, on the old source.
    original: ObservedRun = NOT_RUN  # The old tests, on the patched source.
    with_fixtures: ObservedRun = NOT_RUN  # `original` with the fixtures and data files that the patch only adds.
    stub: ObservedRun = NOT_RUN  # The fixed tests, on the old source with the patch's new names, which do nothing.
    discounted: Mapping[str, Discount] = field(default_factory=dict)  # By test id.
    untested: tuple[NotRun, ...] = ()  # The suites that the patch can reach, and that did not run.
    touched: TouchedFiles = field(default_factory=TouchedFiles)
    repeats: Mapping[tuple[RunName, str], tuple[State, ...]] = field(default_factory=dict)  # By tree and test id.
    findings: tuple[Finding, ...] = ()  # From the static checks and the canary.
    interface_changes: tuple[str, ...] = ()  # Such as "`add` is now called `plus`".
    is_first_code: bool = False  # The patch brings a program to an empty repository.
    shortfall: Shortfall | None = None

    def observed(self, name: RunName) -> ObservedRun:
        return {"base": self.base, "before": self.before, "after": self.after, "original": self.original}[name]


def summarise(name: str, run: SuiteRun, cached: bool = False, starts: int = 1) -> RunSummary:
    statuses = [case.status for case in run.cases.values()]
    return RunSummary(
        name=name,
        command=run.command,
        passed=statuses.count(Status.PASSED),
        failed=statuses.count(Status.FAILED),
        skipped=statuses.count(Status.SKIPPED),
        exit_code=run.exit_code,
        seconds=round(run.seconds, 2),
        cached=cached,
        listed=statuses.count(Status.LISTED),
        starts=starts,
        problem=run.problem,
    )


def lookalikes(run: ObservedRun, reference: ObservedRun) -> Iterator[tuple[Case, Case]]:
    """Pair each test that only `run` has with a row of the same function that only `reference` has."""
    ours = _by_family(test for test in run.cases.values() if test.id not in reference.cases)
    theirs = _by_family(test for test in reference.cases.values() if test.id not in run.cases)
    for key, tests in ours.items():
        yield from zip(tests, theirs.get(key, ()), strict=False)


def aligned(run: ObservedRun, reference: ObservedRun, keep: Collection[str] = ()) -> ObservedRun:
    """Replace ids that change with every run, such as timestamps, by the reference's. Ids in `keep` stay."""
    cases = {key: test for key, test in run.cases.items() if key not in keep or key in reference.cases}
    changing = ObservedRun(replace(run.run, cases=cases))
    return renamed(run, {ours.id: theirs for ours, theirs in lookalikes(changing, reference)})


def renamed(run: ObservedRun, names: Mapping[str, Case]) -> ObservedRun:
    """Give tests the id and file that `names` has for them. Selectors stay, since they belong to this run's tree."""
    if not names:
        return run
    tests = (
        replace(test, id=names[test.id].id, file=names[test.id].file) if test.id in names else test
        for test in run.cases.values()
        if test.id not in names or names[test.id].id not in run.cases
    )
    return replace(run, run=replace(run.run, cases={test.id: test for test in tests}))


def _by_family(tests: Iterable[Case]) -> dict[tuple[str | None, str], list[Case]]:
    """Group the rows of each test function. Sort them by status, since parallel runners report in any order."""
    families = defaultdict(list)
    for test in sorted(tests, key=lambda test: test.status):
        if not test.load_error:
            function, rows = _PARAMETERS.subn("[]", test.id)  # A row is told apart by parameters, or else by numbers.
            families[test.file, function if rows else _NUMBERS.sub("#", function)].append(test)
    return families
