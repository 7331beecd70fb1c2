"""What Miracle remembers about a thread. It lies hidden in the status comment, which even the work job can write."""

import json
import re
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from bot.core.errors import SetupError
from bot.github.records import MARKER, CiRun

STATUS_MARKER = f"{MARKER}status"
_HIDDEN = re.compile(rf"{STATUS_MARKER} (.*?) -->")
KEPT = 400  # Of each list, so that the comment stays within GitHub's limit.

Hex = Annotated[str, Field(pattern="^[0-9a-f]*$")]


class Ledger(BaseModel, frozen=True):
    format: Literal[1] = 1
    answered: tuple[str, ...] = ()  # Keys of comments.
    unfinished: tuple[str, ...] = ()  # Taken by a run that broke off. Only running their own job again takes them up.
    runs: tuple[str, ...] = ()  # When each run that could call the model began.
    delivered: Hex = ""  # The last commit that reached a pull request and was announced.
    settled: tuple[str, ...] = ()  # Keys of the remarks on a pull request that have been dealt with.
    repairs: int = 0  # Times that the model was set to repair CI.
    failed_run: CiRun | None = None  # The last one, for whichever run next works on its commit.

    # The latest run.
    run_id: str = ""
    began: str = ""
    sender: str = ""  # Of the event that started it.
    phase: Literal["working", "unfinished", "waiting", "out_of_budget", "done"] = "done"
    request: Hex = ""  # A digest of the task's text.
    start: Hex = ""  # The commit that it worked on, and the one that the proof compares against.
    base: Hex = ""
    merged: Hex = ""  # The base's commit that it merged, if any.
    asked: tuple[str, ...] = ()  # Keys of the remarks that it is to deal with.
    approved: tuple[str, ...] = ()  # Ids of approvals.
    shown: tuple[str, ...] = ()  # Ids of those that it waits for.
    too_early: tuple[str, ...] = ()  # Keys of `approve` commands written before these were shown.
    result_seal: str = ""  # Digests of what the work job handed over.
    state_seal: str = ""

    @classmethod
    def read(cls, comment: str) -> Self:
        found = _HIDDEN.match(comment)
        try:
            return cls.model_validate_json(found[1] if found else "{}")
        except ValidationError as error:
            if any(each["loc"] == ("format",) for each in error.errors()):
                raise SetupError(
                    "A newer version of Miracle wrote the status comment. Upgrade Miracle, or delete that comment."
                ) from None
            return cls()

    def marker(self) -> str:
        hidden = json.dumps({"format": self.format, **self.model_dump(exclude_defaults=True)}, separators=(",", ":"))
        return f"{STATUS_MARKER} " + hidden.replace(">", "\\u003e") + " -->"
