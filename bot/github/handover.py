"""The two-job form. The work job leaves its result in the output folder, which travels as an artifact.

It also writes the artifact's digests into the ledger, so whoever can swap the artifact cannot make it pass.
"""

import shutil

from bot.errors import MiracleError
from bot.github.branch import place
from bot.github.endings import Ending, failure, hurry_if_cancelled, state_to_keep, store_and_tell, tell
from bot.github.progress import ProgressShown
from bot.github.publishing import announce, check_patch, is_pushed_already, publish
from bot.github.session import Session
from bot.github.state import Files, read_state, seal, store_state
from bot.github.thread import Thread
from bot.github.trigger import Skip
from bot.result import Outcome, Result
from bot.run.outputs import read_outputs, write_outputs
from bot.workspace import write_inside

STATE_FOLDER = "state"


def hand_over(session: Session, thread: Thread, result: Result, files: Files | None) -> Ending:
    """An ending with nothing to push is told at once."""
    out, ending = session.runner.out, Ending(result)
    hurry_if_cancelled(session, thread, result)
    write_outputs(result, out, session.runner.secrets)
    thread.note(result_seal=_seal(read_outputs(out)))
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


def take_over(session: Session, thread: Thread, run: str) -> Ending:
    ledger, out = thread.ledger, session.runner.out
    if ledger.run != run:
        if _claims_a_patch(session):
            raise MiracleError("The artifact was refused: this run's work job took no request on this issue.")
        raise Skip("The work job took no request, so there is nothing to publish.")
    files: Files | None = read_state(out / STATE_FOLDER, session.runner.secrets)
    if files is not None and seal(files) != ledger.state_seal:
        files = None
    if ledger.phase == "working" or (ledger.phase == "unfinished" and _claims_a_patch(session)):
        return store_and_tell(session, thread, _publish_artifact(session, thread), files)
    if not ledger.result_seal or _claims_a_patch(session):
        raise Skip("This run's request has been answered already.")
    if files is not None:
        store_state(session, thread.number, files)
    return Ending(_sealed_result(session, thread))


def _publish_artifact(session: Session, thread: Thread) -> Ending:
    result = None
    try:
        if not thread.ledger.result_seal:
            raise MiracleError("The work job stopped without a result. Its log says why.")
        placement = place(session, thread.api, thread.number, thread.ledger.start)
        claimed = _read_artifact(session)
        if is_pushed_already(session, thread.ledger, placement, claimed):
            result = _sealed_result(session, thread)
            return announce(session, thread, placement, result, placement.start)
        if placement.start == thread.ledger.start:
            # Before the seal, so that a refusal names the file at fault.
            check_patch(session, thread.ledger, claimed)
        result = _sealed_result(session, thread)
        return publish(session, thread, placement, result)
    except (Exception, KeyboardInterrupt) as error:
        return Ending(failure(error, result))


def _read_artifact(session: Session) -> Result:
    try:
        return read_outputs(session.runner.out)
    except MiracleError as error:
        raise MiracleError(f"The work job's artifact is missing or damaged, so nothing was pushed. {error}") from None


def _sealed_result(session: Session, thread: Thread) -> Result:
    result = _read_artifact(session)
    if _seal(result) != thread.ledger.result_seal:
        raise MiracleError("The artifact was refused, and nothing was pushed: it is not what the work job made.")
    return result


def _claims_a_patch(session: Session) -> bool:
    try:
        return read_outputs(session.runner.out).outcome is Outcome.PATCHED
    except MiracleError:
        return False


def _seal(result: Result) -> str:
    return seal({"result": result.model_dump_json().encode(), "patch": result.patch})
