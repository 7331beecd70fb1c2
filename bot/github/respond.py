"""From an event that may be for Miracle to the run that it calls for, if any."""

from collections.abc import Sequence

from bot.core.errors import SetupError
from bot.core.rendering import render
from bot.github.access import may_ask, reached_cap
from bot.github.branch import branch_name, target_of
from bot.github.endings import Ending
from bot.github.fixing import Fix, decide_fix
from bot.github.handover import take_over
from bot.github.issue_text import task_text
from bot.github.lessons import keep_lessons
from bot.github.orders import Order, after_the_request, conversation, keys_of, open_orders
from bot.github.records import Comment, Issue
from bot.github.replies import answer_simple_orders
from bot.github.request import Request
from bot.github.reviews import request_on_pull
from bot.github.running import run_fix, run_verify
from bot.github.session import Session
from bot.github.state import former_state_ref, state_ref
from bot.github.thread import Thread
from bot.github.trigger import Skip, Trigger
from bot.github.turns import wait_for_this_thread
from bot.github.unasked import unasked_order, with_its_pull
from bot.github.verifying import reason_not_to_run, verify_pull


def respond(session: Session, trigger: Trigger) -> Ending:
    ending = _handle(session, trigger)
    keep_lessons(session, ending.result)
    return ending


def _handle(session: Session, trigger: Trigger) -> Ending:
    if trigger.pull:  # With a read token, so only the job's summary is written.
        if reason := reason_not_to_run(session, trigger.pull):
            raise SetupError(reason)
        return verify_pull(session, trigger.pull, session.job())
    if trigger.failed_run:
        trigger = with_its_pull(session, trigger, trigger.failed_run)
    issue, thread = _open_thread(session, trigger)
    if session.options.mode == "publish":
        return take_over(session, thread, trigger.sender_login)
    if wait_for_this_thread(session, thread):
        issue, thread = _open_thread(session, trigger)
    if trigger.failed_run:
        thread.note(failed_run=trigger.failed_run)
    orders = _orders_that_need_a_run(session, thread, trigger, issue)
    verbs = {order.verb for order in orders}
    if thread.pull and verbs == {"verify"}:
        return run_verify(session, thread, thread.pull, trigger, orders)
    if verbs == {"plan", "verify"}:  # A fix proves the pull request too, but a plan does not.
        orders = [order for order in orders if order.verb == "plan"]
    return run_fix(session, thread, trigger, orders, _admit(session, thread, trigger, issue, orders))


def _open_thread(session: Session, trigger: Trigger) -> tuple[Issue, Thread]:
    number, api = trigger.number, session.api
    issue = trigger.issue or api.issue(number)
    pull = api.pull(number) if issue.is_pull else None
    branches = (pull.head_branch, target_of(session, pull)) if pull else (branch_name(number),)
    session.look_ahead(*(f"refs/heads/{branch}" for branch in branches), state_ref(number), former_state_ref(number))
    if trigger.label is not None and trigger.label.casefold() != session.triggers.label.casefold():
        raise Skip(f"The label `{trigger.label}` is not `{session.settings.triggers.label}`.")
    thread = Thread(api, number, session.runner.secrets, pull)
    if trigger.comment:
        _add_if_not_listed(thread, trigger.comment)
    return issue, thread


def _add_if_not_listed(thread: Thread, comment: Comment) -> None:
    """GitHub's lists can lag behind its events."""
    if comment.place == "review" and not any(each.spot for each in thread.comments):
        thread.comments += thread.api.comments_of_review(thread.number, comment.id)
    if all(each.key != comment.key for each in thread.comments):
        thread.comments.append(comment)


def _orders_that_need_a_run(session: Session, thread: Thread, trigger: Trigger, issue: Issue) -> list[Order]:
    orders = open_orders(thread, trigger, issue, session.triggers)
    if session.options.mode == "verify":
        orders = [order for order in orders if order.verb == "verify"]
        if not orders:
            raise Skip("A job with `mode: verify` takes only `/miracle verify`.")
    for order in orders[-3:]:
        thread.api.react(issue.number, order.comment)
    if orders := answer_simple_orders(session, thread, orders):
        return orders
    if trigger.is_unasked and thread.pull:
        return [unasked_order(session, thread, thread.pull, trigger)]
    raise Skip("The command needed only a reply, which has been posted.")


def _admit(session: Session, thread: Thread, trigger: Trigger, issue: Issue, orders: Sequence[Order]) -> Fix:
    triggers = session.triggers
    if cap := reached_cap(thread, triggers):
        if not orders[0].is_unasked:
            thread.reply(keys_of(orders), render("github/cap.md", cap=cap, runs=getattr(triggers, cap)))
        raise Skip(f"The limit `triggers.{cap}` has been reached.")
    if thread.pull:
        request = request_on_pull(session, thread, thread.pull, trigger, orders)
    else:
        request = _request_on_issue(session, thread, trigger, issue, orders)
    return decide_fix(request, {order.verb for order in orders}, thread.ledger)


def _request_on_issue(
    session: Session, thread: Thread, trigger: Trigger, issue: Issue, orders: Sequence[Order]
) -> Request:
    asked_at = max(order.asked_at for order in orders)
    # The payload shows the issue as it stood at this event, which may be later than anyone with the right asked.
    if not any(order.is_this_event for order in orders) and thread.api.may_be_edited_since(issue.number, asked_at):
        thread.reply(keys_of(orders), render("github/edited.md"))
        raise Skip("The issue may have been edited after the request.")
    comments = conversation(thread, trigger)
    unseen = after_the_request(comments, orders)
    return Request(task_text(issue, comments, lambda who: may_ask(thread.api, who, session.triggers), unseen))
