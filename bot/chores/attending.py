"""Doing one chore, unless what is remembered of it says that this would be paid for twice."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel

from bot.chores.asked import find_plan, find_prompt
from bot.chores.dependencies import find_raises
from bot.chores.failing import find_failing
from bot.chores.flaky import find_flaky, without_luck
from bot.chores.ground import Ground
from bot.chores.lint import find_lint
from bot.chores.need import Need, NothingToDo
from bot.excerpt import one_line, short_digest
from bot.result import Outcome, Result
from bot.settings import Chore

# Each is given what maintainers declined, and takes out of that set what it sees to be cured.
FINDERS: dict[str, Callable[[Chore, Ground, set[str]], Need]] = {
    "failing-tests": find_failing,
    "flaky-tests": find_flaky,
    "lint": find_lint,
    "dependencies": find_raises,
    "prompt": find_prompt,
    "plan": find_plan,
}
RECORD = "chore.json"


class Try(BaseModel, frozen=True):
    situation: str = ""  # A digest of the code and the settings.
    subject: str = ""  # A digest of what was needed.
    items: tuple[str, ...] = ()
    ending: str = ""


class Record(BaseModel, frozen=True):
    """What is remembered of one chore."""

    format: Literal[1] = 1
    last: Try = Try()
    proposals: dict[str, Try] = {}  # What each pull request holds, by its number.

    def without(self, items: set[str]) -> "Record":
        kept = {
            number: each.model_copy(update={"items": tuple(item for item in each.items if item not in items)})
            for number, each in self.proposals.items()
        }
        return Record(last=self.last, proposals=kept)


class Unchanged(NothingToDo):
    def __init__(self, last: Try) -> None:
        super().__init__(f"Nothing has changed since the last try, which ended: {last.ending}")


@dataclass(frozen=True)
class Due:
    need: Need
    situation: str

    def ended(self, result: Result) -> Try:
        ending = one_line(f"`{result.outcome}`. {result.reason}", 300)
        return Try(situation=self.situation, subject=self.need.subject, items=self.need.items, ending=ending)


def look(chore: Chore, ground: Ground, last: Try, declined: set[str]) -> Due:
    """Raises `NothingToDo`."""
    job = ground.job
    situation = short_digest(repr((ground.tree, job.settings.model_dump(exclude_defaults=True), bool(job.api_key))))
    is_as_before = situation == last.situation
    if is_as_before and chore.kind == "flaky-tests":
        ground.flaky = last.items
    if is_as_before and chore.kind != "dependencies":  # Which alone also depends on the world outside.
        raise Unchanged(last)
    need = FINDERS[chore.kind](chore, ground, declined)
    if is_as_before and (need.subject == last.subject or need.adds_nothing_to(last.items)):
        raise Unchanged(last)
    return Due(replace(need, meet=lambda job: without_luck(need.meet(job), ground)), situation)


def is_worth_remembering(result: Result) -> bool:
    """An error may pass, and a try that was called off or found the budget spent was none."""
    never_began = result.outcome is Outcome.OUT_OF_BUDGET and not result.usage.requests
    return result.outcome not in (Outcome.ERROR, Outcome.SKIPPED) and not never_began
