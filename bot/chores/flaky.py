"""`flaky-tests`: find them by running the suite again and again, and measure them once more after the fix."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bot.chores.context import ChoreContext
from bot.chores.failing import failures, usable_run
from bot.chores.need import ChoreFinding, still_wanted, with_remarks
from bot.config.settings import Chore
from bot.core.evidence import Finding, Proof, Verdict
from bot.core.rendering import render
from bot.core.result import Outcome, Result
from bot.core.task import Task
from bot.core.text import counted
from bot.run.job import Job
from bot.run.solve import solve
from bot.suites import Case, Status, SuiteRun
from bot.workspace import Tree


@dataclass(frozen=True)
class Rate:
    failed: int
    runs: int  # Those in which the test ran.

    def __str__(self) -> str:
        return f"{self.failed} of {counted(self.runs, 'run')} ({self.failed / self.runs:.0%})"


def find_flaky(chore: Chore, context: ChoreContext, declined: Collection[str]) -> ChoreFinding:
    before = _sample(context, context.tree, chore.runs, [usable_run(context)])
    suspects = {test: case for run in before for test, case in run.cases.items() if case.unsteady}
    suspects |= {test: case for run in before for test, case in failures(run).items()}
    context.flaky = tuple(sorted(test for test in suspects if _wavers(test, before)))
    tests = still_wanted(context.flaky, declined, if_none=f"No test wavered in {counted(len(before), 'run')}.")
    text = render("chores/flaky.md", tests=[(suspects[test], _rate(test, before)) for test in tests])

    def meet(job: Job) -> Result:
        result = solve(Task(text, revisions=context.revisions, tests_exist=True), job)
        if result.outcome is not Outcome.PATCHED:
            return with_remarks(result, (_remark(suspects[test], before) for test in tests))
        after = _sample(context, context.workspace.apply(context.tree, result.patch), len(before), [])
        result = with_remarks(result, (_remark(suspects[test], before, after) for test in tests))
        is_cured = any(_rate(test, after) == Rate(0, len(after)) for test in tests)
        if is_cured and not any(_rate(test, after).failed for test in result.proof.fixed):
            return result
        # The proof's few runs may have passed by chance, so its verdict is withdrawn.
        reason = "With the patch, repeated runs show that the tests are still not steady."
        return result.model_copy(
            update={"outcome": Outcome.GAVE_UP, "reason": reason, "verdict": None, "proof": Proof()}
        )

    return ChoreFinding(tests, meet, may_miss_some=True)


def without_luck(result: Result, context: ChoreContext) -> Result:
    """A test that was seen to waver proves nothing, though it happened to fail in each of the proof's few runs."""
    proof = result.proof
    if not (lucky := set(proof.fixed) & set(context.flaky or ())):
        return result
    rows = {
        test: row.model_copy(update={"before": "flaky"}) for test, row in proof.comparisons.items() if test in lucky
    }
    lists = {
        "fixed": tuple(test for test in proof.fixed if test not in lucky),
        "flaky": tuple(sorted({*proof.flaky, *lucky})),
        "comparisons": proof.comparisons | rows,
    }
    result = result.model_copy(update={"proof": proof.model_copy(update=lists)})
    if result.verdict is not Verdict.PROVEN:
        return result
    if fixed := result.proof.fixed:
        reason = f"The patch fixes {counted(len(fixed), 'steady test')}, and no test broke."
        return result.model_copy(update={"reason": reason})
    reason = "Nothing broke, but no steady test fails without the patch and passes with it."
    return result.model_copy(update={"verdict": Verdict.UNPROVEN, "reason": reason})


def _sample(context: ChoreContext, tree: Tree, count: int, made: list[SuiteRun]) -> list[SuiteRun]:
    """Whole runs, one at a time: a test may waver only in company, and load would make others waver."""
    context.report(f"Running the tests {count} times")
    deadline = time.monotonic() + context.job.settings.budget.minutes * 60
    runs = list(made)
    while len(runs) < count and (len(runs) < 2 or time.monotonic() < deadline):
        runs.append(context.test(tree))
    return runs


def _results(test: str, runs: Sequence[SuiteRun]) -> list[Case]:
    cases = (run.cases.get(test) for run in runs if not run.problem)
    return [case for case in cases if case and case.status is not Status.SKIPPED]


def _wavers(test: str, runs: Sequence[SuiteRun]) -> bool:
    cases = _results(test, runs)
    return len({case.status for case in cases}) > 1 or any(case.unsteady for case in cases)


def _rate(test: str, runs: Sequence[SuiteRun]) -> Rate:
    cases = _results(test, runs)
    return Rate(sum(case.status is Status.FAILED or case.unsteady for case in cases), len(cases))


def _remark(test: Case, before: Sequence[SuiteRun], after: Sequence[SuiteRun] = ()) -> Finding:
    message = f"`{test.id}` failed in {_rate(test.id, before)}"
    if after:
        rate = _rate(test.id, after)
        message += f" before the patch, and {f'in {rate}' if rate.runs else 'did not run'} after it"
    return Finding(rule="failure_rate", path="", message=f"{message}.")
