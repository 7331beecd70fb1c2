"""A file of the test side, outlined before and after the patch."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

from bot.languages import LANGUAGES, language_of
from bot.proof.evidence import ObservedRun
from bot.proof.roles import Role
from bot.proof.split import FileEdit
from bot.suites import Case
from bot.syntax.base import UNREADABLE
from bot.syntax.gaps import GrammarGapError, outline_lines
from bot.syntax.loosening import with_loosening
from bot.syntax.mixed import tests_in
from bot.syntax.outline import LOOSE_CODE, Outline, OutlineStep, Unit
from bot.syntax.terms import Helpers
from bot.syntax.titles import Titles
from bot.syntax.unfolding import cases_of
from bot.syntax.weakening import Surroundings, carries_on

_MOST_HEIRS = 200  # The new tests that an old one is compared with.


@dataclass(frozen=True)
class Revision:
    edit: FileEdit
    old: Outline
    new: Outline
    is_code: bool  # False for data, and for code that Miracle cannot read. The outlines are then empty.
    changed_names: frozenset[str] = frozenset()  # Those whose interface the source side changes.

    @cached_property
    def added_units(self) -> list[Unit]:
        return [unit for key, unit in self.new.items() if key not in self.old]

    @cached_property
    def old_titles(self) -> Titles:
        return Titles(self.old.values())

    @cached_property
    def new_titles(self) -> Titles:
        return Titles(self.new.values())

    @property
    def added_steps(self) -> list[OutlineStep]:
        known = {(key, step.text) for key, unit in self.old.items() for step in unit.steps}
        return [step for key, unit in self.new.items() for step in unit.steps if (key, step.text) not in known]


def revise(edit: FileEdit, test_modules: Collection[str]) -> Revision:
    """Outline both versions of a file. `test_modules` are the names by which only test code can be imported."""
    try:
        old, new = (_outline(edit.path, edit.role, text, test_modules) for text in edit.texts)
    except GrammarGapError as gap:
        before, after = (_test_code(edit, text) for text in edit.texts)
        old, new = outline_lines(before, after, gap.has_layout) if edit.new else (None, None)
    except UNREADABLE:
        old = new = None
    if old is None or new is None:
        return Revision(edit, {}, {}, is_code=False)
    return Revision(edit, old, new, is_code=True)


def is_unchanged(test: Case, revisions: Sequence[Revision]) -> bool:
    for revision in (each for each in revisions if test.file in (each.edit.path, None)):
        old, new = revision.old_titles.unit_of(test.id), revision.new_titles.unit_of(test.id)
        if old != new or (test.file and not new):
            return False
    return True


def changes_what_tests_share(revisions: Sequence[Revision]) -> bool:
    """Whether the patch changes data, helpers, fixtures or settings, which can give an old test a new case."""
    return any(
        not revision.is_code
        or any(not unit.is_test and unit != revision.old.get(key) for key, unit in revision.new.items() if unit.steps)
        for revision in revisions
    )


def surroundings(old: Revision, new: Revision, revisions: Sequence[Revision], *unchanged: Outline) -> Surroundings:
    """The helpers for a test that was in the file `old` and is now in `new`."""
    before = [old.old, *(revision.old for revision in revisions), *unchanged]
    after = [new.new, *(revision.new for revision in revisions), *unchanged]
    helpers = (Helpers(*(outline.values() for outline in outlines)) for outlines in (before, after))
    return Surroundings(next(helpers), next(helpers), changed=old.changed_names)


def namesakes(old: Unit, revisions: Sequence[Revision]) -> list[Unit]:
    """The new units of the same name, in another class or file. A suite is no namesake of a test."""
    added = (unit for revision in revisions for unit in revision.added_units if unit.is_suite == old.is_suite)
    return [unit for unit in added if unit.names[-1] == old.names[-1] != LOOSE_CODE]


def outline_file(path: str, role: Role, text: str, test_modules: Collection[str]) -> Outline | None:
    """Return None for data, and for code that cannot be parsed."""
    try:
        return _outline(path, role, text, test_modules)
    except UNREADABLE:
        return None


def _outline(path: str, role: Role, text: str, test_modules: Collection[str]) -> Outline | None:
    syntax = language_of(path).syntax
    if role is Role.CONFIG and not syntax.outlines_config:
        return None
    outline = syntax.outline_inline_tests(text) if role is Role.INLINE else syntax.outline(path, text, test_modules)
    if outline is None and role is Role.TEST:
        outline = next(filter(None, (language.syntax.outline_document(path, text) for language in LANGUAGES)), None)
    return outline and with_loosening(outline, text)


def _test_code(edit: FileEdit, text: str) -> str:
    if edit.role is not Role.INLINE:
        return text
    return "\n".join(tests_in(text, language_of(edit.path).syntax.find_inline_tests).values())


def moved_tests(revisions: Sequence[Revision], base: ObservedRun, after: ObservedRun) -> dict[str, Case]:
    """Map the id of each test that is gone to the test that has the same body, or that carries it on."""
    gone = [test for test in base.cases.values() if test.id not in after.cases]
    if not gone:
        return {}
    lost = list(_with_units(gone, {revision.edit.path: revision.old for revision in revisions}))
    present = list(_with_units(after.cases.values(), {revision.edit.path: revision.new for revision in revisions}))
    moves: dict[str, Case] = {}
    for likeness in (_same_row, _row_with_another_id):
        taken = {*base.cases, *(test.id for test in moves.values())}
        homes: dict[object, list[tuple[Case, Unit]]] = defaultdict(list)
        for test, unit in reversed(present):
            if test.id not in taken:
                homes[likeness(test, unit)].append((test, unit))
        for test, unit in lost:
            free = homes[likeness(test, unit)]
            if test.id not in moves and free and unit.rows <= free[-1][1].rows:
                moves[test.id] = free.pop()[0]
    twins = {_same_place(test, unit): (test, unit) for test, unit in present if unit.body}
    for test, unit in lost:  # An old test in the same place may have the same body.
        twin, home = twins.get(_same_place(test, unit), (test, unit))
        if home.names != unit.names and unit.rows <= home.rows:
            moves.setdefault(test.id, twin)
    taken = {*base.cases, *(test.id for test in moves.values())}
    left = [(test, unit) for test, unit in lost if test.id not in moves]
    return moves | _rewritten(revisions, left, [(test, unit) for test, unit in present if test.id not in taken])


def _rewritten(
    revisions: Sequence[Revision], lost: Sequence[tuple[Case, Unit]], fresh: Sequence[tuple[Case, Unit]]
) -> dict[str, Case]:
    """Follow the tests that got another id and were edited too. Each new test can stand for one old test."""
    file_of = {
        id(unit): index for index, each in enumerate(revisions) for unit in (*each.old.values(), *each.new.values())
    }
    free: dict[int, list[Case]] = defaultdict(list)
    units = {id(unit): unit for _, unit in (*lost, *fresh)}
    for test, unit in fresh:
        free[id(unit)].append(test)

    @cache
    def around(old: int, new: int) -> Surroundings:
        return surroundings(revisions[old], revisions[new], revisions)

    @cache
    def heirs(old: int) -> list[int]:
        nearest = sorted(
            free, key=lambda new: (units[new].names[-1] != units[old].names[-1], file_of[new] != file_of[old])
        )
        return [
            new
            for new in nearest[:_MOST_HEIRS]
            if carries_on(units[old], units[new], around(file_of[old], file_of[new]))
        ]

    @cache
    def only_namesake(old: int) -> list[int]:
        """It may check less. `lost_checks` compares the two and says so, as it does for a test that keeps its id."""
        found = [] if units[old].names in revisions[file_of[old]].new else namesakes(units[old], revisions)
        return [id(unit) for unit in found if len(found) == 1 and id(unit) in free]

    moves: dict[str, Case] = {}
    for candidates, keeps_row_id in ((heirs, True), (heirs, False), (only_namesake, True)):
        for test, unit in lost:
            row = unit.rest_of(test.id)
            may_change_id = not keeps_row_id and (not row or _has_written_rows(unit, revisions[file_of[id(unit)]]))
            fitting = ((new, heir) for new in candidates(id(unit)) for heir in free[new])
            found = next((pair for pair in fitting if may_change_id or units[pair[0]].rest_of(pair[1].id) == row), None)
            if found and test.id not in moves:
                free[found[0]].remove(found[1])
                moves[test.id] = found[1]
    return moves


def _has_written_rows(unit: Unit, revision: Revision) -> bool:
    """Whether its rows are written out in its file, so that a lost one would show."""
    rows, _ = cases_of(unit, replace(unit, steps=()), Helpers(revision.old.values()), Helpers())
    return sum(row.is_case for row in rows) > 1


def _same_row(test: Case, unit: Unit) -> object:
    return unit.body, unit.rest_of(test.id)


def _row_with_another_id(test: Case, unit: Unit) -> object:
    """A row may get another id only if the rows are written out, so that a lost one would show."""
    return (unit.body, test.status) if unit.rows else test.id


def _same_place(test: Case, unit: Unit) -> object:
    return test.file, unit.names[:-1], _same_row(test, unit)


def _with_units(tests: Iterable[Case], outlines: dict[str, Outline]) -> Iterator[tuple[Case, Unit]]:
    titles: dict[str | None, Titles] = {path: Titles(outline.values()) for path, outline in outlines.items()}
    titles[None] = Titles(unit for outline in outlines.values() for unit in outline.values())
    for test in tests:
        if not test.load_error and test.file in titles and (unit := titles[test.file].unit_of(test.id)):
            yield test, unit
