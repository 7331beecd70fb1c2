"""Checks a patch, pushes it, and opens or updates its pull request. Nothing here runs the repository's code."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any
from urllib.parse import quote

from bot.config.settings import GuardrailSettings, PullRequestSettings
from bot.conventions import Conventions
from bot.core.errors import MiracleError, SetupError
from bot.core.evidence import Verdict
from bot.core.rendering import render
from bot.core.result import Result
from bot.core.secrets import Secrets
from bot.git import GitError
from bot.github.awaiting import awaiting_notice, lacks_only_time, notice_in, record_awaited
from bot.github.branch import BranchPlan, Route, paths_with_markers, reason_not_to_push, target_of
from bot.github.client.api import Api
from bot.github.client.records import REPORT_START, Pull, optional
from bot.github.client.transport import GitHubError
from bot.github.clone import Clone
from bot.github.conventions import conventions_of
from bot.github.description import describe
from bot.github.naming import is_own_branch
from bot.github.niceties import add_labels, ask_for_review, is_fit_for_review, wants_draft
from bot.github.preflight import check_branch
from bot.github.pushing import Pusher
from bot.github.rules import read_rules
from bot.github.status import Ending, failure
from bot.guard import assess_patch
from bot.workspace import open_workspace

_SIGN_OFF_FLAG = "web_commit_signoff_required"


class Publisher:
    def __init__(
        self, clone: Clone, api: Api, secrets: Secrets, settings: PullRequestSettings, url: str, details: Any = None
    ) -> None:
        """`url` is the repository's, and `details` is what the event's payload says of it."""
        self.clone, self.api, self.secrets, self._settings = clone, api, secrets, settings
        self._url, self._details = url, details
        self.rules = cache(partial(read_rules, api))
        self._conventions = cache(self._read_conventions)

    def prepare(self, branch: BranchPlan, token: str | None) -> None:
        """Raise if the push is sure to be refused. `token` is None if another job will push."""
        check_branch(self.clone, self.api, branch, self.rules(branch.name, branch.target), token)
        self._conventions(branch.target)  # This fetches the history, whose style the model is told.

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

    def publish(self, branch: BranchPlan, result: Result, request: str, askers: Sequence[str] = ()) -> Ending:
        """Push a patch that has passed `check`, and announce it. `request` is a digest of what was asked."""
        has_commit = result.patch or branch.merged
        commit = self._pusher(branch).push(branch, result, request) if has_commit else branch.start
        return self.announce(branch, result, commit, askers)

    def announce(self, branch: BranchPlan, result: Result, commit: str, askers: Sequence[str] = ()) -> Ending:
        """Open or update the pull request for a commit that is on the branch, and ask the `askers` for review."""
        settings = self._settings
        try:
            self.clone.fetch_commit(commit)
            is_fit = is_fit_for_review(result.verdict, self.clone.changed_paths(branch.base, commit))
            draft = wants_draft(settings, branch.pull, is_fit=is_fit)
            notice = self._leave_to_ci(branch, result, commit)
            pull, is_new = (branch.pull, False) if branch.pull else self._open(branch, result, commit, draft, notice)
            is_own, is_draft = is_new or self._is_miracles(pull), pull.is_draft
            if is_own and not is_new:
                is_draft = self._update(pull, branch, result, commit, draft, notice)
        except MiracleError as error:
            return self._pushed_only(branch, result, error)
        url = pull.url or f"{self._url}/pull/{pull.number}"
        reviewers = [*askers, *(settings.reviewers if is_new else ())] if is_own else []
        note = render(
            "github/published.md",
            result=result,
            branch=branch,
            number=pull.number,
            url=url,
            commit=commit,
            unsigned=self._unsigned(branch, commit),
            is_new=is_new,
            is_own=is_own,
            draft=draft,
            awaits_ci=bool(notice),
            as_wanted=is_own and is_draft == draft,
            refused_labels=add_labels(self.api, pull, settings.labels if is_new else ()),
            refused_reviewers=ask_for_review(self.api, pull, reviewers),
        )
        delivered = result.model_copy(update={"pull_request": url})
        return Ending(delivered, note, is_pushed=True, report_is_on_pull=is_own, commit=commit)

    def renew_report(self, pull: Pull, proven: Result) -> str:
        """Show a new proof of the pull request's head in its description. Return a note if anything was changed."""
        head, base = pull.head_commit, proven.base_commit
        is_fit = is_fit_for_review(proven.verdict, proven.files_modified)
        has_notice = notice_in(pull.body, head) is not None
        is_current = lacks_only_time(proven) if has_notice else head in pull.body and (pull.is_draft or is_fit)
        if is_current or not (proven.verdict and base and self.may_edit(pull)):
            return ""
        with self.api.best_effort("renew the report"):
            now = self.api.pull(pull.number)  # People may have written or pushed meanwhile.
            if now.head_commit == head:
                route = Route(target_of(self.clone, now), self._settings.branch_prefix)
                draft = wants_draft(self._settings, now, is_fit=is_fit)
                branch = BranchPlan(now.head_branch, route, base, head, head, now)
                as_wanted = self._update(now, branch, proven, head, draft) == draft
                if has_notice:
                    record_awaited(self.clone, now.head_branch, None)
                return render("github/renewed.md", pull=now, verdict=proven.verdict, draft=draft, as_wanted=as_wanted)
        return ""

    def may_edit(self, pull: Pull) -> bool:
        return not reason_not_to_push(self.clone, self.api, pull) and self._is_miracles(pull)

    def _is_miracles(self, pull: Pull) -> bool:
        """A personal token opens pull requests in that person's name, and then only the report tells."""
        if not is_own_branch(pull.head_branch, self._settings.branch_prefix):
            return False
        return REPORT_START in pull.body or (pull.author.is_bot and self.api.is_miracle(pull.author))

    def _leave_to_ci(self, branch: BranchPlan, result: Result, commit: str) -> str:
        """Record whether the commit waits for the project's CI. If it does, return the notice that says so."""
        clone, pull = self.clone, branch.pull
        may_mark = self._settings.draft is None and lacks_only_time(result)
        if may_mark and (not pull or self._is_miracles(pull)) and clone.only_miracle_wrote("-1", commit):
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

    def _read_conventions(self, target: str) -> Conventions:
        found, signs_off = conventions_of(self.clone, target), self._settings.sign_off
        if signs_off is None and not found.signs_off:
            flag = optional(self._details, _SIGN_OFF_FLAG)
            signs_off = bool(optional(self.api.details(), _SIGN_OFF_FLAG) if flag is None else flag)
        return found if signs_off is None else replace(found, signs_off=signs_off)

    def _open(self, branch: BranchPlan, result: Result, commit: str, draft: bool, notice: str) -> tuple[Pull, bool]:
        """Return the branch's pull request, and whether it is new."""
        body = self._description(branch, result, commit, "", notice, is_draft=draft)
        title = self._pusher(branch).title(branch, result)
        try:
            return self.api.open_pull(branch.name, branch.target, title, body, draft=draft), True
        except GitHubError as error:
            if "already exists" in error.detail and (pulls := self.api.pulls_from(branch.name, "open")):
                return pulls[0], False
            if draft and "draft" in error.detail.lower():
                return self._open(branch, result, commit, False, notice)
            raise

    def _update(
        self, pull: Pull, branch: BranchPlan, result: Result, commit: str, draft: bool, notice: str = ""
    ) -> bool:
        """Return whether it is now a draft. It is never ready with a report that does not earn that."""
        is_draft = pull.is_draft or (draft and self.api.set_draft(pull, True))
        fields = {"body": self._description(branch, result, commit, pull.body, notice, is_draft=is_draft and draft)}
        if branch.pull and branch.replaces_head:
            fields["title"] = self._pusher(branch).title(branch, result)
        if target_of(self.clone, pull) != branch.target:
            fields["base"] = branch.target
        self.api.edit_pull(pull.number, **fields)
        return is_draft and (draft or not self.api.set_draft(pull, False))

    def _pusher(self, branch: BranchPlan) -> Pusher:
        rules, conventions = self.rules(branch.name, branch.target), self._conventions(branch.target)
        return Pusher(self.clone, self.api, self.secrets, rules, conventions)

    def _unsigned(self, branch: BranchPlan, commit: str) -> str | None:
        """Return `latest` or `earlier`, if such a commit lacks the signature that the target demands."""
        is_demanded = self.rules(branch.name, branch.target).wants_signature
        if not is_demanded or self.clone.are_signed(commit, f"^{branch.base}"):
            return None
        return "earlier" if commit == branch.start or self.clone.are_signed("-1", commit) else "latest"

    def _description(
        self, branch: BranchPlan, result: Result, commit: str, present: str, notice: str, *, is_draft: bool
    ) -> str:
        conventions, warns = self._conventions(branch.target), not is_draft and result.verdict is not Verdict.PROVEN
        return describe(
            self.clone, self.secrets, conventions, branch, result, commit, present, notice=notice, warns=warns
        )

    def _pushed_only(self, branch: BranchPlan, result: Result, error: MiracleError) -> Ending:
        """Return the ending for a commit that is pushed, but whose pull request could not be opened or updated."""
        forbidden = isinstance(error, GitHubError) and "not permitted to create" in error.detail
        if forbidden:
            error = SetupError(
                f"Miracle pushed `{branch.name}`, but this repository does not let Actions open pull requests."
            )
        url = f"{self._url}/compare/{quote(branch.target)}...{quote(branch.name)}?expand=1"
        note = render("github/pushed_only.md", branch=branch.name, forbidden=forbidden, url=url, pull=branch.pull)
        return Ending(failure(error, result), note, is_pushed=True)
