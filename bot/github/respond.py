"""The way from an event that may be for Miracle to its ending."""

from collections.abc import Sequence

from bot.errors import SetupError
from bot.github.access import may_ask, reached_cap, timestamp
from bot.github.api import Api
from bot.github.branch import branch_name
from bot.github.endings import Ending, failure, store_and_tell
from bot.github.fixing import Fix, catch_up, decide_fix, make_fix
from bot.github.handover import hand_over, take_over
from bot.github.issue_text import task_text
from bot.github.ledger import KEPT
from bot.github.orders import Order, after_the_request, conversation, keys_of, open_orders
from bot.github.progress import ProgressShown
from bot.github.publishing import check_patch, publish
from bot.github.records import Issue
from bot.github.replies import answer_simple_orders
from bot.github.session import Session
from bot.github.state import read_state, state_ref
from bot.github.thread import Thread
from bot.github.transport import Transport
from bot.github.trigger import Skip, Trigger
from bot.github.verifying import reason_not_to_run, verify_pull
from bot.rendering import render
from bot.result import Outcome


def respond(session: Session, trigger: Trigger) -> Ending:
    if trigger.pull:  # With a read token, so only the job's summary is written.
        if reason := reason_not_to_run(session, trigger.pull):
            raise SetupError(reason)
        return verify_pull(session, trigger.pull, session.job())
    session.look_ahead(f"refs/heads/{branch_name(trigger.number)}", state_ref(trigger.number))
    if trigger.label is not None and trigger.label.casefold() != session.triggers.label.casefold():
        raise Skip(f"The label `{trigger.label}` is not `{session.settings.triggers.label}`.")
    thread = Thread(_connect(session), trigger.number, session.runner.secrets)
    if session.options.mode == "publish":
        return take_over(session, thread, _sender(trigger))

    issue = trigger.issue or thread.api.issue(trigger.number)
    orders = open_orders(thread, trigger, issue, session.triggers)
    if session.options.mode == "verify":
        orders = [order for order in orders if order.verb == "verify"]
        if not orders:
            raise Skip("A job with `mode: verify` takes only `/miracle verify`.")
    for order in orders[-3:]:
        thread.api.react(issue.number, order.comment)
    orders = answer_simple_orders(session, thread, issue, orders)
    if not orders:
        raise Skip("The command needed only a reply, which has been posted.")
    if issue.is_pull:
        return _verify(session, thread, trigger, orders)
    return _fix(session, thread, trigger, orders, _admit(session, thread, trigger, issue, orders))


def _admit(session: Session, thread: Thread, trigger: Trigger, issue: Issue, orders: Sequence[Order]) -> Fix:
    triggers, asked_at = session.triggers, max(order.asked_at for order in orders)
    if cap := reached_cap(thread, triggers):
        thread.reply(keys_of(orders), render("github/cap.md", cap=cap, runs=getattr(triggers, cap)))
        raise Skip(f"The limit `triggers.{cap}` has been reached.")
    # The payload shows the issue as it stood at this event, which may be later than anyone with the right asked.
    if not any(order.is_this_event for order in orders) and thread.api.may_be_edited_since(issue.number, asked_at):
        thread.reply(keys_of(orders), render("github/edited.md"))
        raise Skip("The issue may have been edited after the request.")
    comments = conversation(thread, trigger)
    text = task_text(
        issue, comments, lambda who: may_ask(thread.api, who, triggers), after_the_request(comments, orders)
    )
    return decide_fix(text, {order.verb for order in orders}, thread.ledger)


def _fix(session: Session, thread: Thread, trigger: Trigger, orders: Sequence[Order], fix: Fix) -> Ending:
    progress = ProgressShown(thread, "plan" if fix.plan_only else "fix", session.runner.run_url)
    _take(thread, trigger, orders)
    thread.note(runs=(*thread.ledger.runs, timestamp())[-KEPT:], request=fix.request, approved=fix.approved, shown=())
    result = files = None
    try:
        progress.show("prepare")
        job = session.job(progress)
        result = make_fix(session, thread, fix, job)
        files = read_state(session.state, session.runner.secrets)
        if result.outcome is Outcome.PATCHED:
            result, placement = catch_up(session, thread, result, job)
        ending = Ending(result)
        if result.outcome is Outcome.PATCHED:
            # In the work job too: it alone knows the model key.
            check_patch(session, thread.ledger, result)
            if session.options.mode == "all":
                ending = publish(session, thread, placement, result)
    except (Exception, KeyboardInterrupt) as error:
        ending = Ending(failure(error, result))
    if session.options.mode == "work":
        return hand_over(session, thread, ending.result, files)
    return store_and_tell(session, thread, ending, files)


def _verify(session: Session, thread: Thread, trigger: Trigger, orders: Sequence[Order]) -> Ending:
    progress = ProgressShown(thread, "verify", session.runner.run_url)
    _take(thread, trigger, orders)
    try:
        pull = thread.api.pull(thread.number)
        if reason := reason_not_to_run(session, pull):
            thread.reply(keys_of(orders), reason)
            raise Skip(reason)
        progress.show("prove")
        ending = verify_pull(session, pull, session.job())
    except Skip:
        raise
    except (Exception, KeyboardInterrupt) as error:
        ending = Ending(failure(error))
    return store_and_tell(session, thread, ending, None, verb="verify")


def _take(thread: Thread, trigger: Trigger, orders: Sequence[Order]) -> None:
    unfinished = tuple(dict.fromkeys((*thread.ledger.unfinished, *keys_of(orders))))[-KEPT:]
    thread.note(sender=_sender(trigger), phase="working", unfinished=unfinished, result_seal="", state_seal="")


def _sender(trigger: Trigger) -> str:
    return trigger.sender.login if trigger.sender else ""


def _connect(session: Session) -> Api:
    runner = session.runner
    if not runner.token:
        raise SetupError("GITHUB_TOKEN is not set. Pass the job's token as the `github-token` input.")
    if not runner.api_url.startswith(("https://", "http://")):
        raise SetupError(f"GITHUB_API_URL is `{runner.api_url}`. It must start with https://.")
    return Api(Transport(runner.api_url, runner.token), runner.repository)
