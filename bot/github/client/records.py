"""The fields that Miracle reads from GitHub's objects. These look the same in event payloads and in API replies."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from bot.core.errors import SetupError

MARKER = "<!-- miracle:"  # Starts every comment that Miracle posts.
BRANCH_PREFIX = "miracle/"  # Starts the name of every branch that Miracle makes.
_TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"  # As GitHub writes times. They are in UTC, so they sort as text.


def timestamp() -> str:
    return datetime.now(UTC).strftime(_TIME_FORMAT)


def day_before(time: str) -> str:
    """Return "" for an invalid timestamp, so that it sorts first."""
    try:
        return (datetime.fromisoformat(time) - timedelta(days=1)).strftime(_TIME_FORMAT)
    except ValueError:
        return ""


def optional(data: Any, path: str) -> Any:
    """Return the value at a dotted path, or None."""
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
    updated_at: str
    is_pull: bool
    is_open: bool = True
    comment_count: int | None = None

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
            is_open=data.get("state") != "closed",
            comment_count=data.get("comments"),
        )

    def has_label(self, label: str) -> bool:
        return label.casefold() in map(str.casefold, self.labels)


@dataclass(frozen=True)
class LineAnchor:
    """The place in a pull request's diff that a line comment is about."""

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
    place: str = "issue"  # Or `review` or `line`. Each place has its own ids.
    state: str = ""  # Of a review, such as `approved`.
    anchor: LineAnchor | None = None  # Of a line comment.
    issue_url: str = ""  # Never requested.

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
            anchor=LineAnchor.read(data) if place == "line" else None,
            issue_url=text(data, "issue_url"),
        )

    @property
    def key(self) -> str:
        return f"{self.place}-{self.id}"

    @property
    def is_marked(self) -> bool:
        """Whether it starts as Miracle's comments do. Anyone can write the marker, so it proves no author."""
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
    updated_at: str = ""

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
            updated_at=text(data, "updated_at"),
        )

    def as_issue(self) -> Issue:
        """Return it as an event would show it now, which saves a request."""
        return Issue(self.number, self.title, self.body, self.author, (), timestamp(), is_pull=True)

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
