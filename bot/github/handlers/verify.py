"""The verify handler: proves a pull request, whoever made it. Its code runs only in the sandbox."""

from collections.abc import Sequence
from dataclasses import replace

from bot.core.errors import MiracleError, SetupError
from bot.core.rendering import render
from bot.core.task import Revisions
from bot.github.actions import ActionsJob
from bot.github.branch import BranchPlan, target_of
from bot.github.client.records import Pull
from bot.github.session import Session
from bot.github.status import Ending, StatusReporter, failure
from bot.github.thread import Thread
from bot.run.job import Job
from bot.run.verify import verify


def handle_pull_event(session: Session, pull: Pull) -> Ending:
    """Prove a pull request on its own event. The token can only read, so only the job's summary is written."""
    if reason := reason_not_to_verify(session, pull):
        raise SetupError(reason)
    return _verify_pull(session, pull, session.job())


def handle_verify(session: Session, thread: Thread, pull: Pull, command_keys: Sequence[str], sender: str) -> Ending:
    """Prove a pull request for `/miracle verify`, and reply in the status comment."""
    thread.state.start_run(command_keys, sender=sender, run_id=session.actions.run_id)
    status = StatusReporter(thread, session.clone, session.actions, "verify")
    try:
        status.show_working("prove")
        ending = _verify_pull(session, pull, session.job())
        renewed = session.publisher.renew_report(pull, ending.result)
        ending = replace(ending, note=f"{ending.note}\n\n{renewed}".strip())
    except (Exception, KeyboardInterrupt) as error:
        ending = Ending(failure(error))
    return status.finish(ending)


def reason_not_to_verify(session: Session, pull: Pull) -> str | None:
    if not pull.is_from_fork_of(session.actions.repository):
        return None
    if session.actions.has_model_key:
        return (
            "This pull request comes from a fork, and Miracle runs no fork's code in a job that holds the model key. "
            "Verify it in a job with no `api-key`, OPENAI_API_KEY or ANTHROPIC_API_KEY, "
            "such as the one in Miracle's `verify.yml` workflow."
        )
    if session.settings.sandbox.chosen_kind == "none":
        return (
            "This pull request comes from a fork, and Miracle never runs a fork's code without a sandbox. "
            "Set `sandbox.kind` to `bubblewrap` or `docker`."
        )
    return None


def prove_later_commits(session: Session, branch: BranchPlan, job: Job) -> str:
    """Renew the report if people have pushed since, so that "Proven" is not left standing. Return a note, or ""."""
    publisher, pull, head = session.publisher, branch.pull, branch.head
    if pull and head and head not in pull.body and not session.clone.only_miracle_wrote("-1", head):
        with session.api.best_effort("prove the commits that came after the report"):
            if publisher.may_edit(pull):
                return publisher.renew_report(pull, _verify_pull(session, pull, job).result)
    return ""


def _verify_pull(session: Session, pull: Pull, job: Job) -> Ending:
    clone, actions = session.clone, session.actions
    is_from_fork = pull.is_from_fork_of(actions.repository)
    if is_from_fork:
        job = _without_secret_variables(actions, job)
    tip = clone.fetch(f"refs/pull/{pull.number}/head")
    if not clone.has(pull.head_commit) and not is_from_fork:  # GitHub updates that ref a moment after a push.
        tip = clone.fetch(f"refs/heads/{pull.head_branch}") or tip
    head = pull.head_commit if clone.has(pull.head_commit) else tip
    if head is None:
        raise MiracleError(f"GitHub has no code for pull request {pull.number} yet. Try again in a minute.")
    target = target_of(clone, pull)
    base = clone.merge_base(head, clone.branch_tip(target))
    if base is None:
        raise MiracleError(f"This pull request shares no history with `{target}`. Rebase it onto that branch.")
    result = verify(job, revisions=Revisions(clone.path, base, head))
    note = render("github/verified.md", head=head, base=base, branch=target)
    return Ending(result.model_copy(update={"pull_request": pull.url or None}), note)


def _without_secret_variables(actions: ActionsJob, job: Job) -> Job:
    """`setup` has the network, so a fork's code could send away any secret that `sandbox.env` lets through."""
    values = {name: actions.variable(name) for name in job.settings.sandbox.env}
    names = tuple(name for name, value in values.items() if actions.secrets.redact(value) == value)
    sandbox = job.settings.sandbox.model_copy(update={"env": names})
    return replace(job, settings=job.settings.model_copy(update={"sandbox": sandbox}))
