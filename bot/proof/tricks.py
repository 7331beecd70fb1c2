"""Moved."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bot.core.evidence import Finding
from bot.proof.split import Edit
from bot.proof.tampering import find_tampering
from bot.proof.tampering import is_project_script as looks_like_a_chore  # MOVED
from bot.proof.tampering import is_same_code as is_same_code  # MOVED

__all__ = ["SOURCE_TRICKS", "TEST_TRICKS", "is_same_code", "looks_like_a_chore", "new_tricks"]


class Trick(NamedTuple):
    is_tooling: bool


SOURCE_TRICKS, TEST_TRICKS = [Trick(True), Trick(False)], [Trick(True)]


def new_tricks(edits: Sequence[Edit], tricks: Sequence[Trick], rule: str) -> Iterator[Finding]:  # MOVED
    return find_tampering(edits, rule, in_tests=tricks == TEST_TRICKS, is_test_tool=not tricks[0].is_tooling)
