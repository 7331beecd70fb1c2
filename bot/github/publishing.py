"""From a patch to a pull request. Nothing here runs the repository's code, or trusts a patch unchecked."""

from urllib.parse import quote

from bot.errors import MiracleError, SetupError
from bot.evidence import Verdict
from bot.github.branch import Placement
from bot.github.clone import RefMoved
from bot.github.commits import commit_message, title_of, words_if_made_for
from bot.github.endings import Ending, failure
from bot.github.git import GitError
from bot.github.ledger import Ledger
from bot.github.records import MARKER, Pull
from bot.github.session import Session
from bot.github.thread import Thread
from bot.github.transport import GitHubError
from bot.guard import assess_patch
from bot.rendering import render
from bot.result import Result
from bot.run.report import render_report
from bot.workspace import open_workspace

REPORT_MARKER = f"{MARKER}report -->"


def check_patch(session: Session, ledger: Ledger, result: Result) -> None:
    """All of the patch is published, or none: the proof is for the whole."""
    if result.verdict in (None, Verdict.FAILED):
        raise MiracleError("Nothing was pushed, since the patch has no passing verdict.")
    if not result.patch:
        return
    clone = session.clone
    try:
        # Applied as it will be for the push, so that what is checked is what is pushed.
        commit = clone.commit_patch([ledger.start], result.patch, "To check")
    except GitError as error:
        raise MiracleError(f"Nothing was pushed, since the patch does not apply: {error.detail}") from None
    with open_workspace(clone.path) as workspace:
        patch = workspace.compare(*(workspace.commit_tree(each, clone.path) for each in (ledger.start, commit)))
        assessment = assess_patch(workspace, patch, session.settings.guardrails, session.runner.secrets)
    objections = [f"`{finding.path}`: {finding.message}" for finding in assessment.refusals]
    objections += [f"Not approved: {ask.request}" for ask in assessment.approvals if ask.id not in ledger.approved]
    if objections:
        raise MiracleError(f"Nothing was pushed. {' '.join(objections[:5])}")


def publish(session: Session, thread: Thread, placement: Placement, result: Result) -> Ending:
    """For a patch that `check_patch` has passed."""
    if not placement.is_as_proven(thread.ledger):
        raise _moved(placement)
    commit = _push(session, thread, placement, result) if result.patch else placement.start
    return announce(session, thread, placement, result, commit)


def is_pushed_already(session: Session, ledger: Ledger, placement: Placement, result: Result) -> bool:
    """Whether the branch's head is this very patch, as an earlier try that broke off leaves it."""
    clone, head = session.clone, placement.head
    if head != placement.start or not result.patch or clone.resolve(f"{head}^") != ledger.start:
        return False
    try:
        again = clone.commit_patch([ledger.start], result.patch, "To compare")
    except GitError:
        return False
    return clone.resolve(f"{again}^{{tree}}") == clone.resolve(f"{head}^{{tree}}")


def announce(session: Session, thread: Thread, placement: Placement, result: Result, commit: str) -> Ending:
    """Open or update the pull request for a commit that is on the branch."""
    footer = render("github/pull_footer.md", commit=commit, base=thread.ledger.base, issue=thread.number)
    report = render_report(_whole_branch(session, thread.ledger, result, commit), issue=thread.number)
    body = session.runner.secrets.redact(f"{REPORT_MARKER}\n\n{report}\n\n{footer}")
    try:
        pull, is_new = (placement.pull, False) if placement.pull else _open(session, thread, placement, result, body)
        is_own = is_new or pull.body.startswith(REPORT_MARKER) or thread.api.is_miracle(pull.author)
        if is_own and not is_new:
            thread.api.describe_pull(pull.number, body)
    except MiracleError as error:
        return _pushed_only(session, placement, result, error)
    draft = result.verdict is not Verdict.PROVEN
    as_wanted = pull.is_draft == draft or is_new or (is_own and thread.api.set_draft(pull, draft))
    url = pull.url or f"{session.runner.repository_url}/pull/{pull.number}"
    thread.note(delivered=commit)
    values = {"is_new": is_new, "is_own": is_own, "draft": draft, "as_wanted": as_wanted, "commit": commit}
    note = render(
        "github/published.md", result=result, number=pull.number, url=url, start=thread.ledger.start, **values
    )
    return Ending(result.model_copy(update={"pull_request": url}), note, is_pushed=True, report_is_on_pull=is_own)


def _whole_branch(session: Session, ledger: Ledger, result: Result, commit: str) -> Result:
    """The verdict is on every commit of the pull request, so its description tells of more than the last."""
    earlier = filter(None, map(words_if_made_for, session.clone.messages(f"{ledger.base}..{ledger.start}")))
    summary = "\n\n".join(dict.fromkeys([*(words for _, words in earlier), result.summary])).strip()
    paths = session.clone.changed_paths(ledger.base, commit)
    return result.model_copy(update={"summary": summary, "files_modified": paths})


def _push(session: Session, thread: Thread, placement: Placement, result: Result) -> str:
    message = session.runner.secrets.redact(commit_message(result, thread.number, thread.ledger.request))
    commit = session.clone.commit_patch(placement.parents, result.patch, message)
    try:
        session.clone.push(commit, f"refs/heads/{placement.branch}", over=placement.head)
    except RefMoved:
        raise _moved(placement) from None
    except GitError as error:
        if "refusing to allow" in error.detail:
            remedy = (
                "GitHub takes the push for a change to a workflow, as it can when one has changed on the default "
                "branch since the run began. Add a few words to the next command, so that it starts anew."
            )
        elif "rejected]" in error.detail:
            remedy = "Check that the repository's rules let Miracle push to `miracle/*`."
        else:
            remedy = "Try again later."
        raise MiracleError(f"The patch could not be pushed. {remedy} Git said: {error.detail}") from None
    return commit


def _open(session: Session, thread: Thread, placement: Placement, result: Result, body: str) -> tuple[Pull, bool]:
    """The pull request, and whether it is new."""
    title = session.runner.secrets.redact(title_of(result, thread.number))
    draft = result.verdict is not Verdict.PROVEN
    try:
        return thread.api.open_pull(placement.branch, session.default_branch, title, body, draft=draft), True
    except GitHubError as error:
        if "already exists" not in error.detail:
            raise
        for pull in thread.api.pulls_from(placement.branch, "open"):
            return pull, False
        raise


def _pushed_only(session: Session, placement: Placement, result: Result, error: MiracleError) -> Ending:
    forbidden = isinstance(error, GitHubError) and "not permitted to create" in error.detail
    if forbidden:
        error = SetupError(
            f"Miracle pushed `{placement.branch}`, but this repository does not let Actions open pull requests."
        )
    base, head = quote(session.default_branch), quote(placement.branch)
    url = f"{session.runner.repository_url}/compare/{base}...{head}?expand=1"
    note = render("github/pushed_only.md", branch=placement.branch, forbidden=forbidden, url=url, pull=placement.pull)
    return Ending(failure(error, result), note, is_pushed=True)


def _moved(placement: Placement) -> MiracleError:
    return MiracleError(
        f"`{placement.branch}` changed or was merged after the patch was proven, so nothing was pushed over it."
    )
