"""A quick run of some tests for the model: which tests it names, and how they compare with the base."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from bot.proof.evidence import FAILING, ObservedRun, aligned
from bot.proof.roles import FileRoles, Role
from bot.suites import Status


@dataclass(frozen=True)
class Trial:
    """The result of a quick run of some tests, for the model. It proves nothing."""

    passed: int = 0
    skipped: int = 0
    not_run: int = 0  # For lack of time, or since a test had failed.
    new_failures: Mapping[str, str] = field(default_factory=dict)  # From a test's id to its failure message.
    old_failures: Mapping[str, str] = field(default_factory=dict)  # These fail on the base too.
    fixed: tuple[str, ...] = ()
    problem: str | None = None
    output: str = ""


def files_called(name: str, paths: Collection[str], roles: FileRoles) -> list[str]:
    """The file that a name points to, or the test files in that folder."""
    given = name.partition("::")[0].removeprefix("./").rstrip("/")
    places = (given, f"{roles.directory}/{given}")
    folders = ("",) if given == "." else tuple(f"{place}/" for place in places)
    found = [place for place in places if place in paths]
    return found or [path for path in paths if path.startswith(folders) and roles.role(path) is Role.TEST]


def compare_with_base(observed: ObservedRun, base: ObservedRun) -> Trial:
    base = aligned(base, observed)
    tests = observed.run.cases.values()
    old = {test.id for test in tests if not base.run.problem and base.state(test) in FAILING}
    failures = {test.id: test.message for test in tests if test.status is Status.FAILED}
    passed = [test.id for test in tests if test.status is Status.PASSED]
    silenced = (f"{suite}: {why}" for suite, why in observed.run.unusable.items() if suite not in base.run.unusable)
    return Trial(
        passed=len(passed),
        skipped=len(tests) - len(passed) - len(failures) - len(observed.listed),
        not_run=len(observed.listed),
        new_failures={test: message for test, message in failures.items() if test not in old},
        old_failures={test: message for test, message in failures.items() if test in old},
        fixed=tuple(test for test in passed if test in old),
        problem=observed.run.problem or observed.run.stale or next(silenced, None),
        output=observed.run.output,
    )
