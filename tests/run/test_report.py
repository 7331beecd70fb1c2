import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.core.evidence import Comparison, Finding, Proof, RunSummary, Verdict
from bot.core.plan import Plan, Step
from bot.core.result import Approval, Outcome, Result, Usage
from bot.run.report import heading, render_report
from tests.support.rendered import Rendered, hostile_text


def result_with(text, count=1, outcome=Outcome.PATCHED, verdict=Verdict.NEEDS_REVIEW):
    """Every field that holds someone else's words holds `text`."""
    ids = [f"t{number}{text}" for number in range(2 * count)]
    run = RunSummary(name="after", command=text, passed=3, failed=1, skipped=2, exit_code=1, seconds=1)
    findings = [Finding(rule=rule, path=text, message=f"m{text}") for rule in ("test_removed", "unneeded_hunk")] * count
    steps = [
        Step(id=id, type="deployment", description=text, files=[text], status="for_maintainer") for id in ids[:100]
    ]
    return Result(
        outcome=outcome,
        verdict=verdict,
        **dict.fromkeys(["reason", "summary", "question", "no_test_reason", "model", "test_output"], f"x{text}"),
        proof=Proof(
            broken=ids[:count],
            fixed=ids[count:],
            comparisons={id: Comparison(before="passed", after="failed", message=f"x{text}") for id in ids},
            findings=findings,
            runs=[run, run.model_copy(update={"problem": text})],
            notes=[text] * count,
        ),
        plan=Plan(kind="bug", understanding=text, approach=text, confidence=1, steps=steps),
        approvals=[Approval(id="a", kind="risk", request=text)],
        files_modified=ids,
        commands_executed=ids,
        usage=Usage(requests=1),
        base_commit=text,
    )


def structure(page):
    return [tag for tag in page.tags if tag.lstrip("/") not in ("p", "code", "pre", "ul", "ol", "li")]


@given(hostile_text, st.sampled_from(Outcome))
def test_nobodys_words_change_the_shape_of_the_report(text, outcome):
    report = render_report(result_with(text, outcome=outcome), issue=5)
    page = Rendered(report)

    assert structure(page) == structure(Rendered(render_report(result_with("plain", outcome=outcome), issue=5)))
    assert page.live == ["#5"]
    assert "<!--" not in report


@pytest.mark.parametrize("limit", [65_000, 20_000, 6000])
@pytest.mark.parametrize("text", ["long line " * 30_000, "`<é>`\n" * 500], ids=["long", "many lines"])
def test_a_huge_report_is_trimmed_and_keeps_its_verdict_link_and_folds(text, limit):
    report = render_report(result_with(text, count=60), issue=5, limit=limit)

    page = Rendered(report)
    assert len(report.encode()) <= limit
    assert report.startswith("## ⚠️ Needs review") and "Fixes #5" in report
    assert page.tags.count("details") == page.tags.count("/details") > 0


def test_what_needs_review_comes_first_and_the_details_fold_away():
    report = render_report(result_with("words"))

    parts = ["Needs review", "2 skipped", "test_removed", "What changed", "| Before | After |", "<details>", "Cost"]
    assert sorted(parts, key=report.index) == parts


@pytest.mark.parametrize("outcome", sorted(set(Outcome) - {Outcome.PATCHED, Outcome.VERIFIED}))
def test_only_a_finished_patch_is_headed_by_its_verdict(outcome):
    assert "Proven" not in heading(Result(outcome=outcome, reason="", verdict=Verdict.PROVEN))
