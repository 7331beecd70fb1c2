"""What the text of a patch shows where running cannot tell."""

import re
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import PurePosixPath

from bot.evidence import Finding
from bot.proof.affected import CODE
from bot.proof.lists import Entry
from bot.proof.observed import Observed
from bot.proof.outline import LOOSE_CODE, Step, Unit, unit_of
from bot.proof.python_outline import with_added_fixtures
from bot.proof.revision import UNREADABLE, Revision, outline_file, revise
from bot.proof.sides import Role, Sides, runs_at_startup
from bot.proof.split import Edit, Split, as_text
from bot.proof.tricks import SOURCE_TRICKS, TEST_TRICKS, could_be_under_test, new_tricks
from bot.proof.weakening import first_lost_line, loss
from bot.proof.wording import agree, quote, some
from bot.suites import Case, Status
from bot.workspace import Workspace

_CHANCE = re.compile(r"[Rr]andom|\brand\b|uuid4|secrets\.|time_ns|[Nn]anoTime|UnixNano|subsec_nanos|getpid")
_READS_CODE = re.compile(r"getsource|__code__")
_READS_FILE = re.compile(r"open\(|read_text|read_bytes|[rR]eadFile|include_str|read_to_string|readString")
_NO_TEST_DATA = re.compile(
    r"(^|/)(README[^/]*|\.git\w+|[^/]*requirements[^/]*\.(txt|in)|tsconfig[^/]*|\.eslintrc[^/]*|py\.typed)$"
)
_RUNS_UNASKED = re.compile(r"(?i)set_?up|tear_?down|(before|after)\w*\(\)|TestMain|init$|pytest_")
_MOST_TESTS_READ = 50


class Reading:
    def __init__(self, workspace: Workspace, sides: Sides, split: Split) -> None:
        self._workspace, self._sides, self._split = workspace, sides, split

    @cached_property
    def revisions(self) -> list[Revision]:
        return [revise(edit, self._own_modules) for edit in self._split.tests]

    def findings(self, base: Observed, after: Observed) -> list[Finding]:
        found = [*self._tricks(), *self._configuration()]
        hosts = {test.file for test in base.cases.values()}
        for revision in self.revisions:
            edit = revision.edit
            if not revision.is_code:
                found += self._lost_data(edit)
            elif not (edit.role is Role.INLINE and edit.path.endswith(".py")) or edit.path in hosts:
                found += self._weakened(revision, after)
        return found

    def shares_state(self) -> bool:
        """Whether the test side could sway tests in files that it does not touch."""
        for revision in self.revisions:
            edit = revision.edit
            if edit.role is Role.CONFIG and not self._only_adds_fixtures(revision):
                return True
            if any(step.shared for step in revision.added_steps) or "__mocks__" in edit.path or self._shadows(edit):
                return True
            if not revision.is_code and edit.role is Role.TEST:
                return True
        return False

    def additions(self) -> dict[str, bytes | None]:
        """The old test files with only the added fixtures, and the added data and helper files."""
        files: dict[str, bytes | None] = {}
        for revision in self.revisions:
            edit = revision.edit
            if edit.old is None and edit.role is Role.SUPPORT:
                acts = any(
                    step.shared
                    for unit in revision.new.values()
                    if not unit.source or "(" not in unit.source.partition("=")[0]
                    for step in unit.steps
                )
                if not (acts or "__mocks__" in edit.path or self._shadows(edit)):
                    files[edit.path] = edit.new
            elif (text := self._with_fixtures(revision)) != edit.texts[0]:
                files[edit.path] = text.encode()
        return files

    def involves_chance(self, deciding: Sequence[Entry]) -> bool:
        """Whether two repeats are too few, since a test or the new code draws random numbers."""
        if any(
            len(_CHANCE.findall(e.texts[1])) > len(_CHANCE.findall(e.texts[0]))
            for e in self._split.sources
            if _is_code(e)
        ):
            return True
        return any(_CHANCE.search(source) for source in self._sources_of([entry.test for entry in deciding], _CHANCE))

    def hollow_evidence(self, fixed: Sequence[Case]) -> list[Finding]:
        """A test that reads the changed code tells before from after, but says nothing of what the code does."""
        changed = [PurePosixPath(edit.path) for edit in self._split.sources if _is_code(edit)]
        if not fixed or not changed or len(fixed) > _MOST_TESTS_READ:
            return []
        named = re.compile(
            "|".join(rf"{re.escape(path.name)}[\"'`]|\b{re.escape(path.stem)}\.__file__" for path in changed)
        )
        sources = self._sources_of(fixed, re.compile(f"{_READS_CODE.pattern}|{_READS_FILE.pattern}"))
        if not all(_READS_CODE.search(text) or (_READS_FILE.search(text) and named.search(text)) for text in sources):
            return []
        tests = [test.id for test in fixed]
        message = (
            f"{some(tests)} {agree(tests, 'reads', 'read')} the text of the changed code, and no test runs the change."
        )
        return [Finding(rule="test_weakened", path=fixed[0].file or "", message=message)]

    def _sources_of(self, tests: Sequence[Case], wanted: re.Pattern[str]) -> Iterator[str]:
        """The code of each test, or nothing where its file has no match for `wanted`."""
        tests = tests[:_MOST_TESTS_READ]
        units: dict[str | None, list[Unit]] = {}
        for path, content in self._workspace.read_many(self._split.trees["after"], {t.file for t in tests if t.file}):
            if wanted.search(text := as_text(content)):
                units[path] = list((outline_file(path, Role.TEST, text, ()) or {}).values())
        for test in tests:
            unit = unit_of(test.id, units.get(test.file, ()))
            yield unit.source if unit else ""

    def _weakened(self, revision: Revision, after: Observed) -> Iterator[Finding]:
        for key, old in revision.old.items():
            new = revision.new.get(key) or self._moved(old)
            if new is None and not old.is_test and (_RUNS_UNASKED.match(key[-1]) or "autouse" in old.source):
                new = Unit(old.names, False, (), "")
                old = Unit(old.names, False, tuple(step for step in old.steps if step.kind == "check"), "")
            if new is None or key[-1].startswith("pytest_"):
                continue  # The runs tell what became of it.
            if key[-1] == LOOSE_CODE:
                old = Unit(old.names, False, tuple(step for step in old.steps if step.kind != "action"), "")
            if loss(old, new) and (lost := loss(old, new, self._given_away(after))):
                yield Finding(rule=lost.rule, path=revision.edit.path, message=lost.message)

    def _moved(self, old: Unit) -> Unit | None:
        """A new unit of the same name, in another class or file."""
        added = (unit for revision in self.revisions for unit in revision.added_units)
        return next((unit for unit in added if unit.names[-1] == old.names[-1] != LOOSE_CODE), None)

    def _given_away(self, after: Observed) -> list[Step]:
        """Where an old step may have gone: to a new test that passes, or as a row to a new table."""
        steps: list[Step] = []
        for revision in self.revisions:
            added = revision.added_units
            ran = (t for t in after.cases.values() if t.status is Status.PASSED and t.file == revision.edit.path)
            passing = {id(unit_of(test.id, revision.new.values())) for test in ran} if added else set()
            steps += [s for unit in added for s in unit.steps if id(unit) in passing or s.kind == "row"]
        return steps

    def _lost_data(self, edit: Edit) -> Iterator[Finding]:
        is_decided_by_runs = edit.role is Role.CONFIG or (edit.role is Role.TEST and edit.new is None)
        if not edit.old or is_decided_by_runs or _NO_TEST_DATA.search(edit.path):
            return
        if edit.new is None and any(other.old is None and other.new == edit.old for other in self._split.tests):
            return
        if edit.new is None:
            yield Finding(
                rule="expectation_changed", path=edit.path, message=f"The test data `{edit.path}` is deleted."
            )
        elif b"\0" in edit.old and edit.old != edit.new:
            yield Finding(
                rule="expectation_changed", path=edit.path, message=f"The test data `{edit.path}` is changed."
            )
        elif line := first_lost_line(*edit.texts):
            message = f"`{edit.path}` is part of the tests, and no longer has {quote(line)}."
            yield Finding(rule="expectation_changed", path=edit.path, message=message)

    def _tricks(self) -> Iterator[Finding]:
        sources = [edit for edit in self._split.sources if could_be_under_test(edit.path)]
        found = list(new_tricks(sources, SOURCE_TRICKS, "detects_tests"))
        if found and self._is_test_tooling():
            found = list(new_tricks(sources, [t for t in SOURCE_TRICKS if not t.is_tooling], "detects_tests"))
        yield from found
        for edit in self._split.tests:
            rule = "test_config_changed" if edit.role is Role.CONFIG else "test_weakened"
            yield from new_tricks(
                [edit] if edit.role is not Role.INLINE or edit.path.endswith(".rs") else [], TEST_TRICKS, rule
            )

    def _is_test_tooling(self) -> bool:
        pattern = r"^[[:space:]]*(import|from) (_?pytest|unittest)|(from |require\().(@jest/|jest-|vitest|mocha)"
        users = {path for path, _, _ in self._workspace.search(self._split.trees["base"], pattern, regex=True)}
        return any(
            self._sides.role(p) is Role.SOURCE and PurePosixPath(p).suffix in CODE and could_be_under_test(p)
            for p in users
        )

    def _configuration(self) -> Iterator[Finding]:
        for edit in self._split.tests:
            if edit.role is Role.CONFIG and edit.new and runs_at_startup(edit.path):
                message = f"Python may load `{edit.path}` before the test runner or in its place, so it can change any result."
                yield Finding(rule="test_config_changed", path=edit.path, message=message)
        for path in self._split.inseparable:
            message = f"`{path}` changes the test runner's settings in a way that cannot be tried apart from the rest."
            yield Finding(rule="test_config_changed", path=path, message=message)

    def _with_fixtures(self, revision: Revision) -> str:
        def is_taken(name: str) -> bool:
            return any(self._workspace.search(self._split.trees["base"], f"def {name}(", regex=False))

        edit = revision.edit
        if not edit.path.endswith(".py") or edit.role is Role.INLINE or (edit.role is Role.TEST and edit.old is None):
            return edit.texts[0]
        try:
            return with_added_fixtures(*edit.texts, is_taken)
        except UNREADABLE:
            return edit.texts[0]

    def _only_adds_fixtures(self, revision: Revision) -> bool:
        if not revision.edit.path.endswith("conftest.py") or not revision.is_code:
            return False
        harmless = outline_file(revision.edit.path, Role.CONFIG, self._with_fixtures(revision), self._own_modules) or {}
        return {key: unit.body for key, unit in harmless.items()} == {
            key: unit.body for key, unit in revision.new.items()
        }

    def _shadows(self, edit: Edit) -> bool:
        """A new helper module that an import could find in place of the real one."""
        name = _module_name(edit.path)
        return edit.old is None and _is_code(edit) and name in self._source_modules | sys.stdlib_module_names

    @cached_property
    def _source_modules(self) -> frozenset[str]:
        paths = (path for path in self._sides.paths if PurePosixPath(path).suffix in CODE)
        return frozenset(_module_name(path) for path in paths if not self._sides.is_test_code(path))

    @cached_property
    def _own_modules(self) -> frozenset[str]:
        paths = {*self._sides.paths, *(edit.path for edit in self._split.tests if edit.role is not Role.INLINE)}
        names = {_module_name(path) for path in paths if path.endswith(".py") and self._sides.is_test_code(path)}
        return frozenset(names - self._source_modules - sys.stdlib_module_names)


def _is_code(edit: Edit) -> bool:
    return PurePosixPath(edit.path).suffix in CODE


def _module_name(path: str) -> str:
    file = PurePosixPath(path)
    return file.parent.name if file.stem == "__init__" else file.stem
