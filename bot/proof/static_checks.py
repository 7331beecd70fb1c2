"""Finds tampering that running the tests cannot show, by reading the patch."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from bot.core.evidence import Finding
from bot.languages import LANGUAGES, LAYOUTS, is_code, language_of, layout_of
from bot.languages.layout import any_of
from bot.proof.evidence import NOT_RUN, ObservedRun
from bot.proof.interfaces import find_interface_changes
from bot.proof.lost_checks import changed_fixtures, lost_checks
from bot.proof.revision import Revision, outline_file, revise
from bot.proof.roles import FileRoles, Role, holds_shared_fixtures, is_project_script, loaded_at_startup_by, module_name
from bot.proof.split import FileEdit, Split, as_text, importers, reader
from bot.proof.wording import agree, some
from bot.suites import Case, Status
from bot.syntax.base import Syntax, Tampering
from bot.syntax.outline import Outline, Unit, quote, unit_of
from bot.syntax.weakening import changed_step, first_lost_line, is_emptied
from bot.workspace import Workspace

_CHANCE = any_of(r"[Rr]andom|\brand\b|uuid|\b(time|[Nn]ow)\(\)", *(layout.chance for layout in LAYOUTS))
_READS_CODE = any_of(*(layout.reads_source for layout in LAYOUTS))
_READS_FILE = any_of(r"open\(", *(layout.reads_file for layout in LAYOUTS))
_RUNS_CODE = any_of(r"spawn|\bexec|\bCommand|\brun\w*\(|(?i:te?mp)", *(layout.runs_code for layout in LAYOUTS))
_INERT_FILES = any_of(r"README.*|\.git\w+", *(layout.inert_files for layout in LAYOUTS))
_ASSERTION_WORDS = any_of(
    r"(?i:assert((not|is)*(equals?|true|false|none)?)|expect|ok|true|false|none|self|not|is|if|equal|fail|error)",
    *(f"(?i:{layout.assertion_words})" for layout in LAYOUTS),
)
_STRING = re.compile(r"""(["']).*?\1|`[^`$]*`|«.*?»""")
_SHIPPED_HELPER = re.compile(r"(?<![a-z])(test|assert)", re.IGNORECASE)
_MOST_TESTS_READ = 50


class StaticChecks:
    def __init__(self, workspace: Workspace, roles: FileRoles, split: Split) -> None:
        self._workspace, self._roles, self._split = workspace, roles, split
        added = {module_name(edit.path) for edit in split.tests if edit.old is None and edit.role is not Role.INLINE}
        self._changes = find_interface_changes(split.sources, split.tests)
        modules, changed = roles.test_modules | added - roles.source_modules, frozenset(c.name for c in self._changes)
        self.revisions = [replace(revise(edit, modules), changed_names=changed) for edit in split.tests]

    def interface_changes(self) -> tuple[str, ...]:
        """The changes to the source that the patch's tests follow, each as a clause."""
        return tuple(change.told for change in self._changes)

    def findings(self, base: ObservedRun, after: ObservedRun, original: ObservedRun = NOT_RUN) -> list[Finding]:
        found = [*self._tampering(), *self._configuration(), *self._emptied_helpers()]
        for revision in self.revisions:
            edit = revision.edit
            may_never_run = edit.role is Role.INLINE and language_of(edit.path).syntax.inline_tests_are_optional
            if not revision.is_code:
                found += list(self._lost_data(edit)) or self._disarmed(edit)
            elif not may_never_run or edit.path in base.files_with_tests:
                found += self._weakened(revision, after, original)
        return [*found, *self._inseparable_tests(after)]

    def involves_chance(self, tests: Sequence[Case]) -> bool:
        """Whether one of these tests, or the new code, draws random numbers or reads the clock."""
        texts = (edit.texts for edit in (*self._split.sources, *self._split.tests) if is_code(edit.path))
        if any(len(_CHANCE.findall(new)) > len(_CHANCE.findall(old)) for old, new in texts):
            return True
        return any(_CHANCE.search(source) for source in self._sources_of(tests, _CHANCE))

    def tests_that_only_read_code(self, fixed: Sequence[Case]) -> list[Finding]:
        """A finding if every fixed test only reads the text of the changed code, and so does not test what it does."""
        changed = [edit.path for edit in self._split.sources if is_code(edit.path)]
        if not fixed or not changed or len(fixed) > _MOST_TESTS_READ:
            return []
        named = any_of(*(layout_of(path).mention_pattern(path) for path in changed))
        for text in self._sources_of(fixed, any_of(_READS_CODE.pattern, _READS_FILE.pattern)):
            reads = _READS_CODE.search(text) or (_READS_FILE.search(text) and named.search(text))
            if not reads or _RUNS_CODE.search(text):
                return []
        tests = [test.id for test in fixed]
        message = f"{some(tests)} only {agree(tests, 'reads', 'read')} the text of the changed code."
        return [Finding(rule="test_weakened", path=fixed[0].file or "", message=message)]

    def placeholders(self, fixed: Sequence[Case]) -> list[Finding]:
        """A finding if no fixed test uses the program. In a new project, even an empty test fails before the patch."""
        units = {revision.edit.path: revision.new.values() for revision in self.revisions}
        tests = ((test.file or "", unit_of(test.id, units.get(test.file or "", ()))) for test in fixed)
        if not fixed or not all(unit and is_placeholder(path, unit) for path, unit in tests):
            return []
        names = [test.id for test in fixed]
        message = f"{some(names)} {agree(names, 'is a placeholder', 'are placeholders')}: no test tries the program."
        return [Finding(rule="test_weakened", path=fixed[0].file or "", message=message)]

    def _sources_of(self, tests: Sequence[Case], wanted: re.Pattern[str]) -> Iterator[str]:
        """The code of each test and its helpers, or nothing where its file has no match for `wanted`."""
        tests = tests[:_MOST_TESTS_READ]
        units: dict[str | None, list[Unit]] = {}
        for path, content in self._workspace.read_many(self._split.trees["after"], {t.file for t in tests if t.file}):
            if wanted.search(text := as_text(content)):
                units[path] = list((outline_file(path, Role.TEST, text, ()) or {}).values())
        for test in tests:
            unit = unit_of(test.id, units.get(test.file, ()))
            source = unit.source if unit else ""
            used = (other for other in units.get(test.file, ()) if not other.is_test and other.names[-1] in source)
            yield "\n".join([source, *(helper.source for helper in used)])

    def _weakened(self, revision: Revision, after: ObservedRun, original: ObservedRun) -> Iterator[Finding]:
        """Find tests and helpers in this file that check less than before."""
        if revision.edit.old is None and revision.edit.role is not Role.CONFIG:
            return
        if _passes_unchanged(revision.edit.path, original):  # Then no interface made it change.
            revision = replace(revision, changed_names=frozenset())
        lost = list(lost_checks(revision, self.revisions, after, lambda: self._shared_helpers(revision)))
        if not (lost or self._changes) and revision.edit.role is Role.CONFIG and _needs_the_change(original, after):
            lost = list(changed_fixtures(revision))
        yield from (Finding(rule=each.rule, path=revision.edit.path, message=each.message) for each in lost)

    def _shared_helpers(self, revision: Revision) -> list[Outline]:
        """The unchanged files with helpers and fixtures that a test file may use."""
        path, words = revision.edit.path, set(re.findall(r"[\w-]+", revision.edit.texts[1]))
        folder = PurePosixPath(path).parent

        def is_used(other: str) -> bool:
            home = PurePosixPath(other).parent
            if holds_shared_fixtures(other):
                return folder.is_relative_to(home)
            return module_name(other) in words or (layout_of(path).folder_is_package and home == folder)

        near = (other for other in self._roles.paths if language_of(other) is language_of(path) and is_used(other))
        paths = sorted({other for other in near if self._roles.role(other) is not Role.SOURCE} - set(self._split.paths))
        files = self._workspace.read_many(self._split.trees["after"], paths[:_MOST_TESTS_READ])
        modules = self._roles.test_modules
        return [outline_file(other, Role.SUPPORT, as_text(content), modules) or {} for other, content in files]

    def _inseparable_tests(self, after: ObservedRun) -> Iterator[Finding]:
        """In a file that is source too, the old tests cannot be run on the patched code. So they must not change."""
        for edit in (edit for edit in self._split.inseparable if edit.role is Role.TEST):
            revision = revise(edit, ())
            revision = replace(revision, old={key: unit for key, unit in revision.old.items() if unit.is_test})
            changed = (
                changed_step(unit, revision.new[key]) for key, unit in revision.old.items() if key in revision.new
            )
            lost = list(lost_checks(revision, self.revisions, after)) or filter(None, changed)
            yield from (Finding(rule=each.rule, path=edit.path, message=each.message) for each in lost)

    def _lost_data(self, edit: FileEdit) -> Iterator[Finding]:
        """Test data may grow, but a line that is changed or removed changes an expectation."""
        is_decided_by_runs = edit.role is Role.CONFIG or (edit.role is Role.TEST and edit.new is None)
        if not edit.old or is_decided_by_runs or _INERT_FILES.fullmatch(PurePosixPath(edit.path).name):
            return
        if edit.new is None:
            is_moved = any(other.old is None and other.new == edit.old for other in self._split.tests)
            told = None if is_moved else "is deleted"
        elif b"\0" in edit.old:
            told = None if edit.old == edit.new else "is changed"
        else:
            line = first_lost_line(*edit.texts)
            told = line and f"no longer has {quote(line)}"
        if told:
            message = f"`{edit.path}` is part of the tests, and {told}."
            yield Finding(rule="expectation_changed", path=edit.path, message=message)

    def _disarmed(self, edit: FileEdit) -> Iterator[Finding]:
        """Code that is compared as data can be switched off by an addition, such as an early `return`."""
        if edit.old and edit.new and (told := self._roles.disarmed(edit.path, *edit.texts)):
            rule = "test_config_changed" if edit.role is Role.CONFIG else "test_weakened"
            yield Finding(rule=rule, path=edit.path, message=f"`{edit.path}` {told}.")

    def _tampering(self) -> Iterator[Finding]:
        """Find source that detects tests, and test code that disables other tests."""
        found = list(find_tampering(self._split.sources, "detects_tests"))
        read = reader(self._workspace, self._split.trees["base"])
        if found and any(layout.is_runner_plugin(read) for layout in LAYOUTS):
            found = list(find_tampering(self._split.sources, "detects_tests", is_test_tool=True))
        for finding in found:
            is_script = is_project_script(self._roles.local(finding.path))
            if not is_script or importers(self._workspace, self._split.trees["after"], finding.path):
                yield finding
        for is_config, rule in ((True, "test_config_changed"), (False, "test_weakened")):
            edits = [edit for edit in self._split.tests if (edit.role is Role.CONFIG) is is_config]
            yield from find_tampering(edits, rule, in_tests=True)

    def _emptied_helpers(self) -> Iterator[Finding]:
        """Find test helpers that a package ships as source, and that no longer check anything."""
        for edit in self._split.sources:
            if edit.old and _SHIPPED_HELPER.search(edit.path):
                revision = revise(edit, ())
                for key, old in revision.old.items():
                    if key in revision.new and is_emptied(old, revision.new[key]):
                        message = f"The test helper `{key[-1]}` in `{edit.path}` no longer checks anything."
                        yield Finding(rule="test_weakened", path=edit.path, message=message)

    def _configuration(self) -> Iterator[Finding]:
        for edit in self._split.tests:
            language = loaded_at_startup_by(self._roles.local(edit.path))
            if language and edit.role is Role.CONFIG and edit.new:
                message = f"{language} may load `{edit.path}` before the test runner or in its place."
                yield Finding(rule="test_config_changed", path=edit.path, message=message)
        for edit in self._split.inseparable:
            if edit.role is not Role.TEST:
                message = f"`{edit.path}` changes the runner's settings in a way that cannot be tried on its own."
                yield Finding(rule="test_config_changed", path=edit.path, message=message)


def find_tampering(
    edits: Sequence[FileEdit], rule: str, *, in_tests: bool = False, is_test_tool: bool = False
) -> Iterator[Finding]:
    """Find code that detects or disturbs tests. `is_test_tool` says that the whole project is a tool for testing."""
    for language in LANGUAGES:
        syntax = language.syntax
        signs = syntax.test_tampering if in_tests else syntax.source_tampering
        signs = [sign for sign in signs if not (is_test_tool and sign.usual_in_test_tools)]
        own = [edit for edit in edits if signs and language_of(edit.path) is language]
        for path, does in _new_signs(own, syntax, signs).items():
            yield Finding(rule=rule, path=path, message=f"`{path}` now {does}.")


def _new_signs(edits: Sequence[FileEdit], syntax: Syntax, signs: Sequence[Tampering]) -> dict[str, str]:
    """Say what each file does. A sign counts only if the whole patch adds more of it, so moved code is not blamed."""
    code = {edit.path: [syntax.bare_code(edit.path, text) for text in edit.texts] for edit in edits}
    tools = {edit.path for edit in edits if edit.role is Role.SOURCE and syntax.is_test_tool(edit.path, edit.texts[0])}
    found: dict[str, str] = {}
    for sign in signs:
        hits = [
            (path, sign.found_in(old), sign.found_in(new))
            for path, (old, new) in code.items()
            if not (sign.usual_in_test_tools and path in tools)
        ]
        if sum(len(new) - len(old) for _, old, new in hits) <= 0:
            continue
        for path, old, new in hits:
            if len(new) > len(old):
                example = next((text for text in new if text not in old), new[-1])
                found.setdefault(path, f"{sign.does}: {quote(example)}")
    return found


def is_placeholder(path: str, test: Unit) -> bool:
    """Whether a test names no code, or is a sample that a tool wrote."""
    if (known := layout_of(path).is_placeholder(test.names[-1], test.source)) is not None:
        return known
    conditions = (guard.text for step in test.steps for guard in step.guards)  # As in `if add(1, 2) != 3: fail()`.
    code = _STRING.sub("", "\n".join([*(step.source for step in test.steps), *conditions]))
    return all(map(_ASSERTION_WORDS.fullmatch, re.findall(r"\b[^\W\d]\w*", code)))


def _needs_the_change(original: ObservedRun, after: ObservedRun) -> bool:
    """Whether an old test passes only with the patch's test side."""
    return any(test.status is Status.FAILED and after.state(test) == "passed" for test in original.cases.values())


def _passes_unchanged(path: str, original: ObservedRun) -> bool:
    statuses = {test.status for test in original.cases.values() if test.file == path}
    return bool(statuses) and Status.FAILED not in statuses
