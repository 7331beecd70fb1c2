"""Checks a patch, pushes it, and opens or updates its pull request. Nothing here runs the repository's code."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote

from bot.config.settings import GuardrailSettings
from bot.core.errors import MiracleError, SetupError
from bot.core.evidence import Verdict
from bot.core.rendering import render
from bot.core.result import Result
from bot.core.secrets import Secrets
from bot.git import GitError
from bot.github.awaiting import awaiting_notice, lacks_only_time, notice_in, record_awaited
from bot.github.branch import BranchPlan, paths_with_markers, reason_not_to_push, target_of
from bot.github.client.api import Api
from bot.github.client.records import BRANCH_PREFIX, REPORT_START, Pull
from bot.github.client.transport import GitHubError
from bot.github.clone import EMAIL, NAME, Clone, RefMoved
from bot.github.conventions import conventions_of
from bot.github.description import describe
from bot.github.message import commit_message, title_of
from bot.github.status import Ending, failure
from bot.guard import assess_patch
from bot.workspace import open_workspace


class BranchMoved(RefMoved):
    def __init__(self, name: str) -> None:
        super().__init__(f"`{name}` changed or was merged after the patch was proven, so nothing was pushed over it.")


@dataclass(frozen=True)
class Publisher:
    clone: Clone
    api: Api
    secrets: Secrets
    repository_url: str

    def check(
        self, branch: BranchPlan, result: Result, guardrails: GuardrailSettings, approved: Sequence[str] = ()
    ) -> None:
        """Raise unless the whole patch may be published. No part of it is published alone, since no part is proven."""
        if result.verdict in (None, Verdict.FAILED):
            raise MiracleError("Nothing was pushed, since the patch has no passing verdict.")
        clone, start = self.clone, branch.start
        try:
            # Applied as it will be for the push, so that what is checked is what is pushed.
            commit = clone.commit_patch([start], result.patch, "To check")
        except GitError as error:
            raise MiracleError(f"Nothing was pushed, since the patch does not apply: {error.detail}") from None
        objections = self._objections(start, commit, guardrails, approved) if result.patch else []
        if branch.conflicts:
            paths = sorted({*branch.conflicts, *clone.changed_paths(start, commit)})
            marked = paths_with_markers(clone, branch, commit, paths)
            objections += [f"`{path}` holds conflict markers." for path in marked]
        if objections:
            raise MiracleError(f"Nothing was pushed. {' '.join(objections[:5])}")

    def publish(self, branch: BranchPlan, result: Result, request: str) -> Ending:
        """Push a patch that has passed `check`, and announce it. `request` is a digest of what was asked."""
        commit = self._push(branch, result, request) if result.patch or branch.merged else branch.start
        return self.announce(branch, result, commit)

    def announce(self, branch: BranchPlan, result: Result, commit: str) -> Ending:
        """Open or update the pull request for a commit that is on the branch."""
        draft = result.verdict is not Verdict.PROVEN
        title = self.secrets.redact(
            title_of(result, branch.issue, conventions_of(self.clone, target_of(self.clone, branch.pull)))
        )
        try:
            notice = self._leave_to_ci(branch, result, commit)
            description = partial(self._description, branch, result, commit, notice=notice)
            pull, is_new = (branch.pull, False) if branch.pull else self._open(branch, title, description(""), draft)
            is_own = is_new or self._is_miracles(pull)
            if is_own and not is_new:
                replaces_all = branch.pull and branch.head not in branch.parents
                body = description(pull.body)
                self.api.edit_pull(pull.number, body=body, **({"title": title} if replaces_all else {}))
        except MiracleError as error:
            return self._pushed_only(branch, result, error)
        url = pull.url or f"{self.repository_url}/pull/{pull.number}"
        note = render(
            "github/published.md",
            result=result,
            branch=branch,
            target=target_of(self.clone, pull),
            number=pull.number,
            url=url,
            commit=commit,
            is_new=is_new,
            is_own=is_own,
            draft=draft,
            awaits_ci=bool(notice),
            as_wanted=is_own and (pull.is_draft == draft or is_new or self.api.set_draft(pull, draft)),
        )
        delivered = result.model_copy(update={"pull_request": url})
        return Ending(delivered, note, is_pushed=True, report_is_on_pull=is_own, commit=commit)

    def renew_report(self, pull: Pull, proven: Result) -> str:
        """Show a new proof of the pull request's head in its description. Return a note if anything was changed."""
        head, base, draft = pull.head_commit, proven.base_commit, proven.verdict is not Verdict.PROVEN
        has_notice = notice_in(pull.body, head) is not None
        is_current = lacks_only_time(proven) if has_notice else head in pull.body and (pull.is_draft or not draft)
        if is_current or not (proven.verdict and base and self.may_edit(pull)):
            return ""
        with self.api.best_effort("renew the report"):
            now = self.api.pull(pull.number)  # People may have written or pushed meanwhile.
            if now.head_commit == head:
                branch = BranchPlan(now.head_branch, base, head, head, now)
                self.api.edit_pull(now.number, body=self._description(branch, proven, head, now.body))
                if has_notice:
                    record_awaited(self.clone, now.head_branch, None)
                as_wanted = now.is_draft == draft or self.api.set_draft(now, draft)
                return render("github/renewed.md", pull=now, verdict=proven.verdict, draft=draft, as_wanted=as_wanted)
        return ""

    def may_edit(self, pull: Pull) -> bool:
        return not reason_not_to_push(self.clone, self.api, pull) and self._is_miracles(pull)

    def _is_miracles(self, pull: Pull) -> bool:
        """A personal token opens pull requests in that person's name, and then only the report tells."""
        if not pull.head_branch.startswith(BRANCH_PREFIX):
            return False
        return REPORT_START in pull.body or (pull.author.is_bot and self.api.is_miracle(pull.author))

    def _leave_to_ci(self, branch: BranchPlan, result: Result, commit: str) -> str:
        """Record whether the commit waits for the project's CI. If it does, return the notice that says so."""
        clone, pull = self.clone, branch.pull
        if lacks_only_time(result) and (not pull or self._is_miracles(pull)) and clone.only_miracle_wrote("-1", commit):
            return awaiting_notice(commit) if record_awaited(clone, branch.name, commit) else ""
        if pull and branch.head and notice_in(pull.body, branch.head):
            record_awaited(clone, branch.name, None)
        return ""

    def _objections(self, start: str, commit: str, guardrails: GuardrailSettings, approved: Sequence[str]) -> list[str]:
        repository = self.clone.path
        with open_workspace(repository) as workspace:
            patch = workspace.compare(*(workspace.commit_tree(each, repository) for each in (start, commit)))
            assessment = assess_patch(workspace, patch, guardrails, self.secrets)
        objections = [f"`{finding.path}`: {finding.message}" for finding in assessment.refusals]
        return objections + [f"Not approved: {ask.request}" for ask in assessment.approvals if ask.id not in approved]

    def _push(self, branch: BranchPlan, result: Result, request: str) -> str:
        if branch.merged:
            title = f"Merge {target_of(self.clone, branch.pull)} into {branch.name}"
            result = result.model_copy(update={"title": title})
        message = self.secrets.redact(
            commit_message(
                result,
                branch.issue,
                request,
                conventions_of(self.clone, target_of(self.clone, branch.pull)),
                author=f"{NAME} <{EMAIL}>",
                is_allowed=lambda message: True,
            )
        )
        commit = self.clone.commit_patch(branch.parents, result.patch, message, on=branch.start)
        try:
            self.clone.push(commit, f"refs/heads/{branch.name}", over=branch.head)
        except RefMoved:
            raise BranchMoved(branch.name) from None
        except GitError as error:
            if "refusing to allow" in error.detail:
                remedy = (
                    "GitHub takes the push for a change to a workflow, as it can when one has changed on the default "
                    "branch since the run began. Add a few words to the next command, so that it starts again."
                )
            elif "rejected]" in error.detail:
                remedy = f"Check that the repository's rules let Miracle push to `{branch.name}`."
            else:
                remedy = "Try again later."
            raise MiracleError(f"The patch could not be pushed. {remedy} Git said: {error.detail}") from None
        return commit

    def _open(self, branch: BranchPlan, title: str, body: str, draft: bool) -> tuple[Pull, bool]:
        """Return the branch's pull request, and whether it is new."""
        try:
            return self.api.open_pull(branch.name, self.clone.default_branch, title, body, draft=draft), True
        except GitHubError as error:
            if "already exists" in error.detail and (pulls := self.api.pulls_from(branch.name, "open")):
                return pulls[0], False
            raise

    def _description(self, branch: BranchPlan, result: Result, commit: str, present: str, notice: str = "") -> str:
        conventions = conventions_of(self.clone, target_of(self.clone, branch.pull))
        return describe(self.clone, self.secrets, conventions, branch, result, commit, present, notice=notice)

    def _pushed_only(self, branch: BranchPlan, result: Result, error: MiracleError) -> Ending:
        """Return the ending for a commit that is pushed, but whose pull request could not be opened or updated."""
        forbidden = isinstance(error, GitHubError) and "not permitted to create" in error.detail
        if forbidden:
            error = SetupError(
                f"Miracle pushed `{branch.name}`, but this repository does not let Actions open pull requests."
            )
        url = f"{self.repository_url}/compare/{quote(self.clone.default_branch)}...{quote(branch.name)}?expand=1"
        note = render("github/pushed_only.md", branch=branch.name, forbidden=forbidden, url=url, pull=branch.pull)
        return Ending(failure(error, result), note, is_pushed=True)
