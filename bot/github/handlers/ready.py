"""The handler for a green CI run: marks a draft ready if its proof lacked only time. It needs no key or checkout."""

from bot.core.rendering import render
from bot.core.result import Outcome, Result
from bot.github.awaiting import awaited_commit, notice_in, record_awaited, with_passed_notice
from bot.github.client.api import Api
from bot.github.client.records import CiRun, Pull
from bot.github.green_ci import run_that_tested
from bot.github.session import Session
from bot.github.status import Ending
from bot.github.thread import Thread
from bot.github.trigger import Skip


def handle_green_run(session: Session, run: CiRun) -> Ending:
    """Each write is made only if it is still needed, so a job that broke off can be run again."""
    api, clone, actions, commit = session.api, session.clone, session.actions, run.commit
    if awaited_commit(clone, run.branch) != commit:
        raise Skip(f"No proof waits for CI on {commit[:7]}.")
    if clone.fetch(f"refs/heads/{run.branch}") != commit:
        raise Skip(f"`{run.branch}` has moved on since the commit that passed.")
    tested = run_that_tested(api, clone, commit)
    pull = _pull_that_waits(api, run)  # Read last, since people may push or write meanwhile.
    reason = f"The project's CI ran the tests that Miracle had no time for, and passed on {commit[:7]}."
    result = Result(outcome=Outcome.NO_CHANGE, reason=reason, pull_request=pull.url or None)
    if session.inputs.mode == "work":  # Its token cannot mark it ready. The publish job checks everything again.
        return Ending(result)

    words = render("github/ci_passed.md", commit=commit, url=f"{actions.repository_url}/actions/runs/{tested}")
    is_ready = not pull.is_draft
    if notice_in(pull.body, commit) == "awaited":
        is_ready = is_ready or api.set_draft(pull, False)
        api.edit_pull(pull.number, body=with_passed_notice(pull.body, commit, words))
    reply = render("github/marked_ready.md", words=words, is_ready=is_ready)
    thread, key = Thread(api, pull.number, actions.secrets), f"ci-passed-{commit}"
    if key not in thread.replied_to():
        thread.reply([key], reply)
    record_awaited(clone, run.branch, None)
    return Ending(result, summary=reply)


def _pull_that_waits(api: Api, run: CiRun) -> Pull:
    pull = next(iter(api.pulls_from(run.branch, "open")), None)
    if pull is None:
        raise Skip(f"`{run.branch}` has no open pull request.")
    if pull.head_commit != run.commit or not notice_in(pull.body, run.commit):
        raise Skip(f"The description of #{pull.number} no longer says that it waits for CI on {run.commit[:7]}.")
    drafter = api.last_drafter(pull.number) if pull.is_draft else None
    if drafter and not (drafter.is_bot or api.is_miracle(drafter)):
        raise Skip(f"A person has converted #{pull.number} to a draft, so it stays one.")
    return pull
