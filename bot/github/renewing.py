"""A run that pushes nothing must not leave "Proven" and "ready" standing for a head that people have changed."""

from dataclasses import replace

from bot.core.evidence import Verdict
from bot.core.rendering import render
from bot.core.result import Result
from bot.github.branch import Placement, reason_not_to_push
from bot.github.description import is_miracles
from bot.github.publishing import describe
from bot.github.records import Pull
from bot.github.session import Session
from bot.github.verifying import verify_pull
from bot.run.job import Job


def prove_later_commits(session: Session, placement: Placement, job: Job) -> str:
    """Returns a note on what was done, if anything."""
    pull, head = placement.pull, placement.head
    if pull and head and head not in pull.body and not session.clone.only_miracle_wrote("-1", head):
        with session.api.transport.nicety("prove the commits that came after the report"):
            if _is_own(session, pull):
                proven = verify_pull(session, pull, replace(job, out=session.scratch / "proof"))
                return renew_report(session, pull, proven.result)
    return ""


def renew_report(session: Session, pull: Pull, proven: Result) -> str:
    """`proven` is the proof of the pull request's head. Returns a note on what was done, if anything."""
    api, head, base, draft = session.api, pull.head_commit, proven.base_commit, proven.verdict is not Verdict.PROVEN
    is_told = head in pull.body and (pull.is_draft or not draft)
    if is_told or not (proven.verdict and base and _is_own(session, pull)):
        return ""
    with api.transport.nicety("renew the report"):
        now = api.pull(pull.number)  # People may have written or pushed meanwhile.
        if now.head_commit == head:
            placement = Placement(now.head_branch, base, head, head, now)
            api.edit_pull(now.number, body=describe(session, placement, proven, head, now.body))
            as_wanted = now.is_draft == draft or api.set_draft(now, draft)
            return render("github/renewed.md", pull=now, verdict=proven.verdict, draft=draft, as_wanted=as_wanted)
    return ""


def _is_own(session: Session, pull: Pull) -> bool:
    return not reason_not_to_push(session, pull) and is_miracles(session.api, pull)
