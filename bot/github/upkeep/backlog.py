"""Taking one issue of the backlog. Nobody is asking now, so the label must still speak for a maintainer."""

from dataclasses import replace

from pydantic import BaseModel, PositiveFloat, PositiveInt, ValidationError

from bot.core.errors import SetupError
from bot.github.access import may_ask, reached_cap
from bot.github.branch import branch_name
from bot.github.endings import Ending
from bot.github.options import Options
from bot.github.records import Account, Issue, text
from bot.github.respond import respond
from bot.github.runner import Runner
from bot.github.session import Session, open_session
from bot.github.thread import Thread
from bot.github.transport import GitHubError
from bot.github.trigger import Skip, Trigger
from bot.github.upkeep.waiting import has_answer, is_candidate


class Share(BaseModel, frozen=True, allow_inf_nan=False):
    requests: PositiveInt
    cost_usd: PositiveFloat


def take_share(runner: Runner, options: Options, number: int, typed: str) -> Ending:
    """One job of the matrix."""
    try:
        share = Share.model_validate_json(typed)
    except ValidationError:
        raise SetupError("The `share` input is no entry of Miracle's matrix. Give it `toJSON(matrix)`.") from None
    limits = {"budget.requests": share.requests, "budget.cost_usd": share.cost_usd}
    with open_session(runner, replace(options, overrides={**options.overrides, **limits})) as session:
        if options.mode == "publish":
            return respond(session, Trigger(number, sender=None))
        return take_issue(session, number)


def take_issue(session: Session, number: int) -> Ending:
    """Raises `Skip`, having written nothing, unless the issue is still waiting."""
    api, triggers = session.api, session.settings.triggers
    item = api.transport.send("GET", f"{api.root}/issues/{number}")
    if not is_candidate(item, triggers.label):
        raise Skip(f"It is no longer an open issue with the label `{triggers.label}`.")
    thread = Thread(api, number, session.runner.secrets)
    if has_answer(api, thread.comments) or api.pulls_from(branch_name(number), "all"):
        raise Skip("Miracle has answered it already. `/miracle fix` asks again.")
    issue = _as_labelled(session, Issue.read(item))
    if cap := reached_cap(thread, triggers):
        raise Skip(f"The limit `triggers.{cap}` has been reached.")
    return respond(session, Trigger(number, sender=None, issue=issue, label=triggers.label))


def _as_labelled(session: Session, issue: Issue) -> Issue:
    """As the label's own event would have shown it, so that what strangers wrote since then is left out."""
    api, triggers = session.api, session.settings.triggers
    labelling = _labelling(session, issue.number)
    if labelling is None:
        return issue
    labeller, time = labelling
    if not may_ask(api, labeller, triggers):
        raise Skip(f"{labeller.login}, who added the label, may not start a run. A maintainer can: `/miracle fix`.")
    could_differ = issue.updated_at > time and not may_ask(api, issue.author, triggers)
    if could_differ and api.may_be_edited_since(issue.number, time):
        raise Skip("It may have been edited since it was labelled. Read it again, then comment `/miracle fix`.")
    return replace(issue, updated_at=time)


def _labelling(session: Session, number: int) -> tuple[Account, str] | None:
    """Unlike `Api.last_labelling`, a failed request is no leave to go on. A server that keeps no events is."""
    api, label = session.api, session.settings.triggers.label.casefold()
    try:
        events = list(api.transport.pages(f"{api.root}/issues/{number}/events"))
    except GitHubError as error:
        if error.status != 404:
            raise
        return None
    own = [each for each in events if text(each, "event") == "labeled" and text(each, "label.name").casefold() == label]
    return (Account.read(own[-1].get("actor")), text(own[-1], "created_at")) if own else None
