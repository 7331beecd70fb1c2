"""Turns an issue or a pull request, with its comments and reviews, into the text of a task."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from bot.config.settings import TriggerSettings
from bot.core.rendering import render
from bot.core.text import excerpt, short_digest
from bot.github.branch import issue_of, target_of
from bot.github.client.api import Api
from bot.github.client.records import Account, CiRun, Comment, Issue, LineAnchor, Pull
from bot.github.client.transport import Transport
from bot.github.clone import Clone, origin_repository
from bot.github.commands import parse_command, visible_text
from bot.github.description import without_report
from bot.github.pending import PendingCommand, keys_of, may_ask
from bot.github.thread import Thread, ThreadState
from bot.github.trigger import Trigger

MAX_LOOKUPS = 5  # Of the permissions of people who only commented. Any more count as strangers.
MAX_THREADS = 30  # Review threads in one run. The rest stay open for the next.
COMMENT_CHARACTERS = 8_000
ROOM_CHARACTERS = 24_000  # For maintainers' comments, and as much again for everyone else's.
_ASKS_NOTHING = ("approved", "dismissed")  # States of a review.
_ASKS_FOR_A_CHANGE = ("changes_requested", "commented")


@dataclass(frozen=True)
class Remark:
    """A comment as the model is shown it."""

    author: str
    text: str
    by_maintainer: bool
    is_request: bool
    comment: Comment


@dataclass(frozen=True)
class ReviewThread:
    anchor: LineAnchor
    remarks: Sequence[Remark]
    asked: tuple[str, ...]  # Keys of the maintainers' remarks in it that have not been dealt with.


@dataclass(frozen=True)
class FixRequest:
    """What a run is asked to do, and what it takes over from the run before."""

    text: str
    asked: tuple[str, ...] = ()  # Keys of the maintainers' remarks on a pull request that the text holds.
    is_bare: bool = False  # On a pull request: no words and no open review thread ask for a change.
    wants_merge: bool = False  # Merge the base even if it does not conflict.
    failed_run: CiRun | None = None  # On the branch's head.
    is_repair: bool = False  # Nobody asked: CI failed.
    plan_only: bool = False
    resume_at: str | None = None  # The commit that the earlier run worked on, if this run continues it.
    approved: tuple[str, ...] = ()

    @property
    def digest(self) -> str:
        return short_digest(self.text)

    def following(self, earlier: ThreadState, verbs: Set[str]) -> Self:
        """Decide from the commands' verbs whether to only plan, to start anew, or to continue the earlier run."""
        if verbs == {"plan"}:
            return replace(self, plan_only=True)
        approves = "approve" in verbs
        is_unfinished = earlier.phase != "done" and earlier.request == self.digest
        if not (is_unfinished or (approves and "fix" not in verbs)):
            return self  # New words make a new task. Approvals of the old one do not carry over.
        approved = (*earlier.approved, *(earlier.shown if approves else ()))
        asked = tuple(key for key in self.asked if key in earlier.asked)  # The checkpoint has not seen later remarks.
        return replace(self, asked=asked, resume_at=earlier.start, approved=tuple(dict.fromkeys(approved)))


def remarks_on(thread: Thread, commands: Sequence[PendingCommand], triggers: TriggerSettings) -> list[Remark]:
    """A repair or a refresh ignores the review: only a command makes Miracle work on that."""
    if all(command.is_automatic for command in commands):
        return []
    comments = thread.conversation()
    last, asked_at = commands[-1].comment, max(command.asked_at for command in commands)
    later = comments[comments.index(last) + 1 :] if last else []  # Times are whole seconds, so the order counts too.
    unseen = {*later, *(comment for comment in comments if asked_at and comment.updated_at > asked_at)}
    return _remarks_in(comments, lambda who: may_ask(thread.api, who, triggers), unseen)


def request_on_issue(issue: Issue, said: Sequence[Remark]) -> FixRequest:
    title, body = visible_text(issue.title), visible_text(issue.body)
    return FixRequest(render("github/task.md", title=title, body=body, remarks=_newest_that_fit(said)))


def request_on_pull(
    clone: Clone, thread: Thread, pull: Pull, trigger: Trigger, commands: Sequence[PendingCommand], said: list[Remark]
) -> FixRequest:
    is_automatic = all(command.is_automatic for command in commands)
    settled = {*thread.state.settled, *thread.replied_to()}
    remarks = _newest_that_fit([each for each in said if not each.comment.anchor and each.comment.key not in settled])
    threads = _unresolved_threads(thread, said, settled, keys_of(commands))
    wishes = [r for r in remarks if r.is_request or (r.by_maintainer and r.comment.state not in _ASKS_NOTHING)]
    in_threads = [key for each in threads for key in each.asked]
    is_bare = not in_threads and not any(r.is_request or r.comment.state in _ASKS_FOR_A_CHANGE for r in wishes)
    run = thread.state.failed_run
    if run and (trigger.refresh or run.commit != clone.tip(f"refs/heads/{pull.head_branch}")):
        run = None
    is_repair = is_automatic and run is not None
    wants_merge = (
        (is_bare and not is_repair)
        or any(_asks_for_a_merge(remark, target_of(clone, pull)) for remark in wishes)
        or (run is not None and run.event == "pull_request")  # Such a run tested the merge with the base.
    )
    text = render(
        "github/pull_task.md",
        title=visible_text(pull.title),
        description=visible_text(without_report(pull.body)),
        issue="" if is_automatic else _linked_issue(thread.api, pull, max(each.asked_at for each in commands)),
        remarks=remarks,
        threads=threads,
    )
    asked = (*in_threads, *(remark.comment.key for remark in wishes))
    return FixRequest(text, asked, is_bare=is_bare, wants_merge=wants_merge, failed_run=run, is_repair=is_repair)


def fetch_issue_text(checkout: Path, number: int, environ: Mapping[str, str]) -> str:
    """Return the task's text for `miracle fix --issue`. A public repository needs no token."""
    url, token = environ.get("GITHUB_API_URL") or "https://api.github.com", environ.get("GITHUB_TOKEN", "").strip()
    api = Api(Transport(url, token), environ.get("GITHUB_REPOSITORY") or origin_repository(checkout, environ))

    def is_maintainer(account: Account) -> bool:
        with api.best_effort("look up a commenter's permission"):
            return not account.is_bot and api.can_write(account.login)
        return False

    return request_on_issue(api.issue(number), _remarks_in(api.comments(number), is_maintainer, unseen=set())).text


def _remarks_in(
    comments: Sequence[Comment], is_maintainer: Callable[[Account], bool], unseen: Set[Comment]
) -> list[Remark]:
    """Return the comments to show, oldest first. Those in `unseen` came after the request, so strangers' are left out.

    Bare commands and Miracle's comments add nothing, so asking again gives the same text and a run can resume.
    On a line, a bare command does count, and so does a bot's remark, which that command may be about.
    """
    looked_up: dict[Account, bool] = {}
    remarks = []
    for comment in reversed(comments):
        command, author, anchor = parse_command(comment.body), comment.author, comment.anchor
        words = command.words if command else visible_text(comment.body)
        if not (words or anchor) or comment.is_marked or (command and command.verb not in ("fix", "plan")):
            continue
        if author not in looked_up and len(looked_up) < (4 * MAX_LOOKUPS if command or anchor else MAX_LOOKUPS):
            looked_up[author] = is_maintainer(author)
        trusted = looked_up.get(author, False)
        if trusted or not (comment in unseen or command or (author.is_bot and not anchor)):
            remarks.append(Remark(author.login, excerpt(words, COMMENT_CHARACTERS), trusted, bool(command), comment))
    return remarks[::-1]


def _newest_that_fit(remarks: Sequence[Remark]) -> list[Remark]:
    room = {True: ROOM_CHARACTERS, False: ROOM_CHARACTERS}
    kept = []
    for remark in reversed(remarks):
        room[remark.by_maintainer] -= len(remark.text)
        if room[remark.by_maintainer] >= 0:
            kept.append(remark)
    return kept[::-1]


def _unresolved_threads(
    thread: Thread, said: Sequence[Remark], settled: Set[str], command_keys: Sequence[str]
) -> list[ReviewThread]:
    """A review thread with one of this run's commands is chosen first, and counts even if it is resolved."""
    grouped: dict[int, list[Remark]] = defaultdict(list)
    anchors: dict[int, LineAnchor] = {}
    for remark in said:
        if anchor := remark.comment.anchor:
            anchors.setdefault(anchor.thread, anchor)
            grouped[anchor.thread].append(remark)
    resolved = thread.api.resolved_threads(thread.number) if grouped else set()
    ranked = []
    for first, remarks in grouped.items():
        asked = tuple(each.comment.key for each in remarks if each.by_maintainer and each.comment.key not in settled)
        has_command = any(key in command_keys for key in asked)
        is_not_only_bots = any(each.by_maintainer or not each.comment.author.is_bot for each in remarks)
        if has_command or (is_not_only_bots and first not in resolved):
            ranked.append((has_command, bool(asked), ReviewThread(anchors[first], _newest_that_fit(remarks), asked)))
    chosen = sorted(ranked, key=lambda each: each[:2], reverse=True)[:MAX_THREADS]
    threads = sorted((each for _, _, each in chosen), key=lambda each: each.anchor.thread)
    # Anyone can open review threads, so those that ask nothing share the room of one.
    fitting = set(_newest_that_fit([remark for each in threads if not each.asked for remark in each.remarks]))
    return [each for each in threads if each.asked or fitting.issuperset(each.remarks)]


def _asks_for_a_merge(remark: Remark, target: str) -> bool:
    base = rf"(in |the |latest |origin/|`)*(base|{re.escape(target)})"
    asks = rf"\b(rebase|(merge|resolve|resolve the) conflicts?|up.to.date|(merge|sync with) {base})\b"
    return remark.is_request and bool(re.search(asks, remark.text, re.IGNORECASE))


def _linked_issue(api: Api, pull: Pull, asked_at: str) -> str:
    """Return the text of the pull request's issue, unless its author, who may be anyone, has edited it since."""
    if number := issue_of(pull.head_branch):
        with api.best_effort("read the pull request's issue"):
            issue = api.issue(number)
            if issue.updated_at <= asked_at or not api.may_be_edited_since(number, asked_at):
                return visible_text(f"{issue.title}\n\n{issue.body}")
    return ""
