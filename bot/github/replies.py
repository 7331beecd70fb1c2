"""Orders that need only an answer."""

from collections import defaultdict
from collections.abc import Sequence

from bot.core.rendering import render
from bot.github.branch import reason_not_to_push
from bot.github.commands import VERBS
from bot.github.orders import Order, keys_of
from bot.github.session import Session
from bot.github.thread import Thread
from bot.github.transport import GitHubError
from bot.github.trigger import Skip
from bot.github.verifying import reason_not_to_run


def answer_simple_orders(session: Session, thread: Thread, orders: Sequence[Order]) -> list[Order]:
    """Returns the rest, which need a run."""
    by_answer: dict[str | None, list[Order]] = defaultdict(list)
    for order in orders:
        by_answer[_answer(session, thread, order)].append(order)
    for answer, group in by_answer.items():
        if not answer:
            continue
        try:
            thread.reply(keys_of(group), answer)
        except GitHubError as error:
            if error.status == 403 and thread.pull and thread.pull.is_from_fork_of(session.runner.repository):
                raise Skip(f"{answer} (GitHub gives a review on a fork no token that can reply.)") from None
            raise
    return by_answer[None]


def _answer(session: Session, thread: Thread, order: Order) -> str | None:
    if order.verb == "help" or order.verb not in VERBS:
        return render(
            "github/help.md", unknown=None if order.verb == "help" else order.verb, label=session.triggers.label
        )
    if order.verb == "verify":
        return reason_not_to_run(session, thread.pull) if thread.pull else render("github/not_on_issues.md")
    if thread.pull and (reason := reason_not_to_push(session, thread.pull)):
        return render("github/cannot_push.md", reason=reason, verb=order.verb)
    if order.verb == "approve" and order.comment:
        ledger, key = thread.ledger, order.comment.key
        is_waiting = ledger.phase == "waiting"
        if key not in ledger.unfinished and (not is_waiting or key in ledger.too_early):
            return render("github/nothing_to_approve.md", is_waiting=is_waiting)
    return None
