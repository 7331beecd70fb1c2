"""The two-job form: the work job leaves its result in an artifact, and the publish job checks and pushes it.

The work job also writes the artifact's digests, its seals, into the status comment. So a swapped artifact is refused.
"""

import hashlib
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bot.core.errors import MiracleError
from bot.core.result import Outcome, Result
from bot.github.actions import ActionsJob
from bot.github.branch import BranchPlan, Route, plan_for_thread, with_base_merged
from bot.github.clone import Clone
from bot.github.lessons import keep_lessons
from bot.github.pushing import BranchMoved
from bot.github.session import Session
from bot.github.status import Ending, StatusReporter, failure
from bot.github.storage import Files, read_state, store_state
from bot.github.thread import Thread, ThreadState
from bot.github.trigger import Skip
from bot.run.outputs import PATCH, RESULT, read_outputs, write_outputs
from bot.workspace import write_inside

STATE_FOLDER = "state"
_REFUSED = "The artifact was refused, and nothing was pushed: it is not what the work job made for this request."


def write_artifact(
    actions: ActionsJob, thread: Thread, status: StatusReporter, ending: Ending, state_files: Files | None
) -> Ending:
    """End the work job. An ending with nothing to push is shown at once."""
    out, result = actions.out, ending.result
    if result.error == "cancelled":
        status.hurry()
    write_outputs(result, out, actions.secrets)
    shutil.rmtree(out / STATE_FOLDER, ignore_errors=True)
    state_seal = ""
    if state_files is not None:
        kept = state_files if result.outcome is Outcome.PATCHED else status.files_to_keep(ending, state_files)
        (out / STATE_FOLDER).mkdir()
        for name, content in kept.items():
            write_inside(out / STATE_FOLDER, name, content)
        state_seal = _seal(kept)
    thread.state.seal_artifact(result=result_seal(out), state=state_seal)
    if result.outcome is not Outcome.PATCHED:
        return status.show_ending(ending, patch_is_kept=state_files is not None)
    try:
        status.show_working("publish")
    except MiracleError as error:
        return Ending(failure(error, result))
    return ending


def handle_publish_job(session: Session, thread: Thread, sender: str) -> Ending:
    """Publish the work job's patch, if it made one, and store its state and lessons."""
    actions, state = session.actions, thread.state
    claimed = None
    with suppress(MiracleError):
        claimed = read_outputs(actions.out)
    has_patch = claimed is not None and claimed.outcome is Outcome.PATCHED
    sealed = claimed if claimed and state.sender == sender and result_seal(actions.out) == state.result_seal else None
    found_files = read_state(actions.out / STATE_FOLDER, actions.secrets)
    state_files = found_files if sealed and _seal(found_files) == state.state_seal else None

    if state.sender == sender and (state.phase == "working" or (state.phase == "unfinished" and has_patch)):
        try:
            ending = _publish_artifact(session, thread, sealed)
        except (Exception, KeyboardInterrupt) as error:
            ending = Ending(failure(error, sealed))
        ending = StatusReporter(thread, session.clone, actions).finish(ending, state_files)
    elif has_patch and not sealed:
        raise MiracleError(_REFUSED)
    elif has_patch or not sealed:
        raise Skip("The work job left nothing that is still to be published.")
    else:  # The work job has shown its ending, but it could not push its state.
        ending = Ending(sealed)
        if state_files is not None:
            store_state(session.clone, actions, thread.number, state_files)
    if ending.result.learned:
        with suppress(MiracleError, KeyboardInterrupt):  # Neither broken settings nor a late cancel changes the ending.
            keep_lessons(session.open_memory(), ending.result, actions)
    return ending


def result_seal(out: Path) -> str:
    return _seal({name: (out / name).read_bytes() for name in (RESULT, PATCH)})


def _publish_artifact(session: Session, thread: Thread, sealed: Result | None) -> Ending:
    clone, publisher, state = session.clone, session.publisher, thread.state
    if not state.result_seal:
        raise MiracleError("The work job stopped without a result. Its log says why.")
    try:
        claimed = sealed or read_outputs(session.actions.out)
    except MiracleError as error:
        raise MiracleError(f"The work job's artifact is missing or damaged, so nothing was pushed. {error}") from None
    prefix = session.settings.pull_request.branch_prefix
    route = Route(state.target or clone.default_branch, prefix, is_asked=bool(state.asked_base))
    branch = plan_for_thread(clone, thread.api, thread.number, thread.pull, route, state.start)
    if sealed and (before := _plan_before_push(clone, state, branch, sealed)):
        return publisher.announce(before, sealed, branch.start, state.askers)
    branch = with_base_merged(clone, branch, state.merged)
    is_as_proven = branch.proven_on == (state.start, state.base)
    if is_as_proven:  # Checked even without a seal, so that the refusal names the file at fault.
        publisher.check(branch, claimed, session.settings.guardrails, state.approved)
    if not sealed:
        raise MiracleError(_REFUSED)
    if not is_as_proven:
        raise BranchMoved(branch.name)
    return publisher.publish(branch, sealed, state.request, state.askers)


def _plan_before_push(clone: Clone, state: ThreadState, branch: BranchPlan, result: Result) -> BranchPlan | None:
    """If an earlier try pushed this very patch and then broke off, return the plan that it was pushed with."""
    head = branch.head
    parent = clone.resolve(f"{head}^") if head == branch.start and (result.patch or state.merged) else None
    if parent is None:
        return None
    before = with_base_merged(clone, replace(branch, base=state.base, start=parent, head=parent), state.merged)
    again = before.start == state.start and clone.try_patch(before.start, result.patch)
    return before if again and clone.resolve(f"{again}^{{tree}}") == clone.resolve(f"{head}^{{tree}}") else None


def _seal(files: Files) -> str:
    digests = sorted((name, hashlib.sha256(content).hexdigest()) for name, content in files.items())
    return hashlib.sha256(repr(digests).encode()).hexdigest()
