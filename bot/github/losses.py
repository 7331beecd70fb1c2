"""What a patch takes away from the work that was there. The proof compares with the base, so it cannot see this."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from bot.core.evidence import REVIEW_RULES, Finding, Proof, Verdict
from bot.core.result import Outcome, Result
from bot.core.text import counted, one_line
from bot.github.branch import Placement
from bot.github.catching_up import proven_at
from bot.github.clone import Clone
from bot.github.session import Session
from bot.locate.kinds import Kind, kind_of
from bot.run.job import Job

MAX_COMPARED = 1000  # Lines of a file, since each lost one is compared with each new one.
_MAY_HOLD_TESTS = re.compile(r"test|spec|snap|\.rs$", re.IGNORECASE)
_DEMANDS_LESS = ("test_removed", "test_skipped", "test_weakened")
_REASON = "The new commit changes what counts as passing for tests that the pull request had added or changed."


def with_losses_named(session: Session, placement: Placement, result: Result, job: Job, *, for_ci: bool) -> Result:
    clone = session.clone
    commit = clone.commit_patch([placement.start], result.patch, "To compare")
    found = list(_undone_by_the_merge(clone, placement, commit))
    deciding = [each for each in found if each.rule in REVIEW_RULES]
    if _may_bend_tests(clone, placement, result, for_ci):
        step = proven_at(session, replace(placement, base=_only_resolved(clone, placement, commit)), result, job)
        if step.outcome is Outcome.ERROR:
            return step
        bent = [each for each in step.proof.findings if each.rule in REVIEW_RULES and each not in result.proof.findings]
        # A review or a new base may well call for other tests. Giving up on a red one is what needs a second look.
        deciding += [each for each in bent if for_ci or (each.rule in _DEMANDS_LESS and _was_red(step.proof))]
        found += bent
    return _with_findings(result, deciding, [each for each in found if each not in deciding])


def _with_findings(result: Result, deciding: Sequence[Finding], informing: Sequence[Finding]) -> Result:
    result = result.model_copy(update={"warnings": (*informing, *result.warnings)})
    if not deciding:
        return result
    proof = result.proof.model_copy(update={"findings": (*result.proof.findings, *deciding)})
    return result.model_copy(update={"verdict": Verdict.NEEDS_REVIEW, "reason": _REASON, "proof": proof})


def _may_bend_tests(clone: Clone, placement: Placement, result: Result, for_ci: bool) -> bool:
    """Miracle's own commits left no test red, so a plain follow-up on them needs no second proof."""
    base, start = placement.base, placement.start
    if not (result.patch and placement.head) or base == start:
        return False
    shared = set(result.files_modified).intersection(clone.changed_paths(base, start)).difference(placement.conflicts)
    may_be_red = for_ci or bool(placement.merged) or not clone.only_miracle_wrote(f"{base}..{start}")
    return may_be_red and any(map(_MAY_HOLD_TESTS.search, shared))


def _only_resolved(clone: Clone, placement: Placement, commit: str) -> str:
    """The start, without the markers that would keep its tests from running."""
    if not placement.conflicts:
        return placement.start
    resolution = clone.diff(placement.start, commit, placement.conflicts)
    return clone.commit_patch([placement.start], resolution, "To compare")


def _was_red(proof: Proof) -> bool:
    return any(run.name == "base" and run.failed > len(proof.already_failing) for run in proof.runs)


def _undone_by_the_merge(clone: Clone, placement: Placement, commit: str) -> Iterator[Finding]:
    head, base = placement.head, placement.merged
    fork = clone.merge_base(head, base) if head and placement.conflicts else None
    if not (head and fork):
        return
    for path in placement.conflicts:
        old, ours, theirs, merged = (_lines(clone.read(each, path) or b"") for each in (fork, head, base, commit))
        # A line that joins what both sides wrote holds the words that each of them brought in.
        joined = [_words([line]) for line in sorted(merged - ours - theirs)[:MAX_COMPARED]]
        replaced = _words(old - merged)
        for side, lines in (("branch", ours), ("base", theirs)):
            gone = sorted(lines - old - merged)[:MAX_COMPARED]
            lost = [line for line in gone if not any(map((_words([line]) - replaced).issubset, joined))]
            if undone := [*lost, *sorted(old & merged - lines)]:
                is_test = lost and side == "branch" and kind_of(path) is Kind.TEST
                what = f"{counted(len(undone), 'line')} that the {side} had changed, such as: {one_line(undone[0], 80)}"
                rule = "test_weakened" if is_test else "undone_by_merge"
                yield Finding(rule=rule, path=path, message=f"Resolving the conflict undid {what}")


def _words(lines: Iterable[str]) -> set[str]:
    return {word for line in lines for word in re.findall(r"\w+|\S", line)}


def _lines(content: bytes) -> set[str]:
    return {line.strip() for line in content.decode(errors="replace").splitlines() if re.search(r"\w", line)}
