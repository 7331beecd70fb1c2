"""Turns an issue or a pull request, with its comments and reviews, into the text of a task."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Self

from bot.config.settings import TriggerSettings
from bot.core.evidence import Finding
from bot.core.rendering import render
from bot.core.task import Image
from bot.core.text import counted, excerpt, short_digest
from bot.github.branch import issue_of, target_of
from bot.github.client.api import Api
from bot.github.client.records import BRANCH_PREFIX, Account, CiRun, Comment, Issue, LineAnchor, Pull
from bot.github.client.transport import GitHubError
from bot.github.clone import Clone
from bot.github.commands import parse_command
from bot.github.description import without_report
from bot.github.pending import PendingCommand, keys_of, may_ask
from bot.github.reading.characters import NAMED, as_title
from bot.github.reading.images import distinct, images_in
from bot.github.reading.reader import LEFT_OUT, read
from bot.github.review_lines import ReviewLines, lines_of
from bot.github.thread import Thread, ThreadState
from bot.github.trigger import Trigger
from bot.github.unread import Unread

MAX_LOOKUPS = 5  # Of the permissions of people who only commented. Any more count as strangers.
MAX_THREADS = 30  # Review threads in one run. The rest stay open for the next.
MAINTAINERS_CHARACTERS, MAINTAINER_CHARACTERS = 72_000, 71_000  # One of GitHub's largest size fits whole.
STRANGERS_CHARACTERS, STRANGER_CHARACTERS = 24_000, 8_000  # For all their comments, and for one.
ASKED_LINES_CHARACTERS, OTHER_LINES_CHARACTERS = 24_000, 1_200  # For the lines of one review thread.
_STRANGERS = "it is in a comment by someone who is not a maintainer. A maintainer can quote it"
_TOO_OLD = (
    "The model did not get {}: there is room for only the newest "
    f"{MAINTAINERS_CHARACTERS:,} characters by maintainers, and {STRANGERS_CHARACTERS:,} by others. "
    "Repeat what matters in a new command."
)
_TOO_LONG = (
    "The model got only the start and end of {}: the limit for one is "
    f"{STRANGER_CHARACTERS:,} characters, or {MAINTAINER_CHARACTERS:,} for a maintainer's. "
    "A maintainer can quote the rest."
)
_TOO_LATE = "The model did not get {}, written or edited after the request and not by a maintainer. Ask again for that."
_NOT_LOOKED_UP = (
    "The model was not told to follow {}: so many people commented that their access was not looked up. "
    "A maintainer can repeat what matters in a new command."
)
_NO_WORDS = "The model did not get the words beside `/miracle approve` in {}. Only `fix` and `plan` take words."
_TOO_INTRICATE = (
    "The model did not get the end of a text whose Markdown is too intricate to read safely. "
    "Put logs and data in a code fence."
)
_CLOSES = r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +(?:(?:{0})?#|https?://[^/ ]+/{0}/issues/)(\d{{1,9}})\b"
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
    is_cut: bool = False

    @property
    def suggestions(self) -> tuple[str, ...]:
        return read(self.comment.body).suggestions


@dataclass(frozen=True)
class LinkedIssue:
    text: str = ""
    remarks: Sequence[Remark] = ()
    images: Sequence[Image] = ()
    is_unread: bool = False


@dataclass(frozen=True)
class Said:
    """The discussion on a thread and, for a pull request, on its issue."""

    remarks: Sequence[Remark] = ()
    issue: LinkedIssue = field(default_factory=LinkedIssue)
    unread: Unread = field(default_factory=Unread)


@dataclass(frozen=True)
class ReviewThread:
    anchor: LineAnchor
    remarks: Sequence[Remark]
    asked: tuple[str, ...]  # Keys of the maintainers' remarks in it that have not been dealt with.

    def lines(self, clone: Clone, branch: str) -> ReviewLines:
        limit = ASKED_LINES_CHARACTERS if self.asked else OTHER_LINES_CHARACTERS
        return lines_of(self.anchor, clone, branch, exactly=any(each.suggestions for each in self.remarks), limit=limit)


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
    images: tuple[Image, ...] = ()  # Those that the text shows, not yet downloaded.
    gist: str = ""  # What people asked, if the text also quotes things that a push changes.
    omissions: tuple[Finding, ...] = ()  # What people wrote that the text lacks.

    @property
    def digest(self) -> str:
        return short_digest(self.gist or self.text)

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


def remarks_on(
    thread: Thread, commands: Sequence[PendingCommand], triggers: TriggerSettings, prefix: str = BRANCH_PREFIX
) -> Said:
    """A repair or a refresh ignores the review: only a command makes Miracle work on that."""
    if all(command.is_automatic for command in commands):
        return Said()
    comments = thread.conversation()
    last, asked_at = commands[-1].comment, max(command.asked_at for command in commands)
    later = comments[comments.index(last) + 1 :] if last else []  # Times are whole seconds, so the order counts too.
    unseen = {*later, *(comment for comment in comments if asked_at and comment.updated_at > asked_at)}
    unread = Unread()
    approvals = (each.comment for each in commands if each.verb == "approve" and each.comment)
    unread.comments((each for each in approvals if (command := parse_command(each.body)) and command.words), _NO_WORDS)
    issue = _linked_issue(thread.api, thread.pull, asked_at, triggers, prefix, unread) if thread.pull else LinkedIssue()
    return Said(remarks_in(comments, lambda who: may_ask(thread.api, who, triggers), unseen, unread), issue, unread)


def request_on_issue(issue: Issue, said: Said) -> FixRequest:
    remarks = _newest_that_fit(said.remarks, said.unread)
    text = render("github/task.md", title=as_title(issue.title), body=read(issue.body).text, remarks=remarks)
    return FixRequest(
        _explained(text), images=distinct(_images_of(remarks, issue.body)), omissions=_omissions(text, said.unread)
    )


def request_on_pull(
    clone: Clone, thread: Thread, pull: Pull, trigger: Trigger, commands: Sequence[PendingCommand], said: Said
) -> FixRequest:
    is_automatic = all(command.is_automatic for command in commands)
    settled = {*thread.state.settled, *thread.replied_to()}
    open_remarks = [each for each in said.remarks if not each.comment.anchor and each.comment.key not in settled]
    remarks = _newest_that_fit(open_remarks, said.unread)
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
    description = without_report(pull.body)
    text = render(
        "github/pull_task.md",
        title=as_title(pull.title),
        description=read(description).text,
        issue=said.issue,
        remarks=remarks,
        threads=[(each, each.lines(clone, pull.head_branch)) for each in threads],
    )
    on_lines = [remark for each in threads for remark in each.remarks]
    return FixRequest(
        _explained(text),
        asked=(*in_threads, *(remark.comment.key for remark in wishes)),
        is_bare=is_bare,
        wants_merge=wants_merge,
        failed_run=run,
        is_repair=is_repair,
        images=distinct([*_images_of([*on_lines, *remarks]), *images_in(description), *said.issue.images]),
        gist=repr([pull.title, read(description).text, *map(_gist, (*remarks, *on_lines))]),
        omissions=_omissions(text, said.unread),
    )


def remarks_in(
    comments: Sequence[Comment], is_maintainer: Callable[[Account], bool], unseen: Set[Comment], unread: Unread
) -> list[Remark]:
    """Return the comments to show, oldest first. Those in `unseen` came after the request, so strangers' are left out.

    Bare commands and Miracle's comments add nothing, so asking again gives the same text and a run can resume.
    On a line, a bare command does count, and so does a bot's remark, which that command may be about.
    """
    looked_up: dict[Account, bool] = {}
    remarks = []
    for comment in reversed(comments):
        command, author, anchor = parse_command(comment.body), comment.author, comment.anchor
        words = command.words if command else read(comment.body).text
        if not (words or anchor) or comment.is_marked or (command and command.verb not in ("fix", "plan")):
            continue
        if author not in looked_up and len(looked_up) < (4 * MAX_LOOKUPS if command or anchor else MAX_LOOKUPS):
            looked_up[author] = is_maintainer(author)
        trusted = looked_up.get(author, False)
        if not trusted and author.is_bot and not anchor:
            continue
        if author not in looked_up:
            unread.comments([comment], _NOT_LOOKED_UP)
        if trusted or not (comment in unseen or command):
            shown = excerpt(words, MAINTAINER_CHARACTERS if trusted else STRANGER_CHARACTERS)
            remarks.append(Remark(author.login, shown, trusted, bool(command), comment, is_cut=shown != words))
        elif not command:
            unread.comments([comment], _TOO_LATE)
    return remarks[::-1]


def _newest_that_fit(remarks: Sequence[Remark], unread: Unread) -> list[Remark]:
    room = {True: MAINTAINERS_CHARACTERS, False: STRANGERS_CHARACTERS}
    kept = []
    for remark in reversed(remarks):
        room[remark.by_maintainer] -= len(remark.text)
        if room[remark.by_maintainer] >= 0:
            kept.append(remark)
        else:
            unread.comments([remark.comment], _TOO_OLD)
    unread.comments((remark.comment for remark in kept if remark.is_cut), _TOO_LONG)
    return kept[::-1]


def _unresolved_threads(
    thread: Thread, said: Said, settled: Set[str], command_keys: Sequence[str]
) -> list[ReviewThread]:
    """A review thread with one of this run's commands is chosen first, and counts even if it is resolved."""
    grouped: dict[int, list[Remark]] = defaultdict(list)
    anchors: dict[int, LineAnchor] = {}
    for remark in said.remarks:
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
            shown = _newest_that_fit(remarks, said.unread)
            ranked.append((has_command, bool(asked), ReviewThread(anchors[first], shown, asked)))
    if more := len(ranked[MAX_THREADS:]):
        advice = "Comment `/miracle fix` again for the rest."
        said.unread.note(
            f"The model did not get {counted(more, 'review thread')}: one run takes {MAX_THREADS}. {advice}"
        )
    chosen = sorted(ranked, key=lambda each: each[:2], reverse=True)[:MAX_THREADS]
    threads = sorted((each for _, _, each in chosen), key=lambda each: each.anchor.thread)
    # Anyone can open review threads, so those that ask nothing share the room of one.
    others = [remark for each in threads if not each.asked for remark in each.remarks]
    fitting = set(_newest_that_fit(others, said.unread))
    kept = [each for each in threads if each.asked or fitting.issuperset(each.remarks)]
    said.unread.comments((remark.comment for each in threads if each not in kept for remark in each.remarks), _TOO_OLD)
    return kept


def _asks_for_a_merge(remark: Remark, target: str) -> bool:
    base = rf"(in |the |latest |origin/|`)*(base|{re.escape(target)})"
    asks = rf"\b(rebase|(merge|resolve|resolve the) conflicts?|up.to.date|(merge|sync with) {base})\b"
    return remark.is_request and bool(re.search(asks, remark.text, re.IGNORECASE))


def _linked_issue(
    api: Api, pull: Pull, asked_at: str, triggers: TriggerSettings, prefix: str, unread: Unread
) -> LinkedIssue:
    """Return what was said on the pull request's issue. Its author may be anyone, so a later edit hides its text."""
    closes = re.search(_CLOSES.format(re.escape(api.repository)), read(without_report(pull.body)).own_words)
    if not (number := issue_of(pull.head_branch, prefix) or (closes and int(closes[1]))):
        return LinkedIssue()
    try:
        issue, comments = api.issue(number), api.comments(number)
        unseen = {comment for comment in comments if comment.updated_at > asked_at}
        remarks = _newest_that_fit(
            remarks_in(comments, lambda who: may_ask(api, who, triggers), unseen, unread), unread
        )
    except GitHubError as error:
        unread.note(f"The model did not get issue {number}, which could not be read: {error}")
        return LinkedIssue(is_unread=True)
    if issue.updated_at > asked_at and api.may_be_edited_since(number, asked_at):
        unread.note(f"The model did not get the text of issue {number}, which may have been edited after the request.")
        return LinkedIssue(remarks=remarks, images=_images_of(remarks))
    text = f"{as_title(issue.title)}\n\n{read(issue.body).text}".strip()
    return LinkedIssue(text, remarks, _images_of(remarks, issue.body))


def _images_of(remarks: Sequence[Remark], body: str = "") -> list[Image]:
    """In order of priority: those of requests, of the body, and of other remarks from the newest."""
    images: dict[bool, list[Image]] = {True: [], False: images_in(body)}
    for remark in reversed(remarks):
        images[remark.is_request] += images_in(remark.comment.body, "" if remark.by_maintainer else _STRANGERS)
    return [*images[True], *images[False]]


def _gist(remark: Remark) -> tuple[str, str, int]:
    return remark.author, remark.text, remark.comment.anchor.thread if remark.comment.anchor else 0


def _omissions(text: str, unread: Unread) -> tuple[Finding, ...]:
    if LEFT_OUT in text:
        unread.note(_TOO_INTRICATE)
    return unread.findings()


def _explained(text: str) -> str:
    return f"{text}\n\n{render('github/named_characters.md')}" if NAMED in text else text
