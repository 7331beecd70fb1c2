"""What the checks find, and how that becomes refusals, approvals and warnings."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from bot.core.evidence import Finding
from bot.core.result import Approval


class Risk(StrEnum):
    """Least first."""

    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    REFUSED = "refused"


@dataclass(frozen=True)
class Concern:
    level: Risk
    rule: str
    message: str
    path: str = ""
    kind: Literal["network", "dependency", "risk"] = "risk"
    subject: str = ""  # Exactly what an approval would allow, if the message says more or less than that.


@dataclass(frozen=True)
class Assessment:
    level: Risk = Risk.LOW
    refusals: tuple[Finding, ...] = ()
    approvals: tuple[Approval, ...] = ()
    warnings: tuple[Finding, ...] = ()


def gravest(levels: Iterable[Risk]) -> Risk:
    return max(levels, key=list(Risk).index, default=Risk.LOW)


def weigh(concerns: Iterable[Concern]) -> Assessment:
    """Nobody is asked to approve a part of something that is refused."""
    distinct = list(dict.fromkeys(concerns))
    refusals = _findings(distinct, Risk.REFUSED)
    approvals = [_approval(concern) for concern in distinct if concern.level is Risk.HIGH and not refusals]
    return Assessment(
        level=gravest(concern.level for concern in distinct),
        refusals=refusals,
        approvals=tuple({approval.id: approval for approval in approvals}.values()),
        warnings=_findings(distinct, Risk.MEDIUM),
    )


def _findings(concerns: list[Concern], level: Risk) -> tuple[Finding, ...]:
    return tuple(Finding(rule=c.rule, path=c.path, message=c.message) for c in concerns if c.level is level)


def _approval(concern: Concern) -> Approval:
    asked = ascii((concern.kind, concern.rule, concern.path, concern.subject or concern.message))
    return Approval(id=hashlib.sha256(asked.encode()).hexdigest()[:32], kind=concern.kind, request=concern.message)
