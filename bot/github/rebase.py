"""Keeps a patch and its proof true for the branch as it is now, and finds what the patch undoes of earlier work."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from bot.core.errors import MiracleError
from bot.core.evidence import REVIEW_RULES, Finding, Verdict
from bot.core.result import Outcome, Result
from bot.core.task import Revisions
from bot.core.text import counted, one_line
from bot.github.actions import ActionsJob
from bot.github.branch import BranchPlan, plan_again
from bot.github.client.api import Api
from bot.github.clone import Clone
from bot.github.message import read_commit_message
from bot.languages import is_test_path, language_of
from bot.proof.judge import add_branch_findings
from bot.run.job import Job
from bot.run.verify import verify

MAX_REBASES = 3
MAX_COMPARED = 1000  # Lines of a file, since each lost one is compared with each new one.
_TEST_WORD = re.compile("test|spec|snap", re.IGNORECASE)
_DEMANDS_LESS = ("test_removed", "test_skipped", "test_weakened")


@dataclass(frozen=True)
class BranchProver:
    """Proves a branch together with a patch. It calls no model."""

    clone: Clone
    api: Api
    actions: ActionsJob
    job: Job  # With an output folder of its own, so that the run's transcript is not overwritten.

    def prove(self, branch: BranchPlan, result: Result) -> Result:
        """Return the result with a new proof of the whole branch and the result's patch."""
        clone = self.clone
        commit = clone.try_patch(branch.start, result.patch) if result.patch else branch.start
        if commit is None:
            return _no_longer_applies(branch, result)
        proven = verify(self.job, revisions=Revisions(clone.path, branch.base, commit))
        return _with_proof(result, proven, patch=clone.diff(branch.start, commit))

    def rebase(self, branch: BranchPlan, result: Result, request: str) -> tuple[Result, BranchPlan]:
        """If the branch has moved, move the patch onto it and prove it again there. `request` is a digest."""
        for _ in range(MAX_REBASES):
            now = plan_again(self.clone, self.api, branch)
            if now.proven_on == branch.proven_on or result.outcome is not Outcome.PATCHED:
                return result, now
            self.actions.log(f"`{now.name}` has moved. Proving the patch again on it.")
            if now.head != branch.head and pushed_earlier(self.clone, now, request):
                self.actions.log("Another run has carried out the same request, so its commit stands in for the patch.")
                result = result.model_copy(update={"patch": b"", "files_modified": (), "summary": ""})
            has_new_conflicts = not set(now.conflicts) <= set(branch.conflicts)
            result = _no_longer_applies(now, result) if has_new_conflicts else self.prove(now, result)
            branch = now
        raise MiracleError(f"`{branch.name}` keeps changing. Ask again once it has stopped changing.")

    def check_earlier_work(self, branch: BranchPlan, result: Result, *, for_ci: bool) -> Result:
        """Have the judge weigh what the patch undoes of the branch. The proof sees only what differs from the base."""
        clone, start = self.clone, branch.start
        commit = clone.commit_patch([start], result.patch, "To compare")
        found = list(_undone_by_the_merge(clone, branch, commit))
        deciding = [each for each in found if each.rule in REVIEW_RULES]
        if _may_tamper_with_tests(clone, branch, result, for_ci):
            if branch.conflicts:  # Resolve them, because conflict markers would keep the start's tests from running.
                start = clone.commit_patch([start], clone.diff(start, commit, branch.conflicts), "To compare")
            step = self.prove(replace(branch, base=start), result)
            if step.outcome is Outcome.ERROR:
                return step
            proof, known = step.proof, result.proof.findings
            tampered = [each for each in proof.findings if each.rule in REVIEW_RULES and each not in known]
            # A review or a new base may need other tests. But removing or weakening a failing test needs review.
            was_red = any(run.name == "base" and run.failed > len(proof.already_failing) for run in proof.runs)
            deciding += [each for each in tampered if for_ci or (each.rule in _DEMANDS_LESS and was_red)]
            found += tampered
        return add_branch_findings(result, deciding, [each for each in found if each not in deciding])


def pushed_earlier(clone: Clone, branch: BranchPlan, request: str) -> tuple[str, str] | None:
    """Return the title and summary of the branch's head, if Miracle made that commit for this request."""
    head = branch.head
    if head != branch.start or not clone.only_miracle_wrote("-1", head):
        return None
    return read_commit_message(clone.messages("-1", head)[0], request)


def _no_longer_applies(branch: BranchPlan, result: Result) -> Result:
    reason = f"`{branch.name}` changed while Miracle worked, and the patch no longer applies to it."
    return _with_proof(result, Result(outcome=Outcome.GAVE_UP, reason=reason), patch=result.patch)


def _with_proof(result: Result, proven: Result, *, patch: bytes) -> Result:
    outcome = proven.outcome
    if outcome is Outcome.VERIFIED:
        outcome = Outcome.GAVE_UP if proven.verdict is Verdict.FAILED else Outcome.PATCHED
    fields = ("reason", "verdict", "proof", "tests_passed", "test_output", "error", "base_commit", "sandbox")
    update = {name: getattr(proven, name) for name in fields}
    update |= {"files_modified": result.files_modified or proven.files_modified, "outcome": outcome, "patch": patch}
    return result.model_copy(update=update | {"seconds": result.seconds + proven.seconds})


def _may_tamper_with_tests(clone: Clone, branch: BranchPlan, result: Result, for_ci: bool) -> bool:
    """Miracle's own commits left no test failing, so a plain follow-up on them needs no second proof."""
    base, start = branch.base, branch.start
    if not (result.patch and branch.head) or base == start:
        return False
    shared = set(result.files_modified).intersection(clone.changed_paths(base, start)).difference(branch.conflicts)
    may_be_red = for_ci or bool(branch.merged) or not clone.only_miracle_wrote(f"{base}..{start}")
    return may_be_red and any(map(_may_hold_tests, shared))


def _may_hold_tests(path: str) -> bool:
    """Wider than `is_test_path`, because a wrong yes only costs a second proof."""
    return bool(is_test_path(path) or _TEST_WORD.search(path) or language_of(path).layout.inline_test_marker)


def _undone_by_the_merge(clone: Clone, branch: BranchPlan, commit: str) -> Iterator[Finding]:
    head, base = branch.head, branch.merged
    fork = clone.merge_base(head, base) if head and branch.conflicts else None
    if not (head and fork):
        return
    for path in branch.conflicts:
        old, ours, theirs, merged = (_lines(clone.read(each, path) or b"") for each in (fork, head, base, commit))
        # A line that joins what both sides wrote holds the words that each of them brought in.
        joined = [_words([line]) for line in sorted(merged - ours - theirs)[:MAX_COMPARED]]
        replaced = _words(old - merged)
        for side, lines in (("branch", ours), ("base", theirs)):
            gone = sorted(lines - old - merged)[:MAX_COMPARED]
            lost = [line for line in gone if not any(map((_words([line]) - replaced).issubset, joined))]
            if undone := [*lost, *sorted(old & merged - lines)]:
                is_test = lost and side == "branch" and is_test_path(path)
                what = f"{counted(len(undone), 'line')} that the {side} had changed, such as: {one_line(undone[0], 80)}"
                rule = "test_weakened" if is_test else "undone_by_merge"
                yield Finding(rule=rule, path=path, message=f"Resolving the conflict undid {what}")


def _words(lines: Iterable[str]) -> set[str]:
    return {word for line in lines for word in re.findall(r"\w+|\S", line)}


def _lines(content: bytes) -> set[str]:
    return {line.strip() for line in content.decode(errors="replace").splitlines() if re.search(r"\w", line)}
