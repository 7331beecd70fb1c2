"""The results of a test run. All paths start at the repository's root, whatever `test.directory` is."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

MESSAGE_LIMIT = 4000
REPORT_LIMIT = 64 * 2**20

Uncovered = Mapping[str, frozenset[int]]  # For each file that was measured, its lines of code that did not run.


class Status(StrEnum):
    """From best to worst. An error counts as a failure, and an expected failure as a skip."""

    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "failed"
    LISTED = "listed"  # The runner found the test, and stopped before it had a result. No report has this.


@dataclass(frozen=True, slots=True)
class Case:
    """The result of one test."""

    id: str  # `classname::name`, or `name`. Different tests that share one get ` #2`, ` #3` in the order they ran.
    status: Status
    message: str = ""
    file: str | None = None
    load_error: bool = False  # Stands for a class, file or package that did not load, or was skipped whole.
    unsteady: bool = False  # It both failed and passed in this run, under a rerun plugin.
    selector: str = ""  # What its runner needs to run it again.
    suite: str = ""  # The title of its suite, if the project has several.
    seconds: float = field(default=0, compare=False)  # 0 if the runner does not say.

    def stands_for(self, test: "Case") -> bool:
        """Whether this load error covers a test of its file. With a selector, only that class did not load."""
        return not self.selector or test.selector.startswith(f"{self.selector}::")


@dataclass(frozen=True)
class SuiteRun:
    cases: Mapping[str, Case]
    exit_code: int  # 0 also if the tool's exit code only means that it found no tests.
    output: str
    command: str  # As shown to people, without temporary paths.
    seconds: float
    problem: str | None = None  # Why the run is no evidence. Any cases that it has are then only hints.
    timed_out: bool = False  # Unless it was killed, the tests that it did not finish are listed.
    cannot_start: bool = False  # The problem is a missing program or a wrong command, and names the remedy.
    stale: str | None = None  # Why the tests did not run the tree's code.
    uncovered: Uncovered | None = None
    # For a group, by each suite's title: the exit code of those that reported, and the problem of the others.
    exit_codes: Mapping[str, int] = field(default_factory=dict)
    unusable: Mapping[str, str] = field(default_factory=dict)
    was_killed: bool = False  # It timed out, and results were lost.
    hit_deadline: bool = False  # Its pace's deadline ended it, before its own time limit could show that it hangs.
    may_split: bool = False  # The runner uses one core, and nothing that it knows of needs the whole suite.
    memory: int = 0  # The most bytes that it was seen to use. 0 if the sandbox cannot tell.

    @property
    def start_seconds(self) -> float:
        """What it cost besides its tests, as far as the runner gives their times."""
        return self.seconds - sum(case.seconds for case in self.cases.values())


@dataclass(frozen=True)
class Selection:
    """The tests to run; empty means all. A runner may run more than is selected, and ignores missing files."""

    files: Sequence[str] = ()
    cases: Sequence[Case] = ()  # From an earlier run, of any tree.

    def __bool__(self) -> bool:
        return bool(self.files or self.cases)


EVERYTHING = Selection()


class NoEvidence(Exception):
    """The run shows nothing. The message is a sentence for the user."""


class CannotStart(NoEvidence):
    """The test command did not get as far as running tests, whatever the code is like."""


class ReportTooLarge(NoEvidence):
    def __init__(self) -> None:
        super().__init__(
            f"The test report is larger than the limit of {REPORT_LIMIT // 2**20} MB. Keep the tests' output out of it."
        )


def clip(text: str, limit: int = MESSAGE_LIMIT) -> str:
    """Shorten a long text by cutting out its middle."""
    text = text.strip()
    return text if len(text) <= limit else f"{text[: limit // 2]}\n[…]\n{text[-limit // 2 :]}"


def numbered(cases: Iterable[Case]) -> dict[str, Case]:
    """Give each test a unique id. A test that passed only on a rerun counts as failed."""
    listed = list(cases)
    taken = {case.id for case in listed}
    seen: Counter[str] = Counter()
    result = {}
    for case in listed:
        name = case.id
        seen[case.id] += 1
        if name in result:
            while (name := f"{case.id} #{seen[case.id]}") in taken:
                seen[case.id] += 1
        if name != case.id or case.unsteady:
            case = replace(case, id=name, status=Status.FAILED if case.unsteady else case.status)
        result[name] = case
    return result


def load_errors(files: Iterable[str], message: str) -> list[Case]:
    """Return one failed case for each file that did not load or compile."""
    message = clip(message)
    return [Case(file, Status.FAILED, message, file, load_error=True) for file in files]
