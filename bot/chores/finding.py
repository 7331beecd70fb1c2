"""The work that a chore finds, and the helpers that all kinds of chore share."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from bot.agent.work import State
from bot.chores.context import ChoreContext
from bot.core.evidence import Finding, Verdict
from bot.core.result import Outcome, Result
from bot.core.text import short_digest
from bot.guard import assess_patch
from bot.proof.judge import discount_flaky
from bot.run.job import Job
from bot.run.outputs import LOG, TRANSCRIPT, RunLog
from bot.run.results import error_result, judgement_fields, patch_fields, proof_commands
from bot.workspace import Tree

DECLINED = "A maintainer closed the pull request for this, so it is not proposed again. To undo that, reopen it."


class NothingToDo(Exception):
    """A chore found no work. The message says why."""


@dataclass(frozen=True)
class ChoreFinding:
    items: tuple[str, ...]  # Tests, files or versions. Closing the pull request declines each of them.
    fix: Callable[[Job], Result]
    detail: str = ""  # Changes when the same items need different work.
    may_miss_some: bool = False  # The search can miss items, so a shorter list does not mean new work.

    @property
    def subject(self) -> str:
        """A digest that identifies this work from one maintenance run to the next."""
        return short_digest(repr((self.items, self.detail)))

    def adds_nothing_to(self, items: Iterable[str]) -> bool:
        return self.may_miss_some and set(self.items) <= set(items)


def still_wanted(items: Iterable[str], declined: Collection[str], *, if_none: str) -> tuple[str, ...]:
    """The items that no maintainer has declined. Raises `NothingToDo` if there are none."""
    found = sorted(items)
    if wanted := tuple(item for item in found if item not in declined):
        return wanted
    raise NothingToDo(DECLINED if found else if_none)


def with_remarks(result: Result, **by_rule: Iterable[str]) -> Result:
    """Add notes for the reviewer. They never change the verdict."""
    remarks = (Finding(rule=rule, path="", message=text) for rule, texts in by_rule.items() for text in texts)
    return result.model_copy(update={"warnings": (*remarks, *result.warnings)})


def changed_lines(diff: bytes) -> str:
    """The diff without its context and line numbers, so that it stays equal when later commits move it."""
    return repr([line for line in diff.splitlines() if not line.startswith((b" ", b"@@ ", b"index "))])


def prove_change(context: ChoreContext, job: Job, tree: Tree, title: str, *commands: str) -> Result:
    """Check and prove a change that tools made, with the same guardrails and proof as a model's change."""
    run_log = RunLog(job)
    try:
        with run_log.recording(keep=(job.out / TRANSCRIPT, job.out / LOG)):  # A model may have tried this chore first.
            result = _prove(context, job, run_log, tree, commands).model_copy(update={"title": title})
    except (Exception, KeyboardInterrupt) as error:
        result = error_result(error)
    return run_log.finish(discount_flaky(result, context.flaky or ()))


def _prove(context: ChoreContext, job: Job, run_log: RunLog, tree: Tree, commands: Iterable[str]) -> Result:
    patch = context.workspace.compare(context.tree, tree)
    facts = patch_fields(patch) | {"base_commit": context.commit, "sandbox": context.sandbox.kind}
    assessment = assess_patch(context.workspace, patch, job.settings.guardrails, job.secrets)
    if assessment.refusals:
        return Result(outcome=Outcome.GAVE_UP, reason=assessment.refusals[0].message, **facts)
    if assessment.approvals:
        reason = "The patch needs a maintainer's approval."
        return Result(outcome=Outcome.AWAITING_APPROVAL, reason=reason, approvals=assessment.approvals, **facts)
    run_log.enter(State.PROVE)
    run_log.report("Proving the patch")
    judgement = context.prover.prove(tree)
    return Result(
        outcome=Outcome.GAVE_UP if judgement.verdict is Verdict.FAILED else Outcome.PATCHED,
        reason=judgement.reason,
        commands_executed=(*commands, *proof_commands(judgement)),
        warnings=assessment.warnings,
        **facts | judgement_fields(judgement),
    )
