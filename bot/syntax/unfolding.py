"""Reads a test through its helpers and tables, so that it is the same whether they are extracted or inlined."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from bot.syntax.outline import EACH, Guard, OutlineStep, Unit
from bot.syntax.terms import Helpers, bare_names

_CALLED = re.compile(r"(\w+)!?\(")
_STARTS_WITH_CALL = re.compile(r"\s*(await |return )?[\w.]+!?\(")
_DEEPEST = 3


def through_helpers(
    steps: Iterable[OutlineStep], helpers: Helpers, known: Helpers, depth: int = 0
) -> Iterator[OutlineStep]:
    """Replace each call of a helper by the checks that it makes. A helper that is `known` may have its own branches."""
    for step in steps:
        called = [name for name in _CALLED.findall(step.source)[:1] if name in step.text and depth < _DEEPEST]
        units = [unit for name in called for unit in helpers.named(name)[:1] if unit.names[-1] == name]
        inner = [each for unit in units for each in through_helpers(unit.steps, helpers, known, depth + 1)]
        checks = [each for each in inner if each.kind == "check"]
        if units and [unit.steps for unit in known.named(called[0])[:1]] == [units[0].steps]:
            checks = [
                replace(each, guards=frozenset(g for g in each.guards if g.kind != "condition")) for each in checks
            ]
        yield from (_reached_by(step, check, called[0]) for check in checks)
        is_only_a_call = step.kind == "action" or _STARTS_WITH_CALL.match(step.source)
        if not (units and is_only_a_call and (checks or helpers is not known)):
            yield step


def with_local_calls(unit: Unit) -> Unit:
    """Put the checks of each function that a test defines at the places where the test calls it."""
    steps: list[OutlineStep] = []
    for step in unit.steps:
        local = [guard for guard in step.guards if guard.kind == "wrapper" and guard.text.startswith("local:")]
        calls = [(guard, call) for guard in local for call in _calls_of(guard, unit)] if step.kind == "check" else []
        steps += [_reached_by(call, replace(step, guards=step.guards - {g}), g.text[6:]) for g, call in calls] or [step]
    return replace(unit, steps=tuple(steps))


def cases_of(old: Unit, new: Unit, before: Helpers, after: Helpers) -> tuple[list[OutlineStep], list[OutlineStep]]:
    """The rows of two versions. A table that both name is left out, since it is compared by itself."""
    shared = _tables_named(old) & _tables_named(new)

    def rows(unit: Unit, helpers: Helpers) -> list[OutlineStep]:
        tables = {name: helpers.named(name) for name in sorted(_tables_named(unit) - shared)}
        inner = {name: [s for each in units for s in each.steps if s.kind == "row"] for name, units in tables.items()}
        own = [s for s in unit.steps if s.kind == "row" and not inner.get(s.text.rpartition(":")[2].rpartition(".")[2])]
        return [*own, *(replace(row, is_case=True) for found in inner.values() for row in found)]

    return rows(old, before), rows(new, after)


def _tables_named(unit: Unit) -> frozenset[str]:
    loops = {guard.text for step in unit.steps for guard in step.guards if guard.text.startswith(EACH)}
    cases = (step.text for step in unit.steps if step.is_case and re.fullmatch(r"[\w:.]+", step.text))
    return bare_names("\n".join([*loops, *cases]))


def _calls_of(function: Guard, unit: Unit) -> list[OutlineStep]:
    name = function.text.removeprefix("local:")
    outside = (step for step in unit.steps if function not in step.guards and function.text in step.text)
    return [step for step in outside if re.match(rf"\s*(await )?{re.escape(name)}\(", step.source)]


def _reached_by(call: OutlineStep, check: OutlineStep, name: str) -> OutlineStep:
    given = re.sub(rf"(\w+:)?\b{re.escape(name)}\b", "", call.text, count=1)
    return replace(
        check,
        text=f"{check.text} ← {given}",
        source=f"{call.source.strip()} … {check.source.strip()}",
        guards=check.guards | call.guards,
        implies=(),
        given=f"{check.given} {given}",
    )
