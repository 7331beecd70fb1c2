"""One round of chores: each in a folder of its own, from one purse, and none stopped by another's failure."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import get_args

from bot.chores.budget import SharedBudget
from bot.chores.need import NothingToDo
from bot.config.settings import Chore, ChoreKind, Settings
from bot.core.errors import MiracleError, SetupError
from bot.core.result import Outcome, Result
from bot.run.endings import error_fields
from bot.run.job import Job, Progress
from bot.run.outputs import clear_outputs, read_outputs, redacted, write_outputs

log = logging.getLogger(__name__)

SPENT = "The round's total budget is spent (`maintenance.cost_usd`, `maintenance.requests`)."
_LAST = ("refresh", "backlog")  # The first must see what the others updated, and the second takes what is left.


@dataclass(frozen=True)
class Entry:
    name: str
    result: Result


class MaintenanceRun:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.shared_budget = SharedBudget.full(job.settings)
        self.entries: list[Entry] = []

    @property
    def is_cancelled(self) -> bool:
        return any(entry.result.error == "cancelled" for entry in self.entries)

    def attempt(self, name: str, work: Callable[[Job], Result]) -> None:
        """`work` gets as much budget as is left for it."""
        if self.is_cancelled:
            return
        job = self.job
        settings = job.settings.model_copy(update={"budget": self.shared_budget.share()})
        job.progress(Progress(name, "Starting"))
        with self.guarded(name):
            self.enter(name, work(replace(job, out=job.out / name, state=job.state / name, settings=settings)))

    @contextmanager
    def guarded(self, name: str) -> Iterator[None]:
        """Whatever goes wrong inside becomes this name's ending."""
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
            result = result.model_copy(update={"reason": SPENT})
        result = redacted(result, job.secrets)
        self.entries.append(Entry(name, result))
        write_outputs(result, job.out / name, job.secrets)
        job.progress(Progress(name, f"{result.outcome}: {result.reason}"))


def chosen_chores(settings: Settings, names: Sequence[str] = ()) -> list[Chore]:
    """In the order in which they run. A kind that needs no settings may be named without being listed."""
    wanted = {name.lower() for name in names}
    unlisted = wanted - {word for chore in settings.chores for word in (chore.title, chore.kind)}
    if unknown := unlisted - (set(get_args(ChoreKind)) - {"prompt", "plan"}):
        listed = ", ".join(chore.title for chore in settings.chores) or "none"
        raise SetupError(f"The settings have no chore `{min(unknown)}`. Add it under `chores`. They list: {listed}.")
    chores = [chore for chore in settings.chores if not wanted or wanted & {chore.title, chore.kind}]
    chores += map(Chore.model_validate, sorted(unlisted))
    return sorted(chores, key=lambda chore: _LAST.index(chore.kind) if chore.kind in _LAST else -1)
