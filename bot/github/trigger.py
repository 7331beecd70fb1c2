"""Reads what an event asks for from its payload. Most events are skipped here, so this imports nothing heavy."""

from dataclasses import dataclass
from typing import Any

from bot.core.errors import SetupError
from bot.github.client.records import Account, CiRun, Comment, Issue, Pull, optional, required, text
from bot.github.commands import PREFIX

DEFAULT_LABEL = "miracle"
# event: the action that matters, the comment's field, the issue's field, and the comment's place
_COMMENT_EVENTS = {
    "issue_comment": ("created", "comment", "issue", "issue"),
    "pull_request_review": ("submitted", "review", "pull_request", "review"),
    "pull_request_review_comment": ("created", "comment", "pull_request", "line"),
}
# GitHub lists Miracle's own runs for these events under the pull request's branch, but they are not CI.
NOT_CI = (*_COMMENT_EVENTS, "issues", "workflow_run", "pull_request_target")


class Skip(Exception):
    """There is nothing for Miracle to do. The message says why."""


@dataclass(frozen=True)
class Trigger:
    number: int  # 0 for a CI run, which names only a branch.
    sender: Account | None  # None if the workflow itself asks.
    issue: Issue | None = None  # As it was at the time of the event.
    comment: Comment | None = None
    label: str | None = None
    pull: Pull | None = None  # Set only for `mode: verify` on a pull request's own event.
    failed_run: CiRun | None = None
    green_run: CiRun | None = None
    refresh: bool = False  # Only bring the pull request up to date with its base.

    @property
    def sender_login(self) -> str:
        return self.sender.login if self.sender else ""

    @property
    def is_automatic(self) -> bool:
        """Whether this is a CI repair or a refresh, which no person asks for."""
        return self.refresh or self.failed_run is not None


def read_trigger(event: str, payload: Any, *, mode: str, issue: int | None, actor: str) -> Trigger | None:
    """Return None if the event asks for the chores."""
    if event in ("pull_request", "pull_request_target"):
        if mode != "verify":
            raise Skip(f"A `{event}` event is handled only with `mode: verify`.")
        pull = Pull(required(payload, "pull_request", dict))
        return Trigger(pull.number, sender=None, pull=pull)
    if event in _COMMENT_EVENTS:
        return _from_comment(event, payload)
    if mode == "verify":
        raise Skip(f"`mode: verify` proves pull requests, and a `{event}` event names none.")
    if event == "workflow_run" and issue is None:
        return _from_ci(payload)
    if event == "issues":
        _expect_action(payload, "labeled")
        labelled = Issue(required(payload, "issue", dict))
        label = required(payload, "label.name", str)
        return Trigger(labelled.number, Account.read(_sender(payload)), labelled, label=label)
    number = _issue_input(optional(payload, "inputs.issue")) if issue is None else issue
    if number is None:
        if event in ("schedule", "workflow_dispatch"):
            return None
        raise Skip(f"The `{event}` event names no issue. Pass the `issue` input to work on one.")
    if event == "schedule":
        return Trigger(number, sender=None)
    sender = {"login": actor} if actor and not optional(payload, "sender") else _sender(payload)
    return Trigger(number, Account.read(sender))


def _from_comment(event: str, payload: Any) -> Trigger:
    action, comment_field, issue_field, place = _COMMENT_EVENTS[event]
    _expect_action(payload, action)
    fields = required(payload, comment_field, dict)
    comment = Comment(fields, place)
    if comment.is_marked:
        raise Skip("The comment is Miracle's own.")
    # The same loose test as the workflow's `if:`. A run that passes it may have replaced a queued run with a command.
    if PREFIX not in comment.body.lower():
        raise Skip("The comment holds no command.")
    issue = Issue(required(payload, issue_field, dict))
    if not comment.author.login:
        comment = Comment(fields | {"user": _sender(payload)}, place)
    return Trigger(issue.number, comment.author, issue, comment)


def _from_ci(payload: Any) -> Trigger:
    _expect_action(payload, "completed")
    run = CiRun.read(required(payload, "workflow_run", dict))
    conclusion = text(payload, "workflow_run.conclusion")
    if conclusion not in ("success", "failure", "timed_out"):
        raise Skip("The workflow run neither passed nor failed.")
    if run.event in NOT_CI:
        raise Skip(f"A run for a `{run.event}` event is not a CI run.")
    if conclusion == "success":
        return Trigger(0, sender=None, green_run=run)
    return Trigger(0, sender=None, failed_run=run)


def _expect_action(payload: Any, action: str) -> None:
    if required(payload, "action", str) != action:
        raise Skip(f"The event's action is `{text(payload, 'action')}`, not `{action}`.")


def _sender(payload: Any) -> Any:
    required(payload, "sender.login", str)
    return payload["sender"]


def _issue_input(value: Any) -> int | None:
    typed = str(value or "").strip().removeprefix("#")
    if typed and not typed.isdecimal():
        raise SetupError(f"The `issue` input is `{typed}`. Give an issue's number, such as 12.")
    return int(typed) if typed else None
