"""Doing one chore, unless what is remembered of it says that this would be paid for twice."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel

from bot.chores.asked import find_plan, find_prompt
from bot.chores.context import ChoreContext
from bot.chores.dependencies import find_raises
from bot.chores.failing import find_failing
from bot.chores.flaky import find_flaky, without_luck
from bot.chores.lint import find_lint
from bot.chores.need import ChoreFinding, NothingToDo
from bot.config.settings import Chore
from bot.core.result import Outcome, Result
from bot.core.text import one_line, short_digest

# Each is given what maintainers declined, and takes out of that set what it sees to be cured.
FINDERS: dict[str, Callable[[Chore, ChoreContext, set[str]], ChoreFinding]] = {
    "failing-tests": find_failing,
    "flaky-tests": find_flaky,
    "lint": find_lint,
    "dependencies": find_raises,
    "prompt": find_prompt,
    "plan": find_plan,
}
RECORD = "chore.json"


class ChoreAttempt(BaseModel, frozen=True):
    situation: str = ""  # A digest of the code and the settings.
    subject: str = ""  # A digest of what was needed.
    items: tuple[str, ...] = ()
    ending: str = ""


class Record(BaseModel, frozen=True):
    """What is remembered of one chore."""

    format: Literal[1] = 1
    last: ChoreAttempt = ChoreAttempt()
    proposals: dict[str, ChoreAttempt] = {}  # What each pull request holds, by its number.

    def without(self, items: set[str]) -> "Record":
        kept = {
            number: each.model_copy(update={"items": tuple(item for item in each.items if item not in items)})
            for number, each in self.proposals.items()
        }
        return Record(last=self.last, proposals=kept)


class Unchanged(NothingToDo):
    def __init__(self, last: ChoreAttempt) -> None:
        super().__init__(f"Nothing has changed since the last try, which ended: {last.ending}")


@dataclass(frozen=True)
class DueChore:
    need: ChoreFinding
    situation: str

    def ended(self, result: Result) -> ChoreAttempt:
        ending = one_line(f"`{result.outcome}`. {result.reason}", 300)
        return ChoreAttempt(situation=self.situation, subject=self.need.subject, items=self.need.items, ending=ending)


def look(chore: Chore, context: ChoreContext, last: ChoreAttempt, declined: set[str]) -> DueChore:
    """Raises `NothingToDo`."""
    job = context.job
    situation = short_digest(repr((context.tree, job.settings.model_dump(exclude_defaults=True), bool(job.api_key))))
    is_as_before = situation == last.situation
    if is_as_before and chore.kind == "flaky-tests":
        context.flaky = last.items
    if is_as_before and chore.kind != "dependencies":  # Which alone also depends on the world outside.
        raise Unchanged(last)
    need = FINDERS[chore.kind](chore, context, declined)
    if is_as_before and (need.subject == last.subject or need.adds_nothing_to(last.items)):
        raise Unchanged(last)
    return DueChore(replace(need, meet=lambda job: without_luck(need.meet(job), context)), situation)


def is_worth_remembering(result: Result) -> bool:
    """An error may pass, and a try that was called off or found the budget spent was none."""
    never_began = result.outcome is Outcome.OUT_OF_BUDGET and not result.usage.requests
    return result.outcome not in (Outcome.ERROR, Outcome.SKIPPED) and not never_began
