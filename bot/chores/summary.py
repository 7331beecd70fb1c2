"""How a round ended: one result for programs, and the maintenance summary for people."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from bot.chores.context import ChoreContext, Health
from bot.chores.rounds import Entry, MaintenanceRun
from bot.core.errors import MiracleError
from bot.core.evidence import Verdict
from bot.core.rendering import render
from bot.core.result import Outcome, Result, Usage
from bot.run.report import heading

SUMMARY = "summary.md"
NO_CHORES = "The settings list no chores. Add some under `chores`, such as `[lint, dependencies]`."
_IDLE = (Outcome.NO_CHANGE, Outcome.SKIPPED)


@dataclass(frozen=True)
class Tally:
    """Of Miracle's pull requests."""

    open: int
    merged: int
    closed: int
    among_latest: int | None = None  # Set when the repository has too many to count them all.


def overall(entries: Sequence[Entry]) -> Result:
    """The result of the only chore that did something, or else the worst of several."""
    usage = sum((entry.result.usage for entry in entries), Usage())
    busy = [entry for entry in entries if entry.result.outcome not in _IDLE]
    if not busy:
        return Result(outcome=Outcome.NO_CHANGE, reason="No chore had anything to do.", usage=usage)
    if len(busy) == 1:
        return busy[0].result.model_copy(update={"usage": usage})
    results = [entry.result for entry in busy]
    worst = max(
        results, key=lambda each: (each.outcome is Outcome.ERROR, each.exit_code, each.outcome is Outcome.PATCHED)
    )
    verdicts = [each.verdict for each in results if each.verdict and worst.outcome is each.outcome is Outcome.PATCHED]
    reason = "; ".join(f"`{entry.name}`: {entry.result.outcome}" for entry in busy) + "."
    return Result(
        outcome=worst.outcome,
        error=worst.error,
        reason=f"{reason} {worst.reason}" if worst.error else reason,
        verdict=max(verdicts, key=list(Verdict).index, default=None),
        files_modified=tuple(dict.fromkeys(path for result in results for path in result.files_modified)),
        tests_passed=all(result.tests_passed for result in results),
        usage=usage,
        pull_request=next(filter(None, (result.pull_request for result in results)), None),
    )


def summarise(done: MaintenanceRun, context: ChoreContext, tally: Tally | None = None) -> str:
    """Also leaves it among the outputs."""
    health = "the run was cancelled." if done.is_cancelled else _health(context)
    cases = health.run.cases.values() if isinstance(health, Health) else ()
    summary = render(
        "chores/summary.md",
        commit=context.commit,
        health=health,
        counts=Counter(str(case.status) for case in cases),
        failing=[case.id for case in cases if case.status == "failed"],
        flaky=context.flaky,
        rows=[(entry.name, heading(entry.result), entry.result) for entry in done.entries],
        usage=overall(done.entries).usage,
        limits=done.job.settings.maintenance,
        tally=tally,
    )
    summary = done.job.secrets.redact(summary)
    done.job.out.mkdir(parents=True, exist_ok=True)
    (done.job.out / SUMMARY).write_text(summary + "\n", encoding="utf-8", errors="replace")
    return summary


def _health(context: ChoreContext) -> Health | str:
    try:
        return context.health.run.problem or context.health
    except MiracleError as error:
        return str(error)
