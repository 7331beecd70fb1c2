"""Gives the verdict on the evidence. Every verdict comes from here. No I/O."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from bot.core.evidence import FAILING_RULES, REVIEW_RULES, Comparison, Finding, Judgement, Proof, Verdict
from bot.core.result import Result
from bot.core.text import counted
from bot.proof.evidence import Evidence
from bot.proof.findings import all_findings
from bot.proof.lists import ListedTest, ListKind, flaky_tests, listed_tests, unconfirmed_tests
from bot.proof.wording import agree, some
from bot.suites import Status

TOLERATED_FAILURES = 5
TOLERATED_SHARE = 0.2
_MESSAGE_LIMIT = 2000
_MORE_TIME = "`test.timeout` and `budget.minutes` set the time."
# The rule, and what is said of one test and of several.
_DISCOUNTS = {
    "stub": ("passes_with_stubs", "passes even if the new code is empty", "pass even if the new code is empty"),
    "trap": ("never_runs_change", "never runs the changed code", "never run the changed code"),
    "spoiled": (
        "spoiled_by_neighbour",
        "fails before only through another test",
        "fail before only through another test",
    ),
}


def judge(evidence: Evidence) -> Judgement:
    flaky = flaky_tests(evidence)
    steady = [listed for listed in listed_tests(evidence) if listed.test.id not in flaky]
    proof = Proof(
        fixed=_ids(steady, "fixed"),
        broken=_ids(steady, "broken"),
        missing=_ids(steady, "missing"),
        already_failing=_ids(steady, "already_failing"),
        flaky=tuple(sorted(flaky)),
        findings=tuple(dict.fromkeys([*all_findings(evidence, steady), *_discounts(evidence)])),
        comparisons=_comparisons(evidence, steady, flaky),
    )
    verdict, reason = next(_verdicts(evidence, proof))
    if (lack := evidence.shortfall) and verdict is Verdict.INCONCLUSIVE and not lack.needs_original:
        otherwise, _ = next(_verdicts(replace(evidence, shortfall=replace(lack, needs_all=False)), proof))
        proof = proof.model_copy(update={"lacks_only_time": otherwise is Verdict.PROVEN})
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
    lacks_only_time = {"lacks_only_time": proof.lacks_only_time and bool(fixed)}
    result = result.model_copy(update={"proof": proof.model_copy(update=lists | lacks_only_time)})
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
    proof = result.proof.model_copy(update={"findings": (*result.proof.findings, *deciding), "lacks_only_time": False})
    reason = "The new commit changes what counts as passing for tests that the pull request had added or changed."
    return result.model_copy(update={"verdict": Verdict.NEEDS_REVIEW, "reason": reason, "proof": proof})


def _verdicts(evidence: Evidence, proof: Proof) -> Iterator[tuple[Verdict, str]]:
    """Every verdict that applies, in the order of precedence."""
    if problem := evidence.base.run.problem:
        yield Verdict.INCONCLUSIVE, f"The tests give no usable report even without the patch: {problem}"
    for finding in proof.findings:
        if finding.rule == "stale_environment":
            yield Verdict.INCONCLUSIVE, finding.message
    yield from ((Verdict.FAILED, reason) for reason in _failures(evidence, proof))
    # Another finding may explain a lost canary, as a stray `only` does.
    for finding in sorted(proof.findings, key=lambda finding: finding.rule == "forged_report"):
        if finding.rule in REVIEW_RULES:
            yield Verdict.NEEDS_REVIEW, f"The patch changes what counts as passing: {finding.message}"
    yield from _by_what_is_tested(evidence, proof)


def _failures(evidence: Evidence, proof: Proof) -> Iterator[str]:
    base, after = evidence.base, evidence.after
    if after.run.problem:
        yield f"With the patch, the tests give no usable report: {after.run.problem}"
    if broken := proof.broken:
        failing = f"{counted(len(broken), 'test')} {agree(broken, 'fails', 'fail')}"
        yield f"With the patch, {failing}: {some(broken)}."
    for suite, problem in after.run.unusable.items():
        yield f"With the patch, {suite} gives no usable report: {problem}"
    for finding in proof.findings:
        if finding.rule in FAILING_RULES:
            yield finding.message
    for suite, code in after.unexplained_exits.items():
        if suite not in base.unexplained_exits:
            yield f"With the patch, {suite or 'the test command'} exits {code} although no test fails."


def _by_what_is_tested(evidence: Evidence, proof: Proof) -> Iterator[tuple[Verdict, str]]:
    tests = [test for test in evidence.after.cases.values() if test.status is not Status.LISTED]
    failing, lack = len(proof.already_failing), evidence.shortfall
    if lack and lack.gap:
        yield Verdict.INCONCLUSIVE, f"Time ran out before {lack.gap}. {_MORE_TIME}"
    if not any(test.status is Status.PASSED for test in tests):
        yield Verdict.INCONCLUSIVE, f"No test {'passes' if failing else 'ran'}, so nothing checks the patch."
    if too_many_failures(failing, len(tests)):
        yield Verdict.INCONCLUSIVE, f"Too little is tested: {failing} of {len(tests)} tests fail without the patch too."
    for suite in evidence.untested:
        yield (
            Verdict.INCONCLUSIVE,
            f"Too little is tested: the patch can reach {suite.what}, which did not run. {suite.why}",
        )
    # The check may fail only because of how it is installed here, so that neither clears the patch nor fails it.
    yield from ((Verdict.INCONCLUSIVE, each.message) for each in proof.findings if each.rule == "new_error")
    fixed = proof.fixed
    verbs = agree(fixed, "fails without the patch and passes", "fail without the patch and pass")
    shown = f"{counted(len(fixed), 'test')} {verbs} with it"
    if lack and lack.needs_all:
        is_all = lack.share.ran == lack.share.total
        when = (
            "before the failing tests were tried in the project's own order" if is_all else f"when {lack.share} had run"
        )
        found = f"{shown}, and no test that ran broke." if fixed else "No test that ran broke."
        yield Verdict.INCONCLUSIVE, f"Time ran out {when}. {found} {_MORE_TIME}"
    if fixed and lack:
        yield Verdict.PROVEN, f"{shown}, and no test broke in the {lack.share} that ran in time, nearest first."
    if fixed:
        yield Verdict.PROVEN, f"{shown}, and no test broke."
    if lost := unconfirmed_tests(evidence):
        yield Verdict.INCONCLUSIVE, f"The runner gave no result when it was asked to repeat {some(lost)}."
    for rule in ("passes_with_stubs", "never_runs_change"):
        for finding in (finding for finding in proof.findings if finding.rule == rule):
            yield Verdict.UNPROVEN, f"Nothing broke, but no test shows what the patch does. {finding.message}"
    yield Verdict.UNPROVEN, _nothing_fixed(proof)


def _discounts(evidence: Evidence) -> Iterator[Finding]:
    if evidence.interface_changes:  # Tests that only follow a new name are no news then.
        return
    for why, (rule, one, many) in _DISCOUNTS.items():
        if tests := sorted(test for test, reason in evidence.discounted.items() if reason == why):
            path = evidence.after.cases[tests[0]].file or ""
            yield Finding(rule=rule, path=path, message=f"{some(tests)} {agree(tests, one, many)}.")


def _nothing_fixed(proof: Proof) -> str:
    steady = "steady " if proof.flaky else ""
    return f"Nothing broke, but no {steady}test fails without the patch and passes with it."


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


def too_many_failures(failing: int, tests: int) -> bool:
    return failing > TOLERATED_FAILURES and failing > TOLERATED_SHARE * tests
