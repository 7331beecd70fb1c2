"""The report: what a reviewer reads in the pull request, the job summary and `report.md`."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from bot.core.evidence import FAILING_RULES, REVIEW_RULES, WARNING_RULES, Comparison, Finding, Proof, Verdict
from bot.core.rendering import compile_ahead, render
from bot.core.result import Outcome, Result

_HEADINGS = {
    Verdict.PROVEN: "✅ Proven",
    Verdict.UNPROVEN: "⚪ Unproven",
    Verdict.NEEDS_REVIEW: "⚠️ Needs review",
    Verdict.INCONCLUSIVE: "❔ Inconclusive",
    Verdict.FAILED: "❌ Failed",
    Outcome.PATCHED: "Patched",
    Outcome.VERIFIED: "Verified",
    Outcome.PLANNED: "📝 Plan",
    Outcome.NO_CHANGE: "No change",
    Outcome.GAVE_UP: "🛑 Gave up",
    Outcome.NEEDS_INFO: "❓ A question",
    Outcome.AWAITING_APPROVAL: "✋ Awaiting approval",
    Outcome.OUT_OF_BUDGET: "⏱️ Out of budget",
    Outcome.SKIPPED: "Skipped",
    Outcome.ERROR: "❌ Error",
}
_LISTS = ("broken", "missing", "fixed", "flaky", "already_failing")
_FIRST_RULES = {*FAILING_RULES, *REVIEW_RULES, *WARNING_RULES, "stale_environment", "new_error"}
_SHOWN_OF_A_RULE = 3
_UNKNOWN = Comparison(before="absent", after="absent")


class ReportLimits(NamedTuple):
    """How much of each part is shown: a number of rows, and the other three in characters."""

    rows: int
    line: int
    prose: int
    output: int


# Tried in order until the report fits. Cutting the finished text would break its Markdown.
_LIMITS = (
    ReportLimits(100, 400, 4000, 8000),
    ReportLimits(25, 250, 2000, 2500),
    ReportLimits(8, 120, 600, 600),
    ReportLimits(1, 40, 80, 0),
)


class ReportRow(NamedTuple):
    test: str
    listed_as: str
    comparison: Comparison


def heading(result: Result) -> str:
    verdict = result.verdict if result.outcome in (Outcome.PATCHED, Outcome.VERIFIED) else None
    return _HEADINGS[verdict or result.outcome]


def table_rows(proof: Proof) -> list[ReportRow]:
    """Return a row for each listed test, the most important first."""
    return [
        ReportRow(test, name, proof.comparisons.get(test, _UNKNOWN)) for name in _LISTS for test in getattr(proof, name)
    ]


def prepare_report() -> None:
    compile_ahead("reports/report.md", "reports/_parts.md")


def render_report(result: Result, *, issue: int | None = None, limit: int = 60_000) -> str:
    """Return the report in at most `limit` bytes. The limit must be a few thousand or more."""
    shown, folded = _without_repeats(list(dict.fromkeys([*result.proof.findings, *result.warnings])))
    is_first = {finding: finding.rule in _FIRST_RULES and finding in result.proof.findings for finding in shown}
    for room in _LIMITS:
        report = render(
            "reports/report.md",
            result=result,
            heading=heading(result),
            issue=issue,
            rows=table_rows(result.proof),
            first=[finding for finding in shown if is_first[finding]],
            informing=[finding for finding in shown if not is_first[finding]],
            folded=folded,
            room=room,
        )
        if len(report.encode()) <= limit:
            break
    return report


def _without_repeats(findings: Sequence[Finding]) -> tuple[list[Finding], list[Finding]]:
    """Return the first few findings of each rule, and the rest."""
    seen: Counter[str] = Counter()
    shown: list[Finding] = []
    folded: list[Finding] = []
    for finding in findings:
        seen[finding.rule] += 1
        (shown if seen[finding.rule] <= _SHOWN_OF_A_RULE else folded).append(finding)
    return shown, folded
