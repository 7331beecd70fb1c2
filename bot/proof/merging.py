"""Puts the results of several runs of one tree together. No I/O."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from bot.proof.evidence import Files, ObservedRun
from bot.suites import Case, Status, SuiteRun
from bot.suites.cases import clip, load_errors
from bot.suites.runner import OUTPUT_LIMIT

_PRECEDENCE = (Status.LISTED, Status.SKIPPED, Status.PASSED, Status.FAILED)


def without_results(run: SuiteRun) -> ObservedRun:
    """A start for merging, in place of a run that was killed."""
    return ObservedRun(SuiteRun({}, 0, run.output, run.command, run.seconds), frozenset())


def with_part(
    known: ObservedRun, part: SuiteRun, files: Collection[str] = (), tests: Collection[Case] = ()
) -> ObservedRun:
    """Add a run of some `files`, and of some `tests` of other files. No result hides a failure.

    The failures that it adds are `apart`: they may come from what ran before them, or from what did not.
    """
    whole, functions = set(files), {(test.file, test.selector) for test in tests}

    def group(test: Case) -> object:
        return test.file if test.file in whole else (test.file, test.selector)

    def is_asked_for(test: Case) -> bool:
        return test.file in whole or (test.file, test.selector) in functions

    new = {test.id: test for test in _results(part, whole | {test.file for test in tests if test.file})}
    # Ids may change from run to run, so a part with as many tests replaces them all.
    had, has = (Counter(map(group, filter(is_asked_for, each.values()))) for each in (known.cases, new))
    cases = {
        name: test
        for name, test in known.cases.items()
        if name in new or test.status is Status.FAILED or not is_asked_for(test) or has[group(test)] < had[group(test)]
    }
    for name, test in new.items():
        old = cases.get(name)
        if test.status is Status.FAILED or is_asked_for(test) or not test.file:
            cases[name] = max(test, old, key=lambda each: _PRECEDENCE.index(each.status)) if old else test
    failures = {name for name, test in new.items() if test.status is Status.FAILED}
    is_telling = failures or not known.failures
    run = replace(
        known.run,
        cases=cases,
        exit_code=known.run.exit_code or (part.exit_code if failures else 0),
        output=clip(f"{known.run.output}\n\n{part.output}", OUTPUT_LIMIT) if is_telling else known.run.output,
        command=known.run.command or part.command,
        seconds=known.run.seconds + part.seconds,
        stale=known.run.stale or part.stale,
        memory=max(known.run.memory, part.memory),
    )
    covered: Files = None if known.files is None else known.files | whole
    apart = known.apart | (failures - {test.id for test in known.failures})
    return ObservedRun(run, covered, known.is_cached, apart)


def in_own_order(known: ObservedRun, ordered: ObservedRun) -> ObservedRun:
    """Let the results of a run in the project's own order replace all others, as far as that run got."""
    if ordered.run.problem:
        return known if ordered.run.timed_out else ordered
    if ordered.is_whole:
        return ordered
    results = {name: test for name, test in ordered.cases.items() if _is_result(test)}
    finished = ordered.files_with_tests - ordered.unfinished_files
    cases = {name: test for name, test in known.cases.items() if test.file not in finished} | results
    exit_code = int(any(test.status is Status.FAILED for test in cases.values()))
    run = replace(known.run, cases=cases, exit_code=exit_code)
    return replace(known, run=run, apart=known.apart.intersection(cases).difference(results))


def as_listed(observed: ObservedRun, tests: Collection[Case]) -> ObservedRun:
    """Take these tests' results away, since there is nothing to compare them with."""
    if not tests:
        return observed
    cases = {**observed.cases, **{test.id: replace(test, status=Status.LISTED, seconds=0) for test in tests}}
    has_failure = any(test.status is Status.FAILED for test in cases.values())
    run = replace(observed.run, cases=cases)
    return replace(
        observed, run=run if has_failure or not observed.failures else replace(run, exit_code=0, exit_codes={})
    )


def only_files(observed: ObservedRun, files: Files) -> ObservedRun:
    if files is None or observed.run.problem or observed.files == files:
        return observed
    cases = {name: test for name, test in observed.cases.items() if test.file in files or not test.file}
    return replace(observed, run=replace(observed.run, cases=cases), files=files)


def is_odd(part: SuiteRun) -> bool:
    """Whether it ended badly, in a way that no test explains."""
    return bool(part.problem or part.unusable or ObservedRun(part).exit_is_unexplained)


def _is_result(test: Case) -> bool:
    return test.status is not Status.LISTED


def _results(part: SuiteRun, files: Collection[str]) -> list[Case]:
    """A part that ends badly fails each of its files, until a whole run says what that means."""
    if not is_odd(part):
        return list(part.cases.values())
    why = part.problem or next(iter(part.unusable.values()), f"The test command exits {part.exit_code}.")
    return [*ObservedRun(part).cases.values(), *load_errors(sorted(files), f"{why}\n{part.output}")]
