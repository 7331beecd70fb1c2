"""Where an issue's work starts, given what has become of its branch. No choice here loses a person's commit."""

from dataclasses import dataclass

from bot.errors import MiracleError
from bot.github.api import Api
from bot.github.ledger import Ledger
from bot.github.records import Pull
from bot.github.session import Session


@dataclass(frozen=True)
class Placement:
    branch: str
    base: str  # The proof compares against this commit.
    start: str  # The new commit's parent.
    head: str | None = None  # The branch as it was seen. A push succeeds only while it stands there.
    pull: Pull | None = None  # Its open pull request.
    keeps_head: bool = False  # Work starts afresh, but the old commits stay in the branch's history.

    @property
    def parents(self) -> list[str]:
        return [self.start, self.head] if self.head and self.keeps_head else [self.start]

    def is_as_proven(self, ledger: Ledger) -> bool:
        """A merge moves only the base, and the proof must then lose what the merged commits showed."""
        return (self.start, self.base) == (ledger.start, ledger.base)


def branch_name(issue: int) -> str:
    return f"miracle/issue-{issue}"


def place(session: Session, api: Api, issue: int, preferred: str | None) -> Placement:
    """Fresh work starts at `preferred` if that is on the default branch, and otherwise at the branch's tip."""
    clone, branch = session.clone, branch_name(issue)
    head = clone.fetch(f"refs/heads/{branch}")
    pulls = api.pulls_from(branch, "all") if head else []
    pull = next((pull for pull in pulls if pull.is_open), None)
    target = pull.base_branch if pull and pull.base_branch else session.default_branch
    tip = session.branch_tip(target)

    def afresh(*, keeps_head: bool = False) -> Placement:
        start = preferred if preferred and clone.recently_led_to(preferred, tip) else tip
        return Placement(branch, start, start, head, keeps_head=keeps_head)

    if head is None:
        return afresh()
    fork = clone.merge_base(head, tip)
    if fork is None:
        raise MiracleError(f"`{branch}` shares no history with `{target}`. Rename or delete it, then ask again.")
    ended = [old for old in pulls if old.head_commit == head]
    if pull is None and (ended or fork == head):
        if clone.only_miracle_wrote(head, f"^{fork}"):
            return afresh()
        if any(old.is_merged for old in ended):
            return afresh(keeps_head=True)
    return Placement(branch, fork, head, head, pull)
