"""Reads TAP, whichever tool printed it. A test is known by its titles, never by its number."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from shlex import quote
from textwrap import dedent

from bot.suites.cases import Case, NoEvidence, Status, clip

_POINT = re.compile(r"(not )?ok(?: +(\d{1,9}))?(?: +-)?(?: +(.*))?")
_PLAN = re.compile(r"1\.\.(\d{1,9})(?: *#.*)?")
_DIRECTIVE = re.compile(r"(?i)(?:^| )# *(?:(skip(?:ped)?|todo)\b|time=).*| \{$")
_ESCAPE = re.compile(r"\\([\\#])")
_TAPE_TOTALS = re.compile(r"(?m)^# tests \d+\n# pass  \d+$")
_UNNAMED = "(unnamed)"


@dataclass
class TapTest:
    titles: tuple[str, ...]  # From the outermost test to this one.
    status: Status
    notes: list[str] = field(default_factory=list)

    def case(self, file: str | None, *prefix: str) -> Case:
        message = clip(dedent("\n".join(self.notes))) if self.status is Status.FAILED else ""
        return Case("::".join([*prefix, *self.titles]), self.status, message, file)


@dataclass
class _Stream:
    """The lines at one indentation that one plan counts."""

    indent: int
    tests: list[TapTest] = field(default_factory=list)
    count: int = 0
    plan: int | None = None

    def checked(self) -> list[TapTest]:
        if self.plan is None:
            raise NoEvidence("The TAP output has no plan, such as `1..3`, so the tests may have ended early.")
        if self.plan != self.count:
            raise NoEvidence(
                f"The TAP output plans {self.plan} results and has {self.count}. "
                "The tests ended early, or other code prints lines that start with `ok`."
            )
        return self.tests


def capturing(command: str, file: str) -> str:
    """Return shell lines that run a command and keep its standard output in a file, apart from its errors."""
    output, errors = quote(file), quote(f"{file}.errors")
    return f"(\n{command}\n) > {output} 2> {errors}\nstatus=$?\ncat {output} {errors}\nexit $status"


def is_tap(text: str) -> bool:
    return re.search(r"(?m)^(TAP version \d+\s*$|1\.\.\d+\b|(not )?ok \d+( |$))", text) is not None


def read_tap(text: str) -> list[TapTest]:
    """Return the tests of one stream, or of several in a row. Raises `NoEvidence` unless each keeps to its plan."""
    reader = _Reader(by_heading=_TAPE_TOTALS.search(text) is not None)
    for indent, line, notes in _entries(text):
        reader.read(indent, line, notes)
    return reader.finish()


def _entries(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each line with its indentation and its YAML block, in which nothing counts as TAP."""
    lines = [line.rstrip() for line in text.split("\n")]
    at = 0
    while at < len(lines):
        line, start = lines[at].lstrip(" "), at + 1
        indent, at = len(lines[at]) - len(line), start
        if _POINT.fullmatch(line) and at < len(lines) and lines[at].lstrip() == "---":
            margin = lines[at].removesuffix("---")
            while at < len(lines) and lines[at] != f"{margin}...":
                at += 1
        yield indent, line, lines[start + 1 : at]


class _Reader:
    """With `by_heading`, each line is one assertion, and a comment names their test. That is how tape prints."""

    def __init__(self, by_heading: bool) -> None:
        self._by_heading, self._heading = by_heading, ""
        self._streams = [_Stream(0)]
        self._done: list[TapTest] = []
        self._last: TapTest | None = None

    def read(self, indent: int, line: str, notes: list[str]) -> None:
        if line.lower().startswith("bail out!"):
            raise NoEvidence(f"The tests gave up before their end: {line[:300]}")
        if point := _POINT.fullmatch(line):
            self._add_point(indent, point, notes)
        elif plan := _PLAN.fullmatch(line):
            self._add_plan(indent, int(plan[1]))
        elif line.startswith("TAP version ") and not indent:
            self._start_again()
        elif line.startswith("#") and self._by_heading:
            self._heading, self._last = line[1:].strip().removeprefix("TODO "), None
        elif line.startswith("#") and self._last:
            self._last.notes.append(line[1:])

    def finish(self) -> list[TapTest]:
        if len(self._streams) > 1:
            raise NoEvidence("The TAP output stops inside a subtest, so the tests ended early.")
        return self._done + self._streams[0].checked()

    def _start_again(self) -> None:
        if self._streams[0].count or self._streams[0].plan is not None:
            self._done, self._streams, self._last = self.finish(), [_Stream(0)], None

    def _stream_at(self, indent: int) -> _Stream:
        """A subtest's lines may come before any line of the tests around it."""
        if all(stream.indent != indent for stream in self._streams):
            self._streams = sorted([*self._streams, _Stream(indent)], key=lambda stream: stream.indent)
        return next(stream for stream in self._streams if stream.indent == indent)

    def _add_plan(self, indent: int, count: int) -> None:
        if not indent and self._streams[0].plan is not None:
            self._start_again()
        self._stream_at(indent).plan = count

    def _add_point(self, indent: int, point: re.Match[str], notes: list[str]) -> None:
        if not indent and point[2] == "1" and self._streams[0].plan == self._streams[0].count:
            self._done += self._streams[0].tests
            self._streams[0] = _Stream(0)
        stream = self._stream_at(indent)
        stream.count += 1
        if point[2] and int(point[2]) != stream.count:
            raise NoEvidence(
                f"The TAP output has result {point[2]} where {stream.count} is due. "
                "Keep other code from printing lines that start with `ok`."
            )
        inner = [test for each in self._streams if each.indent > indent for test in each.checked()]
        self._streams = [each for each in self._streams if each.indent <= indent]
        text = point[3] or ""
        directive = _DIRECTIVE.search(text)
        title = _ESCAPE.sub(r"\1", text[: directive.start()] if directive else text).strip()
        status = _status(not point[1], (directive and directive[1]) or "", inner)
        if self._by_heading:
            title, notes = self._heading, [title, *notes] if status is Status.FAILED else []
        test = TapTest((title or _UNNAMED,), status, notes)
        stream.tests += (TapTest((*test.titles, *each.titles), each.status, each.notes) for each in inner)
        last = self._last
        if last and last.titles == test.titles and (self._by_heading or not title) and stream.count > 1 and not inner:
            statuses = {last.status, status}
            last.status = next(each for each in (Status.FAILED, Status.PASSED, Status.SKIPPED) if each in statuses)
            last.notes += notes
        else:
            stream.tests.append(test)
            self._last = test


def _status(is_ok: bool, directive: str, subtests: Iterable[TapTest]) -> Status:
    """Only a todo excuses a failure."""
    if directive.lower() != "todo" and (not is_ok or any(test.status is Status.FAILED for test in subtests)):
        return Status.FAILED
    return Status.SKIPPED if directive else Status.PASSED
