"""The chores handler: a maintenance run on the base branch. Each chore has one branch and one pull request."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from bot.chores.context import ChoreContext, open_context
from bot.chores.dispatch import RECORD_FILE, ChoreAttempt, ChoreRecord, DueChore, find_work, is_worth_remembering
from bot.chores.finding import DECLINED, NothingToDo, changed_lines, prove_change
from bot.chores.maintenance import BUDGET_SPENT, NO_CHORES, MaintenanceRun, chosen_chores, overall, summarise
from bot.config.settings import Chore
from bot.core.errors import MiracleError, SetupError
from bot.core.result import Outcome, Result
from bot.core.task import Revisions
from bot.core.text import counted
from bot.github.actions import ActionInputs, ActionsJob
from bot.github.branch import (
    BranchPlan,
    Route,
    own_branch,
    plan_for_own_branch,
    plan_for_pull,
    target_of,
    with_base_merged,
)
from bot.github.client.api import Api
from bot.github.client.records import Pull, timestamp
from bot.github.clone import Clone
from bot.github.handlers import backlog
from bot.github.handlers.dispatch import dispatch
from bot.github.lessons import keep_lessons
from bot.github.message import read_commit_message
from bot.github.naming import branch_names
from bot.github.publish import Publisher
from bot.github.session import Session, open_session
from bot.github.status import Ending, failure
from bot.github.trigger import Skip, Trigger
from bot.run.checkpoint import load, store
from bot.run.job import Job

_SPARE_ISSUES = 20  # Looked at beyond those that there is room for, since some may be skipped.
_NO_ROOM = "Miracle has as many open pull requests as `maintenance.open_pull_requests` allows."
_ALLOW = "Allow it under Settings > Actions > General > Workflow permissions."
_WAITING = "Its pull request is up to date, and waits for review."


def on_schedule(actions: ActionsJob, inputs: ActionInputs, names: Sequence[str] = ()) -> Ending:
    """Do the named chores, or all that the settings list, and publish their patches."""
    with open_session(actions, inputs) as session:
        chores = chosen_chores(session.settings, names)
        if not chores:
            raise Skip(NO_CHORES)
        if inputs.mode != "all":
            raise SetupError("Chores run only with `mode: all`. Give them a workflow of their own: maintenance.yml.")
        tip, job = session.clone.branch_tip(session.route().target), session.job(memory=session.open_memory())
        with open_context(job, Revisions(session.clone.path, tip, tip)) as context:
            return _ScheduledRun(session, context).do(chores)


class _ScheduledRun:
    """A maintenance run that keeps within the limit of open pull requests."""

    def __init__(self, session: Session, context: ChoreContext) -> None:
        self._session, self._context, self._run = session, context, MaintenanceRun(context.job)
        self._own = backlog.list_own_pulls(session.api, session.route().prefix)  # As they were at the start.

    def do(self, chores: Sequence[Chore]) -> Ending:
        run, own = self._run, self._own
        for chore in chores:
            if run.is_cancelled:
                break
            with run.guarded(chore.title):
                if chore.kind == "refresh":
                    self._refresh()
                elif chore.kind == "backlog":
                    self._backlog(chore)
                else:
                    run.attempt(chore.title, partial(_propose, self._session, self._context, chore, self._room > 0))
        if not run.is_cancelled and self._opened:
            with suppress(MiracleError):
                own = backlog.list_own_pulls(self._session.api, self._session.route().prefix)
        return Ending(overall(run.entries), summary=summarise(run, self._context, own.counts))

    @property
    def _opened(self) -> set[str]:
        """The addresses of the pull requests that this run has opened."""
        urls = {entry.result.pull_request for entry in self._run.entries}
        return {url for url in urls if url} - {pull.url for pull in self._own.pulls}

    @property
    def _room(self) -> int:
        return max(0, self._own.room(self._session.settings) - len(self._opened))

    def _refresh(self) -> None:
        if not self._own.open:
            raise NothingToDo("Miracle has no open pull request.")
        for pull in self._own.open:
            self._run.attempt(f"pull-{pull.number}", partial(self._run_on_thread, pull))

    def _backlog(self, chore: Chore) -> None:
        session, run = self._session, self._run
        waiting = backlog.waiting_issues(session.api, self._own, session.settings)
        if not waiting:
            raise NothingToDo("No labelled issue is waiting.")
        has_matrix = session.actions.variable("MIRACLE_MATRIX").lower() == "true"
        left = len(waiting) - (self._give_to_matrix(chore, waiting) if has_matrix else self._work_through(waiting))
        if left and not run.is_cancelled:
            later = "A later maintenance run takes them." if run.shared_budget.jobs else BUDGET_SPENT
            reason = f"{counted(left, 'issue')} left waiting. {later if self._room else _NO_ROOM}"
            run.enter(f"{chore.title}-left", Result(outcome=Outcome.SKIPPED, reason=reason))

    def _give_to_matrix(self, chore: Chore, waiting: Sequence[int]) -> int:
        """Return how many issues the matrix takes."""
        if jobs := backlog.job_matrix(waiting, self._room, self._run.shared_budget):
            self._session.actions.set_output("matrix", backlog.matrix_json(jobs))
            share = f"${jobs[0]['cost_usd']:g} and {jobs[0]['requests']} requests"
            reason = f"The matrix takes {counted(len(jobs), 'issue')}, with at most {share} for each."
            self._run.enter(chore.title, Result(outcome=Outcome.PLANNED, reason=reason))
        return len(jobs)

    def _work_through(self, waiting: Sequence[int]) -> int:
        """Return how many issues were taken."""
        run, taken = self._run, 0
        for number in backlog.choose_issues(waiting, self._room + _SPARE_ISSUES):
            if not (self._room and run.shared_budget.jobs):
                break
            run.attempt(f"issue-{number}", partial(self._run_on_thread, number))
            taken += 1
            # Two errors in a row are not the fault of the issues, and every other issue would get the same one.
            if run.is_cancelled or (taken > 1 and all(entry.result.error for entry in run.entries[-2:])):
                break
        return taken

    def _run_on_thread(self, subject: Pull | int, job: Job) -> Result:
        """Refresh a pull request, or work on a waiting issue, with this job's folder and budget."""
        with open_session(self._session.actions.writing_to(job.out), self._session.inputs, job.settings) as session:
            try:
                if isinstance(subject, Pull):
                    return _refresh_pull(session, subject).result
                return backlog.handle_waiting_issue(session, subject).result
            except Skip as skip:
                return Result(outcome=Outcome.SKIPPED, reason=str(skip))


def _refresh_pull(session: Session, pull: Pull) -> Ending:
    clone = session.clone
    if not session.settings.budget.requests:  # A clean merge needs no model, and a conflict can wait for the next run.
        tip = clone.branch_tip(target_of(clone, pull))
        if with_base_merged(clone, plan_for_pull(clone, session.api, pull), tip).conflicts:
            raise Skip(BUDGET_SPENT)
    return dispatch(session, Trigger(pull.number, sender=None, issue=pull.as_of(timestamp()), refresh=True))


def _propose(session: Session, context: ChoreContext, chore: Chore, has_room: bool, job: Job) -> Result:
    """Do one chore, and open or update its pull request. What maintainers have declined is not proposed again."""
    clone, actions, route = session.clone, session.actions, session.route()
    name = own_branch(clone, f"chore-{chore.title}", route.prefix)
    record = _fetch_record(clone, chore, job.state)
    names = branch_names(f"chore-{chore.title}", route.prefix)
    pulls = [pull for each in names for pull in session.api.pulls_from(each, "all")]
    pull = next((pull for pull in pulls if pull.is_open), None)
    closed = [str(pull.number) for pull in pulls if pull.is_declined]
    declined = {item for number in closed for item in record.proposals.get(number, ChoreAttempt()).items}
    still_declined = set(declined)  # `find_work` removes what has been fixed. If that comes back, it is new work.
    try:
        latest = max(pulls, key=lambda pull: pull.number, default=None)
        if latest and latest.is_declined and str(latest.number) not in record.proposals:
            raise NothingToDo(DECLINED)  # Its content is not recorded, so a maintainer may have declined anything.
        branch, earlier_message, earlier_diff = _plan_chore_branch(
            clone, session.api, name, route, context.commit or ""
        )
        due = find_work(chore, context, record.last, still_declined)
        words = read_commit_message(earlier_message, due.finding.subject)
        held = record.proposals.get(str(pull.number), ChoreAttempt()).items if pull and earlier_diff else ()
        if pull and (words or due.finding.adds_nothing_to(held)):
            raise NothingToDo(_WAITING)
    except NothingToDo as nothing:
        if still_declined != declined:
            _push_record(clone, actions, chore, job.state, record.without(declined - still_declined))
        return Result(outcome=Outcome.NO_CHANGE, reason=str(nothing), pull_request=pull.url if pull else None)
    if not (pull or has_room):
        return Result(outcome=Outcome.SKIPPED, reason=_NO_ROOM)

    session.publisher.prepare(branch, actions.token)
    if words and chore.kind not in ("lint", "dependencies"):  # It was pushed, but its pull request was not opened.
        result = prove_change(context, job, context.workspace.apply(context.tree, earlier_diff), words[0])
        result = result.model_copy(update={"summary": words[1]})
    else:
        result = due.finding.fix(job)
    if result.outcome is Outcome.PATCHED and pull and changed_lines(result.patch) == changed_lines(earlier_diff):
        result = Result(outcome=Outcome.NO_CHANGE, reason=_WAITING, usage=result.usage, pull_request=pull.url)
    elif result.outcome is Outcome.PATCHED:
        result = _publish_chore(session.publisher, branch, result, due, pulls, job)

    keep_lessons(job.memory, result, actions)
    if is_worth_remembering(result):
        record = _with_attempt(record.without(declined - still_declined), due, result, pulls)
        _push_record(clone, actions, chore, job.state, record)
    return result


def _plan_chore_branch(clone: Clone, api: Api, name: str, route: Route, tip: str) -> tuple[BranchPlan, str, bytes]:
    """Return the plan, and the message and diff of an earlier run's commit if that still applies to the tip.

    A chore starts from the tip and replaces its own commit, so it leaves alone a branch that holds any other.
    """
    found = plan_for_own_branch(clone, api, name, route, tip)
    if found.pull and found.target != route.target:
        raise NothingToDo(f"Its pull request now targets `{found.pull.base_branch}`, so it is left alone.")
    branch = replace(found, base=tip, start=tip)
    if found.start == found.base:
        return branch, "", b""
    commits = f"{found.base}..{found.start}"
    messages = list(filter(None, clone.messages("--no-merges", commits)))
    if len(messages) != 1 or not clone.only_miracle_wrote(commits):
        raise NothingToDo(f"`{name}` holds other work too, so it is left alone until it is merged or deleted.")
    diff = clone.diff(found.base, found.start)
    return (branch, messages[0], diff) if clone.try_patch(tip, diff) else (branch, "", b"")


def _publish_chore(
    publisher: Publisher, branch: BranchPlan, result: Result, due: DueChore, pulls: Sequence[Pull], job: Job
) -> Result:
    try:
        now = publisher.api.pulls_from(branch.name, "open")
        if [pull.number for pull in now] != [pull.number for pull in pulls if pull.is_open]:
            reason = "Its pull request was closed, merged or opened meanwhile, so nothing was pushed."
            return Result(outcome=Outcome.SKIPPED, reason=reason, usage=result.usage)
        publisher.check(branch, result, job.settings.guardrails)
        result = publisher.publish(replace(branch, pull=next(iter(now), None)), result, due.finding.subject).result
    except (MiracleError, KeyboardInterrupt) as error:
        return failure(error, result)
    return result.model_copy(update={"reason": f"{result.reason} {_ALLOW}"}) if result.error == "setup" else result


def _with_attempt(record: ChoreRecord, due: DueChore, result: Result, pulls: Sequence[Pull]) -> ChoreRecord:
    last, merged = due.ended(result), {str(pull.number) for pull in pulls if pull.is_merged}
    proposals = {number: each for number, each in record.proposals.items() if number not in merged}
    number = (result.pull_request or "").rpartition("/")[2]
    return ChoreRecord(last=last, proposals=proposals | ({number: last} if number else {}))


def _record_ref(chore: Chore) -> str:
    """Not named as the branch is, because git looks under `refs/` before `refs/heads/` and would mix them up."""
    return f"refs/miracle/chores/{chore.title}"


def _fetch_record(clone: Clone, chore: Chore, folder: Path) -> ChoreRecord:
    if content := clone.files_at(_record_ref(chore)).get(RECORD_FILE):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / RECORD_FILE).write_bytes(content)
    return load(ChoreRecord, folder / RECORD_FILE) or ChoreRecord()


def _push_record(clone: Clone, actions: ActionsJob, chore: Chore, folder: Path, record: ChoreRecord) -> None:
    """Anyone who can read the repository can read the record."""
    ref = _record_ref(chore)
    store(record, folder / RECORD_FILE, actions.secrets)
    try:
        files = {RECORD_FILE: (folder / RECORD_FILE).read_bytes()}
        clone.push(clone.commit_files(files, f"Miracle's record of the chore {chore.title}"), ref, over=clone.tip(ref))
    except MiracleError as error:
        actions.annotate("warning", f"`{ref}` could not be updated, so the chore may be done again: {error}")
