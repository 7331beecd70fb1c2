"""Makes the commit that the repository's rules take, and puts it on the branch."""

import re
from contextlib import suppress
from dataclasses import dataclass

from bot.conventions import Conventions
from bot.core.errors import MiracleError
from bot.core.result import Result
from bot.core.secrets import Secrets
from bot.git import GitError
from bot.github.branch import BranchPlan
from bot.github.client.api import Api
from bot.github.clone import EMAIL, NAME, Clone, RefMoved
from bot.github.message import commit_message
from bot.github.preflight import as_pushed
from bot.github.rules import BranchRules
from bot.github.signing import NotSigned, move_branch, sign, upload_tree

_SIGNER = f"github-actions[bot] <{EMAIL}>"  # The author of a commit that GitHub signs for the job's own token.
_WANTS_SIGNATURE = re.compile(r"verified signature|signed commit|(be|not) signed(?!.off)|unsigned", re.IGNORECASE)


class BranchMoved(RefMoved):
    def __init__(self, name: str) -> None:
        super().__init__(f"`{name}` changed or was merged after the patch was proven, so nothing was pushed over it.")


@dataclass(frozen=True)
class Pusher:
    clone: Clone
    api: Api
    secrets: Secrets
    rules: BranchRules
    conventions: Conventions

    def push(self, branch: BranchPlan, result: Result, request: str) -> str:
        """Return the new commit. If GitHub made it, the clone may not have it yet."""
        if branch.merged:
            result = result.model_copy(update={"title": f"Merge {branch.target} into {branch.name}"})
        try:
            return self._signed_or_plain(as_pushed(self.clone, branch, self.rules), result, request)
        except RefMoved:
            raise BranchMoved(branch.name) from None
        except GitError as error:
            remedy = _remedy(error, branch.name)
            raise MiracleError(f"The patch could not be pushed. {remedy} Git said: {error.detail}") from None

    def title(self, branch: BranchPlan, result: Result) -> str:
        """Return the commit's title, since a squash merge takes the pull request's for it."""
        return self._message(branch, result, "0", _SIGNER).partition("\n")[0]

    def _signed_or_plain(self, branch: BranchPlan, result: Result, request: str) -> str:
        message = self._message(branch, result, request, f"{NAME} <{EMAIL}>")
        commit = self.clone.commit_patch(branch.parents, result.patch, message, on=branch.start)
        if self.rules.wants_signature:
            with suppress(NotSigned):  # The push may still be taken, if only the target demands a signature.
                return self._signed(branch, result, request, commit)
        try:
            self.clone.push(commit, f"refs/heads/{branch.name}", over=branch.head)
        except GitError as error:
            if not _WANTS_SIGNATURE.search(str(error)):
                raise
            return self._signed(branch, result, request, commit)
        return commit

    def _signed(self, branch: BranchPlan, result: Result, request: str, commit: str) -> str:
        tree = upload_tree(self.clone, self.api, branch, commit)
        guess = self._message(branch, result, request, _SIGNER)
        signed = sign(self.api, branch, tree, guess)
        # A sign-off must name the author, and only the commit tells who that is for an app's token.
        if (message := self._message(branch, result, request, signed.author)) != guess:
            signed = sign(self.api, branch, tree, message)
        move_branch(self.clone, self.api, branch, signed.id)
        return signed.id

    def _message(self, branch: BranchPlan, result: Result, request: str, author: str) -> str:
        base = "" if branch.target == self.clone.default_branch else branch.target
        message = commit_message(
            result,
            branch.issue,
            request,
            self.conventions,
            author=author,
            is_allowed=self.rules.allow_message,
            base=base,
        )
        return self.secrets.redact(message)


def _remedy(error: GitError, branch: str) -> str:
    if "refusing to allow" in error.detail:
        return (
            "GitHub takes the push for a change to a workflow, as it can when one has changed on the default "
            "branch since the run began. Add a few words to the next command, so that it starts again."
        )
    if "rejected]" in error.detail:
        return f"Check that the repository's rules let Miracle push to `{branch}`."
    return "Try again later."
