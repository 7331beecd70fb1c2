"""The limits on requests, attempts, time and cost, and the ledger that they are held against."""

import logging
import time
from collections.abc import Callable, Sequence

from pydantic import BaseModel

from bot.agent.work import Stop
from bot.config.settings import BudgetSettings
from bot.core.result import Outcome, Usage
from bot.core.text import counted
from bot.llm.protocol import Item, Model, Reply, Tool

log = logging.getLogger(__name__)


class Spent(BaseModel):
    requests: int = 0
    attempts: int = 0  # Of the current candidate.
    seconds: float = 0
    dollars: float = 0  # Of the requests whose price is known.


class Ledger(BaseModel):
    usage: Usage = Usage()
    attempts: int = 0
    spent: Spent = Spent()  # Starts again when someone resumes a run that was out of budget.
    transcript: list[Item] = []
    unused_reply: Reply | None = None


class Budget:
    """The agent's `Meter`."""

    def __init__(self, limits: BudgetSettings, ledger: Ledger, model: Model | None, began: float) -> None:
        self.model_name = ""
        self.save: Callable[[bool], None] = lambda with_files: None
        self._limits, self._ledger, self._model = limits, ledger, model
        self._began = began - ledger.spent.seconds

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def seconds_left(self) -> float:
        return self._limits.minutes * 60 - self.seconds

    @property
    def requests_left(self) -> int:
        return self._limits.requests - self._ledger.spent.requests

    @property
    def share_used(self) -> float:
        """Of whichever limit that the candidates share is nearest."""
        spent, limits = self._ledger.spent, self._limits
        return max(
            spent.requests / limits.requests, spent.dollars / limits.cost_usd, self.seconds / 60 / limits.minutes
        )

    @property
    def attempts_left(self) -> int:
        return self._limits.attempts - self._ledger.spent.attempts

    def record(self, item: Item) -> None:
        self._ledger.transcript.append(item)

    def count_attempt(self) -> None:
        self._ledger.attempts += 1
        self._ledger.spent.attempts += 1

    def check_attempts(self) -> None:
        if self.attempts_left <= 0:
            raise _exhausted(counted(self._limits.attempts, "attempt"), "attempts")

    def out_of_time(self) -> Stop:
        return _exhausted(f"{self._limits.minutes:g} minutes", "minutes")

    def ask(self, conversation: Sequence[Item], tools: Sequence[Tool]) -> Reply:
        reply = self._ledger.unused_reply or self._buy(conversation, tools)
        self._ledger.unused_reply = None
        return reply

    def _buy(self, conversation: Sequence[Item], tools: Sequence[Tool]) -> Reply:
        ledger = self._ledger
        assert self._model, "only a plan that needs no model runs without one"
        if self.requests_left <= 0:
            raise _exhausted(counted(self._limits.requests, "model request"), "requests")
        if ledger.spent.dollars >= self._limits.cost_usd:
            raise _exhausted(f"${self._limits.cost_usd:g}", "cost_usd")
        if self.seconds_left <= 0:
            raise self.out_of_time()
        self.save(True)
        reply = self._model.reply(self.model_name, conversation, tools, self.seconds_left)
        price_was_known = ledger.usage.cost_usd is not None
        ledger.usage += reply.usage
        ledger.spent.requests += 1
        ledger.spent.dollars += reply.usage.cost_usd or 0
        ledger.unused_reply = reply
        self.record(reply)
        self.save(False)
        log.info("The model replied", extra={"data": {"model": self.model_name, **reply.usage.model_dump()}})
        if price_was_known and reply.usage.cost_usd is None:
            log.warning("The price of %s is unknown, so `budget.cost_usd` cannot hold. Set `model.price`.", reply.model)
        return reply


def _exhausted(amount: str, key: str) -> Stop:
    return Stop(Outcome.OUT_OF_BUDGET, f"The run reached its limit of {amount} (`budget.{key}`).")
