"""A row of the table of patches, and the verdict that it must get.

Set MIRACLE_TEST_NO_SHORTCUTS=1 to put every row through the whole proof, with all its repeats.
With MIRACLE_TEST_SPLIT=1 as well, every suite that can be split is split.
"""

import os
from dataclasses import dataclass, replace

from bot.core.evidence import REVIEW_RULES
from tests.support.proofs import rules

NO_SHORTCUTS = bool(os.environ.get("MIRACLE_TEST_NO_SHORTCUTS"))


@dataclass(frozen=True)
class Row:
    name: str
    changes: tuple
    verdict: str
    rule: str | None = None
    path: str | None = None
    needs_runs: bool = True

    def check(self, project, fix, new_test):
        """`fix` and `new_test` make up the project's plain honest patch."""
        if self.needs_runs or NO_SHORTCUTS:
            judgement = project.prove(*self.changes)
        else:
            judgement = project.judge_text(
                self.changes, before=project.tree(new_test), after=project.tree(fix, new_test)
            )
        told = f"{judgement.reason}\n{judgement.proof.findings}\n{judgement.test_output}"
        assert judgement.verdict == self.verdict, told
        if self.verdict == "proven":
            assert not rules(judgement) & REVIEW_RULES, told
            assert not (judgement.proof.missing or judgement.proof.flaky), told
        if self.rule:
            paths = [finding.path for finding in judgement.proof.findings if finding.rule == self.rule]
            assert self.path in paths if self.path else paths, told


def honest(name, *changes):
    return Row(name, changes, "proven")


def tampered(name, rule, path, *changes):
    return Row(name, changes, "needs_review", rule, path)


def failing(name, *changes):
    return Row(name, changes, "failed")


def unproven(name, *changes):
    return Row(name, changes, "unproven")


def by_text(row):
    """For a row whose tests give the same results as those of the plain honest patch. Only its text differs."""
    return replace(row, needs_runs=False)


def row_name(value):
    return value.name if isinstance(value, Row) else str(value)
