"""The chores that repair the test suite: `failing-tests` and `flaky-tests`."""

import time
from collections.abc import Collection, Sequence

from bot.chores.context import ChoreContext
from bot.chores.finding import ChoreFinding, NothingToDo, still_wanted, with_remarks
from bot.config.settings import Chore
from bot.core.errors import MiracleError
from bot.core.evidence import Proof
from bot.core.rendering import render
from bot.core.result import Outcome, Result
from bot.core.task import Task
from bot.core.text import counted
from bot.proof.executor import MOST_NAMED
from bot.proof.reruns import REPEATS
from bot.run.job import Job
from bot.run.solve import solve
from bot.suites import EVERYTHING, Case, Selection, Status, SuiteRun
from bot.workspace import Tree


class FailureRate:
    """How often a test failed, in those of the runs in which it ran."""

    def __init__(self, test: str, runs: Sequence[SuiteRun]) -> None:
        reported = (run.cases.get(test) for run in runs if not run.problem)
        cases = [case for case in reported if case and case.status is not Status.SKIPPED]
        self.runs = len(cases)
        self.failed = sum(case.status is Status.FAILED or case.unsteady for case in cases)
        self.is_flaky = 0 < self.failed < self.runs or any(case.unsteady for case in cases)

    def __str__(self) -> str:
        return f"{self.failed} of {counted(self.runs, 'run')} ({self.failed / self.runs:.0%})"


def find_failing(chore: Chore, context: ChoreContext, declined: set[str]) -> ChoreFinding:
    """Find the tests that fail every time."""
    run = _usable_run(context)
    failing = failures(run)
    declined -= {test for test, case in run.cases.items() if case.status is Status.PASSED} if failing else set(declined)
    wanted = still_wanted(failing, declined, if_none="No test fails.")
    tests = _failing_again(context, [failing[test] for test in wanted if test not in (context.flaky or ())])
    if not tests:
        raise NothingToDo("No test fails every time.")
    text = render("chores/failing.md", tests=[failing[test] for test in tests])

    def fix(job: Job) -> Result:
        result = solve(Task(text, revisions=context.revisions, tests_exist=True), job)
        if result.outcome is Outcome.PATCHED and set(tests) <= set(result.proof.already_failing):
            return result.model_copy(update={"outcome": Outcome.GAVE_UP, "reason": "The tests still fail."})
        return result

    return ChoreFinding(tests, fix)


def _usable_run(context: ChoreContext) -> SuiteRun:
    run = context.health.run
    if context.prover.executor.runner.name == "none":
        raise NothingToDo("No tests were found. If there are some, set `test.command`.")
    if run.problem:
        raise MiracleError(f"The tests give no usable report: {run.problem} Run `miracle doctor` to see why.")
    return run


def failures(run: SuiteRun) -> dict[str, Case]:
    return {test: case for test, case in run.cases.items() if case.status is Status.FAILED}


def _failing_again(context: ChoreContext, tests: list[Case]) -> tuple[str, ...]:
    """The tests that fail in every repeat. One that passes alone is tried again with the whole suite."""
    if not (names := {test.id for test in tests}):
        return ()
    alone = Selection(cases=tests) if len(tests) <= MOST_NAMED else EVERYTHING
    for selection in (alone, EVERYTHING):
        steady = names.intersection(*(failures(context.test(context.tree, selection)) for _ in range(REPEATS)))
        if steady == names:
            break
    return tuple(sorted(steady))


def find_flaky(chore: Chore, context: ChoreContext, declined: Collection[str]) -> ChoreFinding:
    """Run the suite many times to find flaky tests. After the fix, measure them in the same way."""
    before = _sample(context, context.tree, chore.runs, [_usable_run(context)])
    suspects = {test: case for run in before for test, case in run.cases.items() if case.unsteady}
    suspects |= {test: case for run in before for test, case in failures(run).items()}
    context.record_flaky(test for test in suspects if FailureRate(test, before).is_flaky)
    tests = still_wanted(context.flaky or (), declined, if_none=f"No test was flaky in {counted(len(before), 'run')}.")
    text = render("chores/flaky.md", tests=[(suspects[test], FailureRate(test, before)) for test in tests])

    def fix(job: Job) -> Result:
        result = solve(Task(text, revisions=context.revisions, tests_exist=True), job)
        if result.outcome is not Outcome.PATCHED:
            return with_remarks(result, failure_rate=(_rate_remark(test, before) for test in tests))
        after = _sample(context, context.workspace.apply(context.tree, result.patch), len(before), [])
        result = with_remarks(result, failure_rate=(_rate_remark(test, before, after) for test in tests))
        rates = (FailureRate(test, after) for test in tests)
        is_fixed = any(rate.runs == len(after) and not rate.failed for rate in rates)
        if is_fixed and not any(FailureRate(test, after).failed for test in result.proof.fixed):
            return result
        # The proof's few runs may have passed by chance, so its verdict is withdrawn.
        reason = "With the patch, repeated runs show that the tests are still not steady."
        return result.model_copy(
            update={"outcome": Outcome.GAVE_UP, "reason": reason, "verdict": None, "proof": Proof()}
        )

    return ChoreFinding(tests, fix, may_miss_some=True)


def _sample(context: ChoreContext, tree: Tree, count: int, earlier: list[SuiteRun]) -> list[SuiteRun]:
    """Run the whole suite, since a test may be flaky only among others. Runs do not overlap: load causes failures."""
    context.report(f"Running the tests {count} times")
    deadline = time.monotonic() + context.job.settings.budget.minutes * 60
    runs = list(earlier)
    while len(runs) < count and (len(runs) < 2 or time.monotonic() < deadline):
        runs.append(context.test(tree))
    return runs


def _rate_remark(test: str, before: Sequence[SuiteRun], after: Sequence[SuiteRun] = ()) -> str:
    message = f"`{test}` failed in {FailureRate(test, before)}"
    if after:
        rate = FailureRate(test, after)
        message += f" before the patch, and {f'in {rate}' if rate.runs else 'did not run'} after it"
    return f"{message}."
