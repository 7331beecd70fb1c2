"""A pull request's description: Miracle's report, and what stands around it."""

import re

from bot.conventions import Conventions
from bot.conventions.disclosure import Disclosure
from bot.conventions.template import ANSWERS, closed
from bot.core.markdown import text
from bot.core.rendering import render
from bot.core.result import Result
from bot.core.secrets import Secrets
from bot.core.text import one_line
from bot.github.branch import BranchPlan
from bot.github.client.records import MARKER, REPORT_END, REPORT_START
from bot.github.clone import NAME, Clone
from bot.github.filling import answer, filled, has_answer, peoples_words, refreshed
from bot.github.message import read_commit_message
from bot.run.report import ReportLimits, heading, render_report

REPORT_BYTES = 60_000  # Less what stands around it.
_VERDICT = f"{MARKER}verdict -->"  # Ends the first line, where that gives the verdict.
_VERDICT_LINE = re.compile(rf"(?m)^.*{_VERDICT}\s*")
_ANSWER_LIMITS = (ReportLimits(5, 100, 2000, 0), ReportLimits(1, 40, 200, 0))  # The second, in a long description.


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
    earlier = list(filter(None, map(read_commit_message, clone.messages(f"{branch.base}..{branch.start}"))))
    summary = "\n\n".join(filter(None, dict.fromkeys([*(words for _, words in earlier), result.summary])))
    title = earlier[0][0] if earlier else result.title
    changed = clone.changed_paths(branch.base, commit)
    words = {"title": secrets.redact(title), "summary": secrets.redact(summary)}
    whole = result.model_copy(update={**words, "files_modified": changed})
    before, after = _around_the_report(present)
    before = _above_the_report(before, not present.strip(), secrets, conventions, whole, branch.issue, commit)
    verdict = f"**{heading(result)}.** {text(one_line(result.reason, 400))} {_VERDICT}" if warns else ""
    room = REPORT_BYTES - len(f"{verdict}{before}{after}".encode(errors="replace"))
    footer = render("github/pull_footer.md", commit=commit, base=branch.base)
    report = secrets.redact(f"{render_report(whole, issue=branch.issue, limit=room)}\n\n{footer}")
    return "\n\n".join(filter(None, [secrets.redact(verdict), before, REPORT_START, notice, report, REPORT_END, after]))


def without_report(description: str) -> str:
    """Return what people wrote in a pull request's description."""
    return "\n\n".join(filter(None, map(peoples_words, _around_the_report(description))))


def _above_the_report(
    present: str,
    is_new: bool,
    secrets: Secrets,
    conventions: Conventions,
    result: Result,
    issue: int | None,
    commit: str,
) -> str:
    """Return the filled template, and the disclosure of AI work if the template has no place for it."""
    asked = conventions.disclosure
    if not (present or asked or (is_new and conventions.template)):
        return ""
    disclosure = asked or Disclosure()
    facts = {"result": result, "heading": heading(result), "issue": issue, "commit": commit, "disclosure": disclosure}
    facts |= {"trailer": disclosure.line(NAME, one_line(result.model or "", 60))}
    facts |= {"room": _ANSWER_LIMITS[len(present) > REPORT_BYTES // 2]}
    answers = {kind: secrets.redact(render("github/answer.md", kind=kind, **facts)) for kind in ANSWERS}
    if is_new and conventions.template:
        above = filled(secrets.redact(conventions.template), issue, answers)
    else:  # A follow-up's plan is not that of the whole change, and a new proof has no model.
        kept = ("type", "note", *(() if result.model else ("disclosure",)))
        above = closed(refreshed(present, {kind: answers[kind] for kind in answers if kind not in kept}))
    if asked and not has_answer(above, "disclosure"):
        section = f"## {asked.heading}\n\n" if asked.heading else ""
        above = f"{above}\n\n{section}{answer('disclosure', answers['disclosure'])}".lstrip("\n")
    return above


def _around_the_report(description: str) -> tuple[str, str]:
    before, _, rest = description.partition(REPORT_START)
    return _VERDICT_LINE.sub("", before).rstrip(), rest.partition(REPORT_END)[2].strip()
