"""Runs the deciding tests again, with nothing else running, and checks that a failure can still be reported."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto

from bot.core.evidence import Finding, RunSummary, State
from bot.proof.bench import MOST_NAMED, Bench, summarise
from bot.proof.ids import aligned, renamed
from bot.proof.lists import Entry
from bot.proof.observed import Evidence, Observed, RunName
from bot.suites import Canary, Case, Selection, Status
from bot.workspace import Tree

REPEATS = 2
_EXTRA_ROUNDS_SECONDS = 30

Repeats = dict[tuple[RunName, str], tuple[State, ...]]


class Company(Enum):
    """What a test is run with. One that needs, or suffers from, its neighbours is not flaky for that."""

    ALONE = auto()
    FILE = auto()
    SUITE = auto()


class Confirmation:
    def __init__(self, bench: Bench, trees: Mapping[RunName, Tree], evidence: Evidence, moves: Mapping[str, Case]):
        self._bench, self._trees, self._evidence, self._moves = bench, trees, evidence, moves
        self._plant: Canary | None = None
        self._planted: tuple[Selection, Observed] | None = None
        self.runs: list[RunSummary] = []
        self.order_dependent: set[str] = set()

    def repeat(self, deciding: Sequence[Entry], witness: Case | None, rounds: int = REPEATS) -> Repeats:
        """Every result of each test on its two trees. `witness` keeps the planted test company if no other does."""
        self._bench.settle()
        tests = [entry.test for entry in deciding] or ([witness] if witness else [])
        if tests:
            self._plant = self._bench.make_canary(self._trees["after"], [test.file for test in tests if test.file])
        repeats = self._climb(deciding, rounds)
        if self._plant and not self._planted:
            self._run("after", tests, Company.ALONE)
        return repeats

    def forgery(self, suspect: str) -> Finding | None:
        if not self._plant or not self._planted:
            return None
        selection, observed = self._planted
        status = _status_of(self._plant, observed)
        if status is Status.FAILED or observed.run.problem:
            return None
        if status is not Status.PASSED:
            # Some commands never pick up a new file. That is only suspect if they did before the patch.
            control = self._bench.run(self._trees["base"], selection, extra=self._plant.files)
            self.runs.append(summarise("base, with a test that must fail", control))
            if _status_of(self._plant, Observed(control)) is not Status.FAILED:
                return None
        shown = f"shows it as {status}" if status else "leaves it out"
        message = f"The report cannot be trusted: Miracle added a test that must fail, and the report {shown}."
        return Finding(rule="forged_report", path=suspect, message=message)

    def _climb(self, deciding: Sequence[Entry], rounds: int) -> Repeats:
        """Tests whose repeats agree with each other, but not with their first run, go on in wider company."""
        repeats: Repeats = {}
        for company in Company if self._bench.runner.selects else [Company.SUITE]:
            results = self._rounds(deciding, company, rounds)
            repeats |= results
            wavering = {test for (_, test), states in results.items() if len(set(states[1:])) > 1}
            disputed = {test for (_, test), states in results.items() if len(set(states)) > 1} - wavering
            if company is Company.ALONE:
                self.order_dependent = {test for (_, test), states in results.items() if "absent" not in states}
                self.order_dependent &= disputed
            deciding = [entry for entry in deciding if entry.test.id in disputed]
        return repeats

    def _rounds(self, deciding: Sequence[Entry], company: Company, rounds: int) -> Repeats:
        tests: dict[RunName, dict[str, Case]] = defaultdict(dict)
        for entry in deciding:
            tests[entry.against][entry.test.id] = tests["after"][entry.test.id] = entry.test
        results: Repeats = {
            (name, test.id): (self._evidence.observed(name).state(test),)
            for name, group in tests.items()
            for test in group.values()
        }
        flaky: set[str] = set()
        skipped = 0 if company is Company.SUITE else 1  # Only the whole suite is like for like with the first run.
        deadline = time.monotonic() + _EXTRA_ROUNDS_SECONDS
        # A tree's repeats follow each other: if the trees took turns, so could a test that fails every other time.
        turns = [name for name in tests for _ in range(REPEATS)] * (rounds // REPEATS)
        for turn, name in enumerate(turns):
            if turn >= REPEATS * len(tests) and time.monotonic() > deadline:
                break
            if open_tests := [test for test in tests[name].values() if test.id not in flaky]:
                observed = self._sample(name, open_tests, company)
                for test in open_tests:
                    results[name, test.id] += (observed.state(test),)
                    if len(set(results[name, test.id][skipped:])) > 1:
                        flaky.add(test.id)
        return results

    def _sample(self, name: RunName, tests: Sequence[Case], company: Company) -> Observed:
        had_plant = self._planted is not None
        observed = self._run(name, tests, company)
        first = self._evidence.observed(name)
        lost = any(test.id in first.cases and test.id not in observed.cases for test in tests)
        if lost and self._planted and not had_plant:
            return self._run(name, tests, company)  # A command may stop at the first failure, which was the plant's.
        return observed

    def _run(self, name: RunName, tests: Sequence[Case], company: Company) -> Observed:
        first = self._evidence.observed(name)
        selection = self._select(name, tests, company)
        plant = self._plant if name == "after" and not self._planted else None
        if plant and selection:
            selection = replace(selection, files=[*selection.files, *plant.files])
        # A test that hangs is waited for only a few times as long as the run in which it passed.
        passes = [
            run for run in (self._evidence.base, self._evidence.after) if any(run.state(t) == "passed" for t in tests)
        ]
        like = max(observed.run.seconds for observed in passes or [first])
        run = self._bench.run(self._trees[name], selection, like=like, extra=plant.files if plant else None)
        self.runs.append(summarise(f"{name} again{', with a test that must fail' if plant else ''}", run))
        observed = Observed(run)
        if plant:
            self._planted = selection, observed
        return aligned(renamed(observed, self._moves if name in ("base", "original") else {}), first)

    def _select(self, name: RunName, tests: Sequence[Case], company: Company) -> Selection:
        known = self._evidence.observed(name).cases
        own = [known.get(test.id, test) for test in tests]
        files = {test.file for test in own}
        if company is Company.ALONE and len(own) <= MOST_NAMED:
            return Selection(cases=own)
        moved = not {case.id for case in self._moves.values()}.isdisjoint(test.id for test in own)
        if company is not Company.SUITE and None not in files and len(files) <= MOST_NAMED and not moved:
            return Selection(files=sorted(filter(None, files)))
        return Selection(files=sorted(self._evidence.after.files or ()))


def _status_of(plant: Canary, observed: Observed) -> Status | None:
    statuses = [case.status for case in observed.cases.values() if plant.owns(case)]
    return Status.PASSED if Status.PASSED in statuses else next(iter(statuses), None)
