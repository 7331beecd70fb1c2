"""The names of Miracle's branches. Those with the default prefix stay Miracle's when the settings name another."""

import re

from bot.github.client.records import BRANCH_PREFIX, REPORT_START, Pull


def branch_names(topic: str, prefix: str) -> list[str]:
    """Return the names that the branch for `issue-N` or `chore-NAME` may have. A new one gets the first."""
    return list(dict.fromkeys([f"{prefix}{topic}", f"{BRANCH_PREFIX}{topic}"]))


def topic_of(branch: str, prefix: str) -> str | None:
    """Return `issue-N` or `chore-NAME` for one of Miracle's branches."""
    found = re.fullmatch(rf"(?:{re.escape(prefix)}|{BRANCH_PREFIX})(issue-[0-9]+|chore-.+)", branch)
    return found[1] if found else None


def is_own_branch(branch: str, prefix: str) -> bool:
    return branch.startswith(BRANCH_PREFIX) or topic_of(branch, prefix) is not None


def is_on_own_branch(pull: Pull, prefix: str) -> bool:
    """People may use a prefix such as `fix/` too, so with that only the report tells."""
    branch = pull.head_branch
    return branch.startswith(BRANCH_PREFIX) or (is_own_branch(branch, prefix) and REPORT_START in pull.body)
