"""A quick look at some tests, for the model. It proves nothing."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from bot.proof.ids import aligned
from bot.proof.observed import FAILING, Observed
from bot.proof.sides import Role, Sides
from bot.suites import Status


@dataclass(frozen=True)
class Trial:
    passed: int
    skipped: int
    new_failures: Mapping[str, str]  # From a test's id to its failure.
    old_failures: Mapping[str, str]  # These fail on the base too.
    fixed: tuple[str, ...]
    problem: str | None
    output: str


def files_called(name: str, paths: Collection[str], sides: Sides) -> list[str]:
    """The file that a name points to, or the test files in that folder."""
    given = name.partition("::")[0].removeprefix("./").rstrip("/")
    places = (given, f"{sides.directory}/{given}")
    folders = ("",) if given == "." else tuple(f"{place}/" for place in places)
    found = [place for place in places if place in paths]
    return found or [path for path in paths if path.startswith(folders) and sides.role(path) is Role.TEST]


def unloadable(files: Iterable[str]) -> Trial:
    """The tests of a program that does not exist yet, where the runner cannot even list them."""
    return Trial(0, 0, dict.fromkeys(sorted(files), "It cannot be loaded without the program."), {}, (), None, "")


def compare_with_base(observed: Observed, base: Observed) -> Trial:
    base = aligned(base, observed)
    tests = observed.run.cases.values()
    old = {test.id for test in tests if not base.run.problem and base.state(test) in FAILING}
    failures = {test.id: test.message for test in tests if test.status is Status.FAILED}
    passed = [test.id for test in tests if test.status is Status.PASSED]
    return Trial(
        passed=len(passed),
        skipped=len(tests) - len(passed) - len(failures),
        new_failures={test: message for test, message in failures.items() if test not in old},
        old_failures={test: message for test, message in failures.items() if test in old},
        fixed=tuple(test for test in passed if test in old),
        problem=observed.run.problem or observed.run.stale,
        output=observed.run.output,
    )
