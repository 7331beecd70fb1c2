"""Every call that Miracle makes to GitHub's API. Paths are built here, and never taken from a payload or a reply."""

import base64
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, Literal
from urllib.parse import quote, urlencode

from bot.github.client.records import Account, Comment, Issue, Pull, optional, text
from bot.github.client.transport import PAGE_SIZE, GitHubError, NotFound, Transport

log = logging.getLogger(__name__)

ACTIONS_BOT = "github-actions[bot]"
MAX_THREAD_PAGES = MAX_CI_PAGES = 10
_LATEST_FIRST = {"sort": "updated", "direction": "desc"}
_LAST_EDIT = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    lastEditedAt
    timelineItems(itemTypes: [RENAMED_TITLE_EVENT], last: 1) { nodes { ... on RenamedTitleEvent { createdAt } } }
  } }
}"""
_THREADS = """query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) {
      nodes { isResolved comments(first: 1) { nodes { databaseId } } }
      pageInfo { hasNextPage endCursor }
    }
  } }
}"""
_SIGNATURES = """query($owner: String!, $name: String!, $ref: String!) {
  repository(owner: $owner, name: $name) { ref(qualifiedName: $ref) { refUpdateRule { requiresSignatures } } }
}"""


class Api:
    """The API of one repository."""

    def __init__(self, transport: Transport, repository: str) -> None:
        self._transport, self.repository = transport, repository
        self.best_effort, self.hurry = transport.best_effort, transport.hurry
        self._owner, _, self._name = repository.partition("/")
        self._root = f"/repos/{repository}"
        self.can_write = cache(self._can_write)

    # Accounts

    def _can_write(self, login: str) -> bool:
        with suppress(NotFound):
            reply = self._send("GET", f"collaborators/{quote(login, safe='')}/permission")
            return text(reply, "permission") in ("admin", "maintain", "write")
        return False

    def is_miracle(self, account: Account) -> bool:
        if account.login == ACTIONS_BOT:
            return True
        return account.login == self._own_login if self._own_login else account.is_bot

    @cached_property
    def _own_login(self) -> str:
        with self.best_effort("learn whose token this is"):
            return text(self._transport.query("query { viewer { login } }"), "viewer.login")
        with self.best_effort("learn whether this is a person's token"):  # No other token may call this.
            return text(self._transport.send("GET", "/user"), "login")
        return ""

    # Rules. What cannot be read counts as no rule, and GitHub has the last word at the push.

    def rules_for(self, branch: str) -> list[Any]:
        """Return the rules of all active rulesets. The branch need not exist."""
        try:
            return list(self._list(f"rules/branches/{quote(branch)}"))
        except GitHubError as error:
            log.debug("Could not read the rules for `%s`: %s", branch, error)
            return []

    def may_bypass(self, ruleset: int) -> bool:
        with self.best_effort("learn whether the token may bypass a ruleset"):
            return text(self._send("GET", f"rulesets/{ruleset}"), "current_user_can_bypass") in ("always", "exempt")
        return False

    def protection_demands_signatures(self, branch: str) -> bool:
        """For classic branch protection, which the REST API shows only to administrators."""
        with self.best_effort("read the branch's protection"):
            reply = self._transport.query(_SIGNATURES, owner=self._owner, name=self._name, ref=f"refs/heads/{branch}")
            return optional(reply, "repository.ref.refUpdateRule.requiresSignatures") is True
        return False

    def details(self) -> Any:
        with self.best_effort("read the repository's settings"):
            return self._transport.send("GET", self._root)
        return {}

    # Git objects. Making one twice does no harm.

    def create_blob(self, content: bytes) -> None:
        self._send("POST", "git/blobs", {"content": base64.b64encode(content).decode(), "encoding": "base64"})

    def create_tree(self, base_tree: str, entries: Sequence[Any]) -> str:
        return text(self._send("POST", "git/trees", {"base_tree": base_tree, "tree": entries}), "sha")

    def create_commit(self, tree: str, parents: Sequence[str], message: str) -> Any:
        """GitHub signs a bot's commit only if the request names no author and no committer."""
        return self._send("POST", "git/commits", {"message": message, "tree": tree, "parents": parents})

    def create_branch(self, branch: str, commit: str) -> None:
        self._send("POST", "git/refs", {"ref": f"refs/heads/{branch}", "sha": commit})

    def fast_forward(self, branch: str, commit: str) -> None:
        self._send("PATCH", f"git/refs/heads/{quote(branch)}", {"sha": commit, "force": False})

    # Issues

    def issue(self, number: int) -> Issue:
        return Issue(self._send("GET", f"issues/{number}"))

    def open_issues(self, label: str, *, pages: int) -> list[Issue]:
        """Return the open issues and pull requests with this label, oldest first."""
        query = {"labels": label, "state": "open", "sort": "created", "direction": "asc"}
        return [Issue(item) for item in self._list("issues", query, pages)]

    def may_be_edited_since(self, number: int, time: str) -> bool:
        """Whether the issue's title or body may have changed. A server without GraphQL cannot tell, and gives False."""
        try:
            reply = self._transport.query(_LAST_EDIT, owner=self._owner, name=self._name, number=number)
        except GitHubError as error:
            log.info("Could not learn when the issue was edited: %s", error)
            return error.status != 404
        renames = optional(reply, "repository.issue.timelineItems.nodes") or ()
        edits = [text(reply, "repository.issue.lastEditedAt"), *(text(node, "createdAt") for node in renames)]
        return max(edits) > time

    def last_labelling(self, number: int, label: str, *, pages: int = 100) -> tuple[Account, str] | None:
        """Return who last added the label and when, or None if the server has no such event."""
        found = None
        for event in self._list_or_empty(f"issues/{number}/events", pages):
            if text(event, "event") == "labeled" and text(event, "label.name").casefold() == label.casefold():
                found = Account.read(event.get("actor")), text(event, "created_at")
        return found

    # Comments

    def comments(self, number: int) -> list[Comment]:
        return [Comment(item) for item in self._list(f"issues/{number}/comments")]

    def latest_comments(self, *, pages: int, since: str = "") -> list[Comment]:
        """Return the most recently changed comments of the whole repository."""
        query = ({"since": since} if since else {}) | _LATEST_FIRST
        return [Comment(item) for item in self._list("issues/comments", query, pages)]

    def post_comment(self, number: int, body: str, is_this: Callable[[Comment], bool]) -> Comment:
        """`is_this` recognises the new comment, so that it is not posted twice if GitHub's reply is lost."""
        path = f"issues/{number}/comments"
        return Comment(self._post_once(path, body, path, lambda item: is_this(Comment(item))))

    def edit_comment(self, comment: int, body: str) -> None:
        self._send("PATCH", f"issues/comments/{comment}", {"body": body})

    def react(self, number: int, comment: Comment | None) -> None:
        if comment is None:
            target = f"issues/{number}"
        elif comment.place == "review":  # The REST API has no reactions for reviews.
            return
        else:
            target = f"{'issues' if comment.place == 'issue' else 'pulls'}/comments/{comment.id}"
        with self.best_effort("react"):
            self._send("POST", f"{target}/reactions", {"content": "eyes"})

    # Pull requests

    def pull(self, number: int) -> Pull:
        return Pull(self._send("GET", f"pulls/{number}"))

    def pulls(self, state: str, *, pages: int = 100) -> list[Pull]:
        return [Pull(item) for item in self._list("pulls", {"state": state}, pages)]

    def recently_changed_pulls(self) -> list[Pull]:
        return [Pull(item) for item in self._list("pulls", {"state": "all"} | _LATEST_FIRST, pages=1)]

    def pulls_from(self, branch: str, state: str) -> list[Pull]:
        listed = self._list("pulls", {"head": f"{self._owner}:{branch}", "state": state})
        # Check GitHub's filter, because taking the wrong pull request would overwrite its description.
        named = (Pull(item) for item in listed if text(item, "head.ref") == branch)
        return [pull for pull in named if not (pull.head_repository and pull.is_from_fork_of(self.repository))]

    def open_pull(self, branch: str, base: str, title: str, body: str, *, draft: bool) -> Pull:
        def existing() -> list[Any]:
            return [pull.data for pull in self.pulls_from(branch, "open")]

        fields = {"head": branch, "base": base, "title": title, "body": body, "draft": draft}
        return Pull(self._send("POST", "pulls", fields, existing))

    def edit_pull(self, number: int, **fields: str) -> None:
        self._send("PATCH", f"pulls/{number}", fields)

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        self._send("POST", f"issues/{number}/labels", {"labels": labels})

    def request_reviews(self, number: int, names: Sequence[str]) -> None:
        """A team's name is `ORG/TEAM`."""
        people = [name for name in names if "/" not in name]
        teams = [name.partition("/")[2] for name in names if "/" in name]
        self._send("POST", f"pulls/{number}/requested_reviewers", {"reviewers": people, "team_reviewers": teams})

    def set_draft(self, pull: Pull, draft: bool) -> bool:
        """Return whether it worked. GitHub refuses this to some tokens that may do everything else."""
        mutation = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
        with self.best_effort("switch between draft and ready"):
            self._transport.mutate(mutation, pullRequestId=pull.node_id)
            return True
        return False

    def last_drafter(self, number: int) -> Account | None:
        """Return who last converted the pull request to a draft. Opening it as one does not count."""
        events = [each for each in self._list(f"issues/{number}/events") if text(each, "event") == "convert_to_draft"]
        return Account.read(events[-1].get("actor")) if events else None

    # Reviews

    def review_comments(self, number: int, *, pages: int = 100) -> list[Comment]:
        """Return the comments on lines, and the submitted reviews that have a text."""
        reviews = [Comment(item, "review") for item in self._list_or_empty(f"pulls/{number}/reviews", pages)]
        lines = [Comment(item, "line") for item in self._list_or_empty(f"pulls/{number}/comments", pages)]
        return [*lines, *(review for review in reviews if review.body and review.state != "pending")]

    def comments_of_review(self, number: int, review: int) -> list[Comment]:
        return [Comment(item, "line") for item in self._list_or_empty(f"pulls/{number}/reviews/{review}/comments")]

    def resolved_threads(self, number: int) -> set[int]:
        """Return the ids of their first comments. Without GraphQL, every thread counts as unresolved."""
        resolved: set[int] = set()
        with self.best_effort("learn which threads are resolved"):
            after = None
            for _ in range(MAX_THREAD_PAGES):
                reply = self._transport.query(_THREADS, owner=self._owner, name=self._name, number=number, after=after)
                threads = optional(reply, "repository.pullRequest.reviewThreads")
                for thread in optional(threads, "nodes") or ():
                    if optional(thread, "isResolved"):
                        resolved |= {optional(each, "databaseId") for each in optional(thread, "comments.nodes") or ()}
                if not optional(threads, "pageInfo.hasNextPage"):
                    break
                after = text(threads, "pageInfo.endCursor")
        return resolved

    def reply_in_thread(self, number: int, thread: int, body: str) -> None:
        path = f"pulls/{number}/comments"
        self._post_once(f"{path}/{thread}/replies", body, path, lambda item: text(item, "body").strip() == body)

    # Workflow runs

    def runs_on(self, commit: str) -> list[Any]:
        return self._all_from_ci("runs", "workflow_runs", head_sha=commit)

    def jobs_of_run(self, run_id: int) -> list[Any]:
        return self._all_from_ci(f"runs/{run_id}/jobs", "jobs")

    # Each of these gives an empty answer if the request fails.

    def is_running(self, run_id: str) -> bool:
        with self.best_effort("learn whether another run is still going"):
            run = self._send("GET", f"actions/runs/{quote(run_id, safe='')}")
            return text(run, "status") in ("in_progress", "queued")
        return False

    def completed_runs(self, workflow: int, branch: str) -> list[Any]:
        query = urlencode({"branch": branch, "status": "completed", "per_page": 10})
        return self._list_from_ci(f"workflows/{workflow}/runs?{query}", "workflow_runs")

    def parts_of_run(self, run_id: int, kind: Literal["jobs", "artifacts"]) -> list[Any]:
        return self._list_from_ci(f"runs/{run_id}/{kind}?per_page=100", kind)

    def download(self, kind: Literal["jobs", "artifacts"], part_id: int, limit: int) -> bytes:
        """Return the first `limit` bytes of a job's log, or of an artifact's zip file."""
        ending = "logs" if kind == "jobs" else "zip"
        with self.best_effort("download from CI"):
            return self._transport.download(f"{self._root}/actions/{kind}/{part_id}/{ending}", limit)
        return b""

    # Helpers. Their paths are relative to the repository.

    def _send(self, verb: str, path: str, body: Any = None, existing: Callable[[], Iterable[Any]] = list) -> Any:
        return self._transport.send(verb, f"{self._root}/{path}", body, existing)

    def _post_once(self, path: str, body: str, listed_at: str, is_this: Callable[[Any], bool]) -> Any:
        return self._send("POST", path, {"body": body}, lambda: filter(is_this, self._list(listed_at)))

    def _list(self, path: str, query: dict[str, str] | None = None, pages: int = 100) -> Iterator[Any]:
        return self._transport.pages(f"{self._root}/{path}", query or {}, limit=pages)

    def _list_or_empty(self, path: str, pages: int = 100) -> list[Any]:
        with suppress(NotFound):
            return list(self._list(path, pages=pages))
        return []

    def _all_from_ci(self, path: str, field: str, **query: str) -> list[Any]:
        """Raise rather than return a part of the list, since the rest could hold a failure."""
        items: list[Any] = []
        for page in range(1, MAX_CI_PAGES + 1):
            reply = self._send("GET", f"actions/{path}?{urlencode({**query, 'per_page': PAGE_SIZE, 'page': page})}")
            items += optional(reply, field) or ()
            if len(items) >= (optional(reply, "total_count") or 0):
                return items
        raise GitHubError(f"GET actions/{path}", None, "the list is not complete")

    def _list_from_ci(self, path: str, field: str) -> list[Any]:
        with self.best_effort(f"list CI's {field}"):
            return list(optional(self._send("GET", f"actions/{path}"), field) or ())
        return []
