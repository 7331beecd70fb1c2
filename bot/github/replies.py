"""Orders that need only an answer."""

from collections import defaultdict
from collections.abc import Sequence

from bot.github.commands import VERBS
from bot.github.orders import Order, keys_of
from bot.github.records import Issue
from bot.github.session import Session
from bot.github.thread import Thread
from bot.rendering import render


def answer_simple_orders(session: Session, thread: Thread, issue: Issue, orders: Sequence[Order]) -> list[Order]:
    """Returns the rest, which need a run."""
    by_answer: dict[str | None, list[Order]] = defaultdict(list)
    for order in orders:
        by_answer[_answer(session, thread, issue, order)].append(order)
    for answer, group in by_answer.items():
        if answer:
            thread.reply(keys_of(group), answer)
    return by_answer[None]


def _answer(session: Session, thread: Thread, issue: Issue, order: Order) -> str | None:
    if order.verb == "help" or order.verb not in VERBS:
        return render(
            "github/help.md", unknown=None if order.verb == "help" else order.verb, label=session.triggers.label
        )
    if issue.is_pull and order.verb != "verify":
        pull = thread.api.pull(issue.number)
        is_fork = pull.is_from_fork_of(session.runner.repository)
        own_issue = pull.head_branch.removeprefix("miracle/issue-")
        is_own = not is_fork and own_issue != pull.head_branch and own_issue.isdecimal()
        return render("github/not_on_pulls.md", verb=order.verb, is_fork=is_fork, issue=own_issue if is_own else None)
    if not issue.is_pull and order.verb == "verify":
        return render("github/not_on_issues.md")
    if order.verb == "approve" and order.comment:
        ledger, key = thread.ledger, order.comment.key
        is_waiting = ledger.phase == "waiting"
        if key not in ledger.unfinished and (not is_waiting or key in ledger.too_early):
            return render("github/nothing_to_approve.md", is_waiting=is_waiting)
    return None
