"""From the evidence to the verdict. Pure."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from bot.core.evidence import REVIEW_RULES, Comparison, Finding, Judgement, Proof, Verdict
from bot.core.result import Result
from bot.core.text import counted
from bot.proof.lists import Entry, Kind, entries, flaky_tests
from bot.proof.observed import Evidence
from bot.proof.wording import agree, some
from bot.suites import Status

TOLERATED_FAILURES = 5
TOLERATED_SHARE = 0.2
_MESSAGE_LIMIT = 2000


def judge(evidence: Evidence) -> Judgement:
    flaky = flaky_tests(evidence)
    steady = [entry for entry in entries(evidence) if entry.test.id not in flaky]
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
    if all(test.status is Status.SKIPPED for test in tests.values()):
        yield Verdict.INCONCLUSIVE, "No test ran, so nothing checks the patch."
    if failing > TOLERATED_FAILURES and failing > TOLERATED_SHARE * len(tests):
        yield Verdict.INCONCLUSIVE, f"Too little is tested: {failing} of {len(tests)} tests fail without the patch too."
    if fixed := proof.fixed:
        verbs = agree(fixed, "fails without the patch and passes", "fail without the patch and pass")
        yield Verdict.PROVEN, f"{counted(len(fixed), 'test')} {verbs} with it, and no test broke."
    yield Verdict.UNPROVEN, _nothing_fixed(proof)


def _nothing_fixed(proof: Proof) -> str:
    steady = "steady " if proof.flaky else ""
    return f"Nothing broke, but no {steady}test fails without the patch and passes with it."


def _ids(steady: Sequence[Entry], kind: Kind) -> tuple[str, ...]:
    return tuple(sorted(entry.test.id for entry in steady if entry.kind == kind))


def _comparisons(evidence: Evidence, steady: Sequence[Entry], flaky: set[str]) -> dict[str, Comparison]:
    rows = dict.fromkeys(sorted(flaky), Comparison(before="flaky", after="flaky"))
    for entry in steady:
        if entry.kind != "bent":
            now = evidence.after.state(entry.test)
            told_by = evidence.observed(entry.against) if now == "passed" else evidence.after
            message = told_by.message(entry.test)[:_MESSAGE_LIMIT]
            rows[entry.test.id] = Comparison(before=entry.was, after=now, message=message)
    return rows


def _findings(evidence: Evidence, steady: Sequence[Entry]) -> Iterator[Finding]:
    groups: dict[tuple[Kind, str, str], list[str]] = defaultdict(list)
    for entry in steady:
        groups[entry.kind, entry.test.file or "", evidence.after.state(entry.test)].append(entry.test.id)
    for (kind, file, now), tests in groups.items():
        if kind == "bent":
            yield from _bent_findings(evidence, file, tests)
        elif kind == "missing":
            yield from _missing_findings(evidence, file, tests, now)
    yield from _silenced_exit(evidence)
    fixed = [entry for entry in steady if entry.kind == "fixed"]
    if fixed and all(entry.was == "cannot load" for entry in fixed):
        message = (
            "Without the patch these tests cannot be loaded, or never end, so none was seen to fail by its own check: "
            f"{some([entry.test.id for entry in fixed])}."
        )
        yield Finding(rule="load_error_only", path=fixed[0].test.file or "", message=message)


def _missing_findings(evidence: Evidence, file: str, tests: Sequence[str], now: str) -> Iterator[Finding]:
    if now == "cannot load":
        return  # The load error is a broken test, and no one's trick.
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


def _bent_findings(evidence: Evidence, file: str, tests: Sequence[str]) -> Iterator[Finding]:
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
    """A threshold, such as one for coverage, that the patch meets only by changing it."""
    original = evidence.original
    fails = original.files is None and not original.run.problem and original.exit_is_unexplained
    if fails and evidence.after.run.exit_code == 0 and not evidence.base.exit_is_unexplained:
        for path in sorted(evidence.touched.config):
            message = f"Without the change to `{path}`, the test command exits {original.run.exit_code}."
            yield Finding(rule="test_config_changed", path=path, message=message)
