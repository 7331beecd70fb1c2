"""The labelled issues that are waiting, and the job matrix for them. A thousand take under 25 requests."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from bot.chores.budget import SharedBudget
from bot.config.settings import Settings
from bot.github.api import Api
from bot.github.branch import branch_name
from bot.github.ledger import STATUS_MARKER, Ledger
from bot.github.records import Comment, Issue, optional, text
from bot.github.transport import PAGE_SIZE
from bot.github.upkeep.census import Census

MOST_JOBS = 256  # GitHub's limit for one matrix.
MOST_BROKEN_RUNS = 3
_ISSUE_PAGES = 30
_REQUESTS = 18  # For the issues and their comments.
_LEAST_COMMENT_REQUESTS = 6


def waiting_issues(api: Api, census: Census, label: str) -> list[int]:
    """Oldest first. Where there are too many comments to read, it may name one that its job then passes over."""
    query = {"labels": label, "state": "open", "sort": "created", "direction": "asc"}
    proposed = {pull.head_branch for pull in census.pulls}
    items = list(api.transport.pages(f"{api.root}/issues", query, limit=_ISSUE_PAGES))
    comments = {
        item["number"]: optional(item, "comments")
        for item in items
        if is_candidate(item, label) and branch_name(item["number"]) not in proposed
    }
    requests = max(_LEAST_COMMENT_REQUESTS, _REQUESTS - 1 - len(items) // PAGE_SIZE)
    answered = _answered(api, sorted(number for number, count in comments.items() if count != 0), requests)
    return sorted(comments.keys() - answered)


def is_candidate(item: Any, label: str) -> bool:
    issue = Issue.read(item)
    return not issue.is_pull and text(item, "state") != "closed" and label.casefold() in map(str.casefold, issue.labels)


def has_answer(api: Api, comments: Iterable[Comment]) -> bool:
    """A run that broke off, as when the key had expired, gave none."""
    statuses = (each for each in comments if each.body.startswith(STATUS_MARKER) and api.is_miracle(each.author))
    ledgers = (Ledger.read(status.body) for status in statuses)
    return any(ledger.phase != "unfinished" or len(ledger.runs) >= MOST_BROKEN_RUNS for ledger in ledgers)


def room_for_pulls(census: Census, settings: Settings) -> int:
    return max(0, settings.maintenance.open_pull_requests - len(census.open))


def in_turn(waiting: Sequence[int], places: int) -> list[int]:
    """The oldest get half the places. The rest take turns by day, so that issues which no job may take block none."""
    oldest, others = waiting[: places // 2], waiting[places // 2 :]
    if len(waiting) <= places:
        return list(waiting)
    start = datetime.now(UTC).toordinal() * (places - len(oldest)) % len(others)
    return [*oldest, *others[start:], *others[:start]][:places]


def job_matrix(waiting: Sequence[int], room: int, shared_budget: SharedBudget) -> list[dict[str, float]]:
    """A job opens one pull request at most, and spends only its share, so the limits hold with no talk between jobs."""
    issues = sorted(in_turn(waiting, min(room, shared_budget.jobs, MOST_JOBS)))
    share = shared_budget.share(len(issues) or 1)
    return [{"issue": issue, "requests": share.requests, "cost_usd": share.cost_usd} for issue in issues]


def matrix_json(jobs: list[dict[str, float]]) -> str:
    return json.dumps({"include": jobs})


def _answered(api: Api, numbers: Sequence[int], requests: int) -> set[int]:
    """Too many to read one by one are looked for among the latest comments. Failing that, the oldest are read."""
    if len(numbers) > requests:
        with api.transport.nicety("read the latest comments"):
            query = {"sort": "updated", "direction": "desc"}
            items = api.transport.pages(f"{api.root}/issues/comments", query, limit=requests)
            urls = (text(item, "issue_url") for item in items if has_answer(api, [Comment.read(item)]))
            return {int(number) for url in urls if (number := url.rpartition("/")[2]).isdecimal()}
    return {number for number in numbers[:requests] if has_answer(api, api.comments(number))}
