"""Reads why a CI run failed, and whether the base fails in the same way. Logs and artifacts are untrusted data."""

import io
import logging
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from bot.core.evidence import Verdict
from bot.core.markdown import printable
from bot.core.result import Result
from bot.core.text import excerpt, one_line
from bot.github.client.api import Api
from bot.github.client.records import CiRun, text
from bot.suites.cases import NoEvidence
from bot.suites.junit import read_report

log = logging.getLogger(__name__)

MAX_JOBS, MAX_ARTIFACTS, MAX_REPORTS, MAX_TESTS = 3, 5, 200, 50
MAX_BYTES = 20_000_000  # Of a log, of an artifact, and of what an artifact unpacks to.
LOG_CHARACTERS, MESSAGE_CHARACTERS = 6_000, 800
COMPARED_LINES = 30
_TIME = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?", re.MULTILINE)
_FAILURE_WORD = re.compile(r"\b(fail(ed|ure)?|error|not ok)\b|[✕✖●]", re.IGNORECASE)
_FAILED_TEST = re.compile(r"^\s*(FAILED|(--- )?FAIL:|not ok|✕) +[^\s(]|\.\.\. FAILED$")
_LIKELY_REPORTS = re.compile("junit|test|report|result", re.IGNORECASE)


@dataclass(frozen=True)
class CiFailure:
    """A job and the end of its log, or a test and its message."""

    name: str
    output: str
    is_test: bool = False


def failures_of(api: Api, run_id: int) -> list[CiFailure]:
    """Return the failed jobs and tests, as far as GitHub still has their logs and artifacts."""
    tests = {test.name: test for test in _failed_tests(api, run_id)}
    return [*_failed_jobs(api, run_id), *list(tests.values())[:MAX_TESTS]]


def reason_to_blame_base(api: Api, run: CiRun, failures: Sequence[CiFailure], tried: Result, target: str) -> str | None:
    """Say why the failure is the base's and not the pull request's, if so. `tried` is a new proof of the branch."""
    if tried.verdict is Verdict.FAILED:
        return None
    red = tried.proof.already_failing
    if not any(failure.is_test or failure.output for failure in failures):
        unread = f"CI failed on {run.commit[:7]}, and GitHub gave no log. The pull request breaks no test here"
        return f"{unread}, so Miracle left it. Failing on the base too: {_first_few(red)}." if red else None
    opening = f"CI failed on {run.commit[:7]}, but the base branch `{target}` has the same failure, so Miracle left it"
    if shared := _shared_tests(failures, red):
        return f"{opening}. Failing on the base too: {_first_few(shared)}."
    # A fork's pull request may come from a branch of the same name.
    runs = (each for each in api.completed_runs(run.workflow, target) if text(each, "head_branch") == target)
    latest = next((each for each in runs if not text(each, "event").startswith("pull_request")), None)
    theirs = failures_of(api, int(latest["id"])) if latest and text(latest, "conclusion") == "failure" else []
    if _logs_end_alike(failures, theirs):
        return f"{opening}. The base's latest run ends with the same lines."
    return None


def _first_few(tests: Sequence[str]) -> str:
    return ", ".join(f"`{test}`" for test in tests[:5])


def _shared_tests(failures: Sequence[CiFailure], already_failing: Sequence[str]) -> list[str]:
    """Return the tests that fail on the base too, if they explain every job and every test that failed in CI."""
    known = {_last_name(test): test for test in already_failing}
    reported = [_last_name(failure.name) for failure in failures if failure.is_test]
    if not known or not set(reported) <= known.keys():
        return []
    names = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, known))})(?!\w)")
    logs = [failure.output.splitlines() for failure in failures if not failure.is_test]
    shared = list(reported)
    for lines in logs:
        named = [name for line in lines if _FAILURE_WORD.search(line) for name in names.findall(line)]
        has_others = any(_FAILED_TEST.search(line) and not names.search(line) for line in lines)
        if has_others or not (named or (reported and len(logs) == 1)):
            return []
        shared += named
    return [known[name] for name in dict.fromkeys(shared)]


def _last_name(test: str) -> str:
    """Return the last part of a test's id. The rest differs if CI runs the tests from another folder."""
    return test.rpartition("::")[2]


def _logs_end_alike(failures: Sequence[CiFailure], theirs: Sequence[CiFailure]) -> bool:
    def lines(job: CiFailure) -> list[str]:
        return [line for line in re.sub(r"[0-9a-f]{7,}|\d+", "", job.output).splitlines() if line.strip()]

    known = {job.name: set(lines(job)) for job in theirs}
    ends = [(job.name, lines(job)[-COMPARED_LINES:]) for job in failures if not job.is_test]
    is_known = all(failure.name in known for failure in failures)
    return is_known and bool(ends) and all(end and set(end) <= known[name] for name, end in ends)


def _failed_jobs(api: Api, run_id: int) -> Iterator[CiFailure]:
    failed = [job for job in api.parts_of_run(run_id, "jobs") if text(job, "conclusion") in ("failure", "timed_out")]
    if len(failed) > MAX_JOBS:
        log.warning(
            "%d jobs of CI run %d failed. Only the logs of the first %d are read.", len(failed), run_id, MAX_JOBS
        )
    for job in failed[:MAX_JOBS]:
        whole = api.download("jobs", int(job["id"]), MAX_BYTES).decode(errors="replace")
        yield CiFailure(one_line(text(job, "name")), excerpt(printable(_failing_step(whole)), LOG_CHARACTERS))


def _failing_step(whole: str) -> str:
    """Return the log from the start of the first step with an error to the last error. Only clean-up follows."""
    first, last = whole.find("##[error]"), whole.rfind("##[error]")
    if first >= 0:
        start = max(whole.rfind("##[group]Run ", 0, first), 0)
        whole = whole[start:last] + whole[last:].partition("\n")[0]
    return _TIME.sub("", whole).strip()


def _failed_tests(api: Api, run_id: int) -> Iterator[CiFailure]:
    artifacts = api.parts_of_run(run_id, "artifacts")
    usable = [each for each in artifacts if not each.get("expired") and (each.get("size_in_bytes") or 0) <= MAX_BYTES]
    for artifact in sorted(usable, key=lambda each: not _LIKELY_REPORTS.search(text(each, "name")))[:MAX_ARTIFACTS]:
        for content in _xml_files(api.download("artifacts", int(artifact["id"]), MAX_BYTES)):
            with suppress(NoEvidence):  # Such as a coverage report.
                for entry in [entry for entry in read_report(content) if entry.outcome in ("failed", "errored")]:
                    message = excerpt(printable(entry.message), MESSAGE_CHARACTERS)
                    yield CiFailure(one_line(entry.id), message, is_test=True)


def _xml_files(archive: bytes) -> Iterator[bytes]:
    """Read the archive in memory, so that no name in it is ever used as a path."""
    room = MAX_BYTES
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as files:
            for member in [each for each in files.infolist() if each.filename.lower().endswith(".xml")][:MAX_REPORTS]:
                if member.file_size <= room and member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    room -= member.file_size
                    with files.open(member) as file:
                        yield file.read(member.file_size)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError) as error:
        log.warning("An artifact could not be unpacked: %s", error)
