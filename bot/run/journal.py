"""What every run shares: its log, its progress lines, and five files at the end, whatever happens."""

import json
import logging
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from bot.agent.work import State
from bot.core.errors import MiracleError
from bot.core.result import Result
from bot.run.endings import error_fields
from bot.run.job import Job, Progress
from bot.run.outputs import LOG, clear_outputs, redacted, write_outputs

MOST_LINES = 2000
log = logging.getLogger(__name__)


class Journal(logging.Handler):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.began = time.monotonic()
        self.state: Callable[[], State] = lambda: State.PREPARE
        self.lines: list[str] = []
        self._job = job

    def report(self, message: str) -> None:
        """Tell the person who is waiting."""
        log.info("%s", message, extra={"progress": True})

    def emit(self, record: logging.LogRecord) -> None:
        state, secrets = self.state(), self._job.secrets
        message = secrets.redact(record.getMessage())
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "state": state,
            "message": message,
            "data": getattr(record, "data", None),
            "traceback": logging.Formatter().formatException(record.exc_info) if record.exc_info else None,
        }
        plain = json.loads(json.dumps({key: value for key, value in entry.items() if value}, default=str))
        with suppress(OSError), (self._job.out / LOG).open("a") as file:  # A full disk is told by whoever needs it.
            file.write(json.dumps(secrets.redact_json(plain)) + "\n")
        if hasattr(record, "progress") or record.levelno >= logging.WARNING:
            self.lines.append(f"{state}: {message}")
            self._job.progress(Progress(state, message))


def journalled(job: Job, work: Callable[[Journal], Result], spare: Collection[Path | None] = ()) -> Result:
    """`spare` names files of an earlier run in the same folder that this one reads, or adds to."""
    journal, logger = Journal(job), logging.getLogger("bot")
    logger.setLevel(logging.DEBUG)
    logger.addHandler(journal)
    try:
        job.out.mkdir(parents=True, exist_ok=True)
        clear_outputs(job.out, spare)
        result = work(journal)
    except (Exception, KeyboardInterrupt) as error:
        log_ending(error)
        result = Result(**error_fields(error))
    finally:
        logger.removeHandler(journal)
    facts = {"logs": tuple(journal.lines[-MOST_LINES:]), "seconds": round(time.monotonic() - journal.began, 1)}
    result = redacted(result.model_copy(update=facts), job.secrets)
    try:
        write_outputs(result, job.out, job.secrets)
    except MiracleError as error:
        return result.model_copy(update=error_fields(error))
    return result


def log_ending(error: BaseException) -> None:
    log.info("The run ended: %r", error, exc_info=None if isinstance(error, MiracleError) else error)
