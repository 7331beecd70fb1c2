"""What a person sees: live progress on a terminal, and plain lines anywhere else."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from bot.cli.arguments import print_error
from bot.core.markdown import log_line
from bot.core.result import Approval, Outcome, Result
from bot.core.tally import Tally
from bot.core.text import counted, one_line
from bot.run.job import Progress
from bot.run.outputs import PATCH, REPORT
from bot.run.report import table_rows

if TYPE_CHECKING:
    from rich.console import Console
    from rich.status import Status

SHOWN_ROWS = 15
BAR_WIDTH = 16


class Terminal:
    def __init__(self, file: TextIO | None = None) -> None:
        """With `file`, write plain lines there and leave standard output alone."""
        self._file, self._state = file, ""
        self._console: Console | None = None
        self._spinner: Status | None = None
        if file is None and sys.stdout.isatty():
            from rich import console

            self._console = console.Console(highlight=False, markup=False, emoji=False)

    def say(self, text: str, style: str = "") -> None:
        for line in map(log_line, text.splitlines() or [""]):
            if self._console:
                self._console.print(line, style=style, soft_wrap=True)
            else:
                print(line, file=self._file, flush=True)

    def progress(self, progress: Progress) -> None:
        self.say(f"{progress.state:<10} {one_line(progress.message, 300)}", "dim")
        if self._console:
            self._spinner = self._spinner or self._console.status("")
            self._state = progress.state
            self._spinner.update(f"{progress.state}…")
            self._spinner.start()

    @property
    def is_live(self) -> bool:
        return self._console is not None

    def bar(self, tally: Tally | None) -> None:
        """Show a test run beside the spinner."""
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        if self._spinner and tally:
            row = Table.grid(padding=(0, 1))
            row.add_row(ProgressBar(tally.total or None, tally.done, BAR_WIDTH), Text(log_line(str(tally))))
            self._spinner.update(row)
        elif self._spinner:
            self._spinner.update(f"{self._state}…")

    def pause(self) -> None:
        """Stop the spinner until the next progress line."""
        if self._spinner:
            self._spinner.stop()

    def approves(self, approvals: Sequence[Approval]) -> bool:
        if not (self._console and sys.stdin.isatty()):
            return False
        self.pause()
        self.say("\nMiracle needs your approval:", "bold")
        for approval in approvals:
            self.say(f"  {approval.request}")
        self._console.print("Allow this? [y/N] ", end="")
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def show(self, result: Result, out: Path, applied: bool = False) -> None:
        """Print how the run ended, and what the user can do next."""
        if result.outcome is Outcome.ERROR:
            print_error(result.reason)
        else:
            for text, style in _summary(result):
                self.say(text, style)
        for text in _next_steps(result, out, applied):
            self.say(text)


def _next_steps(result: Result, out: Path, applied: bool) -> Iterator[str]:
    if result.error == "setup":
        return
    if (out / REPORT).exists():
        yield f"\nReport: {out / REPORT}"
    if result.outcome is Outcome.ERROR and result.patch and "The patch " not in result.reason:
        yield f"The patch so far is in {out / PATCH}"
    if applied:
        yield "The patch is applied to your checkout."
    elif result.outcome is Outcome.PATCHED:
        yield f"Your checkout is unchanged. To take the patch: git apply {shlex.quote(str(out / PATCH))}"
    elif result.outcome is Outcome.AWAITING_APPROVAL:
        yield "To allow it, run again with " + " ".join(f"--approve {each.id}" for each in result.approvals)
    elif result.outcome is Outcome.PLANNED:
        yield "Run again without --dry-run to carry this plan out."
    elif result.outcome is Outcome.NEEDS_INFO:
        yield "Add the answer to the issue's text, and run again."
    elif result.outcome in (Outcome.OUT_OF_BUDGET, Outcome.ERROR) and result.usage.requests:
        yield "Run again with --resume to go on from here."
    elif result.outcome is Outcome.GAVE_UP and not (result.plan and result.plan.supplied):
        yield "Add what you know to the issue's text, or choose a stronger --model, and run again."
    if result.plan and result.plan.having("failed") and not applied:
        yield "Mend the step that failed, and run again with --resume: finished steps are not repeated."


def _summary(result: Result) -> Iterator[tuple[str, str]]:
    """Yield each line with its style."""
    word = result.verdict if result.outcome in (Outcome.PATCHED, Outcome.VERIFIED) else result.outcome
    colour = "green" if word == "proven" else "red" if word in ("failed", "gave_up") else "yellow"
    yield f"\n{word}: {result.reason}", f"bold {colour}"
    said = [result.question, *(approval.request for approval in result.approvals)]
    if result.outcome is Outcome.NO_CHANGE:
        said.append(result.summary)
    if result.plan and result.outcome is Outcome.PLANNED:
        said += [result.plan.approach, *(f"{step.id}: {step.description}" for step in result.plan.steps)]
    yield from ((f"  {text}", "") for text in said if text)
    for step in result.plan.having("failed", "skipped")[:SHOWN_ROWS] if result.plan else ():
        yield f"  {step.status:<16}step {step.id}: {one_line(step.problem or '', 400)}", "yellow"
    rows = table_rows(result.proof)
    for row in rows[:SHOWN_ROWS]:
        change = f"{row.comparison.before} -> {row.comparison.after}"
        yield f"  {row.listed_as.replace('_', ' '):<16}{one_line(row.test)}  ({change})", ""
    if len(rows) > SHOWN_ROWS:
        yield f"  and {len(rows) - SHOWN_ROWS:,} more", ""
    for finding in (*result.proof.findings, *result.warnings)[:SHOWN_ROWS]:
        place = f"{finding.path}: " if finding.path and finding.path not in finding.message else ""
        yield f"  {finding.rule}: {place}{one_line(finding.message, 400)}", "yellow"
    if more := len((*result.proof.findings, *result.warnings)[SHOWN_ROWS:]):
        yield f"  and {more:,} more, in the report", "yellow"
    if result.files_modified:
        yield f"  {'files':<16}{one_line(', '.join(result.files_modified), 400)}", ""
    if result.lessons:
        yield f"  {'lessons used':<16}{', '.join(lesson.id for lesson in result.lessons)}", "dim"
    if result.usage.requests:
        yield f"  {'cost':<16}{_cost(result)}, {result.seconds:.0f} s", "dim"


def _cost(result: Result) -> str:
    usage = result.usage
    if result.replayed:
        return "replayed from a transcript, with no model"
    price = "price unknown, so the cost cap cannot hold" if usage.cost_usd is None else f"${usage.cost_usd:.3f}"
    return f"{counted(usage.requests, 'request')}, {usage.input_tokens + usage.output_tokens:,} tokens, {price}"
