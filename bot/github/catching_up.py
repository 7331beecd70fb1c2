"""A patch and its proof must be for the branch as it stands now, whoever has pushed to it meanwhile."""

from dataclasses import replace

from bot.core.errors import MiracleError
from bot.core.evidence import Verdict
from bot.core.result import Outcome, Result
from bot.core.task import Revisions
from bot.github.branch import Placement, place, place_pull, target_of
from bot.github.commits import words_if_made_for
from bot.github.git import GitError
from bot.github.merging import with_base_merged
from bot.github.session import Session
from bot.run.job import Job
from bot.run.verify import verify

MAX_CATCH_UPS = 3


def catch_up(
    session: Session, placement: Placement, result: Result, job: Job, request: str
) -> tuple[Result, Placement]:
    """If the branch has moved, move the patch onto it and prove it again there. `request` is a digest."""
    for _ in range(MAX_CATCH_UPS):
        now = place_again(session, placement)
        if now.proven_on == placement.proven_on or result.outcome is not Outcome.PATCHED:
            return result, now
        session.runner.log(f"`{now.branch}` has moved. Proving the patch again on it.")
        if now.head != placement.head and words_of_head(session, now, request):
            session.runner.log("Another run has carried out the same request, so its commit stands in for the patch.")
            result = result.model_copy(update={"patch": b"", "files_modified": (), "summary": ""})
        has_new_conflicts = not set(now.conflicts) <= set(placement.conflicts)
        result = _overtaken(now, result) if has_new_conflicts else proven_at(session, now, result, job)
        placement = now
    raise MiracleError(f"`{placement.branch}` keeps changing. Ask again once it has come to rest.")


def words_of_head(session: Session, placement: Placement, request: str) -> tuple[str, str] | None:
    """The title and summary of the branch's head, if Miracle made that for this request."""
    head = placement.head
    if head != placement.start or not session.clone.only_miracle_wrote("-1", head):
        return None
    return words_if_made_for(session.clone.messages("-1", head)[0], request)


def place_again(session: Session, earlier: Placement) -> Placement:
    session.clone.look(f"refs/heads/{earlier.branch}", f"refs/heads/{target_of(session, earlier.pull)}")
    if earlier.is_bound and earlier.pull:
        now = place_pull(session, session.api.pull(earlier.pull.number))
    else:
        now = place(session, earlier.branch, earlier.start)
    return with_base_merged(session, now, earlier.merged)


def proven_at(session: Session, placement: Placement, result: Result, job: Job) -> Result:
    """The result, with a new proof of the whole branch with its patch. No model is called."""
    clone = session.clone
    try:
        commit = clone.commit_patch([placement.start], result.patch, "To prove") if result.patch else placement.start
    except GitError:
        return _overtaken(placement, result)
    elsewhere = replace(job, out=session.scratch / "proof")  # The run's transcript stays.
    proven = verify(elsewhere, revisions=Revisions(clone.path, placement.base, commit))
    return _with_proof(result, proven, patch=clone.diff(placement.start, commit))


def _overtaken(placement: Placement, result: Result) -> Result:
    reason = f"`{placement.branch}` changed while Miracle worked, and the patch no longer applies to it."
    return _with_proof(result, Result(outcome=Outcome.GAVE_UP, reason=reason), patch=result.patch)


def _with_proof(result: Result, proven: Result, *, patch: bytes) -> Result:
    outcome = proven.outcome
    if outcome is Outcome.VERIFIED:
        outcome = Outcome.GAVE_UP if proven.verdict is Verdict.FAILED else Outcome.PATCHED
    fields = ("reason", "verdict", "proof", "tests_passed", "test_output", "error", "base_commit", "sandbox")
    update = {name: getattr(proven, name) for name in fields}
    update |= {"files_modified": result.files_modified or proven.files_modified, "outcome": outcome, "patch": patch}
    return result.model_copy(update=update | {"seconds": result.seconds + proven.seconds})
