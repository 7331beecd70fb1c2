"""One writer for a branch at a time.

A workflow's queue goes by number, so it cannot keep an issue's run from its pull request's, or either from a chore's.
Waiting only saves work: a push is refused anyway if the branch has moved.
"""

import logging
from time import sleep

from bot.github.branch import Placement, issue_of
from bot.github.ledger import Ledger
from bot.github.session import Session
from bot.github.thread import Thread

log = logging.getLogger(__name__)

PAUSE_SECONDS = 20
MAX_PAUSES = 60


def wait_for_this_thread(session: Session, thread: Thread) -> bool:
    """Whether there was a run to wait for."""
    return _wait(session, thread.ledger)


def wait_for_other_thread(session: Session, thread: Thread, placement: Placement) -> bool:
    """For the issue's pull request, or the pull request's issue. Both have said that they work, and the later waits."""
    number = issue_of(placement.branch) if thread.pull else placement.pull and placement.pull.number
    if not number:
        return False
    with session.api.transport.nicety(f"look for a run on #{number}"):
        theirs = Thread(session.api, number, session.runner.secrets).ledger
        return (theirs.began, number) < (thread.ledger.began, thread.number) and _wait(session, theirs)
    return False


def _wait(session: Session, other: Ledger) -> bool:
    if other.phase != "working" or other.run_id in ("", session.runner.run_id):
        return False
    pauses = 0
    while pauses < MAX_PAUSES and session.api.is_running(other.run_id):
        log.info("Waiting for run %s, which works on the same branch.", other.run_id)
        sleep(PAUSE_SECONDS)
        pauses += 1
    return pauses > 0
