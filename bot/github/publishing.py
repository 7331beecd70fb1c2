"""From a patch to a pull request. Nothing here runs the repository's code, or trusts a patch unchecked."""

from collections.abc import Collection
from urllib.parse import quote

from bot.core.errors import MiracleError, SetupError
from bot.core.evidence import Verdict
from bot.core.rendering import render
from bot.core.result import Result
from bot.github.branch import Placement, issue_of, target_of
from bot.github.clone import RefMoved
from bot.github.commits import commit_message, title_of, words_if_made_for
from bot.github.description import is_miracles, with_report, without_report
from bot.github.endings import Ending, failure
from bot.github.git import GitError
from bot.github.merging import paths_with_markers
from bot.github.records import Pull
from bot.github.session import Session
from bot.github.transport import GitHubError
from bot.guard import assess_patch
from bot.run.report import render_report
from bot.workspace import open_workspace

REPORT_BYTES = 60_000  # Less what people have added to the description.


def check_patch(session: Session, placement: Placement, result: Result, approved: Collection[str] = ()) -> None:
    """All of the patch is published, or none: the proof is for the whole."""
    if result.verdict in (None, Verdict.FAILED):
        raise MiracleError("Nothing was pushed, since the patch has no passing verdict.")
    clone, start = session.clone, placement.start
    try:
        # Applied as it will be for the push, so that what is checked is what is pushed.
        commit = clone.commit_patch([start], result.patch, "To check")
    except GitError as error:
        raise MiracleError(f"Nothing was pushed, since the patch does not apply: {error.detail}") from None
    objections = _objections(session, start, commit, approved) if result.patch else []
    if placement.conflicts:
        paths = sorted({*placement.conflicts, *clone.changed_paths(start, commit)})
        objections += [
            f"`{path}` holds conflict markers." for path in paths_with_markers(clone, placement, commit, paths)
        ]
    if objections:
        raise MiracleError(f"Nothing was pushed. {' '.join(objections[:5])}")


def publish(session: Session, placement: Placement, result: Result, request: str) -> Ending:
    """For a patch that `check_patch` has passed. `request` is a digest of what was asked, for the commit message."""
    commit = _push(session, placement, result, request) if result.patch or placement.merged else placement.start
    return announce(session, placement, result, commit)


def announce(session: Session, placement: Placement, result: Result, commit: str) -> Ending:
    """Open or update the pull request for a commit that is on the branch."""
    api, draft = session.api, result.verdict is not Verdict.PROVEN
    title = session.runner.secrets.redact(title_of(result, issue_of(placement.branch)))

    def description(present: str = "") -> str:
        return describe(session, placement, result, commit, present)

    try:
        pull, is_new = (
            (placement.pull, False) if placement.pull else _open(session, placement, title, description(), draft)
        )
        is_own = is_new or is_miracles(api, pull)
        if is_own and not is_new:
            replaces_all = placement.pull and placement.head not in placement.parents
            api.edit_pull(pull.number, body=description(pull.body), **({"title": title} if replaces_all else {}))
    except MiracleError as error:
        return _pushed_only(session, placement, result, error)
    url = pull.url or f"{session.runner.repository_url}/pull/{pull.number}"
    note = render(
        "github/published.md",
        result=result,
        placement=placement,
        target=target_of(session, pull),
        number=pull.number,
        url=url,
        commit=commit,
        is_new=is_new,
        is_own=is_own,
        draft=draft,
        as_wanted=is_own and (pull.is_draft == draft or is_new or api.set_draft(pull, draft)),
    )
    delivered = result.model_copy(update={"pull_request": url})
    return Ending(delivered, note, is_pushed=True, report_is_on_pull=is_own, commit=commit)


def moved(placement: Placement) -> RefMoved:
    return RefMoved(
        f"`{placement.branch}` changed or was merged after the patch was proven, so nothing was pushed over it."
    )


def describe(session: Session, placement: Placement, result: Result, commit: str, present: str) -> str:
    """The verdict is on every commit of the pull request, so the report tells of more than the last."""
    clone, base = session.clone, placement.base
    earlier = filter(None, map(words_if_made_for, clone.messages(f"{base}..{placement.start}")))
    summary = "\n\n".join(filter(None, dict.fromkeys([*(words for _, words in earlier), result.summary])))
    whole = result.model_copy(update={"summary": summary, "files_modified": clone.changed_paths(base, commit)})
    room = REPORT_BYTES - len(without_report(present).encode(errors="replace"))
    report = render_report(whole, issue=issue_of(placement.branch), limit=room)
    footer = render("github/pull_footer.md", commit=commit, base=base)
    return with_report(present, session.runner.secrets.redact(f"{report}\n\n{footer}"))


def _objections(session: Session, start: str, commit: str, approved: Collection[str]) -> list[str]:
    repository = session.clone.path
    with open_workspace(repository) as workspace:
        patch = workspace.compare(*(workspace.commit_tree(each, repository) for each in (start, commit)))
        assessment = assess_patch(workspace, patch, session.settings.guardrails, session.runner.secrets)
    objections = [f"`{finding.path}`: {finding.message}" for finding in assessment.refusals]
    return objections + [f"Not approved: {ask.request}" for ask in assessment.approvals if ask.id not in approved]


def _push(session: Session, placement: Placement, result: Result, request: str) -> str:
    if placement.merged:
        title = f"Merge {target_of(session, placement.pull)} into {placement.branch}"
        result = result.model_copy(update={"title": title})
    message = session.runner.secrets.redact(commit_message(result, issue_of(placement.branch), request))
    commit = session.clone.commit_patch(placement.parents, result.patch, message, on=placement.start)
    try:
        session.clone.push(commit, f"refs/heads/{placement.branch}", over=placement.head)
    except RefMoved:
        raise moved(placement) from None
    except GitError as error:
        if "refusing to allow" in error.detail:
            remedy = (
                "GitHub takes the push for a change to a workflow, as it can when one has changed on the default "
                "branch since the run began. Add a few words to the next command, so that it starts anew."
            )
        elif "rejected]" in error.detail:
            remedy = f"Check that the repository's rules let Miracle push to `{placement.branch}`."
        else:
            remedy = "Try again later."
        raise MiracleError(f"The patch could not be pushed. {remedy} Git said: {error.detail}") from None
    return commit


def _open(session: Session, placement: Placement, title: str, body: str, draft: bool) -> tuple[Pull, bool]:
    """The pull request, and whether it is new."""
    try:
        return session.api.open_pull(placement.branch, session.default_branch, title, body, draft=draft), True
    except GitHubError as error:
        if "already exists" not in error.detail:
            raise
        for pull in session.api.pulls_from(placement.branch, "open"):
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
