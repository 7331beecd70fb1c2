"""Miracle's pull requests, in a few requests however many the repository has."""

import re
from dataclasses import dataclass

from bot.chores.summary import Tally
from bot.github.api import Api
from bot.github.records import BRANCH_PREFIX, Pull
from bot.github.transport import PAGE_SIZE

HISTORY_PAGES = 3
_OWN_BRANCH = re.compile(rf"{BRANCH_PREFIX}(issue-\d+|chore-.+)")


@dataclass(frozen=True)
class Census:
    pulls: tuple[Pull, ...]  # All that are open, and the latest of the others.
    is_complete: bool

    @property
    def open(self) -> list[Pull]:
        return sorted((pull for pull in self.pulls if pull.is_open), key=lambda pull: pull.number)

    @property
    def tally(self) -> Tally:
        merged = sum(pull.is_merged for pull in self.pulls)
        closed = len(self.pulls) - len(self.open) - merged
        return Tally(len(self.open), merged, closed, None if self.is_complete else HISTORY_PAGES * PAGE_SIZE)


def take_census(api: Api, repository: str) -> Census:
    listed = list(api.transport.pages(f"{api.root}/pulls", {"state": "all"}, limit=HISTORY_PAGES))
    is_complete = len(listed) < HISTORY_PAGES * PAGE_SIZE
    if not is_complete:
        listed += api.transport.pages(f"{api.root}/pulls", {"state": "open"})
    pulls = {pull.number: pull for pull in map(Pull.read, listed)}.values()
    own = (pull for pull in pulls if _OWN_BRANCH.fullmatch(pull.head_branch) and not pull.is_from_fork_of(repository))
    return Census(tuple(own), is_complete)
