"""Tests the tests that would count as fixed. Failing before and passing after can have other causes than a fix."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from bot.core.evidence import RunSummary
from bot.proof.evidence import Discount, Evidence, ObservedRun, aligned, summarise
from bot.proof.executor import LEAST_TEST_TIMEOUT, MOST_NAMED, TestExecutor
from bot.proof.lists import ListedTest, listed_tests
from bot.proof.revision import Revision, changes_what_tests_share, is_unchanged
from bot.proof.split import Split
from bot.proof.stubs import stub_tree, trap_tree
from bot.suites import EVERYTHING, Case, Selection, SuiteRun
from bot.workspace import Tree


@dataclass(frozen=True)
class BehaviourRuns:
    executor: TestExecutor
    split: Split
    revisions: Sequence[Revision]
    record: Callable[[RunSummary], None]
    _ahead: dict[object, Future[SuiteRun]] = field(default_factory=dict)

    def start(self, before: Future[ObservedRun]) -> None:
        """While the after run lasts, try the tests that fail before: they are the likeliest to count as fixed."""
        if not self.executor.is_parallel or not self.executor.runner.selects:
            return
        observed = self.executor.result(before, "The patch's tests on the old code")
        tests = [test for test in observed.failures if not (test.load_error or is_unchanged(test, self.revisions))]
        tree = tests and len(tests) <= MOST_NAMED and (self._stub_tree or self._trap_tree)
        if tree and tree != self.split.trees["after"] and _key(tree, tests) not in self._ahead:
            run = partial(self.executor.run, tree, Selection(cases=tests), expected_seconds=observed.run.seconds)
            self._ahead[_key(tree, tests)] = self.executor.submit(run)

    @cached_property
    def _stub_tree(self) -> Tree | None:
        return stub_tree(self.executor.workspace, self.split)

    @cached_property
    def _trap_tree(self) -> Tree | None:
        return trap_tree(self.executor.workspace, self.split)

    def discount(self, evidence: Evidence) -> Evidence:
        """Add to the evidence the tests that show nothing. Only a pass in one of these runs discounts a test."""
        evidence = _without(evidence, self._spoiled(evidence), "spoiled")
        tests = [*(listed.test for listed in _fixed(evidence)), *self._edited_and_unloaded(evidence)]
        if tests and (tree := self._stub_tree):
            stub = self._run("stub", tree, tests, evidence)
            fixed = [listed.test for listed in _fixed(evidence)]
            evidence = _without(replace(evidence, stub=stub), _passing(fixed, stub), "stub")
        # An old test that failed was not written for this patch, so it may check whatever it likes.
        tests = [listed.test for listed in _fixed(evidence) if listed.against != "base"]
        if tests and (tree := self._trap_tree):
            trap = evidence.after if tree == self.split.trees["after"] else self._run("trap", tree, tests, evidence)
            evidence = _without(evidence, _passing(tests, trap), "trap")
        return evidence

    def _spoiled(self, evidence: Evidence) -> list[Case]:
        """Unchanged tests that passed on the base, and fail in the before run because of what another test does."""
        passed = (listed.test for listed in _fixed(evidence) if evidence.base.state(listed.test) == "passed")
        tests = [test for test in passed if is_unchanged(test, self.revisions)]
        if not tests or not changes_what_tests_share(self.revisions):
            return tests
        return _passing(tests, self._run("before, only old tests", self.split.trees["before"], tests, evidence))

    def _edited_and_unloaded(self, evidence: Evidence) -> list[Case]:
        """Old tests that the patch edits, in a file that cannot load before. The stubs let them try their checks."""
        states = evidence.base.state, evidence.before.state, evidence.after.state
        wanted = ["passed", "cannot load", "passed"]
        tests = (test for test in evidence.after.cases.values() if [state(test) for state in states] == wanted)
        return [test for test in tests if not is_unchanged(test, self.revisions)]

    def _run(self, name: str, tree: Tree, tests: Sequence[Case], evidence: Evidence) -> ObservedRun:
        files = {test.file for test in tests}
        by_file = EVERYTHING if None in files else Selection(files=sorted(filter(None, files)))
        selection = Selection(cases=tests) if len(tests) <= MOST_NAMED else by_file
        self.executor.wait_unless_parallel()
        ahead = self._ahead.get(_key(tree, tests))
        if not ahead or (run := ahead.result()).seconds >= LEAST_TEST_TIMEOUT:  # Its time limit was a guess.
            run = self.executor.run(tree, selection, expected_seconds=evidence.after.run.seconds)
        # A run that a trap ends gives no report, and that is no fault.
        self.record(summarise(name, replace(run, problem=None) if name == "trap" else run))
        return aligned(ObservedRun(run), evidence.after)


def _key(tree: Tree, tests: Sequence[Case]) -> object:
    return tree, frozenset((test.file, test.selector or test.id) for test in tests)


def _fixed(evidence: Evidence) -> list[ListedTest]:
    return [listed for listed in listed_tests(evidence) if listed.kind == "fixed"]


def _passing(tests: Sequence[Case], run: ObservedRun) -> list[Case]:
    return [] if run.run.stale else [test for test in tests if run.state(test) == "passed"]


def _without(evidence: Evidence, tests: Sequence[Case], why: Discount) -> Evidence:
    return replace(evidence, discounted={**evidence.discounted, **dict.fromkeys((test.id for test in tests), why)})
