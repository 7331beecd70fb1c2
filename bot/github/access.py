"""Who may ask, and how often."""

from datetime import UTC, datetime, timedelta

from bot.config.settings import TriggerSettings
from bot.github.api import Api
from bot.github.ledger import Ledger
from bot.github.records import Account
from bot.github.thread import Thread

_TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


def may_ask(api: Api, account: Account, triggers: TriggerSettings) -> bool:
    """By real permission. A payload's `author_association` says only how someone relates to the repository."""
    if account.is_bot:
        return _bot_name(account.login) in map(_bot_name, triggers.allowed_bots)
    return bool(account.login) and api.can_write(account.login)


def reached_cap(thread: Thread, triggers: TriggerSettings) -> str | None:
    """The name of the setting that forbids another run."""
    if len(thread.ledger.runs) >= triggers.runs_per_issue:
        return "runs_per_issue"
    since = day_before(timestamp())
    ledgers = [thread.ledger]
    with thread.api.transport.nicety("count the runs of the last day"):
        here = {comment.id for comment in thread.comments}
        elsewhere = (comment for comment in thread.api.comments_changed_since(since) if comment.id not in here)
        ledgers += [Ledger.read(comment.body) for comment in elsewhere if thread.is_status(comment)]
    if sum(began > since for ledger in ledgers for began in ledger.runs) >= triggers.runs_per_day:
        return "runs_per_day"
    return None


def timestamp() -> str:
    return datetime.now(UTC).strftime(_TIME_FORMAT)


def day_before(time: str) -> str:
    """Empty, which is before any time, if this is no time."""
    try:
        return (datetime.fromisoformat(time) - timedelta(days=1)).strftime(_TIME_FORMAT)
    except ValueError:
        return ""


def _bot_name(login: str) -> str:
    return login.casefold().removesuffix("[bot]")
