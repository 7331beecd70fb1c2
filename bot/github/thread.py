"""The comments on one issue or pull request, Miracle's status comment among them, and the state hidden in it."""

import json
import logging
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from time import sleep
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from bot.core.errors import SetupError
from bot.core.result import Outcome, Result
from bot.core.secrets import Secrets
from bot.github.branch import BranchPlan
from bot.github.client.api import Api
from bot.github.client.records import MARKER, CiRun, Comment, Pull, timestamp
from bot.github.client.transport import NotFound

log = logging.getLogger(__name__)

STATUS_MARKER = f"{MARKER}status"
MAX_KEPT = 400  # Entries of each list, so that the comment stays within GitHub's size limit.
PAUSE_SECONDS, MAX_PAUSES = 20, 60  # While waiting for another run.
_HIDDEN_STATE = re.compile(rf"{STATUS_MARKER} (.*?) -->")
_REPLY = re.compile(rf"{MARKER}reply (.*?)-->")

Hex = Annotated[str, Field(pattern="^[0-9a-f]*$")]


class DamagedStatus(SetupError):
    def __init__(self) -> None:
        super().__init__("The status comment is damaged, so Miracle cannot count its runs. Delete that comment.")


class ThreadState(BaseModel, validate_assignment=True):
    """What Miracle remembers about a thread. It is kept in the status comment, which the work job can write too.

    The field names are the stored keys. Change them only through the methods: an invalid value is refused there.
    """

    format: Literal[1] = 1
    answered: tuple[str, ...] = ()  # Keys of commands.
    unfinished: tuple[str, ...] = ()  # Keys of commands whose run broke off. Only a rerun of their job takes them up.
    runs: tuple[str, ...] = ()  # When each run that could call the model began.
    delivered: Hex = ""  # The last commit that reached a pull request and was announced.
    settled: tuple[str, ...] = ()  # Keys of the remarks on a pull request that have been dealt with.
    repairs: NonNegativeInt = 0  # How often the model was asked to repair CI.
    failed_run: CiRun | None = None  # The last failed CI run, for the next run that works on its commit.
    asked_base: str = ""  # From `--base`. It holds until the work has reached a pull request.

    # The latest run.
    run_id: str = ""
    began: str = ""
    sender: str = ""  # Who sent the event that started it.
    askers: tuple[str, ...] = ()  # The people whose commands it serves.
    phase: Literal["working", "unfinished", "waiting", "out_of_budget", "done"] = "done"
    request: Hex = ""  # A digest of the task's text.
    target: str = ""  # The branch that the work is for.
    start: Hex = ""  # The commit that it worked on.
    base: Hex = ""  # The commit that the proof compares against.
    merged: Hex = ""  # The base's commit that it merged, if any.
    asked: tuple[str, ...] = ()  # Keys of the remarks that it is to deal with.
    approved: tuple[str, ...] = ()  # Ids of the approvals that it has.
    shown: tuple[str, ...] = ()  # Ids of the approvals that it waits for.
    too_early: tuple[str, ...] = ()  # Keys of `approve` commands written before those were shown.
    result_seal: str = ""  # Digests of the work job's artifact.
    state_seal: str = ""

    @classmethod
    def read(cls, comment: str) -> Self:
        """Read a status comment. An invalid field gets its default, unless that would reset a run cap."""
        found = _HIDDEN_STATE.match(comment)
        try:
            stored = json.loads(found[1] if found else comment or "{}")  # A marker that does not match is no JSON.
        except ValueError:
            raise DamagedStatus from None
        if not isinstance(stored, dict):
            raise DamagedStatus
        if isinstance(stored.get("runs"), list):  # A run with an invalid time still counts.
            stored["runs"] = [began if isinstance(began, str) else "" for began in stored["runs"]]
        try:
            return cls.model_validate(stored)
        except ValidationError as error:
            invalid = {each["loc"][0] for each in error.errors()}
        if "format" in invalid:
            raise SetupError(
                "A newer version of Miracle wrote the status comment. Upgrade Miracle, or delete that comment."
            )
        if invalid & {"runs", "repairs"}:
            raise DamagedStatus
        return cls.model_validate({key: value for key, value in stored.items() if key not in invalid})

    def marker(self) -> str:
        """Return the HTML comment that starts the status comment."""
        hidden = json.dumps({"format": self.format, **self.model_dump(exclude_defaults=True)}, separators=(",", ":"))
        return f"{STATUS_MARKER} " + hidden.replace(">", "\\u003e") + " -->"

    def record_ci_failure(self, run: CiRun) -> None:
        self.failed_run = run

    def start_run(self, command_keys: Iterable[str], *, sender: str, run_id: str) -> None:
        self.sender, self.run_id, self.began, self.phase = sender, run_id, timestamp(), "working"
        self.unfinished = tuple(dict.fromkeys((*self.unfinished, *command_keys)))[-MAX_KEPT:]
        self.result_seal = self.state_seal = ""

    def start_fix(self, request: str, asked: Sequence[str], approved: Sequence[str], *, is_repair: bool) -> None:
        """Record what the run is asked for, and count it towards the caps."""
        self.runs, self.repairs = (*self.runs, timestamp())[-MAX_KEPT:], self.repairs + is_repair
        self.request, self.asked, self.approved, self.shown = request, tuple(asked[-MAX_KEPT:]), tuple(approved), ()

    def record_commands(self, askers: Iterable[str], base: str) -> None:
        self.askers, self.asked_base = tuple(dict.fromkeys(askers)), base or self.asked_base

    def forget_base(self) -> None:
        self.asked_base = ""

    def record_no_model_call(self, *, is_repair: bool, is_bare: bool) -> None:
        """The run counts towards no cap. If it had no words to act on, it has also dealt with no remark."""
        self.runs, self.repairs = self.runs[:-1], self.repairs - is_repair
        if is_bare:
            self.asked = ()

    def record_branch(self, branch: BranchPlan) -> None:
        self.target, self.start, self.base, self.merged = branch.target, branch.start, branch.base, branch.merged

    def seal_artifact(self, *, result: str, state: str) -> None:
        self.result_seal, self.state_seal = result, state

    def settle_request(self, commit: str, *, called_model: bool) -> None:
        """Record that the request is dealt with, by this commit or by no change."""
        self.delivered, self.asked_base = commit or self.delivered, ""
        self.settled, self.asked = (*self.settled, *self.asked)[-MAX_KEPT:], ()
        if not called_model:  # The CI failure was the base's, or the branch has left that commit.
            self.failed_run = None

    def end_run(self, result: Result) -> None:
        if result.outcome is Outcome.ERROR:
            self.phase = "unfinished"
            return
        self.phase = "out_of_budget" if result.outcome is Outcome.OUT_OF_BUDGET else "done"
        self.answered, self.unfinished = (*self.answered, *self.unfinished)[-MAX_KEPT:], ()

    def await_approval(self, shown: Iterable[str], too_early: Sequence[str]) -> None:
        self.phase, self.shown, self.too_early = "waiting", tuple(shown), tuple(too_early[-MAX_KEPT:])


def is_status_comment(api: Api, comment: Comment) -> bool:
    return comment.place == "issue" and comment.body.startswith(STATUS_MARKER) and api.is_miracle(comment.author)


class Thread:
    def __init__(self, api: Api, number: int, secrets: Secrets, pull: Pull | None = None) -> None:
        self.api, self.number, self._secrets, self.pull = api, number, secrets, pull
        self._is_status = partial(is_status_comment, api)
        self.comments = self.fetch_comments()
        status = next(filter(self._is_status, self.comments), None)
        self.state = ThreadState.read(status.body if status else "")  # Stored by `set_status` and `save_state`.
        self._status_id = status.id if status else None
        self._status_text = status.body.partition("-->")[2].strip() if status else ""

    def fetch_comments(self) -> list[Comment]:
        """Return the comments and reviews as they are now, oldest first."""
        comments = self.api.comments(self.number)
        if not self.pull:
            return comments
        return sorted([*comments, *self.api.review_comments(self.number)], key=lambda each: each.created_at)

    def include(self, comment: Comment) -> None:
        """Add the event's own comment. GitHub's lists may not have it yet, or may have a later edit of it."""
        if comment.place == "review" and not any(each.anchor for each in self.comments):
            self.comments += self.api.comments_of_review(self.number, comment.id)
        self.comments = list({each.key: each for each in (*self.comments, comment)}.values())

    def read_new_replies(self) -> None:
        """Add the replies that another run has posted meanwhile. It does no harm to hold one twice."""
        self.comments += [each for each in self.fetch_comments() if each.is_marked]

    def conversation(self) -> list[Comment]:
        """Return people's comments, oldest first."""
        return list({comment.key: comment for comment in self.comments if not comment.is_marked}.values())

    def answered(self) -> set[str]:
        """Return the keys of everything that a run or a reply has answered."""
        return {*self.state.answered, *self.replied_to()}

    def replied_to(self) -> set[str]:
        replies = ((_REPLY.match(comment.body), comment.author) for comment in self.comments)
        return {key for found, author in replies if found and self.api.is_miracle(author) for key in found[1].split()}

    def set_status(self, markdown: str) -> None:
        """Write the status comment, with the state hidden in it."""
        self._status_text = markdown
        body = f"{self.state.marker()}\n\n{self._secrets.redact(markdown)}"
        if self._status_id is not None:
            with suppress(NotFound):  # Someone has deleted it.
                self.api.edit_comment(self._status_id, body)
                return
        self._status_id = self.api.post_comment(self.number, body, self._is_status).id

    def save_state(self) -> None:
        self.set_status(self._status_text)

    def reply(self, keys: Iterable[str], markdown: str) -> None:
        """Answer commands in a comment of their own, and leave the status comment as it is."""
        body = self._reply_body(keys, markdown)
        known = {comment.id for comment in self.comments}
        new = self.api.post_comment(self.number, body, lambda each: each.id not in known and each.body.strip() == body)
        self.comments.append(new)

    def reply_on_line(self, first_comment: int, keys: Iterable[str], markdown: str) -> None:
        self.api.reply_in_thread(self.number, first_comment, self._reply_body(keys, markdown))

    # A workflow's queue goes by number, so it cannot keep an issue's run apart from its pull request's or a chore's.
    # Waiting only saves work: a push is refused anyway if the branch has moved.

    def wait_for_other_run(self, own_run_id: str) -> bool:
        """Wait while another job works on this thread. Return whether there was one."""
        state, run_id = self.state, self.state.run_id
        if run_id in ("", own_run_id):
            return False
        for pauses in range(MAX_PAUSES):
            # Ask GitHub too, because a job that was killed never says that it is done.
            if (state.phase, state.run_id) != ("working", run_id) or not self.api.is_running(run_id):
                return pauses > 0
            log.info("Waiting for run %s, which works on the same branch.", run_id)
            sleep(PAUSE_SECONDS)
            state = Thread(self.api, self.number, self._secrets).state
        return True

    def wait_for_earlier_run_on(self, number: int, own_run_id: str) -> bool:
        """As `wait_for_other_run`, on another thread with the same branch. Only the run that began later waits."""
        with self.api.best_effort(f"look for a run on #{number}"):
            other = Thread(self.api, number, self._secrets)
            began_earlier = (other.state.began, number) < (self.state.began, self.number)
            return began_earlier and other.wait_for_other_run(own_run_id)
        return False

    def _reply_body(self, keys: Iterable[str], markdown: str) -> str:
        return f"{MARKER}reply {' '.join(keys)} -->\n\n{self._secrets.redact(markdown)}"
