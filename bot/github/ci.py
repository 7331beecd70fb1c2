"""What a failed CI run says, and whether the base fails in the same way. Logs and artifacts are untrusted data."""

import io
import logging
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from bot.core.evidence import Verdict
from bot.core.markdown import printable
from bot.core.result import Result
from bot.core.text import excerpt, one_line
from bot.github.api import Api
from bot.github.records import CiRun, optional, text
from bot.suites.cases import NoEvidence
from bot.suites.junit import read_report

log = logging.getLogger(__name__)

MAX_JOBS, MAX_ARTIFACTS, MAX_REPORTS, MAX_TESTS = 3, 5, 200, 50
MAX_BYTES = 20_000_000  # Of a log, of an artifact, and of what an artifact unpacks to.
LOG_CHARACTERS, MESSAGE_CHARACTERS = 6_000, 800
COMPARED_LINES = 30
_TIME = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?", re.MULTILINE)
_TELLS_OF_FAILURE = re.compile(r"\b(fail(ed|ure)?|error|not ok)\b|[✕✖●]", re.IGNORECASE)
_FAILED_TEST = re.compile(r"^\s*(FAILED|(--- )?FAIL:|not ok|✕) +[^\s(]|\.\.\. FAILED$")
_LIKELY_REPORTS = re.compile("junit|test|report|result", re.IGNORECASE)


@dataclass(frozen=True)
class Failure:
    """A job and the end of its log, or a test and its message."""

    name: str
    output: str
    is_test: bool = False


def failures_of(api: Api, run_id: int) -> list[Failure]:
    """As much as GitHub will give. Logs and artifacts expire."""
    tests = {test.name: test for test in _failed_tests(api, run_id)}
    return [*_failed_jobs(api, run_id), *list(tests.values())[:MAX_TESTS]]


def blame_the_base(api: Api, run: CiRun, failures: Sequence[Failure], tried: Result, target: str) -> str | None:
    """Why the failure is not the pull request's. `tried` is its proof, made just now."""
    if tried.verdict is Verdict.FAILED:
        return None
    red = tried.proof.already_failing
    if not any(failure.is_test or failure.output for failure in failures):
        unread = f"CI failed on {run.commit[:7]}, and GitHub gave no log. The pull request breaks no test here"
        return f"{unread}, so Miracle left it. Failing on the base too: {_some(red)}." if red else None
    opening = f"CI failed on {run.commit[:7]}, but the base branch `{target}` has the same failure, so Miracle left it"
    if shared := _shared_tests(failures, red):
        return f"{opening}. Failing on the base too: {_some(shared)}."
    theirs = _latest_failed_run(api, run.workflow, target)
    if theirs and _end_alike(failures, failures_of(api, theirs)):
        return f"{opening}. The base's latest run ends with the same lines."
    return None


def _some(tests: Sequence[str]) -> str:
    return ", ".join(f"`{test}`" for test in tests[:5])


def _shared_tests(failures: Sequence[Failure], already_failing: Sequence[str]) -> list[str]:
    """The tests that fail on the base too, if they explain every job and every test that failed in CI."""
    known = {_last_name(test): test for test in already_failing}
    reported = [_last_name(failure.name) for failure in failures if failure.is_test]
    if not known or not set(reported) <= known.keys():
        return []
    names = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, known))})(?!\w)")
    logs = [failure.output.splitlines() for failure in failures if not failure.is_test]
    shared = list(reported)
    for lines in logs:
        named = [name for line in lines if _TELLS_OF_FAILURE.search(line) for name in names.findall(line)]
        has_others = any(_FAILED_TEST.search(line) and not names.search(line) for line in lines)
        if has_others or not (named or (reported and len(logs) == 1)):
            return []
        shared += named
    return [known[name] for name in dict.fromkeys(shared)]


def _last_name(test: str) -> str:
    """CI may run the tests from another folder, which changes the rest of an id."""
    return test.rpartition("::")[2]


def _end_alike(failures: Sequence[Failure], theirs: Sequence[Failure]) -> bool:
    def lines(job: Failure) -> list[str]:
        return [line for line in re.sub(r"[0-9a-f]{7,}|\d+", "", job.output).splitlines() if line.strip()]

    known = {job.name: set(lines(job)) for job in theirs}
    ends = [(job.name, lines(job)[-COMPARED_LINES:]) for job in failures if not job.is_test]
    is_known = all(failure.name in known for failure in failures)
    return is_known and bool(ends) and all(end and set(end) <= known[name] for name, end in ends)


def _latest_failed_run(api: Api, workflow: int, branch: str) -> int | None:
    query = urlencode({"branch": branch, "status": "completed", "per_page": 10})
    for item in _listed(api, f"workflows/{workflow}/runs?{query}", "workflow_runs"):
        # A fork's pull request may come from a branch of the same name.
        if text(item, "head_branch") == branch and not text(item, "event").startswith("pull_request"):
            return int(item["id"]) if text(item, "conclusion") == "failure" else None
    return None


def _failed_jobs(api: Api, run_id: int) -> Iterator[Failure]:
    jobs = _listed(api, f"runs/{run_id}/jobs?per_page=100", "jobs")
    for job in [job for job in jobs if text(job, "conclusion") in ("failure", "timed_out")][:MAX_JOBS]:
        whole = _download(api, f"jobs/{int(job['id'])}/logs").decode(errors="replace")
        yield Failure(one_line(text(job, "name")), excerpt(printable(_failing_step(whole)), LOG_CHARACTERS))


def _failing_step(whole: str) -> str:
    """From the start of the step that logged the first error. The runner's clean-up follows the last error."""
    first, last = whole.find("##[error]"), whole.rfind("##[error]")
    if first >= 0:
        start = max(whole.rfind("##[group]Run ", 0, first), 0)
        whole = whole[start:last] + whole[last:].partition("\n")[0]
    return _TIME.sub("", whole).strip()


def _failed_tests(api: Api, run_id: int) -> Iterator[Failure]:
    artifacts = _listed(api, f"runs/{run_id}/artifacts?per_page=100", "artifacts")
    usable = [each for each in artifacts if not each.get("expired") and (each.get("size_in_bytes") or 0) <= MAX_BYTES]
    for artifact in sorted(usable, key=lambda each: not _LIKELY_REPORTS.search(text(each, "name")))[:MAX_ARTIFACTS]:
        for content in _xml_files(_download(api, f"artifacts/{int(artifact['id'])}/zip")):
            try:
                failed = [entry for entry in read_report(content) if entry.outcome in ("failed", "errored")]
            except NoEvidence:  # Such as a coverage report.
                continue
            for entry in failed:
                yield Failure(one_line(entry.id), excerpt(printable(entry.message), MESSAGE_CHARACTERS), is_test=True)


def _xml_files(archive: bytes) -> Iterator[bytes]:
    """Read in memory, so that no name in the archive is ever a path."""
    room = MAX_BYTES
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as files:
            for member in [each for each in files.infolist() if each.filename.lower().endswith(".xml")][:MAX_REPORTS]:
                if member.file_size <= room and member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    room -= member.file_size
                    with files.open(member) as file:
                        yield file.read(member.file_size)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError) as error:
        log.info("An artifact could not be unpacked: %s", error)


def _listed(api: Api, path: str, field: str) -> list[Any]:
    with api.transport.nicety(f"list CI's {field}"):
        return list(optional(api.transport.send("GET", f"{api.root}/actions/{path}"), field) or ())
    return []


def _download(api: Api, path: str) -> bytes:
    with api.transport.nicety("download from CI"):
        return api.transport.download(f"{api.root}/actions/{path}", MAX_BYTES)
    return b""
