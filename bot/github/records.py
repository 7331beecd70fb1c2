"""The few fields that Miracle reads of GitHub's objects, which look alike in payloads and in replies."""

from dataclasses import dataclass
from typing import Any, Self

from bot.core.errors import SetupError

MARKER = "<!-- miracle:"  # Opens everything that Miracle posts.
BRANCH_PREFIX = "miracle/"  # Of every branch that Miracle makes.


def optional(data: Any, path: str) -> Any:
    for name in path.split("."):
        data = data.get(name) if isinstance(data, dict) else None
    return data


def required(data: Any, path: str, kind: type, owner: str) -> Any:
    value = optional(data, path)
    if not isinstance(value, kind):
        raise SetupError(
            f"GitHub's {owner} has no usable `{path}`. "
            "Check that GITHUB_EVENT_NAME, GITHUB_EVENT_PATH and GITHUB_API_URL are as the runner set them."
        )
    return value


def text(data: Any, path: str) -> str:
    value = optional(data, path)
    return value if isinstance(value, str) else ""


@dataclass(frozen=True)
class Account:
    login: str  # Empty for a deleted account.
    is_bot: bool = False

    @classmethod
    def read(cls, data: Any) -> Self:
        login = text(data, "login")
        return cls(login, text(data, "type") == "Bot" or login.endswith("[bot]"))


@dataclass(frozen=True)
class Issue:
    number: int
    title: str
    body: str
    author: Account
    labels: tuple[str, ...]
    updated_at: str  # Times stay as GitHub writes them, in UTC, which sorts as text.
    is_pull: bool

    @classmethod
    def read(cls, data: Any) -> Self:
        return cls(
            number=required(data, "number", int, "issue"),
            title=required(data, "title", str, "issue"),
            body=text(data, "body"),
            author=Account.read(data.get("user")),
            labels=tuple(text(label, "name") for label in data.get("labels") or ()),
            updated_at=text(data, "updated_at"),
            is_pull=data.get("pull_request") is not None or "head" in data,
        )


@dataclass(frozen=True)
class Spot:
    """Where in a pull request a line comment stands."""

    thread: int  # The id of the thread's first comment.
    path: str
    line: int | None  # None once the line has changed, and for a comment on a whole file.
    hunk: str  # The diff as it was then, down to that line.

    @classmethod
    def read(cls, data: Any) -> Self:
        line = None if text(data, "side") == "LEFT" else data.get("line")
        return cls(int(data.get("in_reply_to_id") or data["id"]), text(data, "path"), line, text(data, "diff_hunk"))


@dataclass(frozen=True)
class Comment:
    id: int
    author: Account
    body: str
    created_at: str
    updated_at: str
    place: str = "issue"  # Or `review` or `line`: each is numbered on its own.
    state: str = ""  # Of a review, such as `approved`.
    spot: Spot | None = None  # Of a line comment.

    @classmethod
    def read(cls, data: Any, place: str = "issue") -> Self:
        created_at = text(data, "created_at") or text(data, "submitted_at")
        return cls(
            id=required(data, "id", int, "comment"),
            author=Account.read(data.get("user")),
            body=text(data, "body"),
            created_at=created_at,
            updated_at=text(data, "updated_at") or created_at,
            place=place,
            state=text(data, "state").lower(),
            spot=Spot.read(data) if place == "line" else None,
        )

    @property
    def key(self) -> str:
        return f"{self.place}-{self.id}"

    @property
    def is_marked(self) -> bool:
        return self.body.startswith(MARKER)


@dataclass(frozen=True)
class Pull:
    number: int
    node_id: str
    url: str  # Shown to people, never requested.
    author: Account
    body: str
    is_open: bool
    is_merged: bool
    is_draft: bool
    base_branch: str
    head_branch: str
    head_commit: str
    head_repository: str  # Empty once the fork is deleted.
    title: str = ""

    @classmethod
    def read(cls, data: Any) -> Self:
        return cls(
            number=required(data, "number", int, "pull request"),
            node_id=text(data, "node_id"),
            url=text(data, "html_url"),
            author=Account.read(data.get("user")),
            body=text(data, "body"),
            is_open=data.get("state") != "closed",
            is_merged=bool(data.get("merged_at") or data.get("merged")),
            is_draft=bool(data.get("draft")),
            base_branch=text(data, "base.ref"),
            head_branch=text(data, "head.ref"),
            head_commit=text(data, "head.sha"),
            head_repository=text(data, "head.repo.full_name"),
            title=text(data, "title"),
        )

    def is_from_fork_of(self, repository: str) -> bool:
        return self.head_repository.casefold() != repository.casefold()


@dataclass(frozen=True)
class CiRun:
    id: int
    workflow: int
    event: str
    branch: str
    commit: str
    repository: str  # Where the branch is, which may be a fork.

    @classmethod
    def read(cls, data: Any) -> Self:
        return cls(
            id=required(data, "id", int, "workflow run"),
            workflow=int(data.get("workflow_id") or 0),
            event=text(data, "event"),
            branch=text(data, "head_branch"),
            commit=text(data, "head_sha"),
            repository=text(data, "head_repository.full_name"),
        )
