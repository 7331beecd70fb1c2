"""Reads JUnit reports, whichever tool wrote them."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal
from xml.etree import ElementTree

from junitparser import Error, Failure, Skipped, TestCase

from bot.suites.cases import REPORT_LIMIT, Case, NoEvidence, ReportTooLarge, Status, clip

_DECLARED_ENCODING = re.compile(rb"<\?xml[^>]{0,80}encoding=[\"']([\w.-]+)")
_DOCTYPE = re.compile(r"(?:\s|<\?.*?\?>|<!--.*?-->)*+<!DOCTYPE", re.DOTALL)
# Runners copy what tests print into their reports, colour codes and all, and XML forbids it even when escaped.
_ILLEGAL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff\ud800-\udfff]")
_REFERENCE = re.compile(r"&#(?:0*(\d{1,5})|x0*([\da-fA-F]{1,4}));", re.ASCII)
# Any command may write any dialect of JUnit, so the habits of all known writers are read here.
_METHOD_NAME = re.compile(r"\w+(\(\))?|Test\S+")
_SCRIPT_FILE = re.compile(r"\.[cm]?[jt]sx?$")
_SECONDS = re.compile(r"\d{1,6}(\.\d+)?", re.ASCII)
_LOAD_MESSAGES = {"collection failure", "collection skipped"}
_LOAD_NAMES = {"[build failed]", "[setup failed]", "Test suite failed to run", "unittest.loader._FailedTest"}

Outcome = Literal["passed", "failed", "errored", "skipped"]
_STATUS = {"passed": Status.PASSED, "failed": Status.FAILED, "errored": Status.FAILED, "skipped": Status.SKIPPED}


@dataclass(frozen=True, slots=True)
class JUnitEntry:
    """One `testcase` element."""

    classname: str
    name: str
    outcome: Outcome
    message: str
    file: str
    suite: str
    load_error: bool
    passed_on_rerun: bool
    output: str = ""  # What it printed, unless it passed.
    seconds: float = 0

    @property
    def id(self) -> str:
        return f"{self.classname}::{self.name}" if self.classname else self.name


def read_report(content: bytes) -> list[JUnitEntry]:
    """Return every `testcase`, at any depth. The totals in the headers are ignored, because they are often wrong."""
    if len(content) > REPORT_LIMIT:
        raise ReportTooLarge
    declared = _DECLARED_ENCODING.match(content)
    try:
        text = content.decode(declared[1].decode() if declared else json.detect_encoding(content), "replace")
        text = _REFERENCE.sub(_if_legal, _ILLEGAL.sub("\ufffd", text)).lstrip()
        if _DOCTYPE.match(text):
            raise NoEvidence("The test report has a DOCTYPE, which can expand without limit, so it was not read.")
        return list(_entries(ElementTree.fromstring(text)))
    except (ElementTree.ParseError, LookupError, UnicodeError) as error:
        raise NoEvidence(f"The test report is cut short or is not XML ({error}).") from error


def merge_attempts(entries: Iterable[JUnitEntry], *, repeats_are_retries: bool = False) -> list[Case]:
    """Return one case for each test of a report. `Case.file` is the report's own text, or else the suite's name."""
    cases: list[Case] = []
    latest: dict[tuple[str, str], tuple[int, JUnitEntry]] = {}
    for entry in entries:
        if not entry.name:
            raise NoEvidence("The test report has a test with no name, so the run was cut short.")
        file = entry.file or entry.suite
        status, unsteady = _STATUS[entry.outcome], entry.passed_on_rerun
        case = Case(entry.id, status, entry.message, file, entry.load_error, unsteady, seconds=entry.seconds)
        key = (entry.suite, case.id)
        index, earlier = latest.get(key, (0, None))
        if earlier and (repeats_are_retries or entry.suite == "pytest" or _is_retry(earlier, entry)):
            worst = max(cases[index], case, key=lambda attempt: list(Status).index(attempt.status))
            # Only the last attempt can be believed: pytest-rerunfailures writes the failed ones as passed.
            cases[index] = replace(worst, unsteady=entry.outcome == "passed")
        else:
            index = len(cases)
            cases.append(case)
        latest[key] = (index, entry)
    return cases


def _if_legal(reference: re.Match[str]) -> str:
    code = int(reference[1]) if reference[1] else int(reference[2], 16)
    return "\ufffd" if _ILLEGAL.match(chr(code)) else reference[0]


def _is_retry(earlier: JUnitEntry, entry: JUnitEntry) -> bool:
    """A class or package cannot have two methods of one name, and only a test that did not pass is tried again."""
    is_method = entry.suite == entry.classname and bool(_METHOD_NAME.fullmatch(entry.name))
    return is_method and not _SCRIPT_FILE.search(entry.classname) and earlier.outcome != "passed"


def _entries(root: ElementTree.Element) -> Iterator[JUnitEntry]:
    if root.tag not in ("testsuites", "testsuite"):
        raise NoEvidence(f"The test report is not JUnit XML: it starts with <{root.tag[:40]}>.")
    pending = [(root, root)]  # Each element with its nearest suite. A report may be too deep for recursion.
    while pending:
        element, suite = pending.pop()
        if element.tag == "testcase":
            yield _entry(element, suite)
        pending += [(child, element if element.tag == "testsuite" else suite) for child in reversed(element)]


def _entry(element: ElementTree.Element, suite: ElementTree.Element) -> JUnitEntry:
    case = TestCase.fromelem(element)  # type: ignore[no-untyped-call]
    results = case.result
    outcome = _outcome(results, element.get("status"))
    classname, name = case.classname or "", case.name or ""
    return JUnitEntry(
        classname,
        name,
        outcome,
        clip("\n".join(_message(result.message or "", result.text or "") for result in results)),
        element.get("file") or suite.get("file") or suite.get("filepath") or "",
        suite.get("name", ""),
        load_error=outcome != "passed" and _is_load_error(classname, name, results),
        passed_on_rerun=outcome == "passed" and any(child.tag.startswith("flaky") for child in element),
        output="" if outcome == "passed" else clip(element.findtext("system-out") or ""),
        seconds=float(time) if _SECONDS.fullmatch(time := element.get("time", "")) else 0,
    )


def _outcome(results: list[Any], status: str | None) -> Outcome:
    kinds = {type(result) for result in results}
    if Failure in kinds:
        return "failed"
    if Error in kinds:
        return "errored"
    return "skipped" if Skipped in kinds or status in ("notrun", "disabled") else "passed"


def _is_load_error(classname: str, name: str, results: list[Any]) -> bool:
    is_marked = name in _LOAD_NAMES or classname in _LOAD_NAMES or any(r.message in _LOAD_MESSAGES for r in results)
    return is_marked or (classname in ("test", name) and bool(_SCRIPT_FILE.search(name)) and " " not in name)


def _message(summary: str, detail: str) -> str:
    return detail if detail.strip().startswith(summary) else f"{summary}\n{detail}"
