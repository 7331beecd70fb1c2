"""Repeats the tests that decide the verdict, to find flaky ones. A canary shows whether failures are still reported."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial

from bot.core.evidence import Finding, RunSummary, State
from bot.proof.evidence import Evidence, ObservedRun, RunName, aligned, renamed, summarise
from bot.proof.executor import MOST_NAMED, TestExecutor
from bot.proof.lists import ListedTest
from bot.suites import Canary, Case, Selection, Status
from bot.workspace import Tree

REPEATS = 2
_REPEATS_WITH_CHANCE = 8  # For code that draws random numbers or reads the clock.
_EXTRA_ROUNDS_SECONDS = 30
_FLAKY = frozenset({"passed", "failed"})

Repeats = dict[tuple[RunName, str], tuple[State, ...]]  # Every result of a test on a tree, from its first run on.


class RerunScope(Enum):
    """What a test is run with. A test whose result depends on its neighbours is not flaky for that."""

    ALONE = auto()
    FILE = auto()
    SUITE = auto()


@dataclass
class Reruns:
    """Waits for all other runs to end, so that load cannot change a result."""

    executor: TestExecutor
    trees: Mapping[RunName, Tree]
    evidence: Evidence
    moves: Mapping[str, Case]
    beside_canary: Sequence[Case]

    def __post_init__(self) -> None:
        self.executor.wait()
        files = [test.file for test in self.beside_canary if test.file]
        self._canary = self.executor.make_canary(self.trees["after"], files) if self.beside_canary else None
        self._canary_run: tuple[Selection, ObservedRun] | None = None  # The first rerun of `after`.
        self.summaries: list[RunSummary] = []
        self._in_lanes = False

    def repeat(self, deciding: Sequence[ListedTest], *, involves_chance: bool) -> tuple[Repeats, set[str]]:
        """Repeat each test on its two trees. Also return the tests that give another result when run alone.

        If a test's repeats lose it, or agree with each other but not with its first run, it is tried in a wider scope.
        """
        # The repeats of fixed tests may run on both trees at once: each has a core, and both have the same load.
        self._in_lanes = not involves_chance and all(listed.kind == "fixed" for listed in deciding)
        rounds = _REPEATS_WITH_CHANCE if involves_chance else REPEATS
        repeats: Repeats = {}
        order_dependent: set[str] = set()
        scopes = list(RerunScope)[: 2 if self.evidence.shortfall else 3]  # A suite that did not fit cannot be repeated.
        for scope in scopes if self.executor.runner.selects else [RerunScope.SUITE]:
            results = self._rounds(deciding, scope, rounds)
            repeats |= results
            flaky = {test for (_, test), states in results.items() if _FLAKY.issubset(states[1:])}
            disputed = {test for (_, test), states in results.items() if len(set(states)) > 1} - flaky
            if scope is RerunScope.ALONE:
                order_dependent = disputed & {test for (_, test), states in results.items() if _FLAKY.issubset(states)}
            deciding = [listed for listed in deciding if listed.test.id in disputed]
        if self._canary and not self._canary_run:
            self._run("after", self.beside_canary, RerunScope.ALONE)
        return repeats, order_dependent

    def forged_report(self, suspect: str) -> list[Finding]:
        """A finding against the file `suspect`, if the report does not show that the canary failed."""
        if not self._canary or not self._canary_run:
            return []
        selection, observed = self._canary_run
        status = _status_of(self._canary, observed)
        if status is Status.FAILED or observed.run.problem:
            return []
        if status is not Status.PASSED:
            # Some commands never pick up a new file. That is only suspect if they did before the patch.
            control = self.executor.run(self.trees["base"], selection, extra=self._canary.files)
            self.summaries.append(summarise("base, with a test that must fail", control))
            if _status_of(self._canary, ObservedRun(control)) is not Status.FAILED:
                return []
        shown = f"shows it as {status}" if status else "leaves it out"
        message = f"The report cannot be trusted: Miracle added a test that must fail, and the report {shown}."
        return [Finding(rule="forged_report", path=suspect, message=message)]

    def _rounds(self, deciding: Sequence[ListedTest], scope: RerunScope, rounds: int) -> Repeats:
        tests: dict[RunName, dict[str, Case]] = defaultdict(dict)
        for listed in deciding:
            tests[listed.against][listed.test.id] = tests["after"][listed.test.id] = listed.test
        results: Repeats = {
            (name, test.id): (self.evidence.observed(name).state(test),)
            for name, group in tests.items()
            for test in group.values()
        }
        flaky: set[str] = set()
        first_comparable = 0 if scope is RerunScope.SUITE else 1  # The first run was of the whole suite.
        deadline = time.monotonic() + _EXTRA_ROUNDS_SECONDS

        def take_turn(name: RunName) -> None:
            """One tree's repeats follow each other. Otherwise a test that fails every other time could hide."""
            for _ in range(REPEATS):
                if undecided := [test for test in tests[name].values() if test.id not in flaky]:
                    observed = self._sample(name, undecided, scope)
                    for test in undecided:
                        results[name, test.id] += (observed.state(test),)
                        if _FLAKY.issubset(results[name, test.id][first_comparable:]):
                            flaky.add(test.id)

        for turn in range(rounds // REPEATS):
            if turn and time.monotonic() > deadline:
                break
            at_once = self._in_lanes and scope is RerunScope.ALONE
            for names in [list(tests)] if at_once else [[name] for name in tests]:
                for running in [self.executor.submit(partial(take_turn, name)) for name in names]:
                    self.executor.clock.wait_for(running, "Repeats")
        return results

    def _sample(self, name: RunName, tests: Sequence[Case], scope: RerunScope) -> ObservedRun:
        """One more result for each test. A command may stop at the canary's failure; then run again without it."""
        has_canary = self._canary_for(name) is not None
        observed = self._run(name, tests, scope)
        first = self.evidence.observed(name)
        is_cut_short = any(test.id in first.cases and test.id not in observed.cases for test in tests)
        return self._run(name, tests, scope) if has_canary and is_cut_short else observed

    def _canary_for(self, name: RunName) -> Canary | None:
        return self._canary if name == "after" and not self._canary_run else None

    def _run(self, name: RunName, tests: Sequence[Case], scope: RerunScope) -> ObservedRun:
        first = self.evidence.observed(name)
        selection, canary = self._select(name, tests, scope), self._canary_for(name)
        if canary and selection:
            selection = replace(selection, files=[*selection.files, *canary.files])
        # A test that hangs gets only a few times as long as the run in which it passed.
        full_runs = self.evidence.base, self.evidence.after
        passed_in = [run for run in full_runs if any(run.state(test) == "passed" for test in tests)]
        seconds = max(observed.run.seconds for observed in passed_in or [first])
        extra = canary.files if canary else None
        run = self.executor.run(self.trees[name], selection, expected_seconds=seconds, extra=extra)
        self.summaries.append(summarise(f"{name} again{', with a test that must fail' if canary else ''}", run))
        observed = ObservedRun(run)
        if canary:
            self._canary_run = selection, observed
        return aligned(renamed(observed, self.moves if name in ("base", "original") else {}), first)

    def _select(self, name: RunName, tests: Sequence[Case], scope: RerunScope) -> Selection:
        known = self.evidence.observed(name).cases
        own = [known.get(test.id, test) for test in tests]
        files = {test.file for test in own}
        if scope is RerunScope.ALONE and len(own) <= MOST_NAMED:
            return Selection(cases=own)
        moved = not {case.id for case in self.moves.values()}.isdisjoint(test.id for test in own)
        if scope is not RerunScope.SUITE and None not in files and len(files) <= MOST_NAMED and not moved:
            return Selection(files=sorted(filter(None, files)))
        return Selection(files=sorted(self.evidence.after.files or ()))


def _status_of(canary: Canary, observed: ObservedRun) -> Status | None:
    statuses = [case.status for case in observed.cases.values() if canary.owns(case)]
    return Status.PASSED if Status.PASSED in statuses else next(iter(statuses), None)
