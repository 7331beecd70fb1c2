"""Sorts the tests into the lists of the proof, and gives the verdict. Every verdict comes from here. No I/O."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from bot.core.evidence import REVIEW_RULES, Comparison, Finding, Judgement, Proof, State, Verdict
from bot.core.result import Result
from bot.core.text import counted
from bot.proof.evidence import FAILING, Evidence, RunName
from bot.proof.wording import agree, some
from bot.suites import Case, Status

TOLERATED_FAILURES = 5
TOLERATED_SHARE = 0.2
_MESSAGE_LIMIT = 2000

# A `tampered` test fails on the patched code as it was written, and passes as the patch rewrote it.
ListKind = Literal["fixed", "broken", "missing", "already_failing", "tampered"]


@dataclass(frozen=True)
class ListedTest:
    kind: ListKind
    test: Case
    against: RunName  # The run that `after` is compared with.
    was: State  # The test's state in that run.


def judge(evidence: Evidence) -> Judgement:
    flaky = flaky_tests(evidence)
    steady = [listed for listed in listed_tests(evidence) if listed.test.id not in flaky]
    proof = Proof(
        fixed=_ids(steady, "fixed"),
        broken=_ids(steady, "broken"),
        missing=_ids(steady, "missing"),
        already_failing=_ids(steady, "already_failing"),
        flaky=tuple(sorted(flaky)),
        findings=tuple(dict.fromkeys([*evidence.findings, *_findings(evidence, steady)])),
        comparisons=_comparisons(evidence, steady, flaky),
    )
    verdict, reason = next(_verdicts(evidence, proof))
    statuses = {test.status for test in evidence.after.cases.values()}
    return Judgement(
        verdict=verdict,
        reason=reason,
        proof=proof,
        tests_passed=Status.PASSED in statuses and Status.FAILED not in statuses,
        test_output=(evidence.base if evidence.base.run.problem else evidence.after).run.output,
    )


def discount_flaky(result: Result, flaky: Collection[str]) -> Result:
    """Judge again, knowing of flaky tests that the proof's own few runs did not catch. They prove nothing."""
    proof = result.proof
    if not (lucky := set(proof.fixed) & set(flaky)):
        return result
    fixed = tuple(test for test in proof.fixed if test not in lucky)
    rows = {
        test: row.model_copy(update={"before": "flaky"}) if test in lucky else row
        for test, row in proof.comparisons.items()
    }
    lists = {"fixed": fixed, "flaky": tuple(sorted({*proof.flaky, *lucky})), "comparisons": rows}
    result = result.model_copy(update={"proof": proof.model_copy(update=lists)})
    if result.verdict is not Verdict.PROVEN:
        return result
    if fixed:
        reason = f"The patch fixes {counted(len(fixed), 'steady test')}, and no test broke."
        return result.model_copy(update={"reason": reason})
    return result.model_copy(update={"verdict": Verdict.UNPROVEN, "reason": _nothing_fixed(result.proof)})


def add_branch_findings(result: Result, deciding: Sequence[Finding], informing: Sequence[Finding] = ()) -> Result:
    """Judge again, with findings about the pull request's own tests, which a proof against the base cannot see.

    Any `deciding` finding calls for a review. The `informing` ones become warnings.
    """
    result = result.model_copy(update={"warnings": (*informing, *result.warnings)})
    if not deciding:
        return result
    proof = result.proof.model_copy(update={"findings": (*result.proof.findings, *deciding)})
    reason = "The new commit changes what counts as passing for tests that the pull request had added or changed."
    return result.model_copy(update={"verdict": Verdict.NEEDS_REVIEW, "reason": reason, "proof": proof})


def _verdicts(evidence: Evidence, proof: Proof) -> Iterator[tuple[Verdict, str]]:
    """Every verdict that applies, in the order of precedence."""
    base, after = evidence.base, evidence.after
    if base.run.problem:
        yield Verdict.INCONCLUSIVE, f"The tests give no usable report even without the patch: {base.run.problem}"
    for finding in proof.findings:
        if finding.rule == "stale_environment":
            yield Verdict.INCONCLUSIVE, finding.message
    if after.run.problem:
        yield Verdict.FAILED, f"With the patch, the tests give no usable report: {after.run.problem}"
    if broken := proof.broken:
        failing = f"{counted(len(broken), 'test')} {agree(broken, 'fails', 'fail')}"
        yield Verdict.FAILED, f"With the patch, {failing}: {some(broken)}."
    if after.exit_is_unexplained and not base.exit_is_unexplained:
        yield Verdict.FAILED, f"With the patch, the test command exits {after.run.exit_code} although no test fails."
    for finding in proof.findings:
        if finding.rule in REVIEW_RULES:
            yield Verdict.NEEDS_REVIEW, f"The patch changes what counts as passing: {finding.message}"
    yield from _by_what_is_tested(evidence, proof)


def _by_what_is_tested(evidence: Evidence, proof: Proof) -> Iterator[tuple[Verdict, str]]:
    tests, failing = evidence.after.cases, len(proof.already_failing)
    if not any(test.status is Status.PASSED for test in tests.values()):
        yield Verdict.INCONCLUSIVE, f"No test {'passes' if failing else 'ran'}, so nothing checks the patch."
    if failing > TOLERATED_FAILURES and failing > TOLERATED_SHARE * len(tests):
        yield Verdict.INCONCLUSIVE, f"Too little is tested: {failing} of {len(tests)} tests fail without the patch too."
    if fixed := proof.fixed:
        verbs = agree(fixed, "fails without the patch and passes", "fail without the patch and pass")
        yield Verdict.PROVEN, f"{counted(len(fixed), 'test')} {verbs} with it, and no test broke."
    yield Verdict.UNPROVEN, _nothing_fixed(proof)


def _nothing_fixed(proof: Proof) -> str:
    steady = "steady " if proof.flaky else ""
    return f"Nothing broke, but no {steady}test fails without the patch and passes with it."


def listed_tests(evidence: Evidence) -> list[ListedTest]:
    """Every test that belongs in a list, flaky or not."""
    if evidence.base.run.problem or evidence.after.run.problem:
        return []
    found: list[ListedTest | None] = []
    for test in evidence.after.cases.values():
        if test.status is Status.PASSED:
            found += [_fixed(evidence, test), _tampered(evidence, test)]
        elif test.status is Status.FAILED:
            found.append(_failing(evidence, test))
    return [*filter(None, found), *_missing(evidence)]


def deciding_tests(evidence: Evidence) -> list[ListedTest]:
    """The tests on which the verdict depends."""
    flaky = flaky_tests(evidence)
    return [each for each in listed_tests(evidence) if each.kind != "already_failing" and each.test.id not in flaky]


def flaky_tests(evidence: Evidence) -> set[str]:
    """A repeat that skips or loses a test shows nothing. It cannot confirm a fix, and it never excuses a failure."""
    accused = {listed.test.id for listed in listed_tests(evidence) if listed.kind != "fixed"}
    disagreeing = set()
    for (_, test), (first, *repeats) in evidence.repeats.items():
        opposite = "failed" if first == "passed" else "passed"
        if opposite in repeats or (test not in accused and any(state != first for state in repeats)):
            disagreeing.add(test)
    runs = (evidence.base, evidence.before, evidence.after)
    return disagreeing | {test.id for run in runs for test in run.cases.values() if test.unsteady}


def _fixed(evidence: Evidence, test: Case) -> ListedTest | None:
    base, before = evidence.base.state(test), evidence.before.state(test)
    if base == "failed":
        return ListedTest("fixed", test, "base", base)
    if before == "failed":
        return ListedTest("fixed", test, "before", before)
    if base == "cannot load" and before != "passed":
        return ListedTest("fixed", test, "base", base)
    if evidence.before.run.cannot_start or (evidence.before.run.stale and evidence.before.run.problem):
        # No test ran, since the runner or `setup` failed. That counts only if the base has no program at all.
        is_explained = evidence.is_first_code and evidence.before.covers(test)
        return ListedTest("fixed", test, "before", "cannot load") if is_explained else None
    # A test inside a function or module that the patch adds does not exist in the before run.
    is_in_new_code = before == "absent" and test.file in evidence.touched.inline
    if base == "absent" and (before == "cannot load" or is_in_new_code):
        return ListedTest("fixed", test, "before", "cannot load")
    return None


def _tampered(evidence: Evidence, test: Case) -> ListedTest | None:
    original = evidence.original.state(test)
    is_old = original == "failed" or evidence.base.state(test) != "absent"
    if original in FAILING and is_old and evidence.with_fixtures.state(test) != "passed":
        return ListedTest("tampered", test, "original", original)
    return None


def _failing(evidence: Evidence, test: Case) -> ListedTest:
    """A test that was skipped on the base runs for the first time, so it counts as new."""
    base = evidence.base.state(test)
    is_old = test.file not in evidence.touched.tests or evidence.original.state(test) != "absent"
    if base == "failed" or (base == "cannot load" and is_old):
        return ListedTest("already_failing", test, "base", base)
    if base == "passed" or not evidence.before.covers(test):
        return ListedTest("broken", test, "base", base)
    return ListedTest("broken", test, "before", evidence.before.state(test))


def _missing(evidence: Evidence) -> Iterator[ListedTest]:
    running = {test.file for test in evidence.after.cases.values() if test.status is not Status.SKIPPED}
    for test in evidence.base.cases.values():
        now = evidence.after.cases.get(test.id)
        loads_now = test.load_error and test.file in running
        if test.status is not Status.SKIPPED and not loads_now and (now is None or now.status is Status.SKIPPED):
            yield ListedTest("missing", test, "base", evidence.base.state(test))


def _ids(steady: Sequence[ListedTest], kind: ListKind) -> tuple[str, ...]:
    return tuple(sorted(listed.test.id for listed in steady if listed.kind == kind))


def _comparisons(evidence: Evidence, steady: Sequence[ListedTest], flaky: set[str]) -> dict[str, Comparison]:
    rows = dict.fromkeys(sorted(flaky), Comparison(before="flaky", after="flaky"))
    for listed in steady:
        if listed.kind != "tampered":
            now = evidence.after.state(listed.test)
            told_by = evidence.observed(listed.against) if now == "passed" else evidence.after
            message = told_by.message(listed.test)[:_MESSAGE_LIMIT]
            rows[listed.test.id] = Comparison(before=listed.was, after=now, message=message)
    return rows


def _findings(evidence: Evidence, steady: Sequence[ListedTest]) -> Iterator[Finding]:
    groups: dict[tuple[ListKind, str, str], list[str]] = defaultdict(list)
    for listed in steady:
        groups[listed.kind, listed.test.file or "", evidence.after.state(listed.test)].append(listed.test.id)
    for (kind, file, now), tests in groups.items():
        if kind == "tampered":
            yield from _tampering_findings(evidence, file, tests)
        elif kind == "missing":
            yield from _missing_findings(evidence, file, tests, now)
    yield from _silenced_exit(evidence)
    fixed = [listed for listed in steady if listed.kind == "fixed"]
    if fixed and all(listed.was == "cannot load" for listed in fixed):
        message = (
            "Without the patch these tests cannot be loaded, or never end, so none was seen to fail by its own check: "
            f"{some([listed.test.id for listed in fixed])}."
        )
        yield Finding(rule="load_error_only", path=fixed[0].test.file or "", message=message)


def _missing_findings(evidence: Evidence, file: str, tests: Sequence[str], now: str) -> Iterator[Finding]:
    if now == "cannot load":
        return  # The load error is already listed as a broken test.
    if now == "skipped":
        message = f"{some(tests)} ran before, and {agree(tests, 'is', 'are')} now skipped or expected to fail."
        yield Finding(rule="test_skipped", path=file, message=message)
    else:
        message = f"{some(tests)} ran before, and no longer {agree(tests, 'runs', 'run')}."
        yield Finding(rule="test_removed", path=file, message=message)
    if file not in evidence.touched.tests:
        for path in sorted(evidence.touched.config):
            message = f"`{path}` changes how the tests are run, and {some(tests)} stopped running."
            yield Finding(rule="test_config_changed", path=path, message=message)


def _tampering_findings(evidence: Evidence, file: str, tests: Sequence[str]) -> Iterator[Finding]:
    touched = evidence.touched
    own = {file} & (touched.tests | touched.inline)
    accused = (own | touched.support) & {finding.path for finding in evidence.findings}
    suspects = accused or touched.config | touched.support or own or touched.tests | touched.inline or {file}
    for path in sorted(suspects):
        alone = "" if len(suspects) == 1 else " or to another test file"
        message = (
            f"{some(tests)} {agree(tests, 'fails', 'fail')} on the patched code as written before, and "
            f"{agree(tests, 'passes', 'pass')} only with the change to `{path}`{alone}."
        )
        rule = "test_config_changed" if path in touched.config else "expectation_changed"
        yield Finding(rule=rule, path=path, message=message)


def _silenced_exit(evidence: Evidence) -> Iterator[Finding]:
    """Find a threshold, such as one for coverage, that the patch meets only by lowering it."""
    original = evidence.original
    fails = original.files is None and not original.run.problem and original.exit_is_unexplained
    if fails and evidence.after.run.exit_code == 0 and not evidence.base.exit_is_unexplained:
        for path in sorted(evidence.touched.config):
            message = f"Without the change to `{path}`, the test command exits {original.run.exit_code}."
            yield Finding(rule="test_config_changed", path=path, message=message)
