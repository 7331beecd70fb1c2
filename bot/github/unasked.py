"""Work on a pull request that nobody asks for: repairing its CI, and keeping up with its base."""

from dataclasses import replace

from bot.core.rendering import render
from bot.github.access import timestamp
from bot.github.branch import place_pull, reason_not_to_push, target_of
from bot.github.orders import Order
from bot.github.records import CiRun, Issue, Pull
from bot.github.session import Session
from bot.github.thread import Thread
from bot.github.trigger import Skip, Trigger

MAX_REPAIRS = 2
_GAVE_UP = "ci-limit"


def with_its_pull(session: Session, trigger: Trigger, run: CiRun) -> Trigger:
    # A fork can name its branch as it likes.
    if run.repository.casefold() != session.runner.repository.casefold():
        raise Skip("The CI run is for a fork's branch.")
    # A closed one too: it may have been closed between the two jobs, and its status must then be corrected.
    for pull in sorted(session.api.pulls_from(run.branch, "all"), key=lambda pull: not pull.is_open):
        issue = Issue(pull.number, pull.title, pull.body, pull.author, (), timestamp(), is_pull=True)
        return replace(trigger, number=pull.number, issue=issue)
    raise Skip(f"`{run.branch}` has no open pull request.")


def unasked_order(session: Session, thread: Thread, pull: Pull, trigger: Trigger) -> Order:
    """Skips the event unless there is something new to do."""
    if reason := reason_not_to_push(session, pull):
        raise Skip(reason)
    if thread.ledger.phase == "waiting":
        raise Skip("An earlier run on this pull request waits for approval.")
    key = _repair(session, thread, trigger.failed_run) if trigger.failed_run else _refresh(session, thread, pull)
    return Order("fix", timestamp(), is_this_event=True, key=key, is_unasked=True)


def _repair(session: Session, thread: Thread, run: CiRun) -> str:
    key = f"ci-{run.id}-{run.commit[:7]}"
    if key in thread.answered():
        raise Skip("This CI run has been dealt with already.")
    if key in thread.ledger.unfinished and thread.ledger.run_id == session.runner.run_id:
        return key  # The job is being run again, perhaps after its own push.
    if session.clone.tip(f"refs/heads/{run.branch}") != run.commit:
        raise Skip(f"`{run.branch}` has moved on since the commit that failed.")
    if thread.ledger.repairs >= MAX_REPAIRS:
        if _GAVE_UP not in thread.answered():
            thread.reply([_GAVE_UP], render("github/no_more_repairs.md", repairs=MAX_REPAIRS))
        thread.save()
        raise Skip(f"Miracle has tried {MAX_REPAIRS} times to repair CI on this pull request.")
    return key


def _refresh(session: Session, thread: Thread, pull: Pull) -> str:
    placement, tip = place_pull(session, pull), session.branch_tip(target_of(session, pull))
    if placement.base == tip:
        raise Skip("The pull request is up to date with its base.")
    key = f"refresh-{placement.start[:10]}-{tip[:10]}"
    if key in thread.answered() or key in thread.ledger.unfinished:
        raise Skip("Merging these two commits has been tried already.")
    return key
