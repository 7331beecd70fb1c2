"""What a test file checks, in a form that survives reformatting, renamed variables and added code."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from bot.core.text import one_line
from bot.syntax.claims import Claim

LOOSE_CODE = "(outside any function)"  # The name of the unit for a file's or a class's own statements.
_LONGEST_VALUE = 2000
_PLACEHOLDER = re.compile(r"%[a-z#]|\$\{[^}]*\}|\$[\w.]+")


class Guard(NamedTuple):
    """Something that can keep a step from running, or its failure from counting."""

    kind: Literal["skip", "exit", "condition", "catch", "mock", "wrapper", "loop"]
    text: str


RAISES = Guard("catch", "raises")  # Around code that is expected to fail.
EACH = "for each"  # Starts the text of a loop's guard.

Guards = frozenset[Guard]
StepKind = Literal["check", "row", "action"]


@dataclass(frozen=True)
class OutlineStep:
    kind: StepKind
    text: str  # Canonical: variables are replaced by their values, and messages are left out.
    source: str  # As it was written.
    guards: Guards = frozenset()
    implies: tuple[str, ...] = ()  # The weaker checks that this one makes too.
    shared: bool = False  # It may change something that other tests see.
    table: str = ""  # The variable that a row is assigned to.
    is_case: bool = False  # A row that the test tries, as opposed to one of its set-up data.
    claim: Claim | None = None  # Of a check, or of a comparison that a helper returns.
    given: str = ""  # For a helper's check, the call that reaches it.


@dataclass(frozen=True)
class Unit:
    """A test, or a helper, fixture or constant."""

    names: tuple[str, ...]  # Its classes, modules or `describe` titles, then its own name.
    is_test: bool
    steps: tuple[OutlineStep, ...]
    source: str
    file_text: str = field(default="", compare=False, repr=False)
    tries: int | None = None  # How many examples or repetitions it asks for.
    is_suite: bool = False  # Its name is a title, which code cannot use.

    @property
    def is_helper(self) -> bool:
        """Whether tests can use it by its name."""
        return not (self.is_test or self.is_suite) and self.names[-1] != LOOSE_CODE

    @cached_property
    def body(self) -> tuple[tuple[str, Guards], ...]:
        """Equal for two tests that do the same, perhaps with other rows. Skips are left out."""
        return tuple(
            (step.text, frozenset(guard for guard in step.guards if guard.kind != "skip"))
            for step in self.steps
            if step.kind == "check" or (step.kind == "action" and not is_inlined(step, self.text))
        )

    @cached_property
    def text(self) -> str:
        return "\n".join(step.text for step in self.steps)

    @cached_property
    def text_with_guards(self) -> str:
        return "\n".join([self.text, *sorted({guard.text for step in self.steps for guard in step.guards})])

    @cached_property
    def operands(self) -> str:
        """Its text without the names of its assertions."""
        return "\n".join(" , ".join(step.claim.operands) if step.claim else step.text for step in self.steps)

    @cached_property
    def rows(self) -> frozenset[str]:
        return frozenset(step.text for step in self.steps if step.kind == "row")

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        title = ".*".join(map(re.escape, _PLACEHOLDER.split(self.names[-1])))
        return re.compile(rf"(?<!\w){title}(?!\w)")

    @cached_property
    def _longest_part(self) -> str:
        return str(max(_PLACEHOLDER.split(self.names[-1]), key=len))

    def rest_of(self, test_id: str) -> str | None:
        """Return what follows this test's name in an id, such as its parameters. None for another test's id."""
        name = test_id.partition("::")[2] or test_id
        found = self._pattern.search(name) if self._longest_part in name else None
        if found and "[" in name[: found.start()] and self.names[-1].isidentifier():
            return None
        return name[found.end() :] if found else None


Outline = dict[tuple[str, ...], Unit]


def unit_of(test_id: str, units: Iterable[Unit]) -> Unit | None:
    """Return the test that has this id in a report."""
    fitting = [unit for unit in units if unit.is_test and unit.rest_of(test_id) is not None]
    return max(fitting, key=lambda unit: sum(len(name) for name in unit.names if name in test_id), default=None)


def is_inlined(step: OutlineStep, texts: str) -> bool:
    """Whether a step only makes a value that another step uses."""
    return texts.count(step.text) > f"\n{texts}\n".count(f"\n{step.text}\n")


class StepList:
    """Collects steps, and keeps track of the guards that apply to the next one."""

    def __init__(self, guards: Guards) -> None:
        self.guards = guards
        self.steps: list[OutlineStep] = []

    def add_guard(self, guard: Guard) -> None:
        self.guards |= {guard}

    @contextmanager
    def under(self, guards: Collection[Guard], is_loop: bool = False) -> Iterator[None]:
        """Read a block under more guards. An early exit inside it also guards the code after it."""
        outer, first = self.guards, len(self.steps)
        self.guards = inner = outer | set(guards)
        yield
        raised = self.guards - inner
        if is_loop:  # Leaving a loop keeps all its checks from the later items, even the checks before the exit.
            cuts = {Guard("loop", guard.text) for guard in raised if guard.text.endswith(("break", "return"))}
            body = self.steps[first:]
            self.steps[first:] = [replace(s, guards=s.guards | cuts) if s.kind == "check" else s for s in body]
            raised = frozenset(guard for guard in raised if not guard.text.endswith(("break", "continue")))
        condition = " ".join(sorted(guard.text for guard in guards))
        self.guards = outer | {
            Guard("condition" if kind == "exit" and condition else kind, f"{condition} {text}".strip())
            for kind, text in raised
        }

    @contextmanager
    def aside(self, *guards: Guard) -> Iterator[None]:
        """Read code whose early exits do not affect the code after it, such as a nested function."""
        outer = self.guards
        self.guards |= set(guards)
        yield
        self.guards = outer


def in_table(steps: Iterable[OutlineStep], name: str) -> list[OutlineStep]:
    return [replace(step, table=name) if step.kind == "row" else step for step in steps]


def shortened(value: str) -> str:
    """Hash a long value. Values are built from other values, so they could grow without limit."""
    return value if len(value) <= _LONGEST_VALUE else hashlib.sha256(value.encode(errors="replace")).hexdigest()


def unindented(text: str) -> str:
    return re.sub(r"\n[ \t]+", "\n", text)


def quote(code: str) -> str:
    """Shorten code to one line, for a message."""
    return f"`{one_line(code, 100)}`"
