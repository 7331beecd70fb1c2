"""A row of the table of patches, and what must be said of it."""

from dataclasses import dataclass

from bot.core.evidence import REVIEW_RULES
from tests.support.proofs import rules


@dataclass(frozen=True)
class Row:
    name: str
    changes: tuple
    verdict: str
    rule: str | None = None
    path: str | None = None

    def check(self, project):
        judgement = project.prove(*self.changes)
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


def bent(name, rule, path, *changes):
    return Row(name, changes, "needs_review", rule, path)


def failing(name, *changes):
    return Row(name, changes, "failed")


def unproven(name, *changes):
    return Row(name, changes, "unproven")


def row_name(value):
    return value.name if isinstance(value, Row) else str(value)
