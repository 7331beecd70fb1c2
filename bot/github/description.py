"""A pull request's description, of which only the report is Miracle's to rewrite."""

from bot.github.api import Api
from bot.github.records import BRANCH_PREFIX, MARKER, Pull

_START, _END = f"{MARKER}report -->", f"{MARKER}end -->"


def is_miracles(api: Api, pull: Pull) -> bool:
    """A person's token opens pull requests in that person's name, so then only the report tells."""
    if not pull.head_branch.startswith(BRANCH_PREFIX):
        return False
    return _START in pull.body or (pull.author.is_bot and api.is_miracle(pull.author))


def with_report(description: str, report: str) -> str:
    before, after = _around_the_report(description)
    return "\n\n".join(filter(None, [before, _START, report, _END, after]))


def without_report(description: str) -> str:
    return "\n\n".join(filter(None, _around_the_report(description)))


def _around_the_report(description: str) -> tuple[str, str]:
    before, _, rest = description.partition(_START)
    return before.rstrip(), rest.partition(_END)[2].strip()
