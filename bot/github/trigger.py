"""What an event asks for, as far as its payload tells. Most events end here, so this imports nothing heavy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from bot.errors import SetupError
from bot.github.commands import PREFIX
from bot.github.records import Account, Comment, Issue, Pull, optional, required, text

DEFAULT_LABEL = "miracle"
# event: the action that matters, the comment's field, the issue's field, and the comment's place
_COMMENT_EVENTS = {
    "issue_comment": ("created", "comment", "issue", "issue"),
    "pull_request_review": ("submitted", "review", "pull_request", "review"),
    "pull_request_review_comment": ("created", "comment", "pull_request", "line"),
}


class Skip(Exception):
    """There is nothing for Miracle to do. The message says why."""


@dataclass(frozen=True)
class Trigger:
    number: int
    sender: Account | None  # None when no one acts: the workflow itself asks.
    issue: Issue | None = None  # As it stood at the event.
    comment: Comment | None = None
    label: str | None = None
    pull: Pull | None = None  # Set only for `mode: verify` on a pull request's own event.


def read_trigger(event: str, payload: Any, *, mode: str, issue: int | None, actor: str) -> Trigger:
    if event in ("pull_request", "pull_request_target"):
        if mode != "verify":
            raise Skip(f"A `{event}` event is handled only with `mode: verify`.")
        pull = Pull.read(required(payload, "pull_request", dict, "event payload"))
        return Trigger(pull.number, sender=None, pull=pull)
    if event in _COMMENT_EVENTS:
        return _from_comment(event, payload)
    if mode == "verify":
        raise Skip(f"`mode: verify` proves pull requests, and a `{event}` event names none.")
    if event == "issues":
        _expect_action(payload, "labeled")
        labelled = Issue.read(required(payload, "issue", dict, "event payload"))
        label = required(payload, "label.name", str, "event payload")
        return Trigger(labelled.number, _sender(payload), labelled, label=label)
    number = _issue_input(optional(payload, "inputs.issue")) if issue is None else issue
    if number is None:
        raise Skip(f"The `{event}` event names no issue. Pass the `issue` input to work on one.")
    if event == "schedule":
        return Trigger(number, sender=None)
    return Trigger(
        number, Account.read({"login": actor}) if actor and not optional(payload, "sender") else _sender(payload)
    )


def screen(trigger: Trigger, read_settings: Callable[[], str]) -> None:
    """Skip a label or a bot that the settings do not even mention, without the cost of parsing them."""

    def mentions(*words: str) -> bool:
        settings = read_settings().casefold()
        return all(word.casefold() in settings for word in words)

    label, sender = trigger.label, trigger.sender
    if label is not None and label.casefold() != DEFAULT_LABEL and not mentions("label", label):
        raise Skip(f"The label `{label}` is not Miracle's.")
    if sender and sender.is_bot and not mentions("bots", sender.login.removesuffix("[bot]")):
        raise Skip(f"{sender.login} is a bot that `triggers.allowed_bots` does not list.")


def _from_comment(event: str, payload: Any) -> Trigger:
    action, comment_field, issue_field, place = _COMMENT_EVENTS[event]
    _expect_action(payload, action)
    comment = Comment.read(required(payload, comment_field, dict, "event payload"), place)
    if comment.is_marked:
        raise Skip("The comment is Miracle's own.")
    # As loose as the workflow's `if:`. Any run that it lets through may have displaced one that was waiting.
    if PREFIX not in comment.body.lower():
        raise Skip("The comment holds no command.")
    issue = Issue.read(required(payload, issue_field, dict, "event payload"))
    author = comment.author if comment.author.login else _sender(payload)
    return Trigger(issue.number, author, issue, replace(comment, author=author))


def _expect_action(payload: Any, action: str) -> None:
    if required(payload, "action", str, "event payload") != action:
        raise Skip(f"The event's action is `{text(payload, 'action')}`, not `{action}`.")


def _sender(payload: Any) -> Account:
    required(payload, "sender.login", str, "event payload")
    return Account.read(payload["sender"])


def _issue_input(value: Any) -> int | None:
    typed = str(value or "").strip().removeprefix("#")
    if typed and not typed.isdecimal():
        raise SetupError(f"The `issue` input is `{typed}`. Give an issue's number, such as 12.")
    return int(typed) if typed else None
