"""The limits on requests, attempts, time and cost. Every request to the model goes through here."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from bot.agent.work import ModelBudget, Stop
from bot.config.settings import BudgetSettings
from bot.core.result import Outcome, Usage
from bot.core.text import counted
from bot.llm.protocol import Item, Model, ModelError, Reply, Tool
from bot.run.checkpoint import CHECKPOINT, Checkpoint, store
from bot.run.images import ask_with_images, withhold_images
from bot.run.job import Job
from bot.sandbox import Sandbox
from bot.workspace import PathError, WorkingCopy, Workspace

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Budget(ModelBudget):
    """The counts are kept in the checkpoint, which is saved before and after each request."""

    job: Job
    model: Model | None
    checkpoint: Checkpoint
    workspace: Workspace
    working_copy: WorkingCopy
    began: float  # A value of `time.monotonic()`, moved back by the time that earlier runs spent.

    @property
    def limits(self) -> BudgetSettings:
        return self.job.settings.budget

    @property
    def model_name(self) -> str:
        """Candidates after the first use `model.escalate`, if it is set."""
        models = self.job.settings.model
        return (self.checkpoint.candidate > 1 and models.escalate) or models.name

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began

    @property
    def requests_left(self) -> int:
        return self.limits.requests - self.checkpoint.ledger.spent.requests

    @property
    def attempts_left(self) -> int:
        return self.limits.attempts - self.checkpoint.ledger.spent.attempts

    @property
    def share_used(self) -> float:
        """The largest fraction used of the limits that all candidates share: requests, cost and time."""
        spent, limits, minutes = self.checkpoint.ledger.spent, self.limits, self.seconds / 60
        return max(spent.requests / limits.requests, spent.dollars / limits.cost_usd, minutes / limits.minutes)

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

    def withhold_images(self) -> bool:
        return withhold_images(self.model_name, self.checkpoint)

    def save_checkpoint(self, with_files: bool = True) -> None:
        """Write the checkpoint, with the files of the working copy as they are, or else as they were last saved."""
        checkpoint = self.checkpoint
        if with_files:
            with suppress(PathError):  # A file is too large. The model is told so when it submits.
                checkpoint.work.tree = self.working_copy.snapshot()
        checkpoint.ledger.spent.seconds = self.seconds
        checkpoint.patches = {
            tree: checkpoint.patches.get(tree) or self.workspace.compare(checkpoint.start, tree).diff.decode("latin-1")
            for tree in checkpoint.trees()
        }
        store(checkpoint, self.job.state / CHECKPOINT, self.job.secrets)

    def _request(self, conversation: Sequence[Item], tools: Sequence[Tool]) -> Reply:
        ledger = self.checkpoint.ledger
        assert self.model, "only a plan that needs no model runs without one"
        if self.requests_left <= 0:
            raise _limit_reached(counted(self.limits.requests, "model request"), "requests")
        if ledger.spent.dollars >= self.limits.cost_usd:
            raise _limit_reached(f"${self.limits.cost_usd:g}", "cost_usd")
        time_limit = self.limits.minutes * 60
        if self.seconds >= time_limit:
            raise out_of_time(self.limits)
        self.save_checkpoint()
        seconds = time_limit - self.seconds
        try:
            reply = ask_with_images(self.model, self.model_name, conversation, tools, seconds, self.checkpoint)
        except ModelError as error:
            self._count(error.usage)
            self.save_checkpoint(with_files=False)
            raise
        self._count(reply.usage)
        ledger.spent.requests += 1
        ledger.unused_reply = reply
        self.record(reply)
        self.save_checkpoint(with_files=False)
        log.info("The model replied", extra={"data": {"model": self.model_name, **reply.usage.model_dump()}})
        return reply

    def _count(self, usage: Usage) -> None:
        ledger = self.checkpoint.ledger
        if usage.cost_usd is None and ledger.usage.cost_usd is not None:
            if usage.input_tokens:
                problem = f"The price of {self.model_name} is unknown", "Set `model.price`"
            else:
                problem = "The endpoint reports no usage", "Limit the run with `budget.requests`"
            log.warning("%s, so `budget.cost_usd` cannot hold. %s.", *problem)
        ledger.usage += usage
        ledger.spent.dollars += usage.cost_usd or 0


@contextmanager
def stopping_at(deadline: float, sandbox: Sandbox) -> Iterator[None]:
    """End whatever still runs at this value of `time.monotonic()`."""
    timer = threading.Timer(min(deadline - time.monotonic(), threading.TIMEOUT_MAX), sandbox.stop)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def out_of_time(limits: BudgetSettings) -> Stop:
    return _limit_reached(f"{limits.minutes:g} minutes", "minutes")


def _limit_reached(amount: str, key: str) -> Stop:
    return Stop(Outcome.OUT_OF_BUDGET, f"The run reached its limit of {amount} (`budget.{key}`).")
