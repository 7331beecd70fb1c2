"""The risks that the guardrails find, and how they become refusals, requests for approval, and warnings."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from bot.core.evidence import Finding
from bot.core.result import Approval


class Risk(StrEnum):
    """From lowest to highest: go ahead, warn, wait for approval, never."""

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
    subject: str = ""  # What an approval covers. If it is empty, the approval covers exactly this message.


@dataclass(frozen=True)
class Assessment:
    level: Risk = Risk.LOW
    refusals: tuple[Finding, ...] = ()
    approvals: tuple[Approval, ...] = ()
    warnings: tuple[Finding, ...] = ()


def weigh(concerns: Iterable[Concern]) -> Assessment:
    """Sort concerns by their level. If any is refused, no approval is requested for the others."""
    distinct = list(dict.fromkeys(concerns))
    refusals = _findings(distinct, Risk.REFUSED)
    approvals = [_approval(concern) for concern in distinct if concern.level is Risk.HIGH and not refusals]
    return Assessment(
        level=max((concern.level for concern in distinct), key=list(Risk).index, default=Risk.LOW),
        refusals=refusals,
        approvals=tuple({approval.id: approval for approval in approvals}.values()),
        warnings=_findings(distinct, Risk.MEDIUM),
    )


def _findings(concerns: list[Concern], level: Risk) -> tuple[Finding, ...]:
    return tuple(Finding(rule=c.rule, path=c.path, message=c.message) for c in concerns if c.level is level)


def _approval(concern: Concern) -> Approval:
    asked = ascii((concern.kind, concern.rule, concern.path, concern.subject or concern.message))
    return Approval(id=hashlib.sha256(asked.encode()).hexdigest()[:32], kind=concern.kind, request=concern.message)
