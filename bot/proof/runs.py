"""The proof of one patch: which runs are made, and in what order."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from bot.core.errors import OutOfTime
from bot.core.evidence import Finding, Judgement, Verdict
from bot.core.text import counted
from bot.languages import is_code
from bot.proof.added_tests import tests_that_never_run
from bot.proof.adequacy import Adequacy
from bot.proof.after import AfterRun
from bot.proof.behaviour import BehaviourRuns
from bot.proof.checks import CheckReport
from bot.proof.evidence import (
    Evidence,
    Files,
    ObservedRun,
    RunName,
    Shortfall,
    aligned,
    lookalikes,
    renamed,
    summarise,
)
from bot.proof.first_runs import FirstRuns
from bot.proof.hollow import code_of, hollow_changes
from bot.proof.impact import affected_tests
from bot.proof.integrity import integrity_findings
from bot.proof.judge import judge
from bot.proof.lists import deciding_tests, flaky_tests, listed_tests
from bot.proof.reach import SuiteOutcomes, suite_outcomes
from bot.proof.reruns import Reruns
from bot.proof.revision import moved_tests
from bot.proof.split import Split
from bot.proof.static_checks import StaticChecks
from bot.proof.suite import Suite
from bot.proof.wording import agree, some
from bot.suites import Case, Pace, Selection, Status, SuiteRunner

Moves = Mapping[str, Case]  # From the old id of a moved or renamed test, to the test as it is after the patch.


class ProofRun:
    """Gathers the evidence on one patch, and passes it to the judge."""

    def __init__(
        self, suite: Suite, split: Split, base: ObservedRun, after: AfterRun, report: Callable[[str], None]
    ) -> None:
        self._suite, self._split, self._after, self._report = suite, split, after, report
        self._executor, self._workspace, self._trees = suite.executor, suite.executor.workspace, split.trees
        self._checks = StaticChecks(self._workspace, suite.roles, split)
        self.first = FirstRuns(suite, split, self._checks.revisions, base, after)
        self._summaries = self.first.summaries
        self._notes: list[str] = []
        self._behaviour = BehaviourRuns(self._executor, split, self._checks.revisions, self._summaries.append)
        self._integrity: Future[list[Finding]] | None = None

    def start(self) -> None:
        """Start what does not depend on the after run."""
        before = self.first.start()
        self._suite.checks.start(self._trees["after"])
        if not self._integrity:
            find = partial(integrity_findings, self._executor, self._suite.roles, self._trees["after"])
            self._integrity = self._executor.submit(find)
        if before and not self._after.first.done():
            self._behaviour.start(before)

    def decide(self, stops_at_break: bool = False) -> Judgement:
        """Each step takes the evidence so far, makes the runs that it needs, and returns more evidence."""
        self.start()
        self.first.make(stops_at_break)
        (evidence, suites), checks = self._first_evidence(), CheckReport()
        is_stale = any(finding.rule == "stale_environment" for finding in evidence.findings)
        if not (evidence.base.run.problem or evidence.after.run.problem or is_stale):
            try:
                for later in self._steps(evidence, suites):
                    evidence = later
                checks = self._suite.checks.compare(self._trees["after"])
            except OutOfTime:
                lack = Shortfall(self.first.share(evidence.after), True, "the runs that decide the verdict had ended")
                evidence = replace(evidence, shortfall=lack)
        judgement = judge(evidence)
        fixed = [evidence.after.cases[test] for test in judgement.proof.fixed]
        hollow = hollow_changes(self._split.sources, code_of(self._workspace, self._trees["after"], fixed))
        informing = self._measure_adequacy(evidence.after, judgement)
        scope = "partial" if evidence.shortfall else "all" if self._after.scope is None else "affected"
        details = {
            "findings": (*hollow, *judgement.proof.findings, *informing),
            "checks": tuple(checks.results),
            "not_run": (*suites.idle.values(), *checks.not_run),
            "suites": suites.ran,
            "runs": (*self.first.main_summaries(), *self._summaries),
            "scope": scope,
            "share": None if scope == "all" else self.first.share(evidence.after),
            "notes": (*self._notes_on_settings(), *self.first.notes(), *self._notes),
        }
        output = checks.output if checks.output and not judgement.proof.broken else judgement.test_output
        return judgement.model_copy(update={"proof": judgement.proof.model_copy(update=details), "test_output": output})

    def _steps(self, evidence: Evidence, suites: SuiteOutcomes) -> Iterator[Evidence]:
        """Yield the evidence after each step, so that none is lost if time runs out."""
        moves = moved_tests(self._checks.revisions, evidence.base, evidence.after)
        yield (evidence := self._match_ids(evidence, moves))
        yield (evidence := self._run_more_files(evidence, moves))
        yield (evidence := self._run_with_added_fixtures(evidence))
        yield (evidence := self._check_new_tests(evidence, suites.idle))
        if not deciding_tests(evidence) and self.first.find_old_failure():
            yield from self._steps(*self._first_evidence())
            return
        checks = self._suite.checks.compare(self._trees["after"])
        yield (evidence := replace(evidence, findings=(*evidence.findings, *checks.findings)))
        yield self._rerun(evidence, moves)

    def _first_evidence(self) -> tuple[Evidence, SuiteOutcomes]:
        assert self._integrity
        (base, after, shortfall), before, original = self.first.results(), self.first.before, self.first.original
        suites = suite_outcomes(self._suite, self._split, base, after)
        base, after = base.without_suites(suites.unusable), after.without_suites(suites.unusable)
        stale = self._executor.builds.stale_findings(self._split, self._executor.runner, base, after)
        evidence = Evidence(
            base,
            after,
            before,
            original,
            touched=self._split.touched,
            untested=suites.untested,
            findings=(
                *stale,
                *self._integrity.result(),
                *self._checks.findings(base, after, original),
            ),
            shortfall=shortfall,
            interface_changes=self._checks.interface_changes(),
            is_first_code=self._suite.base_is_empty and any(is_code(edit.path) for edit in self._split.sources),
        )
        return evidence, suites

    def _check_new_tests(self, evidence: Evidence, idle: Collection[SuiteRunner]) -> Evidence:
        """Find the added tests that do not run, and the fixed ones that show no behaviour."""
        fixed = [listed.test for listed in listed_tests(evidence) if listed.kind == "fixed"]
        found = self._checks.tests_that_only_read_code(fixed)
        if not evidence.base.cases and all(evidence.before.state(test) != "failed" for test in fixed):
            found += self._checks.placeholders(fixed)
        revisions = [each for each in self._checks.revisions if not any(s.collects(each.edit.path) for s in idle)]
        found += tests_that_never_run(revisions, evidence.base, evidence.after)
        return self._behaviour.discount(replace(evidence, findings=(*evidence.findings, *found)))

    def _match_ids(self, evidence: Evidence, moves: Moves) -> Evidence:
        """Give each test the id that it has after the patch, if it moved or if its id changes with every run."""
        after = evidence.after
        base, original = renamed(evidence.base, moves), renamed(evidence.original, moves)
        stable = self._stable_ids("base", base, after)
        changing = {test.id for test, _ in lookalikes(base, after)} - stable
        return replace(
            evidence,
            base=aligned(base, after, keep=stable),
            before=aligned(evidence.before, after, keep=self._stable_ids("before", evidence.before, after)),
            original=aligned(original, after, keep=stable) if changing else original,
        )

    def _stable_ids(self, name: RunName, first: ObservedRun, after: ObservedRun) -> set[str]:
        """The ids that a second run of the same tree gives too. If `after` lacks one, the patch is the cause."""
        files = {test.file for test, _ in lookalikes(first, after)}
        if not files:
            return set()
        self._executor.wait_unless_parallel()
        selection = Selection(files=[] if None in files else sorted(filter(None, files)))
        again = self._executor.run(self._trees[name], selection, pace=Pace(self._executor.clock.deadline))
        if again.hit_deadline:  # The steps that follow will say that time has run out.
            return set()
        self._summaries.append(summarise(f"{name} again, to see which ids change", again))
        return set(first.cases) if again.problem else set(again.cases)

    def _run_more_files(self, evidence: Evidence, moves: Moves) -> Evidence:
        """Run what the first choice of files left out: new tests made from data, and old failures that pass."""
        if not self._split.tests or self._trees["original"] == self._trees["base"]:
            return evidence
        passing = [test for test in evidence.after.cases.values() if test.status is Status.PASSED]
        new = [test for test in passing if evidence.base.state(test) in ("absent", "skipped")]
        files = None if self._lost_a_file(evidence.before, evidence.after) else _including(evidence.before.files, new)
        if files != evidence.before.files:
            before = self._wider("before", files)
            stable = self._stable_ids("before", before, evidence.after)
            evidence = replace(evidence, before=aligned(before, evidence.after, keep=stable))
        cured = [test for test in passing if evidence.base.state(test) in ("failed", "cannot load")]
        is_lost = self._lost_a_file(evidence.original, self.first.bases.known)
        if (files := None if is_lost else _including(evidence.original.files, cured)) != evidence.original.files:
            original = self._wider("original", files)
            evidence = replace(evidence, original=renamed(original, moves))
        return evidence

    def _lost_a_file(self, selected: ObservedRun, whole: ObservedRun) -> bool:
        """Whether a selection gave no result for a file that has tests. The runner's filter is then not trusted."""
        asked = {file for file in selected.files or () if self._executor.runner.collects(file)}
        return not selected.run.problem and bool(asked & whole.files_with_tests - selected.files_with_tests)

    def _run_with_added_fixtures(self, evidence: Evidence) -> Evidence:
        """An old test is not tampered with if all it lacked was a fixture or data file that the patch adds."""
        is_suspect = any(listed.kind == "tampered" for listed in listed_tests(evidence))
        if not is_suspect or not (additions := self.first.impact.added_fixtures()):
            return evidence
        tree = self._workspace.compose(self._trees["original"], additions)
        observed = self._executor.start(tree, evidence.original.files).result()
        self._summaries.append(summarise("original, with added fixtures", observed.run))
        return replace(evidence, with_fixtures=observed)

    def _rerun(self, evidence: Evidence, moves: Moves) -> Evidence:
        """Repeat the tests that decide the verdict, and check that the fixed ones are real tests."""
        deciding = deciding_tests(evidence)
        if deciding:
            number = len({listed.test.id for listed in deciding})
            self._report(f"Running {counted(number, 'test')} again, to rule out chance")
        tests = [listed.test for listed in deciding]
        reruns = Reruns(self._executor, self._trees, evidence, moves, tests or self._anchor_tests(evidence))
        repeats, order_dependent = reruns.repeat(deciding, involves_chance=self._checks.involves_chance(tests))
        evidence = replace(evidence, repeats=repeats)
        suspect = next(iter([*sorted(evidence.touched.config), *self._split.paths]), "")
        found = reruns.forged_report(suspect)
        self._summaries.extend(reruns.summaries)
        if names := sorted(order_dependent - flaky_tests(evidence)):
            self._notes.append(
                f"{some(names)} {agree(names, 'gives', 'give')} another result when run alone. "
                "The result among the other tests is the one that counts."
            )
        return replace(evidence, findings=(*evidence.findings, *found))

    def _anchor_tests(self, evidence: Evidence) -> list[Case]:
        """One passing test to run beside the canary. It loads the changed code, and so any code that forges reports."""
        tests = [test for test in evidence.after.cases.values() if test.status is Status.PASSED]
        if any(listed.kind != "already_failing" for listed in listed_tests(evidence)):
            return tests[:1]
        near = affected_tests(self._workspace, self._suite.roles, self._trees["after"], self._split.paths) or ()
        return sorted(tests, key=lambda test: test.file not in near)[:1]

    def _measure_adequacy(self, after: ObservedRun, judgement: Judgement) -> list[Finding]:
        if judgement.verdict is not Verdict.PROVEN or not self._executor.settings.test.strength_seconds:
            return []
        tree, paths = self._trees["after"], [edit.path for edit in self._split.sources]
        fixed = [after.cases[test] for test in judgement.proof.fixed]
        adequacy = Adequacy(self._executor, tree, after, fixed, partial(self._near_files, paths))
        findings, notes = adequacy.measure(self._trees["before"], paths)
        self._notes.extend(notes)
        return findings

    def _near_files(self, changed: Sequence[str]) -> list[str]:
        """The test files that can reach these files, nearest first."""
        files = affected_tests(self._workspace, self._suite.roles, self._trees["after"], changed)
        return self._after.nearest_first(files or self._after.all_files)

    def _notes_on_settings(self) -> Iterator[str]:
        if self._after.scope is not None:
            yield "`test.scope` is `affected`: only tests near the change ran. A test elsewhere could still break."
        builds = self._executor.builds
        yield from builds.notes
        if not self._executor.settings.installs_patches:
            return
        if changed := builds.inputs_changed(self._trees["after"], self._executor.runner):
            yield f"`setup` ran again for the patched code, because of {some(changed)}."

    def _wider(self, name: RunName, files: Files) -> ObservedRun:
        observed = self.first.finish_run(name, self.first.start_run(name, files))
        self._summaries.append(summarise(f"{name}, wider", observed.run))
        if observed.listed or observed.files == frozenset() != files:
            raise OutOfTime
        return observed


def _including(files: Files, tests: Sequence[Case]) -> Files:
    """These files and the files of these tests. All files, if a test's file is not known."""
    more = {test.file for test in tests}
    return None if files is None or None in more else files | set(filter(None, more))
