"""From what was asked, on an issue or a pull request, to a patch and its proof."""

import logging
from dataclasses import dataclass

from bot.core.errors import MiracleError
from bot.core.evidence import Verdict
from bot.core.rendering import render
from bot.core.result import Outcome, Result
from bot.core.task import Task
from bot.github.branch import Placement, issue_of, place_thread, target_of
from bot.github.catching_up import place_again, proven_at, words_of_head
from bot.github.ci import blame_the_base, failures_of
from bot.github.git import ask_git
from bot.github.ledger import Ledger
from bot.github.merging import refuse_what_needs_a_person, with_base_merged
from bot.github.request import Request
from bot.github.session import Session
from bot.github.state import restore_state
from bot.github.thread import Thread
from bot.github.turns import wait_for_other_thread
from bot.run.checkpoint import CHECKPOINT, SAVED_PLAN, Checkpoint, load
from bot.run.job import Job
from bot.run.solve import solve

log = logging.getLogger(__name__)

_NO_PATCH = Result(outcome=Outcome.PATCHED, reason="")


@dataclass(frozen=True)
class Fix:
    """What a run is to do, and what it takes over from the run before."""

    request: Request
    plan_only: bool = False
    resume_at: str | None = None  # The commit that the earlier run worked on, if this one goes on with it.
    approved: tuple[str, ...] = ()


def decide_fix(request: Request, verbs: set[str], earlier: Ledger) -> Fix:
    if verbs == {"plan"}:
        return Fix(request, plan_only=True)
    approves = "approve" in verbs
    goes_on = earlier.phase != "done" and earlier.request == request.digest
    # New words make a new task, which starts anew. What was approved for the old one does not carry over.
    if not (goes_on or (approves and "fix" not in verbs)):
        return Fix(request)
    approved = (*earlier.approved, *(earlier.shown if approves else ()))
    return Fix(request.limited_to(earlier.asked), resume_at=earlier.start, approved=tuple(dict.fromkeys(approved)))


def make_fix(session: Session, thread: Thread, fix: Fix, job: Job) -> tuple[Result, Placement]:
    restore_state(session, thread.number)
    # Only paid work is worth an older commit. A run that failed before any may have been cured by a newer one.
    saved = load(Checkpoint, job.state / CHECKPOINT) if fix.resume_at else None
    earlier = fix.resume_at if saved and saved.ledger.usage.requests else None
    placement = place_thread(session, thread, earlier or ask_git(job.checkout, "rev-parse", "--verify", "-q", "HEAD"))
    if wait_for_other_thread(session, thread, placement):
        placement = place_again(session, placement)
    may_be_undelivered = not fix.plan_only and placement.head != thread.ledger.delivered
    if may_be_undelivered and (words := words_of_head(session, placement, fix.request.digest)):
        log.info("An earlier run pushed this fix and then broke off. Proving it again, with no model.")
        unfinished = _NO_PATCH.model_copy(update={"title": words[0], "summary": words[1]})
        return proven_at(session, placement, unfinished, job), placement
    as_before = with_base_merged(session, placement, thread.ledger.merged) if earlier else None
    placement = as_before if as_before and as_before.start == earlier else _merged(session, placement, fix.request)
    note_placement(thread, placement)
    return _work(session, fix, placement, job), placement


def note_placement(thread: Thread, placement: Placement) -> None:
    thread.note(start=placement.start, base=placement.base, merged=placement.merged)


def _merged(session: Session, placement: Placement, request: Request) -> Placement:
    """A base that merges cleanly is merged only on request, since that adds a commit which nobody needs."""
    tip = session.branch_tip(target_of(session, placement.pull))
    try:
        merged = with_base_merged(session, placement, tip)
        refuse_what_needs_a_person(session, merged)
    except MiracleError as error:
        if request.wants_merge:
            raise
        session.runner.annotate("warning", f"Going on without the base. {error}")
        return placement
    return merged if merged.conflicts or request.wants_merge else placement


def _work(session: Session, fix: Fix, placement: Placement, job: Job) -> Result:
    """The tests are run before the model is called wherever their result may spare it, or is its task."""
    request, run = fix.request, fix.request.failed_run
    failures = failures_of(session.api, run.id) if run else []
    has_plans = fix.plan_only or fix.approved or (job.state / SAVED_PLAN).exists()
    only_merges = placement.merged and request.is_bare and not (request.asked or has_plans)
    tried = proven_at(session, placement, _NO_PATCH, job) if (run or only_merges) and not placement.conflicts else None
    if tried and (tried.outcome is Outcome.ERROR or not (run or tried.verdict is Verdict.FAILED)):
        return tried
    target = target_of(session, placement.pull)
    if tried and run and request.is_repair and (reason := blame_the_base(session.api, run, failures, tried, target)):
        return Result(outcome=Outcome.NO_CHANGE, reason=reason, base_commit=placement.base)
    text = render(
        "github/continued.md",
        request=request,
        placement=placement,
        target=target,
        changed=session.clone.changed_paths(placement.base, placement.start),
        failures=failures,
        tried=tried,
    )
    task = Task(
        text,
        issue_of(placement.branch),
        placement.revisions(session),
        fix.plan_only,
        tests_exist=bool(run or placement.merged),
        conflicts=placement.conflicts,
    )
    result = solve(task, job, resume=fix.resume_at is not None, approved=fix.approved)
    if placement.merged and result.outcome is Outcome.NO_CHANGE:  # The merge is still to be proven and pushed.
        return proven_at(session, placement, result, job)
    return result
