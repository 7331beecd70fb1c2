"""What a call returns: text for a model, and for a proof also data for a program."""

from dataclasses import dataclass
from pathlib import Path

from bot.core.rendering import render
from bot.core.result import Outcome, Result
from bot.llm.protocol import Json
from bot.run.report import render_report

REPORT_BYTES = 12_000
LISTED_TESTS = 200
_FIELDS = {"outcome", "verdict", "reason", "question", "files_modified", "tests_passed", "warnings", "approvals"}
_LISTS = {"fixed", "broken", "missing", "flaky", "already_failing", "findings"}


@dataclass(frozen=True)
class Answer:
    text: str
    failed: bool = False
    data: Json | None = None
    notes: tuple[str, ...] = ()  # Apart from the text, which may be a patch or JSON.


def result_answer(result: Result, out: Path) -> Answer:
    """A bad verdict is an answer like any other. Only a call that came to no result has failed."""
    lists = result.proof.model_dump(mode="json", include=_LISTS)
    data = result.model_dump(mode="json", include=_FIELDS) | {
        "proof": {name: items[:LISTED_TESTS] for name, items in lists.items()},
        "steps": {step.id: step.status for step in result.plan.steps} if result.plan else {},
        "out": str(out),
    }
    text = render("mcp/result.md", result=result, report=render_report(result, limit=REPORT_BYTES), out=out)
    return Answer(text, failed=result.outcome not in (Outcome.VERIFIED, Outcome.PATCHED, Outcome.NO_CHANGE), data=data)
