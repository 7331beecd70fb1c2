"""Finds the commands on a thread that still need an answer, and checks who may give them and how often.

GitHub keeps one queued run for each concurrency group and drops the rest, so a run serves more than its own event.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.config.settings import TriggerSettings
from bot.core.errors import SetupError
from bot.core.rendering import render
from bot.core.text import one_line
from bot.github.branch import plan_for_pull, reason_not_to_push, target_of
from bot.github.client.api import Api
from bot.github.client.records import Account, CiRun, Comment, Issue, Pull, day_before, timestamp
from bot.github.clone import Clone
from bot.github.commands import parse_command
from bot.github.thread import Thread, ThreadState, is_status_comment
from bot.github.trigger import Skip, Trigger

log = logging.getLogger(__name__)

MAX_ASKERS = 20  # Each costs a request, and strangers can write any number of commands.
MAX_REPAIRS = 2
_NO_MORE_REPAIRS = "ci-limit"  # The key of the reply that says so.


@dataclass(frozen=True)
class PendingCommand:
    verb: str
    asked_at: str
    comment: Comment | None = None  # None for the label and for the `issue` input.
    is_this_event: bool = False
    key: str = ""  # Stored once the command is answered.
    is_automatic: bool = False  # A CI repair or a refresh.
    asker: Account | None = None
    base: str | None = None  # From `--base`.


def keys_of(commands: Sequence[PendingCommand]) -> tuple[str, ...]:
    return tuple(command.key for command in commands if command.key)


def may_ask(api: Api, account: Account, triggers: TriggerSettings) -> bool:
    """Whether the account may start a run. A payload's `author_association` is no permission, so it is not used."""
    if account.is_bot:
        allowed = {login.casefold().removesuffix("[bot]") for login in triggers.allowed_bots}
        return account.login.casefold().removesuffix("[bot]") in allowed
    return bool(account.login) and api.can_write(account.login)


def reached_cap(thread: Thread, triggers: TriggerSettings) -> str | None:
    """Return the name of the setting that forbids another run, if there is one."""
    if len(thread.state.runs) >= triggers.runs_per_issue:
        return "runs_per_issue"
    api, since, runs = thread.api, day_before(timestamp()), list(thread.state.runs)
    with api.best_effort("count the runs of the last day"):
        here = {comment.id for comment in thread.comments}
        for comment in api.latest_comments(since=since, pages=3):
            if comment.id not in here and is_status_comment(api, comment):
                try:
                    runs += ThreadState.read(comment.body).runs
                except SetupError:  # An unreadable status counts as one run, and does not stop the count.
                    runs.append(comment.updated_at)
    return "runs_per_day" if sum(began > since for began in runs) >= triggers.runs_per_day else None


def pending_commands(thread: Thread, trigger: Trigger, issue: Issue, triggers: TriggerSettings) -> list[PendingCommand]:
    """Return the unanswered commands of those who may ask, oldest first. Skip a person's event if there are none."""
    if trigger.refresh:
        return []
    allowed = may_ask(thread.api, trigger.sender, triggers) if trigger.sender else not trigger.is_automatic
    commands = list(_commands_in_comments(thread, trigger, triggers))[::-1]
    if allowed and not trigger.comment:
        asked_at = issue.updated_at if trigger.label else timestamp()
        commands.append(PendingCommand("fix", asked_at, is_this_event=True, asker=trigger.sender))
    elif not any(command.verb == "fix" for command in commands):
        commands[:0] = _dropped_label(thread, issue, triggers)
    if not allowed:
        # This run only replaces one that it pushed out of the queue, so it takes only recent commands.
        since = day_before(trigger.comment.created_at if trigger.comment else issue.updated_at)
        commands = [command for command in commands if command.asked_at >= since]
    if commands or trigger.is_automatic:
        return commands
    if trigger.sender and not allowed:
        unlisted = "is a bot that `triggers.allowed_bots` does not list"
        raise Skip(f"{trigger.sender.login} {unlisted if trigger.sender.is_bot else 'has no write access'}.")
    if trigger.comment and parse_command(trigger.comment.body):
        raise Skip("The command has been answered already.")
    raise Skip("The comment holds no command. One must start a line, outside quotes and code.")


def automatic_command(clone: Clone, thread: Thread, pull: Pull, trigger: Trigger, run_id: str) -> PendingCommand:
    """Return the command for a CI repair or a refresh. Skip the event if there is nothing new to do."""
    if reason := reason_not_to_push(clone, thread.api, pull):
        raise Skip(reason)
    if thread.state.phase == "waiting":
        raise Skip("An earlier run on this pull request waits for approval.")
    failed = trigger.failed_run
    key = _admit_repair(clone, thread, failed, run_id) if failed else _admit_refresh(clone, thread, pull)
    return PendingCommand("fix", timestamp(), is_this_event=True, key=key, is_automatic=True)


def _commands_in_comments(thread: Thread, trigger: Trigger, triggers: TriggerSettings) -> Iterator[PendingCommand]:
    """Yield the newest first."""
    answered = thread.answered()
    askers: set[Account] = set()
    passed_over: set[str] = set()
    for comment in reversed(thread.conversation()):
        own = comment is trigger.comment
        if comment.key in answered or (comment.key in thread.state.unfinished and not own):
            continue
        command = parse_command(comment.body)
        if command is None:
            continue
        if not (own or comment.author in askers or len(askers) < MAX_ASKERS):
            passed_over.add(comment.author.login)
            continue
        askers.add(comment.author)
        if may_ask(thread.api, comment.author, triggers):
            yield PendingCommand(
                command.verb,
                comment.created_at,
                comment,
                is_this_event=own,
                key=comment.key,
                asker=comment.author,
                base=command.base,
            )
    if passed_over:
        names = one_line(", ".join(sorted(passed_over)))
        log.warning("Only %d people's commands are checked in one run. These must ask again: %s", MAX_ASKERS, names)


def _dropped_label(thread: Thread, issue: Issue, triggers: TriggerSettings) -> list[PendingCommand]:
    """Return the command of a label whose run was dropped from the queue, which happens only behind an earlier run."""
    if issue.is_pull or not thread.state.runs or not issue.has_label(triggers.label):
        return []
    labelling = None
    with thread.api.best_effort("learn who added the label"):
        labelling = thread.api.last_labelling(issue.number, triggers.label, pages=3)
    if labelling is None:
        return []
    labeller, time = labelling
    command = PendingCommand("fix", time, key=f"label-{time}", asker=labeller)
    is_new = time > max(thread.state.runs[-1], day_before(timestamp())) and command.key not in thread.answered()
    return [command] if is_new and may_ask(thread.api, labeller, triggers) else []


def _admit_repair(clone: Clone, thread: Thread, failed: CiRun, run_id: str) -> str:
    """Return the repair's key, or raise `Skip`."""
    key = f"ci-{failed.id}-{failed.commit[:7]}"
    if key in thread.answered():
        raise Skip("This CI run has been dealt with already.")
    if key in thread.state.unfinished and thread.state.run_id == run_id:
        return key  # The job is being run again, perhaps after its own push.
    if clone.tip(f"refs/heads/{failed.branch}") != failed.commit:
        raise Skip(f"`{failed.branch}` has moved on since the commit that failed.")
    if thread.state.repairs >= MAX_REPAIRS:
        if _NO_MORE_REPAIRS not in thread.answered():
            thread.reply([_NO_MORE_REPAIRS], render("github/no_more_repairs.md", repairs=MAX_REPAIRS))
        thread.save_state()
        raise Skip(f"Miracle has tried {MAX_REPAIRS} times to repair CI on this pull request.")
    return key


def _admit_refresh(clone: Clone, thread: Thread, pull: Pull) -> str:
    """Return the refresh's key, or raise `Skip`."""
    branch, tip = plan_for_pull(clone, thread.api, pull), clone.branch_tip(target_of(clone, pull))
    if branch.base == tip:
        raise Skip("The pull request is up to date with its base.")
    key = f"refresh-{branch.start[:10]}-{tip[:10]}"
    if key in thread.answered() or key in thread.state.unfinished:
        raise Skip("Merging these two commits has been tried already.")
    return key
