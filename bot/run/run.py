"""A run under way: what every state is given."""

import re
from dataclasses import dataclass

from bot.agent.work import RunContext, Stop, Stuck, Work
from bot.core.result import Outcome
from bot.core.task import Task
from bot.core.text import one_line, short_digest
from bot.run.budget import Budget
from bot.run.checkpoint import Checkpoint

MOST_EQUAL_REJECTIONS = 3


@dataclass(frozen=True)
class Run:
    bench: RunContext
    budget: Budget
    checkpoint: Checkpoint
    task: Task

    @property
    def work(self) -> Work:
        return self.checkpoint.work

    @property
    def has_supplied_plan(self) -> bool:
        return bool(self.work.plan and self.work.plan.supplied)

    @property
    def has_coder(self) -> bool:
        """A plan of commands alone has nobody to send a patch back to."""
        return bool(self.work.conversation)

    @property
    def has_more_candidates(self) -> bool:
        return not self.has_supplied_plan and self.checkpoint.candidate < self.bench.settings.budget.candidates

    @property
    def owes_a_test(self) -> bool:
        is_bug = bool(self.work.plan and self.work.plan.kind == "bug")
        return is_bug and self.has_coder and not (self.work.no_test_reason or self.task.tests_exist)

    def times_rejected(self, symptoms: str) -> int:
        return self.checkpoint.rejections.count(_signature(symptoms))

    def reject(self, symptoms: str, reason: str) -> None:
        """Raises `Stop` if another try would be in vain."""
        if not self.has_coder:
            raise Stop(Outcome.GAVE_UP, f"The plan's patch was not accepted. {one_line(reason, 400)}")
        self.checkpoint.rejections.append(_signature(symptoms))
        if self.times_rejected(symptoms) >= MOST_EQUAL_REJECTIONS:
            raise Stuck(f"{MOST_EQUAL_REJECTIONS} attempts ended in the same way: {one_line(reason, 400)}")

    def next_candidate(self, why: str) -> str:
        checkpoint = self.checkpoint
        self.bench.report(f"Candidate {checkpoint.candidate} is set aside. {one_line(why)}")
        checkpoint.candidate += 1
        checkpoint.ledger.spent.attempts = 0
        checkpoint.earlier_commands += self.work.commands
        checkpoint.rejections, checkpoint.warnings, checkpoint.causes = [], (), [one_line(why, 600)]
        checkpoint.work = Work.upon(self.bench.workspace, checkpoint.start, checkpoint.draft)
        self.work.seconds_in_steps = self.budget.seconds
        self.bench.working_copy.restore(self.work.tree)
        return "next candidate"


def _signature(symptoms: str) -> str:
    return short_digest(re.sub(r"0x[0-9a-f]+|:\d+|pytest-\d+", "", symptoms))
