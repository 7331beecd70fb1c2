"""Everything on a thread that someone with the right to has asked for, and that has had no answer.

GitHub keeps one waiting run for each concurrency group and drops the rest, so a run serves more than its own event.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.config.settings import TriggerSettings
from bot.github.access import day_before, may_ask, timestamp
from bot.github.commands import parse_command
from bot.github.records import Account, Comment, Issue
from bot.github.thread import Thread
from bot.github.trigger import Skip, Trigger

MAX_ASKERS = 20  # Each costs a request, and strangers can write any number of commands.


@dataclass(frozen=True)
class Order:
    verb: str
    asked_at: str
    comment: Comment | None = None  # None for the label and for the `issue` input.
    is_this_event: bool = False
    key: str = ""  # By which it is known as answered.
    is_unasked: bool = False  # A repair or a refresh.


def keys_of(orders: Sequence[Order]) -> tuple[str, ...]:
    return tuple(order.key for order in orders if order.key)


def conversation(thread: Thread, trigger: Trigger) -> list[Comment]:
    """Oldest first, with the event's own comment as it was when it was sent."""
    comments = {comment.key: comment for comment in thread.comments}
    if trigger.comment:
        comments[trigger.comment.key] = trigger.comment
    return [comment for comment in comments.values() if not comment.is_marked]


def after_the_request(comments: Sequence[Comment], orders: Sequence[Order]) -> set[Comment]:
    """Written or changed since the last order. Times are whole seconds, so the order of the comments counts too."""
    last, asked_at = orders[-1].comment, max(order.asked_at for order in orders)
    later = comments[comments.index(last) + 1 :] if last else []
    return {*later, *(comment for comment in comments if asked_at and comment.updated_at > asked_at)}


def open_orders(thread: Thread, trigger: Trigger, issue: Issue, triggers: TriggerSettings) -> list[Order]:
    """Oldest first. Skips a person's event if there are none."""
    if trigger.refresh:
        return []
    allowed = may_ask(thread.api, trigger.sender, triggers) if trigger.sender else not trigger.is_unasked
    orders = list(_commands(thread, trigger, triggers))[::-1]
    if allowed and not trigger.comment:
        orders.append(Order("fix", issue.updated_at if trigger.label else timestamp(), is_this_event=True))
    elif not any(order.verb == "fix" for order in orders):
        orders[:0] = _dropped_label(thread, issue, triggers)
    if not allowed:
        # Such a run stands in for one that it displaced. It revives no command that was never picked up.
        since = day_before(trigger.comment.created_at if trigger.comment else issue.updated_at)
        orders = [order for order in orders if order.asked_at >= since]
    if orders or trigger.is_unasked:
        return orders
    if trigger.sender and not allowed:
        lacks = (
            "is a bot that `triggers.allowed_bots` does not list" if trigger.sender.is_bot else "has no write access"
        )
        raise Skip(f"{trigger.sender.login} {lacks}.")
    if trigger.comment and parse_command(trigger.comment.body):
        raise Skip("The command has been answered already.")
    raise Skip("The comment holds no command. One must start a line, outside quotes and code.")


def _commands(thread: Thread, trigger: Trigger, triggers: TriggerSettings) -> Iterator[Order]:
    """Newest first."""
    answered = thread.answered()
    askers: set[Account] = set()
    for comment in reversed(conversation(thread, trigger)):
        own = comment is trigger.comment
        if comment.key in answered or (comment.key in thread.ledger.unfinished and not own):
            continue
        command = parse_command(comment.body)
        if command is None or not (own or comment.author in askers or len(askers) < MAX_ASKERS):
            continue
        askers.add(comment.author)
        if may_ask(thread.api, comment.author, triggers):
            yield Order(command.verb, comment.created_at, comment, is_this_event=own, key=comment.key)


def _dropped_label(thread: Thread, issue: Issue, triggers: TriggerSettings) -> list[Order]:
    """A label's run waits, and so can be dropped, only behind an earlier run."""
    if issue.is_pull or not thread.ledger.runs or triggers.label.casefold() not in map(str.casefold, issue.labels):
        return []
    labelling = thread.api.last_labelling(issue.number, triggers.label)
    if labelling is None:
        return []
    labeller, time = labelling
    order = Order("fix", time, key=f"label-{time}")
    is_new = time > max(thread.ledger.runs[-1], day_before(timestamp())) and order.key not in thread.answered()
    return [order] if is_new and may_ask(thread.api, labeller, triggers) else []
