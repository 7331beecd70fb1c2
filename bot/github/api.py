"""The calls that Miracle makes to GitHub. Reads that cannot change the run's course are made once."""

import logging
from collections.abc import Callable
from functools import cached_property
from typing import Any
from urllib.parse import quote

from bot.github.records import Account, Comment, Issue, Pull, optional, text
from bot.github.transport import GitHubError, Transport

log = logging.getLogger(__name__)

ACTIONS_BOT = "github-actions[bot]"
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
MAX_THREAD_PAGES = 10


class Api:
    def __init__(self, transport: Transport, repository: str) -> None:
        self.transport = transport
        self._owner, _, self._name = repository.partition("/")
        self.root = f"/repos/{repository}"
        self._writers: dict[str, bool] = {}

    def can_write(self, login: str) -> bool:
        if login not in self._writers:
            try:
                reply = self.transport.send("GET", f"{self.root}/collaborators/{quote(login, safe='')}/permission")
            except GitHubError as error:
                if error.status != 404:
                    raise
                reply = None
            self._writers[login] = text(reply, "permission") in ("admin", "maintain", "write")
        return self._writers[login]

    def is_miracle(self, account: Account) -> bool:
        if account.login == ACTIONS_BOT:
            return True
        return account.login == self._own_login if self._own_login else account.is_bot

    @cached_property
    def _own_login(self) -> str:
        with self.transport.nicety("learn whose token this is"):
            return text(self.transport.graphql("query { viewer { login } }"), "viewer.login")
        with self.transport.nicety("learn whether this is a person's token"):  # No other kind may call this.
            return text(self.transport.send("GET", "/user"), "login")
        return ""

    def issue(self, number: int) -> Issue:
        return Issue.read(self.transport.send("GET", f"{self.root}/issues/{number}"))

    def may_be_edited_since(self, number: int, time: str) -> bool:
        """Of the issue's title and body. Only GraphQL tells, so a server without it goes unchecked."""
        try:
            reply = self.transport.graphql(_LAST_EDIT, owner=self._owner, name=self._name, number=number)
        except GitHubError as error:
            log.info("Could not learn when the issue was edited: %s", error)
            return error.status != 404
        renames = optional(reply, "repository.issue.timelineItems.nodes") or ()
        return (
            max([text(reply, "repository.issue.lastEditedAt"), *(text(node, "createdAt") for node in renames)]) > time
        )

    def last_labelling(self, number: int, label: str) -> tuple[Account, str] | None:
        """Who last added the label, and when."""
        found = None
        with self.transport.nicety("learn who added the label"):
            for event in self.transport.pages(f"{self.root}/issues/{number}/events", limit=3):
                if text(event, "event") == "labeled" and text(event, "label.name").casefold() == label.casefold():
                    found = Account.read(event.get("actor")), text(event, "created_at")
        return found

    def comments(self, number: int) -> list[Comment]:
        return [Comment.read(item) for item in self.transport.pages(f"{self.root}/issues/{number}/comments")]

    def comments_changed_since(self, time: str) -> list[Comment]:
        """Across the repository, the newest 300."""
        parameters = {"since": time, "sort": "updated", "direction": "desc"}
        return [
            Comment.read(item) for item in self.transport.pages(f"{self.root}/issues/comments", parameters, limit=3)
        ]

    def post_comment(self, number: int, body: str, *, is_this: Callable[[Comment], bool]) -> Comment:
        path = f"{self.root}/issues/{number}/comments"

        def landed() -> Any:
            return next((item for item in self.transport.pages(path) if is_this(Comment.read(item))), None)

        return Comment.read(self.transport.send("POST", path, {"body": body}, landed=landed))

    def edit_comment(self, comment: int, body: str) -> None:
        self.transport.send("PATCH", f"{self.root}/issues/comments/{comment}", {"body": body})

    def react(self, number: int, comment: Comment | None) -> None:
        if comment is None:
            target = f"issues/{number}"
        elif comment.place == "review":  # Takes no reactions through REST.
            return
        else:
            target = f"{'issues' if comment.place == 'issue' else 'pulls'}/comments/{comment.id}"
        with self.transport.nicety("react"):
            self.transport.send("POST", f"{self.root}/{target}/reactions", {"content": "eyes"})

    def pull(self, number: int) -> Pull:
        return Pull.read(self.transport.send("GET", f"{self.root}/pulls/{number}"))

    def pulls_from(self, branch: str, state: str) -> list[Pull]:
        return [Pull.read(item) for item in self._pulls_from(branch, state)]

    def open_pull(self, branch: str, base: str, title: str, body: str, *, draft: bool) -> Pull:
        def landed() -> Any:
            return next(iter(self._pulls_from(branch, "open")), None)

        fields = {"head": branch, "base": base, "title": title, "body": body, "draft": draft}
        return Pull.read(self.transport.send("POST", f"{self.root}/pulls", fields, landed=landed))

    def edit_pull(self, number: int, **fields: str) -> None:
        self.transport.send("PATCH", f"{self.root}/pulls/{number}", fields)

    def review_comments(self, number: int) -> list[Comment]:
        """The reviews' own words, and the comments on lines."""
        reviews = (Comment.read(item, "review") for item in self._list_if_there(f"pulls/{number}/reviews"))
        lines = (Comment.read(item, "line") for item in self._list_if_there(f"pulls/{number}/comments"))
        return [*lines, *(review for review in reviews if review.body and review.state != "pending")]

    def comments_of_review(self, number: int, review: int) -> list[Comment]:
        return [Comment.read(item, "line") for item in self._list_if_there(f"pulls/{number}/reviews/{review}/comments")]

    def resolved_threads(self, number: int) -> set[int]:
        """The ids of their first comments. Only GraphQL tells, so without it every thread counts as unresolved."""
        resolved: set[int] = set()
        with self.transport.nicety("learn which threads are resolved"):
            after = None
            for _ in range(MAX_THREAD_PAGES):
                reply = self.transport.graphql(_THREADS, owner=self._owner, name=self._name, number=number, after=after)
                threads = optional(reply, "repository.pullRequest.reviewThreads")
                for thread in optional(threads, "nodes") or ():
                    if optional(thread, "isResolved"):
                        resolved |= {optional(each, "databaseId") for each in optional(thread, "comments.nodes") or ()}
                if not optional(threads, "pageInfo.hasNextPage"):
                    break
                after = text(threads, "pageInfo.endCursor")
        return resolved

    def reply_in_thread(self, number: int, thread: int, body: str) -> None:
        path = f"{self.root}/pulls/{number}/comments"

        def landed() -> Any:
            return next((item for item in self.transport.pages(path) if text(item, "body").strip() == body), None)

        self.transport.send("POST", f"{path}/{thread}/replies", {"body": body}, landed=landed)

    def is_running(self, run_id: str) -> bool:
        """False where GitHub will not say."""
        with self.transport.nicety("learn whether another run is still going"):
            run = self.transport.send("GET", f"{self.root}/actions/runs/{quote(run_id, safe='')}")
            return text(run, "status") in ("in_progress", "queued")
        return False

    def set_draft(self, pull: Pull, draft: bool) -> bool:
        """Whether it worked. GitHub refuses this to some tokens that may do everything else."""
        mutation = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
        input_type = f"{mutation[0].upper()}{mutation[1:]}Input!"
        query = f"mutation($input: {input_type}) {{ {mutation}(input: $input) {{ clientMutationId }} }}"
        with self.transport.nicety("switch between draft and ready"):
            self.transport.graphql(query, input={"pullRequestId": pull.node_id})
            return True
        return False

    def _list_if_there(self, path: str) -> list[Any]:
        try:
            return list(self.transport.pages(f"{self.root}/{path}"))
        except GitHubError as error:
            if error.status != 404:
                raise
            return []

    def _pulls_from(self, branch: str, state: str) -> list[Any]:
        listed = self.transport.pages(f"{self.root}/pulls", {"head": f"{self._owner}:{branch}", "state": state})
        # Checked again, since taking the wrong one would overwrite its description.
        here = (f"{self._owner}/{self._name}".casefold(), "")
        named = (item for item in listed if text(item, "head.ref") == branch)
        return [item for item in named if text(item, "head.repo.full_name").casefold() in here]
