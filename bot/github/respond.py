"""The way from an event that may be for Miracle to its ending."""

from collections.abc import Sequence

from bot.errors import SetupError
from bot.github.access import may_ask, reached_cap, timestamp
from bot.github.branch import branch_name, target_of
from bot.github.catching_up import catch_up
from bot.github.endings import Ending, failure, store_and_tell
from bot.github.fixing import Fix, decide_fix, make_fix, note_placement
from bot.github.handover import hand_over, take_over
from bot.github.issue_text import task_text
from bot.github.ledger import KEPT
from bot.github.lessons import keep_lessons, learn_from_review
from bot.github.orders import Order, after_the_request, conversation, keys_of, open_orders
from bot.github.progress import ProgressShown
from bot.github.publishing import check_patch, publish
from bot.github.records import Issue, Pull
from bot.github.replies import answer_simple_orders
from bot.github.request import Request
from bot.github.reviews import request_on_pull
from bot.github.session import Session
from bot.github.state import read_state, state_ref
from bot.github.thread import Thread
from bot.github.trigger import Skip, Trigger
from bot.github.turns import wait_for_this_thread
from bot.github.unasked import unasked_order, with_its_pull
from bot.github.verifying import reason_not_to_run, verify_pull
from bot.rendering import render
from bot.result import Outcome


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
        return take_over(session, thread, _sender(trigger))
    if wait_for_this_thread(session, thread):
        issue, thread = _open_thread(session, trigger)
    if trigger.failed_run:
        thread.note(failed_run=trigger.failed_run)
    orders = _orders_that_need_a_run(session, thread, trigger, issue)
    verbs = {order.verb for order in orders}
    if thread.pull and verbs == {"verify"}:
        return _verify(session, thread, thread.pull, trigger, orders)
    if verbs == {"plan", "verify"}:  # A fix proves the pull request too, but a plan does not.
        orders = [order for order in orders if order.verb == "plan"]
    return _fix(session, thread, trigger, orders, _admit(session, thread, trigger, issue, orders))


def _open_thread(session: Session, trigger: Trigger) -> tuple[Issue, Thread]:
    number, api = trigger.number, session.api
    issue = trigger.issue or api.issue(number)
    pull = api.pull(number) if issue.is_pull else None
    branches = (pull.head_branch, target_of(session, pull)) if pull else (branch_name(number),)
    session.look_ahead(*(f"refs/heads/{branch}" for branch in branches), state_ref(number))
    if trigger.label is not None and trigger.label.casefold() != session.triggers.label.casefold():
        raise Skip(f"The label `{trigger.label}` is not `{session.settings.triggers.label}`.")
    return issue, Thread(api, number, session.runner.secrets, pull)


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
        request = request_on_pull(session, thread, thread.pull, issue, conversation(thread, trigger), orders)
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


def _fix(session: Session, thread: Thread, trigger: Trigger, orders: Sequence[Order], fix: Fix) -> Ending:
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
        if result.outcome is Outcome.PATCHED:
            result, placement = catch_up(session, placement, result, job)
            note_placement(thread, placement)
        ending = Ending(result)
        if result.outcome is Outcome.PATCHED:
            check_patch(session, placement, result, fix.approved)  # In the work job too: it alone knows the model key.
            if session.options.mode == "all":
                ending = publish(session, placement, result, request.digest)
    except (Exception, KeyboardInterrupt) as error:
        ending = Ending(failure(error, result))
    if session.options.mode == "work":
        return hand_over(session, thread, ending.result, files)
    return store_and_tell(session, thread, ending, files)


def _verify(session: Session, thread: Thread, pull: Pull, trigger: Trigger, orders: Sequence[Order]) -> Ending:
    _take(session, thread, trigger, orders)
    try:
        ProgressShown(thread, "verify", session.runner.run_url).show("prove")
        ending = verify_pull(session, pull, session.job())
    except (Exception, KeyboardInterrupt) as error:
        ending = Ending(failure(error))
    return store_and_tell(session, thread, ending, None, verb="verify")


def _take(session: Session, thread: Thread, trigger: Trigger, orders: Sequence[Order]) -> None:
    unfinished = tuple(dict.fromkeys((*thread.ledger.unfinished, *keys_of(orders))))[-KEPT:]
    thread.note(sender=_sender(trigger), run_id=session.runner.run_id, began=timestamp(), phase="working")
    thread.note(unfinished=unfinished, result_seal="", state_seal="")


def _sender(trigger: Trigger) -> str:
    return trigger.sender.login if trigger.sender else ""
