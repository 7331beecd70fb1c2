"""A pull request and its review as a request, and the replies to the threads that were dealt with."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from bot.core.errors import MiracleError
from bot.core.rendering import render
from bot.core.result import Result
from bot.github.access import may_ask
from bot.github.branch import issue_of, target_of
from bot.github.description import without_report
from bot.github.issue_text import Remark, remarks_in, that_fit
from bot.github.orders import Order, after_the_request, conversation, keys_of
from bot.github.records import Pull, Spot
from bot.github.request import Request
from bot.github.session import Session
from bot.github.thread import Thread
from bot.github.trigger import Trigger
from bot.github.visible import visible_text

log = logging.getLogger(__name__)

MAX_THREADS = 30  # For one run. The rest stay open for the next.
_OVER = ("approved", "dismissed")  # States of a review that asks for nothing.


@dataclass(frozen=True)
class ReviewThread:
    spot: Spot
    remarks: Sequence[Remark]
    asked: tuple[str, ...]  # Keys of the maintainers' remarks in it that have not been dealt with.


def request_on_pull(session: Session, thread: Thread, pull: Pull, trigger: Trigger, orders: Sequence[Order]) -> Request:
    """A repair or a refresh leaves the review alone: only a command sets Miracle to work on that."""
    is_unasked = all(order.is_unasked for order in orders)
    remarks, threads = ([], []) if is_unasked else _still_open(session, thread, trigger, orders)
    theirs = [each for each in remarks if each.is_request or (each.by_maintainer and each.comment.state not in _OVER)]
    in_threads = [key for each in threads for key in each.asked]
    is_bare = not in_threads and not any(map(_asks_for_a_change, theirs))
    run = thread.ledger.failed_run
    if run and (trigger.refresh or run.commit != session.clone.tip(f"refs/heads/{pull.head_branch}")):
        run = None
    is_repair = is_unasked and run is not None
    wants_merge = (
        (is_bare and not is_repair)
        or any(_asks_for_a_merge(remark, target_of(session, pull)) for remark in theirs)
        or (run is not None and run.event == "pull_request")  # Such a run tested the merge with the base.
    )
    text = render(
        "github/pull_task.md",
        title=visible_text(pull.title),
        description=visible_text(without_report(pull.body)),
        issue="" if is_unasked else _its_issue(session, pull, max(order.asked_at for order in orders)),
        remarks=remarks,
        threads=threads,
    )
    asked = (*in_threads, *(remark.comment.key for remark in theirs))
    return Request(text, asked, is_bare=is_bare, wants_merge=wants_merge, failed_run=run, is_repair=is_repair)


def answer_threads(thread: Thread, result: Result, commit: str) -> None:
    """Each reply says only what is known: whether the commit changes the thread's file. People resolve threads."""
    waiting = set(thread.ledger.asked) - thread.replied_to()
    keys: dict[tuple[int, str], list[str]] = defaultdict(list)
    for comment in thread.comments:
        if comment.spot and comment.key in waiting:
            keys[comment.spot.thread, comment.spot.path].append(comment.key)
    changed = result.files_modified if result.patch else ()  # Not what a merge of the base brought along.
    for (first_comment, path), answered in keys.items():
        reply = render("github/thread_reply.md", result=result, commit=commit, is_changed=path in changed)
        try:
            thread.reply_on_line(first_comment, answered, reply)
        except MiracleError as error:
            log.info("Could not reply in a review thread: %s", error)


def _still_open(
    session: Session, thread: Thread, trigger: Trigger, orders: Sequence[Order]
) -> tuple[list[Remark], list[ReviewThread]]:
    comments = conversation(thread, trigger)
    unseen = after_the_request(comments, orders)
    said = remarks_in(comments, lambda who: may_ask(thread.api, who, session.triggers), unseen)
    settled = {*thread.ledger.settled, *thread.replied_to()}
    general = [remark for remark in said if not remark.comment.spot and remark.comment.key not in settled]
    return that_fit(general), _unresolved(thread, said, settled, keys_of(orders))


def _unresolved(
    thread: Thread, said: Sequence[Remark], settled: set[str], ordered: Sequence[str]
) -> list[ReviewThread]:
    """A thread that holds one of this run's commands counts even if it is resolved, and comes first."""
    grouped: dict[int, list[Remark]] = defaultdict(list)
    spots: dict[int, Spot] = {}
    for remark in said:
        if spot := remark.comment.spot:
            spots.setdefault(spot.thread, spot)
            grouped[spot.thread].append(remark)
    resolved = thread.api.resolved_threads(thread.number) if grouped else set()
    ranked = []
    for first_comment, remarks in grouped.items():
        asked = tuple(each.comment.key for each in remarks if each.by_maintainer and each.comment.key not in settled)
        is_ordered = any(key in ordered for key in asked)
        is_heard = any(each.by_maintainer or not each.comment.author.is_bot for each in remarks)
        if is_ordered or (is_heard and first_comment not in resolved):
            ranked.append((is_ordered, bool(asked), ReviewThread(spots[first_comment], that_fit(remarks), asked)))
    chosen = sorted(ranked, key=lambda each: each[:2], reverse=True)[:MAX_THREADS]
    return _without_excess(sorted((each for _, _, each in chosen), key=lambda each: each.spot.thread))


def _without_excess(threads: Sequence[ReviewThread]) -> list[ReviewThread]:
    """Anyone can open threads, so those that ask nothing share the room of one."""
    fitting = set(that_fit([remark for each in threads if not each.asked for remark in each.remarks]))
    return [each for each in threads if each.asked or fitting.issuperset(each.remarks)]


def _asks_for_a_change(remark: Remark) -> bool:
    return remark.is_request or remark.comment.state in ("changes_requested", "commented")


def _asks_for_a_merge(remark: Remark, target: str) -> bool:
    base = rf"(in |the |latest |origin/|`)*(base|{re.escape(target)})"
    asks = rf"\b(rebase|(merge|resolve|resolve the) conflicts?|up.to.date|(merge|sync with) {base})\b"
    return remark.is_request and bool(re.search(asks, remark.text, re.IGNORECASE))


def _its_issue(session: Session, pull: Pull, asked_at: str) -> str:
    """Only as it stood when a maintainer asked: its author, who may be anyone, can rewrite it at any time."""
    if number := issue_of(pull.head_branch):
        with session.api.transport.nicety("read the pull request's issue"):
            issue = session.api.issue(number)
            if issue.updated_at <= asked_at or not session.api.may_be_edited_since(number, asked_at):
                return visible_text(f"{issue.title}\n\n{issue.body}")
    return ""
