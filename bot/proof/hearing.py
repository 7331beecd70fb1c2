"""The proof of one patch: which runs are made, and in what order."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import replace

from bot.core.evidence import Finding, Judgement, RunSummary, Verdict
from bot.core.text import counted
from bot.proof.affected import affected_tests, files_to_run_before
from bot.proof.bench import Bench, Files, summarise
from bot.proof.confirm import REPEATS, Confirmation
from bot.proof.first_tests import is_empty
from bot.proof.ids import aligned, lookalikes, renamed
from bot.proof.judge import judge
from bot.proof.lists import entries, flaky_tests
from bot.proof.observed import NOT_RUN, Evidence, Observed, RunName
from bot.proof.reading import Reading
from bot.proof.revision import moved_tests
from bot.proof.sides import Role, Sides, is_code
from bot.proof.split import Split
from bot.proof.staleness import stale_findings
from bot.proof.strength import Strength
from bot.proof.sway import Sway
from bot.proof.wording import agree, some
from bot.suites import Case, Selection, Status

QUICK_SUITE_SECONDS = 5  # Up to here, running every old test costs less than being wrong about shared state.
REPEATS_WITH_CHANCE = 8


class Hearing:
    def __init__(self, bench: Bench, sides: Sides, split: Split, base: Observed, report: Callable[[str], None]) -> None:
        self._bench, self._sides, self._split, self._base, self._report = bench, sides, split, base, report
        self._trees = split.trees
        self._reading = Reading(bench.workspace, sides, split)
        self._sway = Sway(bench.workspace, sides, bench.base, self._reading.revisions)
        self._runs: list[RunSummary] = []
        self._notes: list[str] = []

    def start(self) -> tuple[Future[Observed] | None, Future[Observed] | None]:
        """Start the before and original runs, or find them started."""
        before = self._start("before", files_to_run_before(self._bench.workspace, self._sides, self._split))
        return before, self._start("original", self._swayed_files())

    def decide(self) -> Judgement:
        evidence = self._first_runs()
        is_stale = any(finding.rule == "stale_environment" for finding in evidence.findings)
        if not (evidence.base.run.problem or evidence.after.run.problem or is_stale):
            moves = moved_tests(self._reading.revisions, evidence.base, evidence.after)
            evidence = self._widen(self._match_ids(evidence, moves), moves)
            evidence = self._confirm(self._excuse_additions(evidence), moves)
        judgement = judge(evidence)
        informing = self._strength(evidence, judgement)
        proof = judgement.proof.model_copy(
            update={
                "findings": (*judgement.proof.findings, *informing),
                "runs": tuple(self._runs),
                "scope": "all" if self._base.files is None else "affected",
                "notes": (*self._remarks(evidence), *self._notes),
            }
        )
        return judgement.model_copy(update={"proof": proof})

    def _first_runs(self) -> Evidence:
        base, scope = self._base, self._base.files
        running = self._bench.start(self._trees["after"], scope)
        before, original = self.start()
        self._runs.append(summarise("base", base.run, self._bench.is_cached(base)))
        earlier, after = self._finish("before", before), self._finish("after", running)
        old_tests = self._finish("original", original)
        if after.run.problem and not (after.run.timed_out or after.run.stale or base.run.problem):
            after = self._finish("after again", self._bench.start(self._trees["after"], scope, anew=True))
        findings = (*stale_findings(self._bench, self._split, base, after), *self._reading.findings(base, after))
        is_first_code = is_empty(self._sides.paths) and any(is_code(edit.path) for edit in self._split.sources)
        touched = self._split.touched
        return Evidence(
            base, after, earlier, old_tests, touched=touched, findings=findings, is_first_code=is_first_code
        )

    def _start(self, name: RunName, files: Files) -> Future[Observed] | None:
        if self._base.run.problem or files == frozenset():
            return None
        tree = self._trees[name]
        if tree in (self._trees["base"], self._trees["after"]):  # One side of the patch is empty: this run is made.
            return self._bench.start(tree, self._base.files)
        return self._bench.start(tree, self._base.files if files is None else files, like=self._base.run.seconds)

    def _finish(self, name: str, running: Future[Observed] | None) -> Observed:
        if running is None:
            return NOT_RUN
        observed = running.result()
        self._runs.append(summarise(name, observed.run))
        return observed

    def _swayed_files(self) -> Files:
        """The old tests that the test side could sway."""
        if not self._split.tests or not self._base.cases:
            return frozenset()
        if self._base.run.seconds < QUICK_SUITE_SECONDS or self._sway.reaches_other_files():
            return None
        edited = {edit.path for edit in self._split.tests if edit.role in (Role.TEST, Role.INLINE) and edit.old}
        if helpers := edited | self._split.touched.support:  # Test files import each other, too.
            users = affected_tests(self._bench.workspace, self._sides, self._trees["base"], helpers)
            return None if users is None else users | edited
        return frozenset()

    def _match_ids(self, evidence: Evidence, moves: dict[str, Case]) -> Evidence:
        """An id changes by itself if a second run of the same tree lacks it. Otherwise the patch changed it."""
        after = evidence.after
        base, original = renamed(evidence.base, moves), renamed(evidence.original, moves)
        steady = self._steady_ids("base", base, after)
        changing = {test.id for test, _ in lookalikes(base, after)} - steady
        return replace(
            evidence,
            base=aligned(base, after, keep=steady),
            before=aligned(evidence.before, after, keep=self._steady_ids("before", evidence.before, after)),
            original=aligned(original, after, keep=steady) if changing else original,
        )

    def _steady_ids(self, name: RunName, first: Observed, after: Observed) -> set[str]:
        files = {test.file for test, _ in lookalikes(first, after)}
        if not files:
            return set()
        self._bench.settle_if_shared()
        again = self._bench.run(
            self._trees[name], Selection(files=[] if None in files else sorted(filter(None, files)))
        )
        self._runs.append(summarise(f"{name} again, to see which ids change", again))
        return set(first.cases) if again.problem else set(again.cases)

    def _widen(self, evidence: Evidence, moves: dict[str, Case]) -> Evidence:
        """Run what the first choice of files left out: new tests that come from data, and old ones that now pass."""
        if not self._split.tests:
            return evidence
        passing = [test for test in evidence.after.cases.values() if test.status is Status.PASSED]
        new = [test for test in passing if evidence.base.state(test) in ("absent", "skipped")]
        if (files := _wider(evidence.before, new)) != evidence.before.files:
            before = self._finish("before, wider", self._start("before", files))
            steady = self._steady_ids("before", before, evidence.after)
            evidence = replace(evidence, before=aligned(before, evidence.after, keep=steady))
        cured = [test for test in passing if evidence.base.state(test) in ("failed", "cannot load")]
        if (files := _wider(evidence.original, cured)) != evidence.original.files:
            original = self._finish("original, wider", self._start("original", files))
            evidence = replace(evidence, original=renamed(original, moves))
        return evidence

    def _excuse_additions(self, evidence: Evidence) -> Evidence:
        bent = [entry.test for entry in entries(evidence) if entry.kind == "bent"]
        if not bent or not (additions := self._sway.additions()):
            return evidence
        tree = self._bench.workspace.compose(self._trees["original"], additions)
        supplied = self._finish("original, with added fixtures", self._bench.start(tree, evidence.original.files))
        return replace(evidence, supplied=supplied)

    def _confirm(self, evidence: Evidence, moves: dict[str, Case]) -> Evidence:
        unsteady = flaky_tests(evidence)
        deciding = [e for e in entries(evidence) if e.kind != "already_failing" and e.test.id not in unsteady]
        if deciding:
            number = len({entry.test.id for entry in deciding})
            self._report(f"Running {counted(number, 'test')} again, to rule out chance")
        confirmation = Confirmation(self._bench, self._trees, evidence, moves)
        chance = self._reading.involves_chance([entry.test for entry in deciding])
        repeats = confirmation.repeat(deciding, self._witness(evidence), REPEATS_WITH_CHANCE if chance else REPEATS)
        evidence = replace(evidence, repeats=repeats)
        flaky = flaky_tests(evidence)
        fixed = [entry.test for entry in deciding if entry.kind == "fixed" and entry.test.id not in flaky]
        suspects = [
            *sorted(evidence.touched.config),
            *(edit.path for edit in (*self._split.sources, *self._split.tests)),
        ]
        found = [confirmation.forgery(next(iter(suspects), "")), *self._reading.hollow_evidence(fixed)]
        if not evidence.base.cases and all(evidence.before.state(test) != "failed" for test in fixed):
            found += self._reading.placeholders(fixed)
        self._runs += confirmation.runs
        if tests := sorted(confirmation.order_dependent - flaky):
            self._notes.append(
                f"{some(tests)} {agree(tests, 'gives', 'give')} another result when run alone. "
                "The result among the other tests is the one that counts."
            )
        return replace(evidence, findings=(*evidence.findings, *filter(None, found)))

    def _witness(self, evidence: Evidence) -> Case | None:
        """A test that loads the changed code, and with it anything there that would forge a report."""
        tests = [test for test in evidence.after.cases.values() if test.status is Status.PASSED]
        changed = [edit.path for edit in (*self._split.sources, *self._split.tests)]
        if any(entry.kind != "already_failing" for entry in entries(evidence)):
            return next(iter(tests), None)
        near = affected_tests(self._bench.workspace, self._sides, self._trees["after"], changed) or ()
        return min(tests, key=lambda test: test.file not in near, default=None)

    def _strength(self, evidence: Evidence, judgement: Judgement) -> list[Finding]:
        if judgement.verdict is not Verdict.PROVEN or not self._bench.settings.test.strength_seconds:
            return []
        tree, paths = self._trees["after"], [edit.path for edit in self._split.sources]
        fixed = [evidence.after.cases[test] for test in judgement.proof.fixed]
        reach = None
        if evidence.after.run.seconds >= QUICK_SUITE_SECONDS:
            reach = affected_tests(self._bench.workspace, self._sides, tree, paths)
            reach = reach and _wider(Observed(evidence.after.run, reach), fixed)
        findings, notes = Strength(self._bench, tree, evidence.after, fixed, reach).measure(
            self._trees["before"], paths
        )
        self._notes += notes
        return findings

    def _remarks(self, evidence: Evidence) -> Iterator[str]:
        if (scope := self._base.files) is not None:
            yield (
                f"`test.scope` is `affected`: only the {counted(len(scope), 'test file')} that can reach the change "
                "ran. A test elsewhere could still break."
            )
        changed = self._bench.builds.inputs_changed(self._trees["after"], self._bench.runner)
        if changed and self._bench.settings.setup:
            yield f"`setup` ran again for the patched code, because of {some(changed)}."


def _wider(observed: Observed, tests: list[Case]) -> Files:
    """The files of a run, with those of the given tests."""
    files = {test.file for test in tests if not observed.covers(test)}
    return None if observed.files is None or None in files else observed.files | set(filter(None, files))
