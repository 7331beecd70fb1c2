"""Puts the results of several runs of one tree together. No I/O."""

from collections import Counter
from collections.abc import Collection, Mapping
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

    why = oddity(known, part)
    new = {test.id: test for test in _results(part, why, whole | {test.file for test in tests if test.file})}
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
        unusable={**known.run.unusable, **({} if why else part.unusable)},
        stale=known.run.stale or part.stale,
        memory=max(known.run.memory, part.memory),
    )
    covered: Files = None if known.files is None else known.files | whole
    apart = known.apart | (failures - {test.id for test in known.failures})
    return ObservedRun(run, covered, known.is_cached, apart)


def in_own_order(known: ObservedRun, ordered: ObservedRun) -> ObservedRun:
    """Let the results of a run in the project's own order replace all others, as far as that run got."""
    if ordered.run.was_killed:
        return known
    if not ordered.listed or ordered.run.unusable.keys() - known.run.unusable.keys():
        return ordered
    results = {name: test for name, test in ordered.cases.items() if _is_result(test)}
    finished = ordered.files_with_tests - ordered.unfinished_files
    cases = {name: test for name, test in known.cases.items() if test.file not in finished} | results
    return replace(_with_cases(known, cases), apart=known.apart.intersection(cases).difference(results))


def as_listed(observed: ObservedRun, tests: Collection[Case]) -> ObservedRun:
    """Take these tests' results away, since there is nothing to compare them with."""
    if not tests:
        return observed
    listed = {test.id: replace(test, status=Status.LISTED, seconds=0) for test in tests}
    return _with_cases(observed, {**observed.cases, **listed})


def only_files(observed: ObservedRun, files: Files, also: Collection[str]) -> ObservedRun:
    """`also` are the ids of tests to keep whatever their file."""
    if files is None or observed.run.problem or observed.files == files:
        return observed
    cases = {name: test for name, test in observed.cases.items() if test.file in files or name in also}
    return replace(observed, run=replace(observed.run, cases=cases), files=files)


def oddity(known: ObservedRun, part: SuiteRun) -> str | None:
    """How a part ended badly, if no test explains it. A suite that has never reported is no fault of the part's."""
    working = {test.suite for test in known.cases.values()}
    silenced = (why for suite, why in part.unusable.items() if suite in working)
    exits = (f"The test command exits {code}." for code in ObservedRun(part).unexplained_exits.values())
    if part.problem:
        return next(silenced, None) if part.unusable else part.problem
    return next(silenced, None) or next(exits, None)


def _with_cases(observed: ObservedRun, cases: Mapping[str, Case]) -> ObservedRun:
    """A suite whose failures are gone no longer exits with an error."""
    mended = {test.suite for test in observed.failures} - {
        each.suite for each in cases.values() if each.status is Status.FAILED
    }
    codes = {suite: 0 if suite in mended else code for suite, code in observed.run.exit_codes.items()}
    code = next(filter(None, codes.values()), 0) if codes or mended else observed.run.exit_code
    return replace(observed, run=replace(observed.run, cases=cases, exit_code=code, exit_codes=codes))


def _is_result(test: Case) -> bool:
    return test.status is not Status.LISTED


def _results(part: SuiteRun, why: str | None, files: Collection[str]) -> list[Case]:
    """A part that ends badly fails its files, until a whole run says what that means."""
    observed = ObservedRun(part)
    failed = sorted(set(files) - observed.files_with_tests or files) if why else []
    return [*observed.cases.values(), *load_errors(failed, f"{why}\n{part.output}")]
