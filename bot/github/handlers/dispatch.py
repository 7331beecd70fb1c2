"""Finds what is asked on an issue or a pull request, answers what needs no run, and calls the handler for the rest."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from bot.config.settings import TriggerSettings
from bot.core.errors import MiracleError
from bot.core.markdown import code
from bot.core.rendering import render
from bot.github.branch import reason_not_to_push, target_of
from bot.github.client.api import Api
from bot.github.client.records import BRANCH_PREFIX, CiRun, Issue, Pull, timestamp
from bot.github.client.transport import GitHubError
from bot.github.commands import VERBS
from bot.github.handlers.artifact import handle_publish_job
from bot.github.handlers.fix import handle_fix
from bot.github.handlers.ready import handle_green_run
from bot.github.handlers.verify import handle_pull_event, handle_verify, reason_not_to_verify
from bot.github.naming import is_on_own_branch, is_own_branch
from bot.github.pending import PendingCommand, automatic_command, keys_of, pending_commands, reached_cap
from bot.github.preflight import reason_not_to_target
from bot.github.session import Session
from bot.github.status import Ending
from bot.github.storage import LESSONS_REF, former_state_ref, state_ref
from bot.github.thread import Thread
from bot.github.trigger import Skip, Trigger


def dispatch(session: Session, trigger: Trigger) -> Ending:
    """Call the handler that the event asks for. Raise `Skip` if it needs none."""
    if trigger.pull:
        return handle_pull_event(session, trigger.pull)
    if (run := trigger.green_run or trigger.failed_run) and run.is_from_fork_of(session.api.repository):
        raise Skip("The CI run is for a fork's branch.")  # A fork can name its branch as it likes.
    if run and not is_own_branch(run.branch, session.pull_requests.branch_prefix):
        raise Skip(f"`{run.branch}` is not one of Miracle's branches.")
    if trigger.green_run:
        return handle_green_run(session, trigger.green_run)
    if trigger.failed_run:
        pull = _pull_of_ci_run(session.api, trigger.failed_run)
        if not is_on_own_branch(pull, session.pull_requests.branch_prefix):
            raise Skip(f"#{pull.number} is not one of Miracle's pull requests.")
        trigger = replace(trigger, number=pull.number, issue=pull.as_of(timestamp()))

    issue, thread = _open_thread(session, trigger)
    if session.inputs.mode == "publish":
        return handle_publish_job(session, thread, trigger.sender_login)
    if thread.wait_for_other_run(session.actions.run_id):
        issue, thread = _open_thread(session, trigger)
    if trigger.failed_run:
        thread.state.record_ci_failure(trigger.failed_run)

    commands = _commands_that_need_a_run(session, thread, trigger, issue)
    verbs = {command.verb for command in commands}
    if thread.pull and verbs == {"verify"}:
        return handle_verify(session, thread, thread.pull, keys_of(commands), trigger.sender_login)
    if verbs == {"plan", "verify"}:  # A plan proves nothing, so `verify` stays pending.
        commands = [command for command in commands if command.verb == "plan"]
    _skip_if_not_allowed(thread, commands, session.triggers)
    return handle_fix(session, thread, issue, trigger, commands)


def _pull_of_ci_run(api: Api, run: CiRun) -> Pull:
    # A closed one counts too: if it was closed between the two jobs, its status must be corrected.
    if pulls := api.pulls_from(run.branch, "all"):
        return next((pull for pull in pulls if pull.is_open), pulls[0])
    raise Skip(f"`{run.branch}` has no open pull request.")


def _open_thread(session: Session, trigger: Trigger) -> tuple[Issue, Thread]:
    number, api, clone = trigger.number, session.api, session.clone
    issue = trigger.issue or api.issue(number)
    pull = api.pull(number) if issue.is_pull else None
    with suppress(MiracleError):  # List all refs in one request. If that fails, whoever needs one reports the error.
        branches = (pull.head_branch, target_of(clone, pull)) if pull else (f"{BRANCH_PREFIX}issue-{number}",)
        heads = (f"refs/heads/{name}" for name in (clone.default_branch, *branches))
        clone.refresh_tips(*heads, LESSONS_REF, state_ref(number), former_state_ref(number))
    if trigger.label is not None and trigger.label.casefold() != session.triggers.label.casefold():
        raise Skip(f"The label `{trigger.label}` is not `{session.settings.triggers.label}`.")
    thread = Thread(api, number, session.actions.secrets, pull)
    if trigger.comment:
        thread.include(trigger.comment)
    return issue, thread


def _commands_that_need_a_run(session: Session, thread: Thread, trigger: Trigger, issue: Issue) -> list[PendingCommand]:
    """React to the pending commands, reply to those that need no run, and return the rest."""
    commands = pending_commands(thread, trigger, issue, session.triggers)
    if session.inputs.mode == "verify":
        commands = [command for command in commands if command.verb == "verify"]
        if not commands:
            raise Skip("A job with `mode: verify` takes only `/miracle verify`.")
    for command in commands[-3:]:
        thread.api.react(issue.number, command.comment)
    by_reply: dict[str | None, list[PendingCommand]] = defaultdict(list)
    for command in commands:
        by_reply[_reply_without_a_run(session, thread, command)].append(command)
    for reply, group in by_reply.items():
        if reply:
            _post_reply(thread, group, reply)
    if by_reply[None]:
        return by_reply[None]
    if trigger.is_automatic and thread.pull:
        return [automatic_command(session.clone, thread, thread.pull, trigger, session.actions.run_id)]
    raise Skip("The command needed only a reply, which has been posted.")


def _reply_without_a_run(session: Session, thread: Thread, command: PendingCommand) -> str | None:
    verb, pull = command.verb, thread.pull
    if verb == "help" or verb not in VERBS:
        return render("github/help.md", unknown=None if verb == "help" else verb, label=session.triggers.label)
    if verb == "verify":
        return reason_not_to_verify(session, pull) if pull else render("github/not_on_issues.md")
    if pull and (reason := reason_not_to_push(session.clone, session.api, pull)):
        return render("github/cannot_push.md", reason=reason, verb=verb)
    if command.base is not None and (reason := _reason_against_base(session, command.base, pull)):
        return render("github/bad_base.md", reason=reason, verb=verb, is_pull=pull is not None)
    if verb == "approve" and command.comment:
        state, is_waiting = thread.state, thread.state.phase == "waiting"
        if command.key not in state.unfinished and (not is_waiting or command.key in state.too_early):
            return render("github/nothing_to_approve.md", is_waiting=is_waiting)
    return None


def _reason_against_base(session: Session, base: str, pull: Pull | None) -> str | None:
    if not pull:
        return reason_not_to_target(session.clone, base, session.pull_requests.branch_prefix)
    return (
        None
        if base == pull.base_branch
        else f"On a pull request, Miracle works for its base, {code(pull.base_branch)}."
    )


def _post_reply(thread: Thread, commands: Sequence[PendingCommand], reply: str) -> None:
    try:
        thread.reply(keys_of(commands), reply)
    except GitHubError as error:
        if error.status == 403 and thread.pull and thread.pull.is_from_fork_of(thread.api.repository):
            raise Skip(f"{reply} (GitHub gives a review on a fork no token that can reply.)") from None
        raise


def _skip_if_not_allowed(thread: Thread, commands: Sequence[PendingCommand], triggers: TriggerSettings) -> None:
    """Reply and skip if a cap is reached, or if the issue is not as the maintainer saw it."""
    if cap := reached_cap(thread, triggers):
        if not commands[0].is_automatic:
            thread.reply(keys_of(commands), render("github/cap.md", cap=cap, runs=getattr(triggers, cap)))
        raise Skip(f"The limit `triggers.{cap}` has been reached.")
    if thread.pull or any(command.is_this_event for command in commands):
        return
    # The payload shows the issue as it was at this event, which came after the commands.
    if thread.api.may_be_edited_since(thread.number, max(command.asked_at for command in commands)):
        thread.reply(keys_of(commands), render("github/edited.md"))
        raise Skip("The issue may have been edited after the request.")
