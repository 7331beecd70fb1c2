"""Marks a draft whose proof lacks only time, so that the project's CI can finish it.

The record is a ref at the commit, which only someone who can push can write. A notice at the top of the report tells
the reader. Both are needed, so taking the notice away keeps the draft, and writing one gains nothing.
"""

import logging
import re

from bot.core.errors import MiracleError
from bot.core.evidence import Verdict
from bot.core.rendering import render
from bot.core.result import Result
from bot.github.client.records import BRANCH_PREFIX, MARKER, REPORT_START
from bot.github.clone import Clone

log = logging.getLogger(__name__)

_NOTICE_END = f"{MARKER}ci-end -->"
_NOTICE = re.compile(rf"\s*{MARKER}ci (awaited|passed) ([0-9a-f]+) -->.*?{_NOTICE_END}", re.DOTALL)


def lacks_only_time(result: Result) -> bool:
    """The proof alone cannot say: findings on the branch may change the verdict later, and a step may be missing."""
    is_whole = not (result.plan and result.plan.having("failed", "skipped"))
    return result.verdict is Verdict.INCONCLUSIVE and result.proof.lacks_only_time and is_whole


def awaited_commit(clone: Clone, branch: str) -> str | None:
    return clone.tip(_ref(branch))


def record_awaited(clone: Clone, branch: str, commit: str | None) -> bool:
    """Return whether it worked. With no commit, the record is deleted."""
    try:
        if (present := awaited_commit(clone, branch)) != commit:
            clone.push(commit, _ref(branch), over=present)
    except MiracleError as error:
        log.info("Could not update `%s`: %s", _ref(branch), error)
        return False
    return True


def awaiting_notice(commit: str) -> str:
    return _notice("awaited", commit, render("github/awaiting_ci.md", commit=commit))


def notice_in(description: str, commit: str) -> str | None:
    """Return `awaited` or `passed`, if the report opens with a notice about this commit."""
    found = _NOTICE.match(description.partition(REPORT_START)[2])
    return found[1] if found and found[2] == commit else None


def with_passed_notice(description: str, commit: str, words: str) -> str:
    before, start, report = description.partition(REPORT_START)
    return before + start + _NOTICE.sub(lambda old: f"\n\n{_notice('passed', commit, words)}", report, count=1)


def _notice(state: str, commit: str, words: str) -> str:
    return f"{MARKER}ci {state} {commit} -->\n\n{words}\n\n{_NOTICE_END}"


def _ref(branch: str) -> str:
    return f"refs/miracle/awaiting-ci/{branch.removeprefix(BRANCH_PREFIX)}"
