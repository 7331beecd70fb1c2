"""Finds what became of each test and helper of a file, and whether it checks less than before. No I/O."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from bot.languages import LAYOUTS
from bot.languages.layout import any_of
from bot.proof.evidence import ObservedRun
from bot.proof.revision import Revision, namesakes, surroundings
from bot.suites import Status
from bot.syntax.outline import LOOSE_CODE, Outline, OutlineStep, Unit
from bot.syntax.titles import Titles
from bot.syntax.weakening import Loss, Surroundings, carries_on, changed_step, loss

_SETUP_FUNCTIONS = any_of("(?i:set_?up|tear_?down)", *(layout.setup_functions for layout in LAYOUTS))
_AUTOMATIC_FIXTURE = any_of(*(layout.automatic_fixture for layout in LAYOUTS))
_RUNNER_HOOKS = any_of(*(layout.runner_hooks for layout in LAYOUTS))


def lost_checks(
    revision: Revision, revisions: Sequence[Revision], after: ObservedRun, shared: Callable[[], list[Outline]] = list
) -> Iterator[Loss]:
    """`shared` gives the unchanged files with helpers. Like the other tests, they are read only on suspicion."""
    near = surroundings(revision, revision, revisions)
    edited = cache(lambda: list(_edited_units(revisions, after)))
    wide = cache(lambda: surroundings(revision, revision, revisions, *shared()))
    for key, old in revision.old.items():
        if _RUNNER_HOOKS.match(key[-1]):
            continue  # The runs tell what a hook does.
        new = revision.new.get(key) or _namesake(old, revisions, near)
        if key[-1] == LOOSE_CODE or (new is None and not old.is_test):
            old = replace(old, steps=tuple(step for step in old.steps if step.kind == "check"))
        if new is None and _still_runs(old, revision, after):
            new = replace(old, steps=())
        if not new or not loss(old, new, near):
            continue
        others = [(unit, steps) for unit, steps in edited() if unit is not new]
        lost = loss(old, new, replace(wide(), elsewhere=[step for _, steps in others for step in steps]))
        # Tests may have swapped titles, as when they are numbered again.
        heirs = (unit for unit, _ in others if old.is_test and unit.is_test and unit.names[-1] != old.names[-1])
        if lost and (lost.rule == "test_skipped" or not any(carries_on(old, unit, wide()) for unit in heirs)):
            yield lost


def changed_fixtures(revision: Revision) -> Iterator[Loss]:
    """Find the helpers and fixtures that no longer do what they did."""
    for key, old in revision.old.items():
        is_fixture = not (old.is_test or _RUNNER_HOOKS.match(key[-1]) or key[-1] == LOOSE_CODE)
        if is_fixture and key in revision.new and (changed := changed_step(old, revision.new[key])):
            yield changed


def _namesake(old: Unit, revisions: Sequence[Revision], around: Surroundings) -> Unit | None:
    return min(namesakes(old, revisions), key=lambda unit: loss(old, unit, around) is not None, default=None)


def _edited_units(revisions: Sequence[Revision], after: ObservedRun) -> Iterator[tuple[Unit, list[OutlineStep]]]:
    """The places to which an old step may have moved: what passing tests gain, and the rows of new tables."""
    for revision in revisions:
        passing = {unit.names for unit in _passing(revision.edit.path, list(revision.new.values()), after) if unit}
        for key, unit in revision.new.items():
            known = revision.old[key].steps if key in revision.old else ()
            texts = {step.text for step in known}
            steps = [step for step in unit.steps if step.text not in texts]
            if unit.is_test and unit.names in passing and steps:
                yield unit, steps
            elif not known and not unit.is_test:
                yield unit, [step for step in steps if step.kind == "row"]


def _still_runs(old: Unit, revision: Revision, after: ObservedRun) -> bool:
    """Whether a function that is gone from its file should still have run: a set-up function, or a reported test."""
    if not old.is_test:
        scope = old.names[:-1]
        keeps_tests = any(unit.is_test and key[: len(scope)] == scope for key, unit in revision.new.items())
        return bool((keeps_tests and _SETUP_FUNCTIONS.match(old.names[-1])) or _AUTOMATIC_FIXTURE.search(old.source))
    units = [*revision.new.values(), *revision.old.values()]
    return any(unit is old for unit in _passing(revision.edit.path, units, after))


def _passing(path: str, units: Sequence[Unit], after: ObservedRun) -> Iterator[Unit | None]:
    titles = Titles(units)
    return (titles.unit_of(t.id) for t in after.cases.values() if t.status is Status.PASSED and t.file == path)
