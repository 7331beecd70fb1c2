"""Finds the tests that a patch adds and that never run. They look like evidence, and are none."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from bot.core.evidence import Finding
from bot.languages import language_of, layout_of
from bot.languages.discovery import NOT_THE_PROJECT
from bot.proof.evidence import ObservedRun
from bot.proof.revision import Revision
from bot.proof.roles import Role
from bot.proof.wording import agree, some
from bot.suites import Status
from bot.syntax.base import UNREADABLE
from bot.syntax.outline import Unit, unit_of

# A skip or an expected failure, as a guard shows it when it has no condition.
_ALWAYS = re.compile(
    r"\W?(x\w+|skip(Test)?|SkipTest|todo|fails|failing|pending|[iI]gnore|Disabled|expectedFailure)( \[\])?"
    r"|(xfail|skip[iI]f) \[.«\[(True|1)\]».\]"
)
_ALWAYS_BY_OPTION = re.compile(r"\b(skip|todo|fails): *(true|[\"'`])")
_ONLY = re.compile(r"\b(it|test|describe)\.only\b")


def tests_that_never_run(revisions: Sequence[Revision], base: ObservedRun, after: ObservedRun) -> Iterator[Finding]:
    old_tests = [unit for revision in revisions for key, unit in revision.old.items() if key not in revision.new]
    moved = {unit.names[-1] for unit in old_tests} | {unit.body for unit in old_tests if _disabling_marks(unit)}
    for revision in revisions:
        path = revision.edit.path
        if NOT_THE_PROJECT.search(path) or revision.edit.role is Role.CONFIG:
            continue
        added = [
            unit for unit in revision.added_units if unit.is_test and moved.isdisjoint([unit.names[-1], unit.body])
        ]
        disabled = [unit for unit in added if _disabling_marks(unit)] + _with_disabled_rows(revision)
        others = [unit for unit in added if unit not in disabled]
        yield from _finding(path, disabled, "marked as skipped or as expected to fail")
        yield from _finding(path, _hidden(revision, others, after), "hidden by another test")
        yield from _finding(path, _uncollected(revision, others, base, after), "not collected by the runner")


def _finding(path: str, tests: Sequence[Unit], why: str) -> Iterator[Finding]:
    if names := list(dict.fromkeys(test.names[-1] for test in tests)):
        message = f"The new {agree(names, 'test', 'tests')} {some(names)} {agree(names, 'is', 'are')} {why}."
        yield Finding(rule="test_not_run", path=path, message=message)


def _skips(unit: Unit) -> set[str]:
    return {guard.text for step in unit.steps for guard in step.guards if guard.kind == "skip"}


def _disabling_marks(unit: Unit) -> set[str]:
    by_option = {text for text in _skips(unit) if text.endswith(":") and _ALWAYS_BY_OPTION.search(unit.source)}
    return by_option | set(filter(_ALWAYS.fullmatch, _skips(unit)))


def _with_disabled_rows(revision: Revision) -> list[Unit]:
    """The old tests that get a new row which is skipped."""
    return [
        unit
        for key, unit in revision.new.items()
        if (old := revision.old.get(key))
        for step in unit.steps
        if step.kind == "row" and step.text not in old.rows
        if any(guard.text in _disabling_marks(unit) - _skips(old) for guard in step.guards)
    ]


def _hidden(revision: Revision, added: Sequence[Unit], after: ObservedRun) -> list[Unit]:
    """Tests that a later definition of the same name replaces, or that give way to one marked `only`."""
    path = revision.edit.path
    hidden = []
    with suppress(*UNREADABLE):
        old, new = (
            Counter(each.names for each in language_of(path).syntax.definitions(path, text))
            for text in revision.edit.texts
        )
        twice = {names for names, count in (new - old).items() if new[names] > 1}
        hidden = [unit for unit in revision.new.values() if unit.is_test and twice & {unit.names, unit.names[:-1]}]
    if _ONLY.search(revision.edit.texts[1]):
        skipped = (test for test in after.cases.values() if test.file == path and test.status is Status.SKIPPED)
        hidden += (unit for test in skipped if (unit := unit_of(test.id, added)) and not _skips(unit))
    return hidden


def _uncollected(revision: Revision, added: Sequence[Unit], base: ObservedRun, after: ObservedRun) -> list[Unit]:
    """Says nothing if a reported test could be the one: ids need not repeat a title, nor name the right file."""
    edit, tests = revision.edit, after.cases.values()
    if (
        not added
        or any(test.file is None for test in tests)
        or layout_of(edit.path).is_conditional(edit.path, edit.texts[1])
    ):
        return []
    never_ran = any(unit.is_test for unit in revision.old.values()) and edit.path not in base.files_with_tests
    is_optional = edit.role is Role.INLINE and language_of(edit.path).syntax.inline_tests_are_optional
    own = [test for test in tests if test.file == edit.path]
    new = [test for test in own if test.id not in base.cases]
    if (never_ran and not own) or is_optional or any(test.load_error and not test.selector for test in own):
        return []
    if any(revision.new_titles.unit_of(test.id) is None for test in new):
        return []
    candidates = [*own, *(test for test in tests if test.id not in base.cases)]
    reported = {id(revision.new_titles.unit_of(test.id)) for test in candidates}
    unconditional = (
        unit for unit in added if id(unit) not in reported and not _skips(unit) and not _is_under_condition(unit)
    )
    return [unit for unit in unconditional if all(unit.rest_of(test.id) is None for test in candidates)]


def _is_under_condition(unit: Unit) -> bool:
    """Whether the whole test is defined only under some condition, such as a platform."""
    return bool(unit.steps) and all(any(guard.kind == "condition" for guard in step.guards) for step in unit.steps)
