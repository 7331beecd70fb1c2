"""The five files that every run writes, however it ends, and the log that is kept while it runs."""

import json
import logging
import os
import shutil
import threading
import time
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from bot.agent.work import State
from bot.core.atomic import Content, change_files, write_file
from bot.core.errors import MiracleError, WriteError
from bot.core.evidence import Finding
from bot.core.result import Outcome, Result
from bot.core.scratch import lasting_folder
from bot.core.secrets import Secrets
from bot.core.signals import uninterrupted
from bot.core.tally import Tally
from bot.core.text import one_line
from bot.run.earlier import content_of, copy_of, taking_turns
from bot.run.job import Job, Progress
from bot.run.report import prepare_report, render_report
from bot.run.results import error_fields

RESULT = "result.json"
PATCH = "patch.diff"
REPORT = "report.md"
TRANSCRIPT = "transcript.jsonl"
LOG = "log.jsonl"
OUTPUTS = (RESULT, PATCH, REPORT, TRANSCRIPT, LOG)
SAVED_EDITS = "workspace.diff"  # Of `miracle mcp`.
MAX_BYTES = 100_000_000
MAX_LOG_LINES = 2000  # In result.json.
TALLY_SECONDS = (10, 50)  # The least silence before a line on a test run, and the most that a long run adds to it.
EARLIER_PATCH = Finding(
    rule="earlier_patch", path=PATCH, message=f"This result has no patch, so the {PATCH} from before was left in place."
)

log = logging.getLogger(__name__)


class RunLog(logging.Handler):
    """Reports a run's progress, writes log.jsonl, and writes the other outputs at the end."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.began = time.monotonic()
        self._job = job
        self._next_tally = self.began + TALLY_SECONDS[0]
        self._state = State.PREPARE
        self._lines: list[str] = []
        self._lock = threading.RLock()  # Test runs in the background report too.

    @contextmanager
    def recording(self, keep: Collection[Path | None] = ()) -> Iterator[None]:
        """Clear the output folder, except for `keep`, then copy Miracle's log records to log.jsonl."""
        logger = logging.getLogger("bot")
        logger.setLevel(logging.DEBUG)
        logger.addHandler(self)
        try:
            clear_outputs(self._job.out, [*keep, *self._job.inputs])
            yield
        except (Exception, KeyboardInterrupt) as error:
            log_error(error)
            raise
        finally:
            logger.removeHandler(self)

    def enter(self, state: State) -> None:
        """Label the lines that follow with this state."""
        self._state = state
        if state is State.PROVE:
            prepare_report()

    def report(self, message: str) -> None:
        """Tell the user what the run is doing."""
        with self._lock:
            self._next_tally = time.monotonic() + TALLY_SECONDS[0]
            self._write("info", message)
            self._job.progress(self._remember(message))

    def tally(self, tally: Tally | None) -> None:
        """Show how far a test run is: as a bar, or else in a line now and then."""
        if self._job.bar:
            self._job.bar(tally and replace(tally, what=self._job.secrets.redact(tally.what)))
        elif tally and time.monotonic() >= self._next_tally:
            self.report(str(tally))
            self._next_tally += min((time.monotonic() - self.began) / 4, TALLY_SECONDS[1])

    def handle(self, record: logging.LogRecord) -> bool:
        """Write a record to the file, and show a warning. Unlike `emit`, this takes no second lock to deadlock on."""
        data = getattr(record, "data", None)
        trace = "".join(traceback.format_exception(*record.exc_info)).rstrip() if record.exc_info else None
        with self._lock:
            self._write(record.levelname.lower(), record.getMessage(), data=data, traceback=trace)
            if record.levelno >= logging.WARNING:
                self._job.warn(self._remember(record.getMessage()))
        return True

    def finish(self, result: Result) -> Result:
        """Write the outputs, and return the result with its log lines and without secrets."""
        try:
            with uninterrupted():
                facts = {
                    "logs": tuple(self._lines[-MAX_LOG_LINES:]),
                    "seconds": round(time.monotonic() - self.began, 1),
                }
                return self._written(result := result.model_copy(update=facts))
        except KeyboardInterrupt as error:
            return self._written(result.model_copy(update=error_fields(error)))

    def _written(self, result: Result) -> Result:
        return written(result, self._job.out, self._job.secrets, self._job.inputs)

    def _remember(self, message: str) -> Progress:
        line = Progress(self._state, self._job.secrets.redact(message))
        self._lines.append(f"{line.state}: {line.message}")
        return line

    def _write(self, level: str, message: str, **details: object) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        entry = {"time": now, "level": level, "state": self._state, "message": message} | details
        plain = json.loads(json.dumps({key: value for key, value in entry.items() if value}, default=str))
        with suppress(OSError), (self._job.out / LOG).open("a") as file:  # `write_outputs` reports a full disk.
            file.write(json.dumps(self._job.secrets.redact_json(plain)) + "\n")


def log_error(error: BaseException) -> None:
    """Log the error that ended a run, with a traceback if it is unexpected."""
    log.info("The run ended: %r", error, exc_info=None if isinstance(error, MiracleError) else error)


def redacted(result: Result, secrets: Secrets) -> Result:
    """Remove secrets from all but the patch: the publisher must be able to find one there, and refuse it."""
    return Result.model_validate(secrets.redact_json(result.model_dump()) | {"patch": result.patch})


def redacted_patch(diff: bytes, secrets: Secrets) -> bytes:
    return secrets.redact(diff.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def clear_outputs(out: Path, spare: Collection[Path | None] = ()) -> None:
    """Delete an earlier run's outputs, except `spare`, so that a killed run does not leave a stale result."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        for path in (out / name for name in OUTPUTS if name != PATCH):
            if not any(each and each.resolve() == path.resolve() for each in spare):
                path.unlink(missing_ok=True)
    except OSError as error:
        raise WriteError(Path(error.filename or out), error) from error


def write_outputs(result: Result, out: Path, secrets: Secrets, inputs: Collection[Path] = ()) -> Result:
    """Write the files together, and return the result as written. If that fails, the error says where the patch is.

    An earlier patch is never lost. If it is one of the run's `inputs`, or the result has none, it stays in place.
    """
    result, patch = redacted(result, secrets), redacted_patch(result.patch, secrets)
    with uninterrupted(), taking_turns(out):
        files: dict[Path, Content | None] = {}
        if out / PATCH not in inputs:
            old = content_of(out / PATCH)
            if old and not patch:
                result = result.model_copy(update={"warnings": tuple(dict.fromkeys([*result.warnings, EARLIER_PATCH]))})
            elif not old or old != patch:
                files = {**copy_of(out / PATCH), out / PATCH: Content(patch)}
        rest = {out / name: Content(b"") for name in (TRANSCRIPT, LOG) if not os.path.lexists(out / name)}
        rest[out / REPORT] = Content(f"{render_report(result)}\n".encode())
        rest[out / RESULT] = Content(f"{json.dumps(result.model_dump(), indent=2)}\n".encode())
        try:
            change_files(files | rest)
        except WriteError as error:
            files |= {out / RESULT: None, out / REPORT: None} if files else {}  # They would speak of another patch.
            raise MiracleError(f"{error} {rescued(patch, out / PATCH, files)}".strip()) from error
    return result


def written(result: Result, out: Path, secrets: Secrets, inputs: Collection[Path] = ()) -> Result:
    """Like `write_outputs`, but a failure becomes the result."""
    try:
        return write_outputs(result, out, secrets, inputs)
    except (MiracleError, OSError) as error:
        fields = error_fields(error)
        if result.outcome is Outcome.ERROR:
            fields["reason"] = f"{result.reason}\n{fields['reason']}"
        return redacted(result.model_copy(update=fields), secrets)


def rescued(patch: bytes, path: Path, files: Mapping[Path, Content | None] | None = None) -> str:
    """Save a patch by writing only `files`, or else in a temporary folder. Say where it is, or why it is nowhere."""
    if not patch:
        return ""
    with suppress(WriteError):
        change_files(files or {})
        if content_of(path) == patch:
            return f"The patch is in {path}"
    with ExitStack() as stack:
        try:
            stack.callback(shutil.rmtree, folder := lasting_folder(), ignore_errors=True)
            write_file(folder / path.name, patch)
        except MiracleError as error:
            return f"The patch could not be saved elsewhere either: {error}"
        stack.pop_all()
    return f"The patch is in {folder / path.name}"


def read_outputs(out: Path) -> Result:
    """Read and validate a result. The folder may come from another job, so it is untrusted."""
    for path in (out / RESULT, out / PATCH):
        if path.is_symlink() or not path.is_file() or path.stat().st_size > MAX_BYTES:
            raise MiracleError(f"{path.name} is missing, or is not a plain file under {MAX_BYTES:,} bytes. Run again.")
    try:
        fields = json.loads((out / RESULT).read_bytes())
        if fields["format"] > 1:
            raise MiracleError(f"{RESULT} has format {fields['format']}, from a newer Miracle. Upgrade this job's too.")
        result = Result.model_validate(fields)
        patch = b"" if EARLIER_PATCH in result.warnings else (out / PATCH).read_bytes()
        return result.model_copy(update={"patch": patch})
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise MiracleError(
            f"{RESULT} is not a result that this Miracle can read ({one_line(str(error), 120)}). "
            "Use one version of Miracle for both jobs, and run again."
        ) from None
