"""The fields that Miracle reads from GitHub's objects. These look the same in event payloads and in API replies."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from bot.core.errors import SetupError

MARKER = "<!-- miracle:"  # Starts every comment that Miracle posts.
REPORT_START, REPORT_END = f"{MARKER}report -->", f"{MARKER}end -->"  # In a pull request's description.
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


def required(data: Any, path: str, kind: type, owner: str = "event payload") -> Any:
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
    is_bot: bool

    @classmethod
    def read(cls, data: Any) -> Self:
        login = text(data, "login")
        return cls(login, text(data, "type") == "Bot" or login.endswith("[bot]"))


class Issue:
    """An issue, or a pull request seen as one."""

    def __init__(self, data: Any) -> None:
        self.data = data
        self.number: int = required(data, "number", int, "issue")
        self.title: str = required(data, "title", str, "issue")
        self.body = text(data, "body")
        self.author = Account.read(data.get("user"))
        self.updated_at = text(data, "updated_at")
        self.is_pull = data.get("pull_request") is not None or "head" in data
        self.is_open: bool = data.get("state") != "closed"
        self.comment_count: int | None = data.get("comments")

    def has_label(self, label: str) -> bool:
        return any(text(each, "name").casefold() == label.casefold() for each in self.data.get("labels") or ())

    def as_of(self, time: str) -> "Issue":
        """Return it as an event at that time would show it."""
        return Issue(self.data | {"updated_at": time})


class Pull(Issue):
    def __init__(self, data: Any) -> None:
        required(data, "number", int, "pull request")
        super().__init__(data | {"title": text(data, "title"), "pull_request": {}})  # As GitHub lists it among issues.
        self.node_id = text(data, "node_id")
        self.url = text(data, "html_url")  # Shown to people, never requested.
        self.is_merged = bool(data.get("merged_at") or data.get("merged"))
        self.is_declined = not (self.is_open or self.is_merged)
        self.is_draft = bool(data.get("draft"))
        self.base_branch = text(data, "base.ref")
        self.head_branch = text(data, "head.ref")
        self.head_commit = text(data, "head.sha")
        self.head_repository = text(data, "head.repo.full_name")  # Empty once the fork is deleted.

    def is_from_fork_of(self, repository: str) -> bool:
        return self.head_repository.casefold() != repository.casefold()


class LineAnchor:
    """The place in a pull request's diff that a line comment is about."""

    def __init__(self, data: Any) -> None:
        self.thread = int(data.get("in_reply_to_id") or data["id"])  # The id of the thread's first comment.
        self.path = text(data, "path")
        self.is_on_file = text(data, "subject_type") == "file"
        self.ends_on_base = text(data, "side") == "LEFT"
        self.starts_on_base = (text(data, "start_side") or text(data, "side")) == "LEFT"
        now, then = self._range(data, ""), self._range(data, "original_")
        # The first and the last line on the branch's head. None once they have changed.
        self.lines = None if self.starts_on_base or self.ends_on_base else now
        self.original_lines = then or now  # As they were reviewed.
        self.original_commit = text(data, "original_commit_id")
        self.hunk = text(data, "diff_hunk")  # The diff as it was then, down to the last line.

    def _range(self, data: Any, when: str) -> tuple[int, int] | None:
        last = data.get(f"{when}line")
        return (data.get(f"{when}start_line") or last, last) if last and not self.is_on_file else None


class Comment:
    def __init__(self, data: Any, place: str = "issue") -> None:
        self.id: int = required(data, "id", int, "comment")
        self.place = place  # `issue`, `review` or `line`. Each place has its own ids.
        self.key = f"{place}-{self.id}"
        self.author = Account.read(data.get("user"))
        self.body = text(data, "body")
        self.is_marked = self.body.startswith(MARKER)  # Anyone can write the marker, so it proves no author.
        self.created_at = text(data, "created_at") or text(data, "submitted_at")
        self.updated_at = text(data, "updated_at") or self.created_at
        self.state = text(data, "state").lower()  # Of a review, such as `approved`.
        self.anchor = LineAnchor(data) if place == "line" else None
        self.issue_url = text(data, "issue_url")  # Never requested.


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

    def is_from_fork_of(self, repository: str) -> bool:
        return self.repository.casefold() != repository.casefold()
