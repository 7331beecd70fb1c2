"""One writer for a branch at a time.

A workflow's queue goes by number, so it cannot keep an issue's run from its pull request's, or either from a chore's.
Waiting only saves work: a push is refused anyway if the branch has moved.
"""

import logging
from time import sleep

from bot.github.branch import Placement, issue_of
from bot.github.session import Session
from bot.github.thread import Thread

log = logging.getLogger(__name__)

PAUSE_SECONDS = 20
MAX_PAUSES = 60


def wait_for_this_thread(session: Session, thread: Thread) -> bool:
    """Whether there was a run to wait for."""
    return _wait(session, thread)


def wait_for_other_thread(session: Session, thread: Thread, placement: Placement) -> bool:
    """For the issue's pull request, or the pull request's issue. Both have said that they work, and the later waits."""
    number = issue_of(placement.branch) if thread.pull else placement.pull and placement.pull.number
    if number:
        with session.api.transport.nicety(f"look for a run on #{number}"):
            other = Thread(session.api, number, session.runner.secrets)
            return (other.ledger.began, number) < (thread.ledger.began, thread.number) and _wait(session, other)
    return False


def _wait(session: Session, thread: Thread) -> bool:
    run_id = thread.ledger.run_id
    if run_id in ("", session.runner.run_id):
        return False
    for pauses in range(MAX_PAUSES):
        is_at_work = (thread.ledger.phase, thread.ledger.run_id) == ("working", run_id)
        if not (is_at_work and session.api.is_running(run_id)):  # A job that was killed never says that it is done.
            return pauses > 0
        log.info("Waiting for run %s, which works on the same branch.", run_id)
        sleep(PAUSE_SECONDS)
        thread = Thread(session.api, thread.number, session.runner.secrets)
    return True
