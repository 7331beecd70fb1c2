"""The limits on requests, attempts, time and cost. Every request to the model goes through here."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from bot.agent.work import ModelBudget, Stop
from bot.config.settings import BudgetSettings, ModelSettings
from bot.core.result import Outcome
from bot.core.text import counted
from bot.llm.protocol import Item, Model, Reply, Tool
from bot.run.checkpoint import Checkpoint, CheckpointWriter
from bot.run.job import Clock

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Budget(ModelBudget):
    """The counts are kept in the checkpoint."""

    limits: BudgetSettings
    models: ModelSettings
    model: Model | None
    checkpoint: Checkpoint
    writer: CheckpointWriter
    clock: Clock

    @property
    def model_name(self) -> str:
        """Candidates after the first use `model.escalate`, if it is set."""
        return (self.checkpoint.candidate > 1 and self.models.escalate) or self.models.name

    @property
    def seconds(self) -> float:
        return self.clock.seconds

    @property
    def requests_left(self) -> int:
        return self.limits.requests - self.checkpoint.ledger.spent.requests

    @property
    def attempts_left(self) -> int:
        return self.limits.attempts - self.checkpoint.ledger.spent.attempts

    @property
    def share_used(self) -> float:
        """The largest fraction used of the limits that all candidates share: requests, cost and time."""
        spent, limits = self.checkpoint.ledger.spent, self.limits
        return max(spent.requests / limits.requests, spent.dollars / limits.cost_usd, self.seconds / self.clock.limit)

    def record(self, item: Item) -> None:
        self.checkpoint.ledger.transcript.append(item)

    def count_attempt(self) -> None:
        self.checkpoint.ledger.attempts += 1
        self.checkpoint.ledger.spent.attempts += 1

    def check_attempts(self) -> None:
        if self.attempts_left <= 0:
            raise _limit_reached(counted(self.limits.attempts, "attempt"), "attempts")

    def ask(self, conversation: Sequence[Item], tools: Sequence[Tool]) -> Reply:
        """Ask the model. The reply is recorded and saved, so that a resumed run does not pay for it again."""
        reply = self.checkpoint.ledger.unused_reply or self._request(conversation, tools)
        self.checkpoint.ledger.unused_reply = None
        return reply

    def _request(self, conversation: Sequence[Item], tools: Sequence[Tool]) -> Reply:
        ledger = self.checkpoint.ledger
        assert self.model, "only a plan that needs no model runs without one"
        if self.requests_left <= 0:
            raise _limit_reached(counted(self.limits.requests, "model request"), "requests")
        if ledger.spent.dollars >= self.limits.cost_usd:
            raise _limit_reached(f"${self.limits.cost_usd:g}", "cost_usd")
        if self.clock.seconds_left <= 0:
            raise out_of_time(self.limits)
        self.writer.save()
        reply = self.model.reply(self.model_name, conversation, tools, self.clock.seconds_left)
        price_was_known = ledger.usage.cost_usd is not None
        ledger.usage += reply.usage
        ledger.spent.requests += 1
        ledger.spent.dollars += reply.usage.cost_usd or 0
        ledger.unused_reply = reply
        self.record(reply)
        self.writer.save(with_files=False)
        log.info("The model replied", extra={"data": {"model": self.model_name, **reply.usage.model_dump()}})
        if price_was_known and reply.usage.cost_usd is None:
            log.warning("The price of %s is unknown, so `budget.cost_usd` cannot hold. Set `model.price`.", reply.model)
        return reply


def out_of_time(limits: BudgetSettings) -> Stop:
    return _limit_reached(f"{limits.minutes:g} minutes", "minutes")


def _limit_reached(amount: str, key: str) -> Stop:
    return Stop(Outcome.OUT_OF_BUDGET, f"The run reached its limit of {amount} (`budget.{key}`).")
