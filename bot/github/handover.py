"""The two-job form. The work job leaves its result in the output folder, which travels as an artifact.

It also writes the artifact's digests into the ledger, so whoever can swap the artifact cannot make it pass.
"""

import shutil
from dataclasses import replace
from pathlib import Path

from bot.core.errors import MiracleError
from bot.core.result import Outcome, Result
from bot.github.branch import Placement, place_thread
from bot.github.endings import Ending, failure, hurry, state_to_keep, store_and_tell, tell
from bot.github.git import GitError
from bot.github.ledger import Ledger
from bot.github.merging import with_base_merged
from bot.github.progress import ProgressShown
from bot.github.publishing import announce, check_patch, moved, publish
from bot.github.session import Session
from bot.github.state import Files, read_state, seal, store_state
from bot.github.thread import Thread
from bot.github.trigger import Skip
from bot.run.outputs import PATCH, RESULT, read_outputs, write_outputs
from bot.workspace import write_inside

STATE_FOLDER = "state"
_REFUSED = "The artifact was refused, and nothing was pushed: it is not what the work job made for this request."


def hand_over(session: Session, thread: Thread, ending: Ending, files: Files | None) -> Ending:
    """An ending with nothing to push is told at once."""
    out, result = session.runner.out, ending.result
    if result.error == "cancelled":
        hurry(session, thread)
    write_outputs(result, out, session.runner.secrets)
    thread.note(result_seal=_seal(out))
    shutil.rmtree(out / STATE_FOLDER, ignore_errors=True)
    if files is not None:
        files = files if result.outcome is Outcome.PATCHED else state_to_keep(session, ending, files)
        (out / STATE_FOLDER).mkdir()
        for name, content in files.items():
            write_inside(out / STATE_FOLDER, name, content)
        thread.note(state_seal=seal(files))
    if result.outcome is not Outcome.PATCHED:
        return tell(session, thread, ending, patch_is_kept=files is not None)
    try:
        ProgressShown(thread, "fix", session.runner.run_url).show("publish")
    except MiracleError as error:
        return Ending(failure(error, result))
    return ending


def take_over(session: Session, thread: Thread, sender: str) -> Ending:
    ledger, out = thread.ledger, session.runner.out
    try:
        claimed = read_outputs(out)
    except MiracleError:
        claimed = None
    has_patch = claimed is not None and claimed.outcome is Outcome.PATCHED
    sealed = claimed if claimed and ledger.sender == sender and _seal(out) == ledger.result_seal else None
    state = read_state(out / STATE_FOLDER, session.runner.secrets)
    files = state if sealed and seal(state) == ledger.state_seal else None
    if ledger.sender == sender and (ledger.phase == "working" or (ledger.phase == "unfinished" and has_patch)):
        return store_and_tell(session, thread, _publish_artifact(session, thread, sealed), files)
    if has_patch and not sealed:
        raise MiracleError(_REFUSED)
    if has_patch or not sealed:
        raise Skip("The work job left nothing that is still to be published.")
    if files is not None:
        store_state(session, thread.number, files)
    return Ending(sealed)


def _publish_artifact(session: Session, thread: Thread, sealed: Result | None) -> Ending:
    ledger = thread.ledger
    try:
        if not ledger.result_seal:
            raise MiracleError("The work job stopped without a result. Its log says why.")
        claimed = sealed or _read_artifact(session)
        placement = place_thread(session, thread, ledger.start)
        if sealed and (before := _before_its_push(session, ledger, placement, sealed)):
            return announce(session, before, sealed, placement.start)
        placement = with_base_merged(session, placement, ledger.merged)
        is_as_proven = placement.proven_on == (ledger.start, ledger.base)
        if is_as_proven:  # Sealed or not, so that a refusal names the file at fault.
            check_patch(session, placement, claimed, ledger.approved)
        if not sealed:
            raise MiracleError(_REFUSED)
        if not is_as_proven:
            raise moved(placement)
        return publish(session, placement, sealed, ledger.request)
    except (Exception, KeyboardInterrupt) as error:
        return Ending(failure(error, sealed))


def _before_its_push(session: Session, ledger: Ledger, placement: Placement, result: Result) -> Placement | None:
    """The placement as it was, if the branch's head is this very patch, as a try that broke off leaves it."""
    clone, head = session.clone, placement.head
    parent = clone.resolve(f"{head}^") if head == placement.start and (result.patch or ledger.merged) else None
    if parent is None:
        return None
    before = replace(placement, base=ledger.base, start=parent, head=parent)
    before = with_base_merged(session, before, ledger.merged)
    try:
        again = clone.commit_patch([before.start], result.patch, "To compare")
    except GitError:
        return None
    is_same = before.start == ledger.start and clone.resolve(f"{again}^{{tree}}") == clone.resolve(f"{head}^{{tree}}")
    return before if is_same else None


def _read_artifact(session: Session) -> Result:
    try:
        return read_outputs(session.runner.out)
    except MiracleError as error:
        raise MiracleError(f"The work job's artifact is missing or damaged, so nothing was pushed. {error}") from None


def _seal(out: Path) -> str:
    return seal({name: (out / name).read_bytes() for name in (RESULT, PATCH)})
