"""The work on an issue: from what was asked to a proven patch for the branch as it stands now."""

from dataclasses import dataclass, replace

from bot.errors import MiracleError
from bot.evidence import Verdict
from bot.excerpt import short_digest
from bot.github.branch import Placement, branch_name, place
from bot.github.commits import words_if_made_for
from bot.github.git import GitError, ask_git
from bot.github.ledger import Ledger
from bot.github.session import Session
from bot.github.state import restore_state
from bot.github.thread import Thread
from bot.rendering import render
from bot.result import Outcome, Result
from bot.run.checkpoint import CHECKPOINT, Checkpoint, load
from bot.run.job import Job
from bot.run.solve import solve
from bot.run.verify import verify
from bot.task import Revisions, Task

MAX_CATCH_UPS = 3


@dataclass(frozen=True)
class Fix:
    """What a run is to do, and what it takes over from the run before."""

    text: str
    plan_only: bool = False
    resume_at: str | None = None  # The commit that the earlier run worked on, if this one goes on with it.
    approved: tuple[str, ...] = ()

    @property
    def request(self) -> str:
        return short_digest(self.text)


def decide_fix(text: str, verbs: set[str], earlier: Ledger) -> Fix:
    if verbs == {"plan"}:
        return Fix(text, plan_only=True)
    approves = "approve" in verbs
    goes_on = earlier.phase != "done" and earlier.request == short_digest(text)
    # New words make a new task, which starts anew. What was approved for the old one does not carry over.
    if not (goes_on or (approves and "fix" not in verbs)):
        return Fix(text)
    approved = (*earlier.approved, *(earlier.shown if approves else ()))
    return Fix(text, resume_at=earlier.start, approved=tuple(dict.fromkeys(approved)))


def make_fix(session: Session, thread: Thread, fix: Fix, job: Job) -> Result:
    restore_state(session, thread.number)
    # Only paid work is worth an older commit. A run that failed before any may have been cured by a newer one.
    saved = load(Checkpoint, job.state / CHECKPOINT) if fix.resume_at else None
    earlier = fix.resume_at if saved and saved.ledger.usage.requests else None
    preferred = earlier or ask_git(job.checkout, "rev-parse", "--verify", "--quiet", "HEAD")
    placement = place(session, thread.api, thread.number, preferred)
    thread.note(start=placement.start, base=placement.base)
    revisions = Revisions(session.clone.path, placement.base, placement.start)
    if not fix.plan_only and (words := _pushed_but_not_delivered(session, thread.ledger, placement)):
        session.runner.log("An earlier run pushed this fix and then broke off. Proving it again, with no model.")
        unfinished = Result(outcome=Outcome.PATCHED, reason="", title=words[0], summary=words[1])
        return _with_proof(unfinished, verify(job, revisions=revisions), patch=b"")
    changed = session.clone.changed_paths(placement.base, placement.start)
    text = render("github/continued.md", text=fix.text, changed=changed)
    task = Task(text, thread.number, revisions, fix.plan_only)
    return solve(task, job, resume=fix.resume_at is not None, approved=fix.approved)


def catch_up(session: Session, thread: Thread, result: Result, job: Job) -> tuple[Result, Placement]:
    """If the branch has moved meanwhile, move the patch onto it and prove it again there."""
    for _ in range(MAX_CATCH_UPS):
        session.clone.look(f"refs/heads/{branch_name(thread.number)}", f"refs/heads/{session.default_branch}")
        placement = place(session, thread.api, thread.number, thread.ledger.start)
        if placement.is_as_proven(thread.ledger) or result.outcome is not Outcome.PATCHED:
            return result, placement
        session.runner.log(f"`{placement.branch}` has moved. Proving the patch again on {placement.start[:7]}.")
        result = _proven_at(session, placement, result, job)
        thread.note(start=placement.start, base=placement.base)
    raise MiracleError(f"`{branch_name(thread.number)}` keeps changing. Ask again once it has come to rest.")


def _proven_at(session: Session, placement: Placement, result: Result, job: Job) -> Result:
    clone = session.clone
    try:
        commit = clone.commit_patch([placement.start], result.patch, "To prove") if result.patch else placement.start
    except GitError:
        reason = f"`{placement.branch}` changed while Miracle worked, and the patch no longer applies to it."
        return _with_proof(result, Result(outcome=Outcome.GAVE_UP, reason=reason), patch=result.patch)
    elsewhere = replace(job, out=session.scratch / "proof")  # The run's transcript stays.
    proven = verify(elsewhere, revisions=Revisions(clone.path, placement.base, commit))
    return _with_proof(result, proven, patch=clone.diff(placement.start, commit))


def _with_proof(result: Result, proven: Result, *, patch: bytes) -> Result:
    outcome = proven.outcome
    if outcome is Outcome.VERIFIED:
        outcome = Outcome.GAVE_UP if proven.verdict is Verdict.FAILED else Outcome.PATCHED
    fields = ("reason", "verdict", "proof", "tests_passed", "test_output", "error", "base_commit", "sandbox")
    update = {name: getattr(proven, name) for name in fields}
    update |= {"files_modified": result.files_modified or proven.files_modified, "outcome": outcome, "patch": patch}
    return result.model_copy(update=update | {"seconds": result.seconds + proven.seconds})


def _pushed_but_not_delivered(session: Session, ledger: Ledger, placement: Placement) -> tuple[str, str] | None:
    head = placement.head
    if head != placement.start or head == ledger.delivered or not session.clone.only_miracle_wrote("-1", head):
        return None
    return words_if_made_for(session.clone.messages("-1", head)[0], ledger.request)
