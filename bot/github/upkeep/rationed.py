"""An ordinary run on an issue or a pull request, within a round and its budget."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from bot.chores.rounds import SPENT
from bot.config.settings import Settings
from bot.core.result import Outcome, Result
from bot.github.access import timestamp
from bot.github.branch import place_pull, target_of
from bot.github.endings import Ending
from bot.github.merging import with_base_merged
from bot.github.records import Issue, Pull
from bot.github.respond import respond
from bot.github.session import Session
from bot.github.trigger import Skip, Trigger
from bot.run.job import Job


class Rationed(Session):
    """Its budget may allow no request at all, which no settings file can say."""

    def __init__(self, session: Session, job: Job, scratch: Path) -> None:
        super().__init__(session.runner.writing_to(job.out), session.options, scratch)
        self._given = job.settings

    @property
    def settings(self) -> Settings:
        return self._given


def run_apart(session: Session, act: Callable[[Session], Ending], job: Job) -> Result:
    """With this job's folder and budget."""
    with tempfile.TemporaryDirectory(dir=session.scratch, ignore_cleanup_errors=True) as scratch:
        try:
            return act(Rationed(session, job, Path(scratch))).result
        except Skip as skip:
            return Result(outcome=Outcome.SKIPPED, reason=str(skip))


def refresh_pull(session: Session, pull: Pull) -> Ending:
    if not session.settings.budget.requests:  # A clean merge needs none, and a conflict can wait for the next round.
        tip = session.branch_tip(target_of(session, pull))
        if with_base_merged(session, place_pull(session, pull), tip).conflicts:
            raise Skip(SPENT)
    issue = Issue(pull.number, pull.title, pull.body, pull.author, (), timestamp(), is_pull=True)
    return respond(session, Trigger(pull.number, sender=None, issue=issue, refresh=True))
