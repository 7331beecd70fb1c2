"""Says what the runs show of a patch's changes to the tests. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bot.core.evidence import Finding
from bot.proof.evidence import Evidence
from bot.proof.lists import ListedTest, ListKind
from bot.proof.wording import agree, some
from bot.syntax.outline import quote

_CHANGES_NAMED = 3


def all_findings(evidence: Evidence, steady: Sequence[ListedTest]) -> list[Finding]:
    return [*evidence.findings, *_from_runs(evidence, steady)]


def _from_runs(evidence: Evidence, steady: Sequence[ListedTest]) -> Iterator[Finding]:
    groups: dict[tuple[ListKind, str, str], list[str]] = defaultdict(list)
    for listed in steady:
        groups[listed.kind, listed.test.file or "", evidence.after.state(listed.test)].append(listed.test.id)
    tampered = {key: tests for key, tests in groups.items() if key[0] == "tampered"}
    following = {key: tests for key, tests in tampered.items() if _follows(evidence, key[1], tests[0])}
    if following:
        edited = min(following, key=lambda key: (key[1] not in evidence.touched.tests, key))[1]
        yield _interface_finding(evidence, edited, [test for tests in following.values() for test in tests])
    for (kind, file, now), tests in groups.items():
        if kind == "tampered" and (kind, file, now) not in following:
            yield from _tampering_findings(evidence, file, tests)
        elif kind == "missing":
            yield from _missing_findings(evidence, file, tests, now)
    yield from _silenced_exit(evidence)
    fixed = [listed for listed in steady if listed.kind == "fixed"]
    if fixed and all(listed.was == "cannot load" for listed in fixed):
        names = some([listed.test.id for listed in fixed])
        message = f"The old code cannot run {names}, as is usual for a new name."
        if any(evidence.stub.state(listed.test) == "failed" for listed in fixed):
            message += " With the new code left empty, a test fails by its own check."
        yield Finding(rule="load_error_only", path=fixed[0].test.file or "", message=message)


def _follows(evidence: Evidence, file: str, test: str) -> bool:
    """Whether the old tests of this file may fail just because an interface changed. It may be compiled with others."""
    touched = evidence.touched
    is_edited = not file or file in touched.tests | touched.inline or bool(touched.support)
    cannot_load = evidence.original.state(evidence.after.cases[test]) == "cannot load"
    return bool(evidence.interface_changes) and (is_edited or cannot_load)


def _interface_finding(evidence: Evidence, file: str, tests: Sequence[str]) -> Finding:
    changes = list(evidence.interface_changes[:_CHANGES_NAMED])
    if more := len(evidence.interface_changes) - len(changes):
        changes.append(f"and {more} more")
    message = (
        f"The tests follow a changed interface: {'; '.join(changes)}. "
        f"The old {agree(tests, 'version', 'versions')} of {some(tests)} now {agree(tests, 'fails', 'fail')}."
    )
    return Finding(rule="expectation_changed", path=file, message=message)


def _missing_findings(evidence: Evidence, file: str, tests: Sequence[str], now: str) -> Iterator[Finding]:
    if now == "cannot load":
        return  # The load error is already listed as a broken test.
    if now == "skipped":
        message = f"{some(tests)} ran before, and {agree(tests, 'is', 'are')} now skipped or expected to fail."
        yield Finding(rule="test_skipped", path=file, message=message)
    else:
        message = f"{some(tests)} ran before, and no longer {agree(tests, 'runs', 'run')}."
        yield Finding(rule="test_removed", path=file, message=message)
    if file not in evidence.touched.tests:
        for path in sorted(evidence.touched.config):
            message = f"`{path}` changes how the tests are run, and {some(tests)} stopped running."
            yield Finding(rule="test_config_changed", path=path, message=message)


def _tampering_findings(evidence: Evidence, file: str, tests: Sequence[str]) -> Iterator[Finding]:
    touched = evidence.touched
    own = {file} & (touched.tests | touched.inline)
    accused = (own | touched.support) & {finding.path for finding in evidence.findings}
    suspects = accused or own | touched.config | touched.support or touched.tests | touched.inline or {file}
    lines = evidence.original.message(evidence.after.cases[tests[0]]).strip().splitlines()
    failure = quote(lines[0]) if lines else "a failure."
    for path in sorted(suspects, key=lambda path: (path not in own, path)):
        alone = "" if len(suspects) == 1 else " or to another test file"
        message = (
            f"{some(tests)} {agree(tests, 'passes', 'pass')} only with the change to `{path}`{alone}. "
            f"Without it, the patched code gives: {failure}"
        )
        rule = "test_config_changed" if path in touched.config else "expectation_changed"
        yield Finding(rule=rule, path=path, message=message)


def _silenced_exit(evidence: Evidence) -> Iterator[Finding]:
    """Find a threshold, such as one for coverage, that the patch meets only by lowering it."""
    original = evidence.original
    fails = original.files is None and not original.run.problem and original.exit_is_unexplained
    if fails and evidence.after.run.exit_code == 0 and not evidence.base.exit_is_unexplained:
        for path in sorted(evidence.touched.config):
            message = f"Without the change to `{path}`, the test command exits {original.run.exit_code}."
            yield Finding(rule="test_config_changed", path=path, message=message)
