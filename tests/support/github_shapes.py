"""The stand-in's objects, and the JSON that GitHub would make of them."""

import zlib
from dataclasses import dataclass, field

OWNER, NAME = "acme", "calc"
REPOSITORY = f"{OWNER}/{NAME}"
BOT = "github-actions[bot]"
# Nothing resolves here, so a client that follows an address in a reply fails its test.
URL = "https://github.invalid/followed"
_USER_URLS = "avatar html followers following gists starred subscriptions organizations repos events received_events"
_REPOSITORY_URLS = (
    "archive assignees blobs branches collaborators comments commits compare contents contributors deployments "
    "downloads events forks git_commits git_refs git_tags hooks html issue_comment issue_events issues keys labels "
    "languages merges milestones notifications pulls releases stargazers statuses subscribers subscription tags "
    "teams trees clone git mirror ssh svn"
)
_PULL_URLS = "comments commits diff issue patch review_comment review_comments statuses"
_PULL_LINKS = "comments commits statuses html issue review_comments review_comment self"
_LONG_AGO = "2020-01-01T00:00:00Z"


@dataclass
class Issue:
    number: int
    title: str
    body: str | None
    author: str
    updated_at: str
    labels: list = field(default_factory=list)
    labellings: list = field(default_factory=list)  # (who, label, when)
    edited_at: str | None = None


@dataclass
class Pull(Issue):
    branch: str = ""
    base: str = ""
    commit: str = ""
    fork: str | None = None
    draft: bool = False
    state: str = "open"
    merged: bool = False
    drafters: list = field(default_factory=list)  # Who converted it to a draft.


@dataclass
class Comment:
    id: int
    number: int
    author: str
    body: str
    created_at: str
    updated_at: str
    versions: list = field(default_factory=list)


@dataclass
class Review(Comment):
    state: str = "COMMENTED"


@dataclass
class LineComment(Comment):
    path: str = ""
    line: int | None = 1
    hunk: str = ""
    reply_to: int | None = None
    review: int | None = None
    is_resolved: bool = False
    place: dict = field(default_factory=dict)  # More of GitHub's fields, such as `start_line`.


@dataclass
class Run:
    """Of a workflow. `logs` are those of its jobs, by name, and `artifacts` are zip files, by name.

    `jobs` gives each job's conclusion, or its steps' conclusions by name. Without it, each job that has a log failed.
    """

    id: int
    branch: str
    commit: str
    conclusion: str | None = "failure"
    event: str = "push"
    fork: str | None = None
    logs: dict = field(default_factory=dict)
    artifacts: dict = field(default_factory=dict)
    jobs: dict = field(default_factory=dict)
    name: str = "CI"


def _urls(names):
    return {"url": URL, **{f"{name}_url": URL for name in names.split()}}


def _identity(kind, number):
    return {"id": number, "node_id": f"{kind}_{number}"}


def user(login):
    kind = "Bot" if login.endswith("[bot]") else "User"
    fields = {"login": login, "type": kind, "site_admin": False, "gravatar_id": ""}
    return _identity("U", zlib.crc32(login.encode())) | _urls(_USER_URLS) | fields


def repository(full_name, default_branch):
    owner, name = full_name.split("/")
    counts = "forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count"
    flags = "private fork archived disabled has_downloads has_issues has_pages has_projects has_wiki"
    return {
        **_identity("R", zlib.crc32(full_name.encode())),
        **_urls(_REPOSITORY_URLS),
        **dict.fromkeys(counts.split(), 0),
        **dict.fromkeys(flags.split(), False),
        **dict.fromkeys(("description", "homepage", "language", "license")),
        **dict.fromkeys(("created_at", "updated_at", "pushed_at"), _LONG_AGO),
        "name": name,
        "full_name": full_name,
        "owner": user(owner),
        "default_branch": default_branch,
    }


def _conversation(item):
    return {
        "number": item.number,
        "title": item.title,
        "body": item.body,
        "user": user(item.author),
        "state": getattr(item, "state", "open"),
        "locked": False,
        "created_at": _LONG_AGO,
        "updated_at": item.updated_at,
        # As for a private member of an organisation: it says nothing of what they may do.
        "author_association": "CONTRIBUTOR",
        **dict.fromkeys(("assignee", "milestone", "closed_at")),
    }


def issue(item):
    shape = _identity("I", item.number) | _urls("comments events html labels repository") | _conversation(item)
    shape |= {"comments": 0, "labels": [{"name": name} for name in item.labels]}
    return shape | ({"pull_request": _urls("diff html patch")} if isinstance(item, Pull) else {})


def pull(item, server_url, base_commit):
    def end(full_name, branch, commit):
        owner = full_name.split("/")[0]
        place = {"ref": branch, "sha": commit, "label": f"{owner}:{branch}"}
        return place | {"user": user(owner), "repo": repository(full_name, item.base)}

    return {
        **_identity("PR", item.number),
        **_urls(_PULL_URLS),
        **_conversation(item),
        **dict.fromkeys(("additions", "deletions", "changed_files", "comments", "commits", "review_comments"), 0),
        **dict.fromkeys(("merge_commit_sha", "auto_merge", "mergeable", "merged_by")),
        "_links": {name: {"href": URL} for name in _PULL_LINKS.split()},
        "html_url": f"{server_url}/{REPOSITORY}/pull/{item.number}",
        "head": end(item.fork or REPOSITORY, item.branch, item.commit),
        "base": end(REPOSITORY, item.base, base_commit),
        "labels": [],
        "draft": item.draft,
        "merged": item.merged,
        "merged_at": item.updated_at if item.merged else None,
        "mergeable_state": "unknown",
        "maintainer_can_modify": False,
    }


def comment(item):
    fields = {"body": item.body, "created_at": item.created_at, "updated_at": item.updated_at}
    author = {"user": user(item.author), "author_association": "CONTRIBUTOR"}
    return (
        _identity("IC", item.id) | _urls("html issue") | fields | author | {"issue_url": f"{URL}/issues/{item.number}"}
    )


def review(item):
    links = {"_links": {name: {"href": URL} for name in ("html", "pull_request", "self")}, "pull_request_url": URL}
    return comment(item) | links | {"state": item.state, "submitted_at": item.created_at, "commit_id": "0" * 40}


def line_comment(item):
    fields = {"path": item.path, "diff_hunk": item.hunk, "side": "RIGHT", "pull_request_review_id": item.review}
    fields |= {name: value for name, value in {"line": item.line, "in_reply_to_id": item.reply_to}.items() if value}
    links = {"_links": {name: {"href": URL} for name in ("html", "pull_request", "self")}, "pull_request_url": URL}
    commits = dict.fromkeys(("commit_id", "original_commit_id"), "0" * 40)
    return comment(item) | links | fields | commits | item.place


def run(item):
    return {
        **_identity("WR", item.id),
        **_urls("html jobs logs check_suite artifacts cancel rerun workflow"),
        **dict.fromkeys(("created_at", "updated_at"), _LONG_AGO),
        **dict.fromkeys(("name", "display_title"), item.name),
        "path": f".github/workflows/{item.name.lower()}.yml",
        "workflow_id": zlib.crc32(item.name.encode()),
        "run_number": 1,
        "head_branch": item.branch,
        "head_sha": item.commit,
        "head_commit": None,
        "event": item.event,
        "status": "completed" if item.conclusion else "in_progress",
        "conclusion": item.conclusion,
        "pull_requests": [],
        "repository": repository(REPOSITORY, "main"),
        "head_repository": repository(item.fork or REPOSITORY, "main"),
    }


def job(number, name, item):
    ended = item.jobs.get(name, "failure")
    steps = {"Set up job": "success", **ended, "Complete job": "success"} if isinstance(ended, dict) else {}
    return {
        **_identity("CR", number),
        **_urls("run html check_run"),
        **dict.fromkeys(("created_at", "started_at", "completed_at"), _LONG_AGO),
        **dict.fromkeys(("runner_id", "runner_name", "runner_group_id", "runner_group_name", "workflow_name")),
        "run_id": item.id,
        "head_sha": item.commit,
        "head_branch": item.branch,
        "labels": [],
        "name": name,
        "status": "completed",
        "conclusion": ("failure" if "failure" in steps.values() else "success") if steps else ended,
        "steps": [
            {"number": place, "name": step, "status": "completed", "conclusion": conclusion}
            for place, (step, conclusion) in enumerate(steps.items(), 1)
        ],
    }


def artifact(number, name, content):
    times = dict.fromkeys(("created_at", "updated_at", "expires_at"), _LONG_AGO)
    fields = {"name": name, "size_in_bytes": len(content), "expired": False}
    return _identity("A", number) | _urls("archive_download") | times | fields


def labelling(number, who, label, when):
    nothing = dict.fromkeys(("commit_id", "commit_url", "performed_via_github_app"))
    fields = {"event": "labeled", "actor": user(who), "label": {"name": label, "color": "ededed"}, "created_at": when}
    return _identity("LE", number) | {"url": URL} | nothing | fields


def drafting(number, who):
    fields = {"event": "convert_to_draft", "actor": user(who), "created_at": _LONG_AGO}
    nothing = dict.fromkeys(("commit_id", "commit_url", "performed_via_github_app"))
    return _identity("CDE", number) | {"url": URL} | nothing | fields


def reaction(content, when):
    return _identity("RE", 1) | {"user": user(BOT), "content": content, "created_at": when}


def permission(login, role):
    level = {"maintain": "write", "triage": "read"}.get(role, role)
    return {"permission": level, "role_name": role, "user": user(login) | {"role_name": role}}
