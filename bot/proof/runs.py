"""The proof of one patch: which runs are made, and in what order."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace

from bot.core.evidence import Finding, Judgement, RunSummary, Verdict
from bot.core.text import counted
from bot.languages import is_code
from bot.proof.added_tests import tests_that_never_run
from bot.proof.adequacy import Adequacy
from bot.proof.behaviour import BehaviourRuns
from bot.proof.checks import CheckReport
from bot.proof.evidence import NOT_RUN, Evidence, Files, ObservedRun, RunName, aligned, lookalikes, renamed, summarise
from bot.proof.hollow import code_of, hollow_changes
from bot.proof.impact import TestImpact, affected_tests, files_to_run_before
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
from bot.suites import Case, Selection, Status, SuiteRunner

QUICK_SUITE_SECONDS = 5  # For a quicker suite, running every old test is cheaper than guessing which ones matter.

Moves = Mapping[str, Case]  # From the old id of a moved or renamed test, to the test as it is after the patch.


class ProofRun:
    """Gathers the evidence on one patch, and passes it to the judge."""

    def __init__(self, suite: Suite, split: Split, base: ObservedRun, report: Callable[[str], None]) -> None:
        self._suite, self._split, self._base, self._report = suite, split, base, report
        self._executor, self._workspace, self._trees = suite.executor, suite.executor.workspace, split.trees
        self._checks = StaticChecks(self._workspace, suite.roles, split)
        self._impact = TestImpact(self._workspace, suite.roles, split, self._checks.revisions)
        self._summaries: list[RunSummary] = []
        self._notes: list[str] = []

    def start(self) -> tuple[Future[ObservedRun] | None, Future[ObservedRun] | None]:
        """Start the before and original runs, unless they have started already."""
        before = self._start("before", files_to_run_before(self._workspace, self._suite.roles, self._split))
        return before, self._start("original", self._files_to_run_original())

    def decide(self) -> Judgement:
        """Each step takes the evidence so far, makes the runs that it needs, and returns more evidence."""
        (evidence, suites), checks = self._first_runs(), CheckReport()
        is_stale = any(finding.rule == "stale_environment" for finding in evidence.findings)
        if not (evidence.base.run.problem or evidence.after.run.problem or is_stale):
            moves = moved_tests(self._checks.revisions, evidence.base, evidence.after)
            evidence = self._match_ids(evidence, moves)
            evidence = self._run_more_files(evidence, moves)
            evidence = self._run_with_added_fixtures(evidence)
            evidence = self._check_new_tests(evidence, suites.idle)
            checks = self._suite.checks.compare(self._trees["after"])
            evidence = self._rerun(replace(evidence, findings=(*evidence.findings, *checks.findings)), moves)
        judgement = judge(evidence)
        fixed = [evidence.after.cases[test] for test in judgement.proof.fixed]
        hollow = hollow_changes(self._split.sources, code_of(self._workspace, self._trees["after"], fixed))
        informing = self._measure_adequacy(evidence.after, judgement)
        details = {
            "findings": (*hollow, *judgement.proof.findings, *informing),
            "checks": tuple(checks.results),
            "not_run": (*suites.idle.values(), *checks.not_run),
            "suites": suites.ran,
            "runs": tuple(self._summaries),
            "scope": "all" if self._base.files is None else "affected",
            "notes": (*self._notes_on_settings(), *self._notes),
        }
        output = checks.output if checks.output and not judgement.proof.broken else judgement.test_output
        return judgement.model_copy(update={"proof": judgement.proof.model_copy(update=details), "test_output": output})

    def _first_runs(self) -> tuple[Evidence, SuiteOutcomes]:
        base, tree = self._base, self._trees["after"]
        running_after = self._executor.start(tree, base.files)
        running_before, running_original = self.start()
        self._summaries.append(summarise("base", base.run, base.is_cached))
        before = self._finish("before", running_before)
        after = self._finish("after", running_after)
        original = self._finish("original", running_original)
        is_silent = after.run.problem or after.run.unusable.keys() - base.run.unusable.keys()
        if is_silent and not (after.run.timed_out or after.run.stale or base.run.problem):
            after = self._finish("after again", self._executor.start(tree, base.files, again=True))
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
                *integrity_findings(self._executor, self._suite.roles, tree),
                *self._checks.findings(base, after, original),
            ),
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
        behaviour = BehaviourRuns(self._executor, self._split, self._checks.revisions, self._summaries.append)
        return behaviour.discount(replace(evidence, findings=(*evidence.findings, *found)))

    def _files_to_run_original(self) -> Files:
        if not self._split.tests or not self._base.cases:
            return frozenset()
        return None if self._base.run.seconds < QUICK_SUITE_SECONDS else self._impact.old_tests_affected()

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
        again = self._executor.run(self._trees[name], selection)
        self._summaries.append(summarise(f"{name} again, to see which ids change", again))
        return set(first.cases) if again.problem else set(again.cases)

    def _run_more_files(self, evidence: Evidence, moves: Moves) -> Evidence:
        """Run what the first choice of files left out: new tests made from data, and old failures that pass."""
        if not self._split.tests:
            return evidence
        passing = [test for test in evidence.after.cases.values() if test.status is Status.PASSED]
        new = [test for test in passing if evidence.base.state(test) in ("absent", "skipped")]
        files = None if self._lost_a_file(evidence.before, evidence.after) else _including(evidence.before.files, new)
        if files != evidence.before.files:
            before = self._finish("before, wider", self._start("before", files))
            stable = self._stable_ids("before", before, evidence.after)
            evidence = replace(evidence, before=aligned(before, evidence.after, keep=stable))
        cured = [test for test in passing if evidence.base.state(test) in ("failed", "cannot load")]
        is_lost = self._lost_a_file(evidence.original, self._base)
        if (files := None if is_lost else _including(evidence.original.files, cured)) != evidence.original.files:
            original = self._finish("original, wider", self._start("original", files))
            evidence = replace(evidence, original=renamed(original, moves))
        return evidence

    def _lost_a_file(self, selected: ObservedRun, whole: ObservedRun) -> bool:
        """Whether a selection gave no result for a file that has tests. The runner's filter is then not trusted."""
        asked = {file for file in selected.files or () if self._executor.runner.collects(file)}
        return not selected.run.problem and bool(asked & whole.files_with_tests - selected.files_with_tests)

    def _run_with_added_fixtures(self, evidence: Evidence) -> Evidence:
        """An old test is not tampered with if all it lacked was a fixture or data file that the patch adds."""
        is_suspect = any(listed.kind == "tampered" for listed in listed_tests(evidence))
        if not is_suspect or not (additions := self._impact.added_fixtures()):
            return evidence
        tree = self._workspace.compose(self._trees["original"], additions)
        running = self._executor.start(tree, evidence.original.files)
        return replace(evidence, with_fixtures=self._finish("original, with added fixtures", running))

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
        files = None
        if after.run.seconds >= QUICK_SUITE_SECONDS:
            files = _including(affected_tests(self._workspace, self._suite.roles, tree, paths), fixed)
        findings, notes = Adequacy(self._executor, tree, after, fixed, files).measure(self._trees["before"], paths)
        self._notes.extend(notes)
        return findings

    def _notes_on_settings(self) -> Iterator[str]:
        if (scope := self._base.files) is not None:
            yield (
                f"`test.scope` is `affected`: only the {counted(len(scope), 'test file')} that can reach the change "
                "ran. A test elsewhere could still break."
            )
        builds = self._executor.builds
        yield from builds.notes
        if not self._executor.settings.installs_patches:
            return
        if changed := builds.inputs_changed(self._trees["after"], self._executor.runner):
            yield f"`setup` ran again for the patched code, because of {some(changed)}."

    def _start(self, name: RunName, files: Files) -> Future[ObservedRun] | None:
        if self._base.run.problem or files == frozenset():
            return None
        tree, scope = self._trees[name], self._base.files
        if tree in (self._trees["base"], self._trees["after"]):  # One side of the patch is empty, so reuse that run.
            return self._executor.start(tree, scope)
        return self._executor.start(tree, scope if files is None else files, expected_seconds=self._base.run.seconds)

    def _finish(self, name: str, running: Future[ObservedRun] | None) -> ObservedRun:
        if running is None:
            return NOT_RUN
        observed = running.result()
        self._summaries.append(summarise(name, observed.run))
        return observed


def _including(files: Files, tests: Sequence[Case]) -> Files:
    """These files and the files of these tests. All files, if a test's file is not known."""
    more = {test.file for test in tests}
    return None if files is None or None in more else files | set(filter(None, more))
