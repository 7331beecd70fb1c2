"""A maintenance run and its summary. Chores share one budget, and one chore's failure does not stop the others."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import get_args

from bot.chores.context import ChoreContext, SuiteHealth
from bot.chores.finding import NothingToDo
from bot.config.settings import BudgetSettings, Chore, ChoreKind, Settings
from bot.core.atomic import write_file
from bot.core.errors import MiracleError, SetupError
from bot.core.evidence import Verdict
from bot.core.rendering import render
from bot.core.result import Outcome, Result, Usage
from bot.run.job import Job, Progress
from bot.run.outputs import clear_outputs, read_outputs, redacted, write_outputs
from bot.run.report import heading
from bot.run.results import error_fields

log = logging.getLogger(__name__)

LEAST_SHARE = 0.25  # Of the `budget` setting. A job with less is likely to stop before it has a result.
_PARTS_OF_A_DOLLAR = 10_000
SUMMARY = "summary.md"
NO_CHORES = "The settings list no chores. Add some under `chores`, such as `[lint, dependencies]`."
BUDGET_SPENT = "The maintenance run's total budget is spent (`maintenance.cost_usd`, `maintenance.requests`)."
_IDLE = (Outcome.NO_CHANGE, Outcome.SKIPPED)
# These run last. `refresh` must see what the others pushed, and `backlog` takes the budget that is left.
_LAST = ("refresh", "backlog")


@dataclass(frozen=True)
class SharedBudget:
    """What is left of the total budget of a maintenance run."""

    each: BudgetSettings
    requests: int
    dollars: float

    @classmethod
    def full(cls, settings: Settings) -> "SharedBudget":
        return cls(settings.budget, settings.maintenance.requests, settings.maintenance.cost_usd)

    def less(self, usage: Usage) -> "SharedBudget":
        return SharedBudget(self.each, self.requests - usage.requests, self.dollars - (usage.cost_usd or 0))

    @property
    def jobs(self) -> int:
        """How many jobs it can pay for at once."""
        if self.requests < 1 or self.dollars * _PARTS_OF_A_DOLLAR < 1:
            return 0
        least_dollars = max(self.each.cost_usd * LEAST_SHARE, 1 / _PARTS_OF_A_DOLLAR)
        least_requests = math.ceil(self.each.requests * LEAST_SHARE)
        return max(1, int(min(self.requests / least_requests, self.dollars / least_dollars)))

    def share(self, jobs: int = 1) -> BudgetSettings:
        """One job's budget, rounded down so that the shares never exceed the total. It may allow no request."""
        if not self.jobs:
            return self.each.model_copy(update={"requests": 0})
        dollars = max(1, math.floor(self.dollars / jobs * _PARTS_OF_A_DOLLAR)) / _PARTS_OF_A_DOLLAR
        requests = min(self.each.requests, self.requests // jobs)
        return self.each.model_copy(update={"requests": requests, "cost_usd": min(self.each.cost_usd, dollars)})


@dataclass(frozen=True)
class ChoreResult:
    name: str
    result: Result


@dataclass(frozen=True)
class PullCounts:
    """How many pull requests Miracle has in each state."""

    open: int
    merged: int
    closed: int
    among_latest: int | None = None  # Set when the repository has too many to count them all.


class MaintenanceRun:
    """Collects the chores' results. Each chore has an output folder of its own."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.shared_budget = SharedBudget.full(job.settings)
        self.entries: list[ChoreResult] = []

    @property
    def is_cancelled(self) -> bool:
        return any(entry.result.error == "cancelled" for entry in self.entries)

    def attempt(self, name: str, work: Callable[[Job], Result]) -> None:
        """Run `work` with its share of the remaining budget, and record its result."""
        if self.is_cancelled:
            return
        job = self.job
        settings = job.settings.model_copy(update={"budget": self.shared_budget.share()})
        job.progress(Progress(name, "Starting"))
        with self.guarded(name):
            self.enter(name, work(replace(job, out=job.out / name, state=job.state / name, settings=settings)))

    @contextmanager
    def guarded(self, name: str) -> Iterator[None]:
        """Record any exception in the block as the result for this name."""
        out = self.job.out / name
        try:
            clear_outputs(out, spare=())
            yield
        except NothingToDo as nothing:
            self.enter(name, Result(outcome=Outcome.NO_CHANGE, reason=str(nothing)))
        except (Exception, KeyboardInterrupt) as error:
            if not isinstance(error, MiracleError | KeyboardInterrupt):
                log.exception("Unexpected error")
            so_far = Result(outcome=Outcome.ERROR, reason="")
            with suppress(MiracleError):  # What was paid for before the error still counts.
                so_far = read_outputs(out)
            self.enter(name, so_far.model_copy(update=error_fields(error)))

    def enter(self, name: str, result: Result) -> None:
        job = self.job
        self.shared_budget = self.shared_budget.less(result.usage)
        if result.outcome is Outcome.OUT_OF_BUDGET and not self.shared_budget.jobs:
            result = result.model_copy(update={"reason": BUDGET_SPENT})
        result = redacted(result, job.secrets)
        self.entries.append(ChoreResult(name, result))
        write_outputs(result, job.out / name, job.secrets)
        job.progress(Progress(name, f"{result.outcome}: {result.reason}"))


def chosen_chores(settings: Settings, names: Sequence[str] = ()) -> list[Chore]:
    """The chores to run, in order. `names` may include a kind that is not in the settings, if it needs none."""
    wanted = {name.lower() for name in names}
    unlisted = wanted - {word for chore in settings.chores for word in (chore.title, chore.kind)}
    if unknown := unlisted - (set(get_args(ChoreKind)) - {"prompt", "plan"}):
        listed = ", ".join(chore.title for chore in settings.chores) or "none"
        raise SetupError(f"The settings have no chore `{min(unknown)}`. Add it under `chores`. They list: {listed}.")
    chores = [chore for chore in settings.chores if not wanted or wanted & {chore.title, chore.kind}]
    chores += map(Chore.model_validate, sorted(unlisted))
    return sorted(chores, key=lambda chore: _LAST.index(chore.kind) if chore.kind in _LAST else -1)


def overall(entries: Sequence[ChoreResult]) -> Result:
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


def summarise(run: MaintenanceRun, context: ChoreContext, pulls: PullCounts | None = None) -> str:
    """Write the summary to the output folder, and return it."""
    try:
        health = "the run was cancelled." if run.is_cancelled else context.health.run.problem or context.health
    except MiracleError as error:
        health = str(error)
    cases = health.run.cases.values() if isinstance(health, SuiteHealth) else ()
    summary = render(
        "chores/summary.md",
        commit=context.commit,
        health=health,
        counts=Counter(str(case.status) for case in cases),
        failing=[case.id for case in cases if case.status == "failed"],
        flaky=context.flaky,
        rows=[(entry.name, heading(entry.result), entry.result) for entry in run.entries],
        usage=overall(run.entries).usage,
        limits=run.job.settings.maintenance,
        pulls=pulls,
    )
    summary = run.job.secrets.redact(summary)
    write_file(run.job.out / SUMMARY, f"{summary}\n".encode(errors="replace"), follow_link=False)
    return summary
