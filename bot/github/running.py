"""A run on a thread: saying that it has begun, doing it, and telling how it ended, whatever goes wrong."""

from collections.abc import Sequence
from dataclasses import replace

from bot.core.errors import MiracleError
from bot.core.result import Outcome, Result
from bot.github.access import timestamp
from bot.github.branch import Placement
from bot.github.catching_up import catch_up
from bot.github.clone import RefMoved
from bot.github.endings import Ending, failure, store_and_tell
from bot.github.fixing import Fix, make_fix, note_placement
from bot.github.handover import hand_over
from bot.github.ledger import KEPT
from bot.github.lessons import learn_from_review
from bot.github.losses import with_losses_named
from bot.github.orders import Order, conversation, keys_of
from bot.github.progress import ProgressShown
from bot.github.publishing import check_patch, publish
from bot.github.records import Pull
from bot.github.renewing import prove_later_commits, renew_report
from bot.github.request import Request
from bot.github.session import Session
from bot.github.state import read_state
from bot.github.thread import Thread
from bot.github.trigger import Trigger
from bot.github.verifying import verify_pull
from bot.run.job import Job

MAX_PUSHES = 2
_FRUITLESS = (Outcome.GAVE_UP, Outcome.OUT_OF_BUDGET, Outcome.NO_CHANGE)


def run_fix(session: Session, thread: Thread, trigger: Trigger, orders: Sequence[Order], fix: Fix) -> Ending:
    request, earlier = fix.request, thread.ledger
    verb = "plan" if fix.plan_only else "repair" if request.is_repair else "fix"
    progress = ProgressShown(thread, verb, session.runner.run_url)
    _take(session, thread, trigger, orders)
    thread.note(request=request.digest, asked=request.asked[-KEPT:], approved=fix.approved, shown=())
    thread.note(runs=(*earlier.runs, timestamp())[-KEPT:], repairs=earlier.repairs + request.is_repair)
    result = files = None
    try:
        progress.show("prepare")
        job = session.job(progress)
        if thread.pull:
            remarks = [(each, each.spot.path if each.spot else "") for each in conversation(thread, trigger)]
            learn_from_review(session, thread.number, remarks)
        result, placement = make_fix(session, thread, fix, job)
        files = read_state(session.state, session.runner.secrets)
        if thread.pull and not result.usage.requests:  # With no model, it counts for no limit and has read no remark.
            thread.note(runs=earlier.runs, repairs=earlier.repairs, asked=() if request.is_bare else request.asked)
        ending = _deliver(session, thread, fix, placement, result, job)
    except (Exception, KeyboardInterrupt) as error:
        ending = Ending(failure(error, result))
    if session.options.mode == "work":
        return hand_over(session, thread, ending, files)
    return store_and_tell(session, thread, ending, files)


def run_verify(session: Session, thread: Thread, pull: Pull, trigger: Trigger, orders: Sequence[Order]) -> Ending:
    _take(session, thread, trigger, orders)
    try:
        ProgressShown(thread, "verify", session.runner.run_url).show("prove")
        ending = verify_pull(session, pull, session.job())
        ending = replace(ending, note=f"{ending.note}\n\n{renew_report(session, pull, ending.result)}".strip())
    except (Exception, KeyboardInterrupt) as error:
        ending = Ending(failure(error))
    return store_and_tell(session, thread, ending, None, verb="verify")


def _take(session: Session, thread: Thread, trigger: Trigger, orders: Sequence[Order]) -> None:
    unfinished = tuple(dict.fromkeys((*thread.ledger.unfinished, *keys_of(orders))))[-KEPT:]
    thread.note(sender=trigger.sender_login, run_id=session.runner.run_id, began=timestamp(), phase="working")
    thread.note(unfinished=unfinished, result_seal="", state_seal="")


def _deliver(session: Session, thread: Thread, fix: Fix, placement: Placement, result: Result, job: Job) -> Ending:
    for _ in range(MAX_PUSHES):
        judged, now = _judged_on_the_head(session, thread, fix.request, placement, result, job)
        if judged.outcome is not Outcome.PATCHED:
            return Ending(judged, prove_later_commits(session, now, job) if judged.outcome in _FRUITLESS else "")
        try:
            check_patch(session, now, judged, fix.approved)  # In the work job too: it alone knows the model key.
            return (
                publish(session, now, judged, fix.request.digest) if session.options.mode == "all" else Ending(judged)
            )
        except RefMoved as error:  # Someone pushed at that very moment.
            ending = Ending(failure(error, judged))
        except MiracleError as error:
            return Ending(failure(error, judged))
    return ending


def _judged_on_the_head(
    session: Session, thread: Thread, request: Request, placement: Placement, result: Result, job: Job
) -> tuple[Result, Placement]:
    if result.outcome is not Outcome.PATCHED:
        return result, placement
    result, now = catch_up(session, placement, result, job, request.digest)
    note_placement(thread, now)
    if thread.pull and now.head != placement.head:
        thread.read_new_replies()
    if result.outcome is Outcome.PATCHED and now.pull:
        result = with_losses_named(session, now, result, job, for_ci=request.failed_run is not None)
    return result, now
