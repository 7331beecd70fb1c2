"""The result of a change that tools made, with no model: the same guardrails, and the same proof."""

from bot.agent.work import State
from bot.chores.context import ChoreContext
from bot.core.evidence import Verdict
from bot.core.result import Outcome, Result
from bot.guard import assess_patch
from bot.run.endings import judgement_fields, patch_fields, proof_commands
from bot.run.job import Job
from bot.run.journal import Journal, journalled
from bot.run.outputs import LOG, TRANSCRIPT
from bot.workspace import Tree


def prove_change(context: ChoreContext, job: Job, tree: Tree, title: str, *commands: str) -> Result:
    def work(journal: Journal) -> Result:
        patch = context.workspace.compare(context.tree, tree)
        facts = patch_fields(patch) | {"title": title, "base_commit": context.commit, "sandbox": context.sandbox.kind}
        assessment = assess_patch(context.workspace, patch, job.settings.guardrails, job.secrets)
        if assessment.refusals:
            return Result(outcome=Outcome.GAVE_UP, reason=assessment.refusals[0].message, **facts)
        if assessment.approvals:
            reason = "The patch needs a maintainer's approval."
            return Result(outcome=Outcome.AWAITING_APPROVAL, reason=reason, approvals=assessment.approvals, **facts)
        journal.state = lambda: State.PROVE
        journal.report("Proving the patch")
        judgement = context.prover.prove(tree)
        return Result(
            outcome=Outcome.GAVE_UP if judgement.verdict is Verdict.FAILED else Outcome.PATCHED,
            reason=judgement.reason,
            commands_executed=(*commands, *proof_commands(judgement)),
            warnings=assessment.warnings,
            **facts | judgement_fields(judgement),
        )

    # A model may have tried its hand at this chore first.
    return journalled(job, work, spare=(job.out / TRANSCRIPT, job.out / LOG))
