"""Writes the status comment: progress while a run works, then how it ended and what to do next."""

import logging
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from time import monotonic

from bot.core.errors import MiracleError
from bot.core.rendering import render
from bot.core.result import Outcome, Result
from bot.github.actions import ActionsJob
from bot.github.clone import Clone
from bot.github.commands import parse_command
from bot.github.storage import KEPT_PATCH, Files, state_ref, store_state
from bot.github.thread import Thread
from bot.run.job import Progress
from bot.run.report import render_report
from bot.run.results import error_fields, error_result

log = logging.getLogger(__name__)

ROOM_CHARACTERS = 65_000  # GitHub takes 65,536.
SHOWN_PATCH_BYTES = 12_000
SECONDS_BETWEEN_EDITS = 15
MAX_EDITS = 3  # So that a first fix stays within 20 requests.


@dataclass(frozen=True)
class Ending:
    """A handler's result, and what became of it on GitHub."""

    result: Result
    note: str = ""  # Miracle's own Markdown, shown with the report.
    is_pushed: bool = False
    report_is_on_pull: bool = False
    commit: str = ""  # The commit that reached the pull request.
    summary: str = ""  # Of a maintenance run or a green CI run. It takes the place of the report.

    def job_summary(self) -> str:
        return self.summary or _with_advice(render_report(self.result), self.note)


def failure(error: BaseException, so_far: Result | None = None) -> Result:
    """Return the error as a result that keeps the work done before it."""
    if not isinstance(error, MiracleError | KeyboardInterrupt):
        log.error("Unexpected error", exc_info=error)
    return so_far.model_copy(update=error_fields(error)) if so_far else error_result(error)


class StatusReporter:
    """Reports one run on its thread. `activity` is `fix`, `plan`, `repair` or `verify`."""

    def __init__(self, thread: Thread, clone: Clone, actions: ActionsJob, activity: str = "fix") -> None:
        self._thread, self._clone, self._actions, self._activity = thread, clone, actions, activity
        self._verb = "verify" if activity == "verify" else "fix"  # The command that asks again.
        self._step, self._edits, self._edited_at = "prepare", 0, monotonic()
        self._max_edits = MAX_EDITS

    def show_working(self, step: str) -> None:
        self._step, self._edited_at = step, monotonic()
        text = render("github/working.md", verb=self._activity, state=step, run_url=self._actions.run_url)
        self._thread.set_status(text)

    def show_progress(self, progress: Progress) -> None:
        """Show a new step now and then. The pause doubles, so that a few edits last through a long run."""
        is_due = monotonic() - self._edited_at >= SECONDS_BETWEEN_EDITS * 2**self._edits
        if is_due and progress.state != self._step and self._edits < self._max_edits:
            self._edits += 1
            with self._thread.api.best_effort("show progress"):
                self.show_working(progress.state)

    def spare_requests(self) -> None:
        """Leave room for a signed commit, which can take a request for each of its files."""
        self._max_edits = 1

    def finish(self, ending: Ending, state_files: Files | None = None) -> Ending:
        """Store the run's state folder, unless that is None, and show the ending."""
        if ending.result.error != "cancelled":
            with suppress(KeyboardInterrupt):  # After a cancel this late, do the same below, in a hurry.
                return self.show_ending(ending, patch_is_kept=self._store(ending, state_files))
        self.hurry()
        shown = self.show_ending(ending)  # First, because there may be time for only one of the two.
        self._store(ending, state_files)
        return shown

    def show_ending(self, ending: Ending, *, patch_is_kept: bool = False) -> Ending:
        """If GitHub refuses the comment, return an error, so that the job fails and its summary says why."""
        try:
            self._record(ending)
            self._thread.set_status(self._ending_text(ending, patch_is_kept))
        except MiracleError as error:
            not_shown = MiracleError(f"{ending.result.reason} This could not be posted on GitHub: {error}")
            return replace(ending, result=failure(not_shown, ending.result))
        return ending

    def hurry(self) -> None:
        """Stop retrying. After a cancel, the runner allows only a few seconds."""
        self._thread.api.hurry()
        self._clone.hurry()

    def files_to_keep(self, ending: Ending, state_files: Files) -> Files:
        """Return what the next run may need. Finished work needs nothing."""
        if ending.result.outcome in (Outcome.PATCHED, Outcome.NO_CHANGE):
            return {}
        patch = self._unpublished_patch(ending)
        return {**state_files, KEPT_PATCH: patch} if patch else state_files

    def _store(self, ending: Ending, state_files: Files | None) -> bool:
        if state_files is None:
            return False
        return store_state(self._clone, self._actions, self._thread.number, self.files_to_keep(ending, state_files))

    def _record(self, ending: Ending) -> None:
        thread, result = self._thread, ending.result
        if self._verb == "fix" and (ending.commit or result.outcome is Outcome.NO_CHANGE):
            self._answer_review_threads(result, ending.commit)
            thread.state.settle_request(ending.commit, called_model=result.usage.requests > 0)
        thread.state.end_run(result)
        if result.outcome is Outcome.AWAITING_APPROVAL:
            # Nobody can approve a request that they have not seen yet.
            commands = ((comment.key, parse_command(comment.body)) for comment in thread.fetch_comments())
            too_early = [key for key, command in commands if command and command.verb == "approve"]
            thread.state.await_approval([approval.id for approval in result.approvals], too_early)

    def _answer_review_threads(self, result: Result, commit: str) -> None:
        """Each reply says only whether the commit changes the thread's file. People resolve the threads."""
        thread = self._thread
        waiting = set(thread.state.asked) - thread.replied_to()
        keys: dict[tuple[int, str], list[str]] = defaultdict(list)
        for comment in thread.comments:
            if comment.anchor and comment.key in waiting:
                keys[comment.anchor.thread, comment.anchor.path].append(comment.key)
        changed = result.files_modified if result.patch else ()  # Not what a merge of the base brought along.
        for (first_comment, path), answered in keys.items():
            reply = render("github/thread_reply.md", result=result, commit=commit, is_changed=path in changed)
            try:
                thread.reply_on_line(first_comment, answered, reply)
            except MiracleError as error:
                log.warning("Could not reply in a review thread: %s", error)

    def _ending_text(self, ending: Ending, patch_is_kept: bool) -> str:
        patch = self._unpublished_patch(ending) if self._verb == "fix" else b""
        advice = render("github/advice.md", result=ending.result, note=ending.note, verb=self._verb)
        appendix = render(
            "github/appendix.md",
            patch=patch.decode(errors="replace") if len(patch) <= SHOWN_PATCH_BYTES else "",
            kept_at=(state_ref(self._thread.number), KEPT_PATCH) if patch and patch_is_kept else None,
            run_url=self._actions.run_url,
        )
        if ending.report_is_on_pull:
            return f"{advice}\n\n{appendix}".strip()
        room = ROOM_CHARACTERS - len(f"{self._thread.state.marker()}{advice}{appendix}".encode())
        return f"{_with_advice(render_report(ending.result, limit=room), advice)}\n\n{appendix}".strip()

    def _unpublished_patch(self, ending: Ending) -> bytes:
        """Return the patch if it reached no branch and holds no secret."""
        patch = ending.result.patch
        return b"" if ending.is_pushed or self._actions.secrets.occur_in(patch) else patch


def _with_advice(report: str, advice: str) -> str:
    """Put the advice after the report's opening, before its sections."""
    opening, *details = re.split(r"\n\n(?=### |<details>)", report, maxsplit=1)
    return "\n\n".join(filter(None, [opening, advice, *details]))
