"""Tells which old tests a patch's test side could sway. Only those run on the original tree."""

from collections.abc import Iterable
from concurrent.futures import Future

from bot.proof.evidence import Files, ObservedRun
from bot.proof.impact import TestImpact
from bot.proof.split import Split
from bot.suites import SuiteRunner

_NEGLIGIBLE_SECONDS, _QUICK_SUITE_SECONDS = 1, 5


def swayed_files(impact: TestImpact, split: Split, runner: SuiteRunner, base: ObservedRun) -> Files:
    files = impact.old_tests_affected() if split.tests else frozenset()
    if files is None or not impact.leaves_state or runner.isolates_files:
        return files
    order, touched = _order(base, base.files_with_tests), split.touched.tests
    if not (base.run.may_split and base.files is None and touched.issubset(order)):
        return None
    return files.union(order[min(map(order.index, touched), default=0) :])  # What a test leaves meets later ones.


def is_shuffled(base: ObservedRun, after: ObservedRun) -> bool:
    """Whether the runner takes the files in another order each time, so that any may follow the patch's tests."""
    shared = base.files_with_tests & after.files_with_tests
    return _order(base, shared) != _order(after, shared)


def costs_about_as_much(whole: ObservedRun, part: Future[ObservedRun]) -> bool:
    """If so, running every old test is cheaper than guessing which ones matter."""
    extra = whole.run.seconds - _NEGLIGIBLE_SECONDS
    return extra <= 0 or (whole.run.seconds < _QUICK_SUITE_SECONDS and extra < 1.5 * part.result().run.seconds)


def _order(run: ObservedRun, files: Iterable[str]) -> list[str]:
    wanted = set(files)
    return list(dict.fromkeys(test.file for test in run.cases.values() if test.file in wanted))
