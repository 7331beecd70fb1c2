"""The state `prove`: a verdict on the patch, and what follows from it."""

from bot.agent.tools import current_tree
from bot.core.evidence import Judgement, Verdict
from bot.core.plan import Plan
from bot.core.text import one_line
from bot.run.checkpoint import Attempt
from bot.run.run import Run


def prove(run: Run) -> str:
    checkpoint = run.checkpoint
    attempt = checkpoint.latest = _attempt(run)
    checkpoint.best = min(filter(None, (attempt, checkpoint.best)), key=lambda each: each.rank)
    run.budget.count_attempt()
    judgement = attempt.judgement
    run.bench.report(f"Verdict: {judgement.verdict}")
    if judgement.verdict is not Verdict.PROVEN and run.has_more_candidates:
        share = checkpoint.candidate / run.bench.settings.budget.candidates
        if attempt.settled or run.budget.share_used >= share:
            return run.next_candidate(f"Its verdict was {judgement.verdict}: {judgement.reason}")
    if attempt.settled:
        return "settled"
    run.reject(_symptoms(judgement), judgement.reason)
    return "rejected"


def _attempt(run: Run) -> Attempt:
    bench, work = run.bench, run.work
    tree = current_tree(bench, work)
    bench.report("Proving the patch")
    judgement = bench.prover.prove(tree)
    rejected = judgement.verdict is Verdict.FAILED or (judgement.verdict is Verdict.UNPROVEN and run.owes_a_test)
    return Attempt(
        tree=tree,
        size=len(bench.workspace.compare(bench.start, tree).diff),
        judgement=judgement,
        settled=not rejected,
        plan=work.plan,
        title=work.title or _title_of(work.plan),
        summary=work.summary,
        no_test_reason=work.no_test_reason,
        warnings=run.checkpoint.warnings,
        model=run.budget.model_name,
    )


def _title_of(plan: Plan | None) -> str:
    return one_line(plan.title or plan.steps[0].description, 120) if plan and plan.supplied else ""


def _symptoms(judgement: Judgement) -> str:
    rows = judgement.proof.comparisons
    failures = [rows[test].message if test in rows else "" for test in judgement.proof.broken]
    return f"{judgement.verdict} {judgement.proof.broken} {judgement.proof.fixed} {failures}"
