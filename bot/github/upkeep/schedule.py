"""A round of chores on the default branch, published."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from bot.chores.context import ChoreContext, open_context
from bot.chores.need import NothingToDo
from bot.chores.rounds import SPENT, MaintenanceRun, chosen_chores
from bot.chores.summary import NO_CHORES, overall, summarise
from bot.config.settings import Chore
from bot.core.errors import MiracleError, SetupError
from bot.core.result import Outcome, Result
from bot.core.task import Revisions
from bot.core.text import counted
from bot.github.conclude import Summed
from bot.github.options import Options
from bot.github.runner import Runner
from bot.github.session import Session, open_session
from bot.github.trigger import Skip
from bot.github.upkeep.backlog import take_issue
from bot.github.upkeep.census import Census, take_census
from bot.github.upkeep.proposing import FULL, propose
from bot.github.upkeep.rationed import refresh_pull, run_apart
from bot.github.upkeep.waiting import in_turn, job_matrix, matrix_json, room_for_pulls, waiting_issues

_SPARE_ISSUES = 20  # Looked at beyond those that there is room for, since some may be passed over.


def on_schedule(runner: Runner, options: Options, names: Sequence[str] = ()) -> Summed:
    with open_session(runner, options) as session:
        chores = chosen_chores(session.settings, names)
        if not chores:
            raise Skip(NO_CHORES)
        if options.mode != "all":
            raise SetupError("Chores run only with `mode: all`. Give them a workflow of their own: maintenance.yml.")
        tip, job = session.branch_tip(session.default_branch), session.job()
        with open_context(job, Revisions(session.clone.path, tip, tip)) as context:
            upkeep = Upkeep(session, context)
            for chore in chores:
                upkeep.attend(chore)
            return upkeep.ending()


class Upkeep:
    def __init__(self, session: Session, context: ChoreContext) -> None:
        self._session, self._context, self._round = session, context, MaintenanceRun(context.job)
        self._census = self._count()

    def attend(self, chore: Chore) -> None:
        if self._round.is_cancelled:
            return
        with self._round.guarded(chore.title):
            if chore.kind == "refresh":
                self._refresh()
            elif chore.kind == "backlog":
                self._backlog(chore)
            else:
                self._round.attempt(chore.title, partial(propose, self._session, self._context, chore, self._room > 0))

    def ending(self) -> Summed:
        if not self._round.is_cancelled and self._opened:
            with suppress(MiracleError):
                self._census = self._count()
        summary = summarise(self._round, self._context, self._census.tally)
        return Summed(overall(self._round.entries), summary=summary)

    @property
    def _opened(self) -> set[str]:
        """Since the census."""
        urls = {entry.result.pull_request for entry in self._round.entries}
        return {url for url in urls if url} - {pull.url for pull in self._census.pulls}

    @property
    def _room(self) -> int:
        return max(0, room_for_pulls(self._census, self._session.settings) - len(self._opened))

    def _count(self) -> Census:
        return take_census(self._session.api, self._session.runner.repository)

    def _refresh(self) -> None:
        if not self._census.open:
            raise NothingToDo("Miracle has no open pull request.")
        for pull in self._census.open:
            refresh = partial(refresh_pull, pull=pull)
            self._round.attempt(f"pull-{pull.number}", partial(run_apart, self._session, refresh))

    def _backlog(self, chore: Chore) -> None:
        session, done = self._session, self._round
        waiting = waiting_issues(session.api, self._census, session.settings.triggers.label)
        if not waiting:
            raise NothingToDo("No labelled issue is waiting.")
        if session.runner.variable("MIRACLE_MATRIX").lower() == "true":
            left = len(waiting) - self._hand_out(chore, waiting)
        else:
            left = len(waiting) - self._take(waiting)
        if left and not done.is_cancelled:
            why = FULL if not self._room else SPENT if not done.shared_budget.jobs else "A later round takes them."
            done.enter(
                f"{chore.title}-left",
                Result(outcome=Outcome.SKIPPED, reason=f"{counted(left, 'issue')} left waiting. {why}"),
            )

    def _hand_out(self, chore: Chore, waiting: Sequence[int]) -> int:
        if jobs := job_matrix(waiting, self._room, self._round.shared_budget):
            self._session.runner.set_output("matrix", matrix_json(jobs))
            share = f"${jobs[0]['cost_usd']:g} and {jobs[0]['requests']} requests"
            reason = f"The matrix takes {counted(len(jobs), 'issue')}, with at most {share} for each."
            self._round.enter(chore.title, Result(outcome=Outcome.PLANNED, reason=reason))
        return len(jobs)

    def _take(self, waiting: Sequence[int]) -> int:
        done, taken = self._round, 0
        for number in in_turn(waiting, self._room + _SPARE_ISSUES):
            if not (self._room and done.shared_budget.jobs):
                break
            done.attempt(f"issue-{number}", partial(run_apart, self._session, partial(take_issue, number=number)))
            taken += 1
            # Two errors in a row are no fault of the issues, and every other one would be told the same.
            if done.is_cancelled or (taken > 1 and all(entry.result.error for entry in done.entries[-2:])):
                break
        return taken
