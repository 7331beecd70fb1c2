"""Proving a pull request, whoever made it. Its code is fetched here, and runs only in the sandbox."""

from dataclasses import replace

from bot.core.errors import MiracleError
from bot.core.rendering import render
from bot.core.task import Revisions
from bot.github.endings import Ending
from bot.github.records import Pull
from bot.github.session import Session
from bot.run.job import Job
from bot.run.verify import verify


def reason_not_to_run(session: Session, pull: Pull) -> str | None:
    if not pull.is_from_fork_of(session.runner.repository):
        return None
    if session.runner.api_key:
        return (
            "This pull request comes from a fork, and Miracle runs no fork's code in a job that holds the model key. "
            "Verify it in a job with no `api-key`, such as the one in Miracle's `verify.yml` workflow."
        )
    if session.settings.sandbox.chosen_kind == "none":
        return (
            "This pull request comes from a fork, and Miracle never runs a fork's code without a sandbox. "
            "Set `sandbox.kind` to `bubblewrap` or `docker`."
        )
    return None


def verify_pull(session: Session, pull: Pull, job: Job) -> Ending:
    clone = session.clone
    if pull.is_from_fork_of(session.runner.repository):
        job = _passing_no_secrets(session, job)
    tip = clone.fetch(f"refs/pull/{pull.number}/head")
    # GitHub updates that ref a moment after a push.
    if not clone.has(pull.head_commit) and not pull.is_from_fork_of(session.runner.repository):
        tip = clone.fetch(f"refs/heads/{pull.head_branch}") or tip
    head = pull.head_commit if clone.has(pull.head_commit) else tip
    if head is None:
        raise MiracleError(f"GitHub has no code for pull request {pull.number} yet. Try again in a minute.")
    target = pull.base_branch or session.default_branch
    base = clone.merge_base(head, session.branch_tip(target))
    if base is None:
        raise MiracleError(f"This pull request shares no history with `{target}`. Rebase it onto that branch.")
    result = verify(job, revisions=Revisions(clone.path, base, head))
    note = render("github/verified.md", head=head, base=base, branch=target)
    return Ending(result.model_copy(update={"pull_request": pull.url or None}), note)


def _passing_no_secrets(session: Session, job: Job) -> Job:
    """`setup` has the network, so a secret that `sandbox.env` lets through would be the fork's to send away."""
    runner, sandbox = session.runner, job.settings.sandbox
    names = tuple(name for name in sandbox.env if runner.secrets.redact(runner.variable(name)) == runner.variable(name))
    return replace(job, settings=job.settings.model_copy(update={"sandbox": sandbox.model_copy(update={"env": names})}))
