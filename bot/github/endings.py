"""Telling how a run ended, and what to do next."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass, replace

from bot.core.errors import MiracleError
from bot.core.rendering import render
from bot.core.result import Outcome, Result
from bot.github.commands import parse_command
from bot.github.ledger import KEPT
from bot.github.reviews import answer_threads
from bot.github.session import Session
from bot.github.state import KEPT_PATCH, Files, state_ref, store_state
from bot.github.thread import Thread
from bot.run.endings import error_fields
from bot.run.report import render_report

log = logging.getLogger(__name__)

ROOM_CHARACTERS = 65_000  # GitHub takes 65,536.
SHOWN_PATCH_BYTES = 12_000


@dataclass(frozen=True)
class Ending:
    result: Result
    note: str = ""  # Miracle's own Markdown, which the report does not hold.
    is_pushed: bool = False
    report_is_on_pull: bool = False
    commit: str = ""  # The one that reached the pull request.


def failure(error: BaseException, so_far: Result | None = None) -> Result:
    """An error as a result, which keeps the work that was done before it."""
    if not isinstance(error, MiracleError | KeyboardInterrupt):
        log.error("Unexpected error", exc_info=error)
    return so_far.model_copy(update=error_fields(error)) if so_far else Result(**error_fields(error))


def unpublished_patch(session: Session, ending: Ending) -> bytes:
    """A patch that reached no branch, and that people may still see."""
    patch = ending.result.patch
    return b"" if ending.is_pushed or session.runner.secrets.occur_in(patch) else patch


def tell(session: Session, thread: Thread, ending: Ending, *, verb: str = "fix", patch_is_kept: bool = False) -> Ending:
    """Put the ending in the status comment. If GitHub will not have it the job fails, and its summary says so."""
    try:
        if verb == "fix" and (ending.commit or ending.result.outcome is Outcome.NO_CHANGE):
            _settle(thread, ending)
        _record(thread, ending.result)
        thread.show(_comment(session, thread, ending, verb, patch_is_kept))
    except MiracleError as error:
        untold = MiracleError(f"{ending.result.reason} This could not be posted on GitHub: {error}")
        return replace(ending, result=failure(untold, ending.result))
    return ending


def hurry(session: Session, thread: Thread) -> None:
    """After a cancel, the runner allows a few seconds."""
    thread.api.transport.hurry()
    session.clone.hurry()


def state_to_keep(session: Session, ending: Ending, files: Files) -> Files:
    if ending.result.outcome in (Outcome.PATCHED, Outcome.NO_CHANGE):
        return {}
    patch = unpublished_patch(session, ending)
    return {**files, KEPT_PATCH: patch} if patch else files


def store_and_tell(session: Session, thread: Thread, ending: Ending, files: Files | None, verb: str = "fix") -> Ending:
    """`files` is the state folder, or None to leave the stored one as it is."""

    def store() -> bool:
        return files is not None and store_state(session, thread.number, state_to_keep(session, ending, files))

    if ending.result.error != "cancelled":
        with suppress(KeyboardInterrupt):  # A cancel that comes this late changes only the pace.
            return tell(session, thread, ending, verb=verb, patch_is_kept=store())
    hurry(session, thread)
    told = tell(session, thread, ending, verb=verb)  # First, since there may be time for only one of the two.
    store()
    return told


def _settle(thread: Thread, ending: Ending) -> None:
    ledger = thread.ledger
    answer_threads(thread, ending.result, ending.commit)
    thread.note(delivered=ending.commit or ledger.delivered, settled=(*ledger.settled, *ledger.asked)[-KEPT:], asked=())
    if not ending.result.usage.requests:  # The failure was the base's, or the branch has left that commit.
        thread.note(failed_run=None)


def _record(thread: Thread, result: Result) -> None:
    ledger = thread.ledger
    if result.outcome is Outcome.ERROR:
        thread.note(phase="unfinished")
        return
    phase = "out_of_budget" if result.outcome is Outcome.OUT_OF_BUDGET else "done"
    thread.note(phase=phase, answered=(*ledger.answered, *ledger.unfinished)[-KEPT:], unfinished=())
    if result.outcome is Outcome.AWAITING_APPROVAL:
        shown = tuple(approval.id for approval in result.approvals)
        thread.note(phase="waiting", shown=shown, too_early=_approvals_so_far(thread))


def _approvals_so_far(thread: Thread) -> tuple[str, ...]:
    """No one can approve a request that they have not seen yet."""
    commands = ((comment.key, parse_command(comment.body)) for comment in thread.reread().comments)
    return tuple(key for key, command in commands if command and command.verb == "approve")[-KEPT:]


def _comment(session: Session, thread: Thread, ending: Ending, verb: str, patch_is_kept: bool) -> str:
    result = ending.result
    patch = unpublished_patch(session, ending) if verb == "fix" else b""
    advice = render("github/advice.md", result=result, note=ending.note, verb=verb)
    appendix = render(
        "github/appendix.md",
        patch=patch.decode(errors="replace") if len(patch) <= SHOWN_PATCH_BYTES else "",
        kept_at=(state_ref(thread.number), KEPT_PATCH) if patch and patch_is_kept else None,
        run_url=session.runner.run_url,
    )
    if ending.report_is_on_pull:
        return f"{advice}\n\n{appendix}".strip()
    room = ROOM_CHARACTERS - len(f"{thread.ledger.marker()}{advice}{appendix}".encode())
    return f"{with_advice(render_report(result, limit=room), advice)}\n\n{appendix}".strip()


def with_advice(report: str, advice: str) -> str:
    """The advice goes after the report's opening, before its sections and folds."""
    opening, *details = re.split(r"\n\n(?=### |<details>)", report, maxsplit=1)
    return "\n\n".join(filter(None, [opening, advice, *details]))
