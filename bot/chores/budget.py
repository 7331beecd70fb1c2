"""The total budget of a maintenance run, and the share that each of its jobs gets."""

import math
from dataclasses import dataclass

from bot.config.settings import BudgetSettings, Settings
from bot.core.result import Usage

LEAST_SHARE = 0.25  # Of the `budget` setting. A job with less is likely to stop before it has a result.
_PARTS_OF_A_DOLLAR = 10_000


@dataclass(frozen=True)
class SharedBudget:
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
        return max(
            1, int(min(self.requests / math.ceil(self.each.requests * LEAST_SHARE), self.dollars / least_dollars))
        )

    def share(self, jobs: int = 1) -> BudgetSettings:
        """One job's budget, rounded down so that the shares never exceed the total. It may allow no request."""
        if not self.jobs:
            return self.each.model_copy(update={"requests": 0})
        dollars = max(1, math.floor(self.dollars / jobs * _PARTS_OF_A_DOLLAR)) / _PARTS_OF_A_DOLLAR
        limits = {
            "requests": min(self.each.requests, self.requests // jobs),
            "cost_usd": min(self.each.cost_usd, dollars),
        }
        return self.each.model_copy(update=limits)
