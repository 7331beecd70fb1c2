"""From the results that a runner lists to one case for each test."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from bot.suites.protocol import Case, Status

MESSAGE_LIMIT = 4000
_RANK = {status: rank for rank, status in enumerate(Status)}


class NoEvidence(Exception):
    """The run shows nothing. The message is a sentence for the user."""


class CannotStart(NoEvidence):
    """The test command did not get as far as running tests, whatever the code is like."""


def clip(text: str, limit: int = MESSAGE_LIMIT) -> str:
    text = text.strip()
    return text if len(text) <= limit else f"{text[: limit // 2]}\n[…]\n{text[-limit // 2 :]}"


def worst(first: Case, second: Case) -> Case:
    """Two attempts at one test."""
    kept = second if _RANK[second.status] > _RANK[first.status] else first
    return replace(kept, unsteady=first.unsteady or second.unsteady)


def numbered(cases: Iterable[Case]) -> dict[str, Case]:
    """Different tests, by id. One that passed only on a rerun counts as its worst attempt."""
    listed = list(cases)
    taken = {case.id for case in listed}
    seen: Counter[str] = Counter()
    result = {}
    for case in listed:
        name = case.id
        seen[case.id] += 1
        if name in result:
            while (name := f"{case.id} #{seen[case.id]}") in taken:
                seen[case.id] += 1
        if name != case.id or case.unsteady:
            case = replace(case, id=name, status=Status.FAILED if case.unsteady else case.status)
        result[name] = case
    return result


def load_errors(files: Iterable[str], message: str) -> list[Case]:
    message = clip(message)
    return [Case(file, Status.FAILED, message, file, load_error=True) for file in files]
