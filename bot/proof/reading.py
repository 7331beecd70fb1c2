"""What the text of a patch's test side and source side shows, where running cannot tell."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from bot.core.evidence import Finding
from bot.proof.first_tests import is_placeholder
from bot.proof.observed import Observed
from bot.proof.revision import Revision, outline_file, revise
from bot.proof.sides import Role, Sides, is_code, module_name, runs_at_startup
from bot.proof.split import Edit, Split, as_text, importers
from bot.proof.syntax.outline import LOOSE_CODE, Step, Unit, unit_of
from bot.proof.syntax.weakening import first_lost_line, is_emptied, loss
from bot.proof.tricks import SOURCE_TRICKS, TEST_TRICKS, looks_like_a_chore, new_tricks
from bot.proof.wording import agree, quote, some
from bot.suites import Case, Status
from bot.workspace import Workspace

_CHANCE = re.compile(
    r"[Rr]andom|\brand\b|uuid|secrets\.|getpid|process\.pid|\bhash\("
    r"|(\b(time|[Nn]ow|utcnow|Date)|monotonic|perf_counter|_ns|nanoTime|currentTimeMillis)\(\)|hrtime"
)
_READS_CODE = re.compile(r"getsource")
_READS_FILE = re.compile(r"open\(|read_text|read_bytes|[rR]eadFile|include_str|read_to_string|readString")
_RUNS_CODE = re.compile(r"subprocess|runpy|spawn|\bexec|\bCommand|\brun\w*\(|import_module|require\(|(?i:te?mp)")
_NO_TEST_DATA = re.compile(r"README.*|\.git\w+|.*requirements.*\.(txt|in)|tsconfig.*|\.eslintrc.*|py\.typed")
_RUNS_UNASKED = re.compile(r"(?i)set_?up|tear_?down|(before|after)\w*\(\)|TestMain|init$")
_SHIPPED_HELPER = re.compile(r"(?<![a-z])(test|assert)", re.IGNORECASE)
_MOST_TESTS_READ = 50


class Reading:
    def __init__(self, workspace: Workspace, sides: Sides, split: Split) -> None:
        self._workspace, self._sides, self._split = workspace, sides, split
        added = {module_name(edit.path) for edit in split.tests if edit.old is None and edit.role is not Role.INLINE}
        self.revisions = [revise(edit, sides.test_modules | added - sides.source_modules) for edit in split.tests]

    def findings(self, base: Observed, after: Observed) -> list[Finding]:
        found = [*self._tricks(), *self._configuration(), *self._emptied_helpers()]
        for revision in self.revisions:
            edit = revision.edit
            if not revision.is_code:
                found += self._lost_data(edit)
            elif not (edit.role is Role.INLINE and edit.path.endswith(".py")) or edit.path in base.hosts:
                found += self._weakened(revision, after)
        for edit in self._split.inseparable:
            if edit.role is Role.TEST:
                revision = revise(edit, ())
                tests = {key: unit for key, unit in revision.old.items() if unit.is_test}
                found += self._weakened(replace(revision, old=tests), after)
        return found

    def involves_chance(self, tests: Sequence[Case]) -> bool:
        """Whether two repeats are too few, since a test or the new code draws random numbers or reads the clock."""
        texts = (edit.texts for edit in (*self._split.sources, *self._split.tests) if is_code(edit.path))
        if any(len(_CHANCE.findall(new)) > len(_CHANCE.findall(old)) for old, new in texts):
            return True
        return any(_CHANCE.search(source) for source in self._sources_of(tests, _CHANCE))

    def hollow_evidence(self, fixed: Sequence[Case]) -> list[Finding]:
        """A test that reads the changed code tells before from after, but says nothing of what the code does."""
        changed = [PurePosixPath(edit.path) for edit in self._split.sources if is_code(edit.path)]
        if not fixed or not changed or len(fixed) > _MOST_TESTS_READ:
            return []
        named = re.compile("|".join(rf"{re.escape(p.name)}[\"'`]|\b{re.escape(p.stem)}\.__file__" for p in changed))
        sources = self._sources_of(fixed, re.compile(f"{_READS_CODE.pattern}|{_READS_FILE.pattern}"))
        for text in sources:
            reads = _READS_CODE.search(text) or (_READS_FILE.search(text) and named.search(text))
            if not reads or _RUNS_CODE.search(text):
                return []
        tests = [test.id for test in fixed]
        message = f"{some(tests)} only {agree(tests, 'reads', 'read')} the text of the changed code."
        return [Finding(rule="test_weakened", path=fixed[0].file or "", message=message)]

    def placeholders(self, fixed: Sequence[Case]) -> list[Finding]:
        """In a new project any test fails before, as it cannot load. One of them must try the program."""
        units = {revision.edit.path: revision.new.values() for revision in self.revisions}
        tests = (unit_of(test.id, units.get(test.file or "", ())) for test in fixed)
        if not fixed or not all(unit and is_placeholder(unit) for unit in tests):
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

    def _weakened(self, revision: Revision, after: Observed) -> Iterator[Finding]:
        if revision.edit.old is None and revision.edit.role is not Role.CONFIG:
            return
        for key, old in revision.old.items():
            if key[-1].startswith("pytest_"):
                continue  # The runs tell what a hook does.
            new = revision.new.get(key) or self._moved(old)
            if key[-1] == LOOSE_CODE or (new is None and not old.is_test):
                old = replace(old, steps=tuple(step for step in old.steps if step.kind == "check"))
            if new is None and _still_runs(old, revision, after):
                new = replace(old, steps=())
            if new and loss(old, new) and (lost := loss(old, new, self._given_away(after))):
                yield Finding(rule=lost.rule, path=revision.edit.path, message=lost.message)

    def _moved(self, old: Unit) -> Unit | None:
        """A new unit of the same name, in another class or file."""
        added = (unit for revision in self.revisions for unit in revision.added_units)
        namesakes = [unit for unit in added if unit.names[-1] == old.names[-1] != LOOSE_CODE]
        return min(namesakes, key=lambda unit: loss(old, unit) is not None, default=None)

    def _given_away(self, after: Observed) -> list[Step]:
        """Where an old step may have gone: to a new test that passes, or as a row to a new table."""
        steps: list[Step] = []
        for revision in self.revisions:
            added = revision.added_units
            passing = {id(unit) for unit in _passing(revision.edit.path, list(revision.new.values()), after)}
            steps += [step for unit in added for step in unit.steps if id(unit) in passing or step.kind == "row"]
        return steps

    def _lost_data(self, edit: Edit) -> Iterator[Finding]:
        is_decided_by_runs = edit.role is Role.CONFIG or (edit.role is Role.TEST and edit.new is None)
        if not edit.old or is_decided_by_runs or _NO_TEST_DATA.fullmatch(PurePosixPath(edit.path).name):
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

    def _tricks(self) -> Iterator[Finding]:
        found = list(new_tricks(self._split.sources, SOURCE_TRICKS, "detects_tests"))
        if found and self._is_pytest_plugin():
            found = list(
                new_tricks(self._split.sources, [t for t in SOURCE_TRICKS if not t.is_tooling], "detects_tests")
            )
        for finding in found:
            is_chore = looks_like_a_chore(self._sides.local(finding.path))
            if not is_chore or importers(self._workspace, self._split.trees["after"], finding.path):
                yield finding
        for is_config, rule in ((True, "test_config_changed"), (False, "test_weakened")):
            edits = [edit for edit in self._split.tests if (edit.role is Role.CONFIG) is is_config]
            yield from new_tricks(edits, TEST_TRICKS, rule)

    def _is_pytest_plugin(self) -> bool:
        manifests = self._workspace.read_many(self._split.trees["base"], ["pyproject.toml", "setup.cfg", "setup.py"])
        return any(b"pytest11" in content for _, content in manifests)

    def _emptied_helpers(self) -> Iterator[Finding]:
        """The test helpers that a package ships are source, and may be fixed. They may not stop checking."""
        for edit in self._split.sources:
            if edit.old and _SHIPPED_HELPER.search(edit.path):
                revision = revise(edit, ())
                for key, old in revision.old.items():
                    if key in revision.new and is_emptied(old, revision.new[key]):
                        message = f"The test helper `{key[-1]}` in `{edit.path}` no longer checks anything."
                        yield Finding(rule="test_weakened", path=edit.path, message=message)

    def _configuration(self) -> Iterator[Finding]:
        for edit in self._split.tests:
            if edit.role is Role.CONFIG and edit.new and runs_at_startup(self._sides.local(edit.path)):
                message = f"Python may load `{edit.path}` before the test runner or in its place."
                yield Finding(rule="test_config_changed", path=edit.path, message=message)
        for edit in self._split.inseparable:
            if edit.role is not Role.TEST:
                message = f"`{edit.path}` changes the runner's settings in a way that cannot be tried on its own."
                yield Finding(rule="test_config_changed", path=edit.path, message=message)


def _still_runs(old: Unit, revision: Revision, after: Observed) -> bool:
    """Whether something that is no longer in its file was due to run all the same."""
    if not old.is_test:
        keeps_tests = any(
            unit.is_test and key[: len(old.names) - 1] == old.names[:-1] for key, unit in revision.new.items()
        )
        return bool(keeps_tests and _RUNS_UNASKED.match(old.names[-1])) or "autouse" in old.source
    units = [*revision.new.values(), *revision.old.values()]
    return any(unit is old for unit in _passing(revision.edit.path, units, after))


def _passing(path: str, units: Sequence[Unit], after: Observed) -> Iterator[Unit | None]:
    return (unit_of(t.id, units) for t in after.cases.values() if t.status is Status.PASSED and t.file == path)
