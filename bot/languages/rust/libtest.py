"""Reads what Rust's test programs print. Their JSON output is not in stable Rust."""

import re
from dataclasses import dataclass

from bot.suites.protocol import Status

_RESULT = re.compile(r"^test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (ok$|FAILED|ignored)?", re.MULTILINE)
_ANNOUNCED = re.compile(r"^running (\d+) tests?$", re.MULTILINE)
_SUMMARY = re.compile(r"^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored", re.MULTILINE)
_FAILURE = re.compile(r"^---- (.+) stdout ----\n", re.MULTILINE)
_LATE_RESULT = re.compile(r"(ok|FAILED)$", re.MULTILINE)
_STATUS = {"ok": Status.PASSED, "FAILED": Status.FAILED, "ignored": Status.SKIPPED}


@dataclass(frozen=True)
class Printed:
    results: dict[str, Status]
    messages: dict[str, str]
    started: bool
    ended: bool
    complete: bool  # It ended, and its own totals agree with the results that were read.
    running: str | None  # On one thread, a test's name is printed before it runs.


def read_libtest(text: str) -> Printed:
    # What failing tests printed may look like anything.
    progress = re.sub(
        r"^failures:\n(?s:.*?)(?=^test result: .*\n*(?:\Z|^running |^all doctests))", "", text, flags=re.M
    )
    results, running = {}, None
    lines = list(_RESULT.finditer(progress))
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        late = _LATE_RESULT.findall(progress, line.end(), following.start() if following else len(progress))
        if word := line[2] or (late[-1] if late else None):
            results[line[1]] = _STATUS[word]
        running = None if word else line[1]
    announced, summaries = _ANNOUNCED.findall(progress), _SUMMARY.findall(progress)
    totals = [sum(int(summary[column]) for summary in summaries) for column in range(3)]
    counts = [list(results.values()).count(status) for status in _STATUS.values()]
    ended = bool(summaries) and len(summaries) == len(announced)
    parts = _FAILURE.split(text)[1:]
    messages = {name: part.partition("\nfailures:\n")[0] for name, part in zip(parts[::2], parts[1::2], strict=True)}
    return Printed(results, messages, bool(announced), ended, ended and totals == counts, running)
