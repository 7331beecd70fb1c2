"""What a pull request can do without: its draft state, labels and reviewers."""

import logging
import re
from collections.abc import Iterable, Sequence

from bot.config.settings import PullRequestSettings
from bot.core.evidence import Verdict
from bot.github.client.api import Api
from bot.github.client.records import Pull
from bot.github.client.transport import GitHubError
from bot.languages import is_test_path

log = logging.getLogger(__name__)

MAX_REVIEWERS = 15  # GitHub's limit.
_PROSE = re.compile(r"\.(md|markdown|rst|adoc)$|(^|/)(README|CHANGELOG|CHANGES|NEWS|AUTHORS)(\.txt)?$", re.IGNORECASE)


def is_fit_for_review(verdict: Verdict | None, changed: Sequence[str]) -> bool:
    """No test can prove a change to prose."""
    is_prose = bool(changed) and all(_PROSE.search(path) and not is_test_path(path) for path in changed)
    return verdict is Verdict.PROVEN or (verdict is Verdict.UNPROVEN and is_prose)


def wants_draft(settings: PullRequestSettings, pull: Pull | None, *, is_fit: bool) -> bool:
    """With `draft: true` or `false`, a state that a person has chosen stands, unless it passes off unproven work."""
    if settings.draft is None:
        return not is_fit
    return (pull.is_draft if pull else settings.draft) or (settings.draft and not is_fit)


def add_labels(api: Api, pull: Pull, labels: Sequence[str]) -> Sequence[str]:
    """Return those that GitHub refused."""
    try:
        if labels:
            api.add_labels(pull.number, labels)
    except GitHubError as error:
        log.info("Could not add the labels: %s", error)
        return labels
    return ()


def ask_for_review(api: Api, pull: Pull, names: Iterable[str]) -> list[str]:
    """Return those that GitHub refused. It refuses all for the sake of one, so they are then asked singly."""
    unique = {name.lstrip("@").casefold(): name.lstrip("@") for name in names}
    wanted = [name for key, name in unique.items() if key != pull.author.login.casefold()]
    if wanted[MAX_REVIEWERS:]:
        return [*ask_for_review(api, pull, wanted[:MAX_REVIEWERS]), *wanted[MAX_REVIEWERS:]]
    try:
        if wanted:
            api.request_reviews(pull.number, wanted)
    except GitHubError as error:
        log.info("Could not ask for review: %s", error)
        if len(wanted) == 1 or error.status != 422:
            return wanted
        return [refused for name in wanted for refused in ask_for_review(api, pull, [name])]
    return []
