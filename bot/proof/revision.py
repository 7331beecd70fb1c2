"""A file of the test side, outlined before and after the patch."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from bot.proof.brace_outline import outline_braces
from bot.proof.inline import outline_rust_source
from bot.proof.observed import Observed
from bot.proof.outline import Outline, Step, Unit, unit_of
from bot.proof.python_outline import doctest_unit, outline_doctests, outline_python
from bot.proof.sides import Role
from bot.proof.split import Edit
from bot.proof.tokens import language_of
from bot.suites import Case

UNREADABLE = (SyntaxError, ValueError, RecursionError)


@dataclass(frozen=True)
class Revision:
    edit: Edit
    old: Outline
    new: Outline
    is_code: bool  # False for data, and for code that Miracle cannot read. The outlines are then empty.

    @cached_property
    def added_units(self) -> list[Unit]:
        return [unit for key, unit in self.new.items() if key not in self.old]

    @property
    def added_steps(self) -> list[Step]:
        known = {(key, step.text) for key, unit in self.old.items() for step in unit.steps}
        return [step for key, unit in self.new.items() for step in unit.steps if (key, step.text) not in known]


def revise(edit: Edit, own_modules: Collection[str]) -> Revision:
    old, new = (outline_file(edit.path, edit.role, text, own_modules) for text in edit.texts)
    if old is None or new is None:
        return Revision(edit, {}, {}, is_code=False)
    return Revision(edit, old, new, is_code=True)


def outline_file(path: str, role: Role, text: str, own_modules: Collection[str]) -> Outline | None:
    language = language_of(path)
    try:
        if role is Role.INLINE:
            return outline_rust_source(text) if language else outline_doctests(text)
        if path.endswith(".py"):
            return outline_python(text, own_modules)
        if language and role is not Role.CONFIG:
            return outline_braces(text, language)
    except UNREADABLE:
        return None
    if role is Role.TEST and path.endswith((".md", ".rst", ".txt")) and (">>>" in text or not text):
        name = (path.rpartition("/")[2],)
        return {name: doctest_unit(name, text)}
    return None


def moved_tests(revisions: Sequence[Revision], base: Observed, after: Observed) -> dict[str, Case]:
    """From the id of each test that is gone, to the test that has its body now."""
    gone = [test for test in base.cases.values() if test.id not in after.cases]
    if not gone:
        return {}
    homes: dict[object, list[tuple[Case, Unit]]] = defaultdict(list)
    for test, unit in _with_units(after.cases.values(), {r.edit.path: r.new for r in revisions}):
        homes[unit.body].append((test, unit))
    moves: dict[str, Case] = {}
    taken: set[str] = set()
    lost = list(_with_units(gone, {r.edit.path: r.old for r in revisions}))
    for fits in (_same_row, _renamed_row, _twin):
        for test, unit in lost:
            candidates = (
                new
                for new, home in homes[unit.body]
                if fits(test, unit, new, home) and (fits is _twin or (new.id not in base.cases and new.id not in taken))
            )
            if test.id not in moves and (home := next(candidates, None)):
                moves[test.id] = home
                taken.add(home.id)
    return moves


def _same_row(old: Case, was: Unit, new: Case, now: Unit) -> bool:
    return was.rest_of(old.id) == now.rest_of(new.id) and was.rows <= now.rows


def _renamed_row(old: Case, was: Unit, new: Case, now: Unit) -> bool:
    return bool(was.rows) and was.rows <= now.rows and old.status is new.status


def _twin(old: Case, was: Unit, new: Case, now: Unit) -> bool:
    """A copy that stood beside it all along."""
    beside = old.file == new.file and was.names[:-1] == now.names[:-1] and was.names != now.names
    return beside and bool(was.body) and _same_row(old, was, new, now)


def _with_units(tests: Iterable[Case], outlines: dict[str, Outline]) -> Iterator[tuple[Case, Unit]]:
    everywhere = [unit for outline in outlines.values() for unit in outline.values()]
    for test in tests:
        units = everywhere if test.file is None else outlines.get(test.file, {}).values()
        if not test.load_error and (unit := unit_of(test.id, units)):
            yield test, unit
