"""Where work starts, given what has become of its branch. No choice here loses a person's commit."""

import re
from dataclasses import dataclass

from bot.core.errors import MiracleError
from bot.core.task import Revisions
from bot.github.records import BRANCH_PREFIX, Pull
from bot.github.session import Session
from bot.github.thread import Thread


@dataclass(frozen=True)
class Placement:
    branch: str
    base: str  # The proof compares against this commit.
    start: str  # The patch is made on this commit's files.
    head: str | None = None  # The branch as it was seen. A push succeeds only while it stands there.
    pull: Pull | None = None  # Its open pull request.
    keeps_head: bool = False  # Work starts afresh, but the old commits stay in the branch's history.
    is_bound: bool = False  # The work is for this pull request, and ends if that does.
    merged: str = ""  # The base's commit that is being merged. `start` is then a draft merge, which is never pushed.
    conflicts: tuple[str, ...] = ()  # Paths that the draft leaves unresolved.

    @property
    def parents(self) -> list[str]:
        if self.head and self.merged:
            return [self.head, self.merged]
        return [self.start, self.head] if self.head and self.keeps_head else [self.start]

    @property
    def proven_on(self) -> tuple[str, str]:
        """If the pull request is merged meanwhile only the base moves, and the proof must lose what it showed."""
        return self.start, self.base

    def revisions(self, session: Session) -> Revisions:
        return Revisions(session.clone.path, self.base, self.start)


def branch_name(issue: int) -> str:
    return f"{BRANCH_PREFIX}issue-{issue}"


def issue_of(branch: str) -> int | None:
    found = re.fullmatch(rf"{BRANCH_PREFIX}issue-([0-9]+)", branch)
    return int(found[1]) if found else None


def target_of(session: Session, pull: Pull | None) -> str:
    return (pull and pull.base_branch) or session.default_branch


def reason_not_to_push(session: Session, pull: Pull) -> str | None:
    if pull.is_from_fork_of(session.runner.repository):
        return "This pull request comes from a fork, which Miracle cannot push to."
    if not pull.is_open:
        return f"This pull request has been {'merged' if pull.is_merged else 'closed'}, so Miracle adds nothing to it."
    if pull.head_branch == session.default_branch:
        return "This pull request comes from the default branch, which Miracle never pushes to."
    return None


def place_thread(session: Session, thread: Thread, preferred: str | None) -> Placement:
    if thread.pull:
        return place_pull(session, thread.pull)
    return place(session, branch_name(thread.number), preferred)


def place_pull(session: Session, pull: Pull) -> Placement:
    if reason := reason_not_to_push(session, pull):
        raise MiracleError(reason)
    head = session.branch_tip(pull.head_branch)
    return Placement(pull.head_branch, _fork(session, pull.head_branch, head, pull), head, head, pull, is_bound=True)


def place(session: Session, branch: str, preferred: str | None = None) -> Placement:
    """For Miracle's own branch. Fresh work starts at `preferred` if that is on the default branch, else at its tip."""
    clone = session.clone
    head = clone.fetch(f"refs/heads/{branch}")
    pulls = session.api.pulls_from(branch, "all") if head else []
    pull = next((pull for pull in pulls if pull.is_open), None)

    def afresh(*, keeps_head: bool = False) -> Placement:
        tip = session.branch_tip(session.default_branch)
        start = preferred if preferred and clone.recently_led_to(preferred, tip) else tip
        return Placement(branch, start, start, head, keeps_head=keeps_head)

    if head is None:
        return afresh()
    fork = _fork(session, branch, head, pull)
    ended = [old for old in pulls if old.head_commit == head]
    if pull is None and (ended or fork == head):
        if clone.only_miracle_wrote(head, f"^{fork}"):
            return afresh()
        if any(old.is_merged for old in ended):
            return afresh(keeps_head=True)
    return Placement(branch, fork, head, head, pull)


def _fork(session: Session, branch: str, head: str, pull: Pull | None) -> str:
    target = target_of(session, pull)
    fork = session.clone.merge_base(head, session.branch_tip(target))
    if fork is None:
        raise MiracleError(f"`{branch}` shares no history with `{target}`. Rename or delete it, then ask again.")
    return fork
