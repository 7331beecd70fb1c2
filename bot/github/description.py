"""A pull request's description: Miracle's report, and what stands around it."""

from bot.conventions import Conventions
from bot.core.rendering import render
from bot.core.result import Result
from bot.core.secrets import Secrets
from bot.github.branch import BranchPlan
from bot.github.client.records import REPORT_END, REPORT_START
from bot.github.clone import Clone
from bot.github.message import read_commit_message
from bot.run.report import render_report

REPORT_BYTES = 60_000  # Less what people have added to the description.


def describe(
    clone: Clone,
    secrets: Secrets,
    conventions: Conventions,
    branch: BranchPlan,
    result: Result,
    commit: str,
    present: str,
    *,
    notice: str = "",
    warns: bool = False,
) -> str:
    """Return the `present` description with a new report. Like the verdict, that covers all of the commits.

    `notice` opens the report. With `warns`, the verdict comes first of all: it is neither proven nor a draft.
    """
    earlier = filter(None, map(read_commit_message, clone.messages(f"{branch.base}..{branch.start}")))
    summary = "\n\n".join(filter(None, dict.fromkeys([*(words for _, words in earlier), result.summary])))
    changed = clone.changed_paths(branch.base, commit)
    whole = result.model_copy(update={"summary": summary, "files_modified": changed})
    room = REPORT_BYTES - len(without_report(present).encode(errors="replace"))
    footer = render("github/pull_footer.md", commit=commit, base=branch.base)
    report = secrets.redact(f"{render_report(whole, issue=branch.issue, limit=room)}\n\n{footer}")
    before, after = _around_the_report(present)
    return "\n\n".join(filter(None, [before, REPORT_START, notice, report, REPORT_END, after]))


def without_report(description: str) -> str:
    """Return what people wrote in a pull request's description."""
    return "\n\n".join(filter(None, _around_the_report(description)))


def _around_the_report(description: str) -> tuple[str, str]:
    before, _, rest = description.partition(REPORT_START)
    return before.rstrip(), rest.partition(REPORT_END)[2].strip()
