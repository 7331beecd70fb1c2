"""The backlog: labelled issues that still wait for a run, and the job matrix that spreads them over runners."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from pydantic import BaseModel, PositiveFloat, PositiveInt, ValidationError

from bot.chores.maintenance import PullCounts, SharedBudget
from bot.config.settings import Settings, TriggerSettings
from bot.core.errors import SetupError
from bot.github.actions import ActionInputs, ActionsJob
from bot.github.client.api import Api
from bot.github.client.records import Comment, Issue, Pull
from bot.github.client.transport import PAGE_SIZE
from bot.github.handlers.dispatch import dispatch
from bot.github.naming import branch_names, is_on_own_branch, topic_of
from bot.github.pending import may_ask, reached_cap
from bot.github.session import Session, open_session
from bot.github.status import Ending
from bot.github.thread import DamagedStatus, Thread, ThreadState, is_status_comment
from bot.github.trigger import Skip, Trigger

MAX_JOBS = 256  # GitHub's limit for one matrix.
MAX_BROKEN_RUNS = 3
HISTORY_PAGES = 3  # Of pull requests.
_ISSUE_PAGES = 30
_REQUESTS = 18  # For the issues and their comments, so that a thousand issues take under 25 requests in all.
_MIN_COMMENT_REQUESTS = 6


@dataclass(frozen=True)
class OwnPulls:
    """Miracle's pull requests: all that are open, and the latest of the others."""

    pulls: tuple[Pull, ...]
    is_complete: bool

    @property
    def open(self) -> list[Pull]:
        return sorted((pull for pull in self.pulls if pull.is_open), key=lambda pull: pull.number)

    @property
    def counts(self) -> PullCounts:
        merged = sum(pull.is_merged for pull in self.pulls)
        closed = len(self.pulls) - len(self.open) - merged
        return PullCounts(len(self.open), merged, closed, None if self.is_complete else HISTORY_PAGES * PAGE_SIZE)

    def room(self, settings: Settings) -> int:
        """Return how many more may be opened."""
        return max(0, settings.maintenance.open_pull_requests - len(self.open))


class BudgetShare(BaseModel, frozen=True, allow_inf_nan=False):
    """What one job of the matrix may spend."""

    requests: PositiveInt
    cost_usd: PositiveFloat


def list_own_pulls(api: Api, prefix: str) -> OwnPulls:
    listed = api.pulls("all", pages=HISTORY_PAGES)
    is_complete = len(listed) < HISTORY_PAGES * PAGE_SIZE
    if not is_complete:
        listed += api.pulls("open")
    pulls = {pull.number: pull for pull in listed if not pull.is_from_fork_of(api.repository)}.values()
    own = (pull for pull in pulls if topic_of(pull.head_branch, prefix) and is_on_own_branch(pull, prefix))
    return OwnPulls(tuple(own), is_complete)


def waiting_issues(api: Api, own: OwnPulls, settings: Settings) -> list[int]:
    """Return their numbers, oldest first. With too many comments to read, it may name one that its job then skips."""
    label = settings.triggers.label
    proposed = {topic_of(pull.head_branch, settings.pull_request.branch_prefix) for pull in own.pulls}
    listed = api.open_issues(label, pages=_ISSUE_PAGES)
    issues = [each for each in listed if _is_candidate(each, label) and f"issue-{each.number}" not in proposed]
    requests = max(_MIN_COMMENT_REQUESTS, _REQUESTS - 1 - len(listed) // PAGE_SIZE)
    answered = _answered(api, sorted({each.number for each in issues if each.comment_count != 0}), requests)
    return sorted({each.number for each in issues} - answered)


def choose_issues(waiting: Sequence[int], places: int) -> list[int]:
    """Give half the places to the oldest. The rest take turns by day, so that issues which are skipped block none."""
    if len(waiting) <= places:
        return list(waiting)
    oldest, others = waiting[: places // 2], waiting[places // 2 :]
    start = datetime.now(UTC).toordinal() * (places - len(oldest)) % len(others)
    return [*oldest, *others[start:], *others[:start]][:places]


def job_matrix(waiting: Sequence[int], room: int, shared_budget: SharedBudget) -> list[dict[str, float]]:
    """Each job opens at most one pull request and spends only its share, so together they keep the limits."""
    issues = sorted(choose_issues(waiting, min(room, shared_budget.jobs, MAX_JOBS)))
    share = shared_budget.share(len(issues) or 1)
    return [{"issue": issue, "requests": share.requests, "cost_usd": share.cost_usd} for issue in issues]


def matrix_json(jobs: list[dict[str, float]]) -> str:
    return json.dumps({"include": jobs})


def handle_matrix_job(actions: ActionsJob, inputs: ActionInputs, number: int, typed_share: str) -> Ending:
    try:
        share = BudgetShare.model_validate_json(typed_share)
    except ValidationError:
        raise SetupError("The `share` input is no entry of Miracle's matrix. Give it `toJSON(matrix)`.") from None
    limits = {"budget.requests": share.requests, "budget.cost_usd": share.cost_usd}
    with open_session(actions, replace(inputs, overrides={**inputs.overrides, **limits})) as session:
        if inputs.mode == "publish":
            return dispatch(session, Trigger(number, sender=None))
        return handle_waiting_issue(session, number)


def handle_waiting_issue(session: Session, number: int) -> Ending:
    """Work on an issue as if it had just been labelled. If it no longer waits, write nothing and raise `Skip`."""
    api, triggers = session.api, session.settings.triggers
    issue = api.issue(number)
    if not _is_candidate(issue, triggers.label):
        raise Skip(f"It is no longer an open issue with the label `{triggers.label}`.")
    thread = Thread(api, number, session.actions.secrets)
    names = branch_names(f"issue-{number}", session.pull_requests.branch_prefix)
    if _has_answer(api, thread.comments) or any(api.pulls_from(name, "all") for name in names):
        raise Skip("Miracle has answered it already. `/miracle fix` asks again.")
    issue = _as_labelled(api, issue, triggers)
    if cap := reached_cap(thread, triggers):
        raise Skip(f"The limit `triggers.{cap}` has been reached.")
    return dispatch(session, Trigger(number, sender=None, issue=issue, label=triggers.label))


def _as_labelled(api: Api, issue: Issue, triggers: TriggerSettings) -> Issue:
    """Check that a maintainer labelled this very text. Date the issue back, so that later comments count as unseen."""
    labelling = api.last_labelling(issue.number, triggers.label)
    if labelling is None:
        return issue
    labeller, time = labelling
    if not may_ask(api, labeller, triggers):
        raise Skip(f"{labeller.login}, who added the label, may not start a run. A maintainer can: `/miracle fix`.")
    could_differ = issue.updated_at > time and not may_ask(api, issue.author, triggers)
    if could_differ and api.may_be_edited_since(issue.number, time):
        raise Skip("It may have been edited since it was labelled. Read it again, then comment `/miracle fix`.")
    return issue.as_of(time)


def _is_candidate(issue: Issue, label: str) -> bool:
    return issue.is_open and not issue.is_pull and issue.has_label(label)


def _has_answer(api: Api, comments: Iterable[Comment]) -> bool:
    """A run that broke off, for example on an expired key, is no answer until that has happened a few times."""
    states = (ThreadState.read(comment.body) for comment in comments if is_status_comment(api, comment))
    try:
        return any(state.phase != "unfinished" or len(state.runs) >= MAX_BROKEN_RUNS for state in states)
    except DamagedStatus:  # Leave this issue to a person, and go on with the others.
        return True


def _answered(api: Api, numbers: Sequence[int], requests: int) -> set[int]:
    """Read each issue's comments. If that takes too many requests, search the repository's latest comments instead."""
    if len(numbers) > requests:
        with api.best_effort("read the latest comments"):
            urls = (each.issue_url for each in api.latest_comments(pages=requests) if _has_answer(api, [each]))
            return {int(number) for url in urls if (number := url.rpartition("/")[2]).isdecimal()}
    return {number for number in numbers[:requests] if _has_answer(api, api.comments(number))}
