"""`failing-tests`: fix what is red."""

from bot.chores.context import ChoreContext
from bot.chores.need import ChoreFinding, NothingToDo, still_wanted
from bot.config.settings import Chore
from bot.core.errors import MiracleError
from bot.core.rendering import render
from bot.core.result import Outcome, Result
from bot.core.task import Task
from bot.proof.bench import MOST_NAMED
from bot.proof.confirm import REPEATS
from bot.run.job import Job
from bot.run.solve import solve
from bot.suites import EVERYTHING, Case, Selection, Status, SuiteRun


def find_failing(chore: Chore, context: ChoreContext, declined: set[str]) -> ChoreFinding:
    run = usable_run(context)
    red = failures(run)
    declined -= {test for test, case in run.cases.items() if case.status is Status.PASSED} if red else set(declined)
    tests = still_wanted(red, declined, if_none="No test fails.")
    tests = still_wanted(
        _failing_again(context, [red[test] for test in tests]), (), if_none="No test fails every time."
    )
    text = render("chores/failing.md", tests=[red[test] for test in tests])

    def meet(job: Job) -> Result:
        result = solve(Task(text, revisions=context.revisions, tests_exist=True), job)
        if result.outcome is Outcome.PATCHED and set(tests) <= set(result.proof.already_failing):
            return result.model_copy(update={"outcome": Outcome.GAVE_UP, "reason": "The tests still fail."})
        return result

    return ChoreFinding(tests, meet)


def usable_run(context: ChoreContext) -> SuiteRun:
    run = context.health.run
    if context.prover.bench.runner.name == "none":
        raise NothingToDo("No tests were found. If there are some, set `test.command`.")
    if run.problem:
        raise MiracleError(f"The tests give no usable report: {run.problem} Run `miracle doctor` to see why.")
    return run


def failures(run: SuiteRun) -> dict[str, Case]:
    return {test: case for test, case in run.cases.items() if case.status is Status.FAILED}


def _failing_again(context: ChoreContext, tests: list[Case]) -> set[str]:
    """A test that passes alone may still fail every time among the others, so the whole suite has the last word."""
    tests = [test for test in tests if test.id not in (context.flaky or ())]
    if not (names := {test.id for test in tests}):
        return names
    alone = Selection(cases=tests) if len(tests) <= MOST_NAMED else EVERYTHING
    for selection in (alone, EVERYTHING):
        steady = names.intersection(*(failures(context.test(context.tree, selection)) for _ in range(REPEATS)))
        if steady == names:
            break
    return steady
