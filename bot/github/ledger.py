"""What Miracle remembers about one issue. It lies hidden in the status comment, which even the work job can write."""

import json
import re
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from bot.github.records import MARKER

STATUS_MARKER = f"{MARKER}status"
_HIDDEN = re.compile(rf"{STATUS_MARKER} (.*?) -->")
KEPT = 500  # Of each list, so that the comment stays within GitHub's limit.

Hex = Annotated[str, Field(pattern="^[0-9a-f]*$")]


class Ledger(BaseModel, frozen=True):
    format: Literal[1] = 1
    answered: tuple[str, ...] = ()  # Keys of comments.
    unfinished: tuple[str, ...] = ()  # Taken by a run that broke off. Only running their own job again takes them up.
    runs: tuple[str, ...] = ()  # When each run that could call the model began.
    delivered: Hex = ""  # The last commit that reached a pull request and was announced.

    # The latest run.
    sender: str = ""  # Of the event that started it.
    phase: Literal["working", "unfinished", "waiting", "out_of_budget", "done"] = "done"
    request: Hex = ""  # A digest of the task's text.
    start: Hex = ""  # The commit that it worked on, and the one that the proof compares against.
    base: Hex = ""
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
        except ValidationError:
            return cls()

    def marker(self) -> str:
        hidden = json.dumps({"format": self.format, **self.model_dump(exclude_defaults=True)}, separators=(",", ":"))
        return f"{STATUS_MARKER} " + hidden.replace(">", "\\u003e") + " -->"
