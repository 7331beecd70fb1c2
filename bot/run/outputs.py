"""The files that every run leaves."""

import json
from collections.abc import Collection
from pathlib import Path

from bot.core.errors import MiracleError
from bot.core.result import Result
from bot.core.secrets import Secrets
from bot.core.text import one_line
from bot.run.report import render_report

RESULT = "result.json"
PATCH = "patch.diff"
REPORT = "report.md"
TRANSCRIPT = "transcript.jsonl"
LOG = "log.jsonl"
MAX_BYTES = 100_000_000


def redacted(result: Result, secrets: Secrets) -> Result:
    """The patch stays as it is, so that a publisher can still see a secret in it and refuse."""
    return Result.model_validate(secrets.redact_json(result.model_dump()) | {"patch": result.patch})


def clear_outputs(out: Path, spare: Collection[Path | None]) -> None:
    """So that nobody takes an earlier run's result for this one's, even after a kill."""
    for path in (out / name for name in (RESULT, REPORT, TRANSCRIPT, LOG)):
        if not any(each and each.resolve() == path.resolve() for each in spare):
            path.unlink(missing_ok=True)


def write_outputs(result: Result, out: Path, secrets: Secrets) -> None:
    result = redacted(result, secrets)
    patch = secrets.redact(result.patch.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    try:
        out.mkdir(parents=True, exist_ok=True)
        (out / PATCH).write_bytes(patch)
        (out / RESULT).write_text(json.dumps(result.model_dump(), indent=2) + "\n")
        (out / REPORT).write_text(render_report(result) + "\n", encoding="utf-8")
        (out / TRANSCRIPT).touch()
        (out / LOG).touch()
    except OSError as error:
        raise MiracleError(
            f"The results cannot be written to {out} ({error.strerror}). Free some space, or choose another --out."
        ) from None


def read_outputs(out: Path) -> Result:
    """The folder may come from another job, so nothing in it is taken on trust."""
    for path in (out / RESULT, out / PATCH):
        if path.is_symlink() or not path.is_file() or path.stat().st_size > MAX_BYTES:
            raise MiracleError(f"{path.name} is missing, or is no plain file under {MAX_BYTES:,} bytes. Run again.")
    try:
        fields = json.loads((out / RESULT).read_bytes())
        if fields["format"] > 1:
            raise MiracleError(f"{RESULT} has format {fields['format']}, from a newer Miracle. Upgrade this job's too.")
        return Result.model_validate(fields | {"patch": (out / PATCH).read_bytes()})
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise MiracleError(
            f"{RESULT} is not a result that this Miracle can read ({one_line(str(error), 120)}). "
            "Use one version of Miracle for both jobs, and run again."
        ) from None
