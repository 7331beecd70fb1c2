"""One chore, and its one branch and pull request."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bot.chores.attending import ChoreAttempt, DueChore, Record, is_worth_remembering, look
from bot.chores.context import ChoreContext
from bot.chores.flaky import without_luck
from bot.chores.need import CLOSED, NothingToDo, changed_lines
from bot.chores.proving import prove_change
from bot.config.settings import Chore
from bot.core.errors import MiracleError
from bot.core.result import Outcome, Result
from bot.github.branch import Placement, place
from bot.github.commits import words_if_made_for
from bot.github.endings import failure
from bot.github.git import GitError
from bot.github.lessons import keep_lessons
from bot.github.publishing import check_patch, publish
from bot.github.records import BRANCH_PREFIX, Pull
from bot.github.session import Session
from bot.github.upkeep.remembering import fetch_record, push_record
from bot.run.job import Job

FULL = "Miracle has as many open pull requests as `maintenance.open_pull_requests` allows."
_ALLOW = "Allow it under Settings > Actions > General > Workflow permissions."
_WAITING = "Its pull request is up to date, and waits for review."


@dataclass(frozen=True)
class Earlier:
    """The commit that an earlier round left on the branch, while it still applies to the default branch."""

    message: str = ""
    diff: bytes = b""


def propose(session: Session, context: ChoreContext, chore: Chore, has_room: bool, job: Job) -> Result:
    branch = f"{BRANCH_PREFIX}chore-{chore.title}"
    record, pulls = fetch_record(session, chore.title, job.state), session.api.pulls_from(branch, "all")
    pull = next((pull for pull in pulls if pull.is_open), None)
    declined = _declined(record, pulls)
    standing = set(declined)
    try:
        _expect_no_unknown_refusal(record, pulls)
        placement, earlier = _place(session, branch, context.commit or "")
        due = look(chore, context, record.last, standing)
        words = words_if_made_for(earlier.message, due.need.subject)
        held = record.proposals.get(str(pull.number), ChoreAttempt()).items if pull and earlier.diff else ()
        if pull and (words or due.need.adds_nothing_to(held)):
            raise NothingToDo(_WAITING)
    except NothingToDo as nothing:
        if standing != declined:  # If what was cured comes back, that is new work.
            push_record(session, chore.title, job.state, record.without(declined - standing))
        return Result(outcome=Outcome.NO_CHANGE, reason=str(nothing), pull_request=pull.url if pull else None)
    if not (pull or has_room):
        return Result(outcome=Outcome.SKIPPED, reason=FULL)
    was_pushed = words and chore.kind not in ("lint", "dependencies")  # And then the pull request could not be opened.
    result = _proven_again(context, job, earlier, *words) if words and was_pushed else due.need.meet(job)
    if result.outcome is Outcome.PATCHED and pull and changed_lines(result.patch) == changed_lines(earlier.diff):
        result = Result(outcome=Outcome.NO_CHANGE, reason=_WAITING, usage=result.usage, pull_request=pull.url)
    elif result.outcome is Outcome.PATCHED:
        result = _published(session, placement, result, due, pulls)
    keep_lessons(session, result)
    if is_worth_remembering(result):
        push_record(session, chore.title, job.state, _with_try(record.without(declined - standing), due, result, pulls))
    return result


def _declined(record: Record, pulls: Sequence[Pull]) -> set[str]:
    closed = (str(pull.number) for pull in pulls if not (pull.is_open or pull.is_merged))
    return {item for number in closed for item in record.proposals.get(number, ChoreAttempt()).items}


def _expect_no_unknown_refusal(record: Record, pulls: Sequence[Pull]) -> None:
    """If it is not known what the last pull request held, a maintainer may have declined anything."""
    latest = max(pulls, key=lambda pull: pull.number, default=None)
    if latest and not (latest.is_open or latest.is_merged or str(latest.number) in record.proposals):
        raise NothingToDo(CLOSED)


def _place(session: Session, branch: str, tip: str) -> tuple[Placement, Earlier]:
    """A chore starts from the tip and replaces its own commit, so it stands back from a branch that holds any other."""
    clone, found = session.clone, place(session, branch, tip)
    if found.pull and found.pull.base_branch not in ("", session.default_branch):
        raise NothingToDo(f"Its pull request now targets `{found.pull.base_branch}`, so it is left alone.")
    placement = replace(found, base=tip, start=tip)
    if found.start == found.base:
        return placement, Earlier()
    commits = f"{found.base}..{found.start}"
    messages = list(filter(None, clone.messages("--no-merges", commits)))
    if len(messages) != 1 or not clone.only_miracle_wrote(commits):
        raise NothingToDo(f"`{branch}` holds other work too, so it is left alone until it is merged or deleted.")
    earlier = Earlier(messages[0], clone.diff(found.base, found.start))
    try:
        clone.commit_patch([tip], earlier.diff, "To see whether it applies")
    except GitError:
        return placement, Earlier()
    return placement, earlier


def _proven_again(context: ChoreContext, job: Job, earlier: Earlier, title: str, summary: str) -> Result:
    result = prove_change(context, job, context.workspace.apply(context.tree, earlier.diff), title)
    return without_luck(result, context).model_copy(update={"summary": summary})


def _published(session: Session, placement: Placement, result: Result, due: DueChore, pulls: Sequence[Pull]) -> Result:
    try:
        now = session.api.pulls_from(placement.branch, "open")
        if [pull.number for pull in now] != [pull.number for pull in pulls if pull.is_open]:
            reason = "Its pull request was closed, merged or opened meanwhile, so nothing was pushed."
            return Result(outcome=Outcome.SKIPPED, reason=reason, usage=result.usage)
        check_patch(session, placement, result)
        result = publish(session, replace(placement, pull=next(iter(now), None)), result, due.need.subject).result
    except (MiracleError, KeyboardInterrupt) as error:
        return failure(error, result)
    return result.model_copy(update={"reason": f"{result.reason} {_ALLOW}"}) if result.error == "setup" else result


def _with_try(record: Record, due: DueChore, result: Result, pulls: Sequence[Pull]) -> Record:
    last, merged = due.ended(result), {str(pull.number) for pull in pulls if pull.is_merged}
    proposals = {number: each for number, each in record.proposals.items() if number not in merged}
    number = (result.pull_request or "").rpartition("/")[2]
    return Record(last=last, proposals=proposals | ({number: last} if number else {}))
