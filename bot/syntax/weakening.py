"""Compares a test with its old version. Each old step must still be there, under no new condition. Pure.

It also finds loosening: the checks read as before, but the values that they use let more pass.
Examples are a longer list of accepted values, a table that is cut before its loop, and fewer repetitions.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from bot.syntax.outline import LOOSE_CODE, Guard, Outline, OutlineStep, Unit, quote

_LITERALS = re.compile(r"«.*?»|-? ?\b\d[\w.]*|\b(true|false)\b", re.DOTALL)
_WORDS = re.compile(r"\w+|[^\w\s,]")
_LEAVES_IF_FIELD_IS_SET = re.compile(r"if (\( )?(?P<row>\w+) \. (?P<name>\w+)( != (nil|«»))?( \))? (return|continue)")
_GUARDED = {
    "exit": "now stops before it reaches {step}",
    "condition": "now reaches {step} only under another condition",
    "catch": "now catches a failure of {step}",
    "mock": "now mocks something before {step}",
    "wrapper": "now runs {step} inside other code, which may hide a failure",
    "loop": "now runs {step} for only some of the items",
}
_USUAL_TRIES = 100  # The default of most libraries for property tests.

_NAME = r"&?(?:set\()?(?:\w+\.)*(\w+)\b"
_NO_LITERAL = r"(?![\"'\d])"  # A test that looks for one given value gains nothing from other rows.
_MEMBERSHIP = re.compile(
    rf"[^\"'\d] in {_NAME}|\b(\w+)\.(?:includes|has|contains)\({_NO_LITERAL}|Contains\((?:t, )?{_NAME}"
    r"|(?:if|&&) !?(\w+)\[\w[\w.]*\] *[{&]"
)
_ACCEPTING = re.compile(
    rf"(?:[rR]aises\(|except |(?:isinstance|assertIn)\({_NO_LITERAL}.*, |<= | - ){_NAME}(?!\[)"
    rf"|(?:issubset|difference|[oO]neOf)\({_NAME}|expect\((\w+)\)\.toContain\({_NO_LITERAL}"
)
_ITERATED = re.compile(
    rf"\bfor\b(?:(?!\b(?:in|of|range)\b).)*(?:\b(?:in|of|range)| :) (?:\w+\()?{_NAME}"
    rf"|(?:parametrize\(\s*\S.*?[\"'\])],\s*|each\(){_NAME}|\b(\w+)\.forEach"
)
_CLAUSE = re.compile(r"\b(?P<asserts>assert\w*|expect|require)\b|\b(el|skip)?[iI]f\b|\bfilter\b")
_NEGATION = re.compile(r"\bnot\b|(?<!\w)!(?!=)|Not|False")
_LEAVES = re.compile(r"continue|return|[sS]kip|xfail")
_SHRINKS = re.compile(
    r"\b(\w+)\.(?:(?:pop|clear|remove|shift|splice|truncate|retain|drain)\(|length *=[^=])|\bdel (\w+)\["
)
_OVERWRITES = re.compile(r"\s*([\w.]+(?:\.\w+|\[[^=]*\])) *= ")
_TRIES = re.compile(
    r"\b(?:(?:max_examples|numRuns|MaxCount)\s*[=:]|(?:RepeatedTest|mark\.repeat|with_cases)\((?:value *=)?)"
    r"\s*(\d[\d_]{0,12})?"
    r"|settings\(.*\bphases\s*=(?![^\]]*generate)"
)
# In a file without these, `max_examples` or `MaxCount` is one of the project's own names.
_REPEATS_TESTS = re.compile(r"hypothesis|given\(|fast-check|\bfc\.|\bquick\.|RepeatedTest|mark\.repeat|with_cases")


class Loss(NamedTuple):
    message: str
    rule: str = "test_weakened"


def loss(old: Unit, new: Unit, elsewhere: Sequence[OutlineStep] = ()) -> Loss | None:
    """Return the first way in which `new` checks less than `old`. A step may also have moved `elsewhere`."""
    steps = [*new.steps, *elsewhere]
    by_text: dict[str, list[OutlineStep]] = defaultdict(list)
    for step in steps:
        for text in {step.text, *step.implies}:
            by_text[text].append(step)
    for step in sorted(old.steps, key=lambda step: step.kind != "check"):
        same = [other for other in by_text[step.text] if other.kind == "check" or step.kind != "check"]
        if not same and step.kind == "action":  # A variable may have been inlined.
            same = [other for other in steps if step.text in other.text]
        if not same:
            return _gone(old, new, step)
        guards = min((_new_guards(old, step, other) for other in same), key=len)
        if guards:
            return _guarded(old, new, step, min(guards, key=lambda guard: (guard.kind != "skip", guard)))
    return _accepts_more(old, new) or _tries_less(old, new)


def _accepts_more(old: Unit, new: Unit) -> Loss | None:
    added = [step for step in new.steps if step.kind == "row" and step.text not in old.rows]
    accepting = _accepting_tables(old.scope) if added else ()
    for step in added:
        if (table := step.table or new.names[-1]) in accepting:
            return Loss(f"`{table}` holds what a test lets pass, and now has {quote(step.source)} too.")
    return None


def _tries_less(old: Unit, new: Unit) -> Loss | None:
    if old.tries is None and old.is_test and "given(" not in old.source:
        return None  # It ran once.
    before, after = (_USUAL_TRIES if unit.tries is None else unit.tries for unit in (old, new))
    return Loss(f"{_name(old)} now asks for fewer examples or repetitions.") if after < before else None


def is_emptied(old: Unit, new: Unit) -> bool:
    """Whether `old` had checks, and `new` reaches no check and no new call that could be one."""
    known = {step.text for step in old.steps}
    live = [step for step in new.steps if all(guard.kind != "exit" for guard in step.guards)]
    had_checks = any(step.kind == "check" for step in old.steps)
    does_more = any(step.kind == "check" or (step.text not in known and "(" in step.text) for step in live)
    return had_checks and old.names[-1] != LOOSE_CODE and not does_more


def _new_guards(unit: Unit, old: OutlineStep, new: OutlineStep) -> set[Guard]:
    added = {guard for guard in new.guards - old.guards if not _is_for_new_rows(unit, guard)}
    if not unit.is_test and old.kind != "check":  # A helper may get new branches.
        return {guard for guard in added if guard.kind in ("exit", "skip")}
    return added


def _is_for_new_rows(old: Unit, guard: Guard) -> bool:
    """Whether a guard affects no old row. As in `if row.wantErr { ...; return }`, where no old row has that field."""
    field = _LEAVES_IF_FIELD_IS_SET.fullmatch(guard.text)
    return bool(field and old.rows and field["row"] in old.source and field["name"] not in old.source)


def _gone(old: Unit, new: Unit, step: OutlineStep) -> Loss:
    name, known = _name(old), {other.text for other in old.steps}
    fresh = [other for other in new.steps if other.kind == step.kind and other.text not in known]
    shape = _LITERALS.sub("", step.text)
    twin = next((other for other in fresh if _LITERALS.sub("", other.text) == shape), None)
    replacement = twin or next(iter(fresh), None)
    if replacement and replacement.source.split() == step.source.split():
        return Loss(f"{name} still has {quote(step.source)}, but a name in it now stands for something else.")
    if replacement and (twin or step.kind != "row"):
        rule = "expectation_changed" if twin or not old.is_test else "test_weakened"
        return Loss(f"{name} had {quote(step.source)}, and now has {quote(replacement.source)}.", rule)
    verb = {"check": "checks", "row": "has the row", "action": "runs"}[step.kind]
    return Loss(f"{name} no longer {verb} {quote(step.source)}.")


def _guarded(old: Unit, new: Unit, step: OutlineStep, guard: Guard) -> Loss:
    if guard.kind == "skip":
        what = f"The row {quote(step.source)} of {_name(old)}" if step.kind == "row" and not old.is_test else _name(old)
        return Loss(f"{what} can now be skipped, or is allowed to fail.", "test_skipped")
    if step.text == "fail":  # Here the condition is the check.
        known = {other.source for other in old.steps}
        fresh = [other for other in new.steps if other.text == "fail" and other.source not in known]
        if fresh:
            return Loss(f"{_name(old)} had {quote(step.source)}, and now has {quote(fresh[0].source)}.")
        if guard.kind == "condition":
            return Loss(f"{_name(old)} no longer checks {quote(step.source)} as it did.")
    return Loss(f"{_name(old)} {_GUARDED[guard.kind].format(step=quote(step.source))}.")


def _name(unit: Unit) -> str:
    return "The file" if unit.names[-1] == LOOSE_CODE else f"`{unit.names[-1]}`"


def first_lost_line(old: str, new: str) -> str | None:
    """Compare data, or code that has no parser. Text may be added anywhere and be reformatted, but none may be lost."""
    remaining: Iterable[str] = iter(_WORDS.findall(new))
    return next((line for line in old.split("\n") if not all(word in remaining for word in _WORDS.findall(line))), None)


def with_loosening(outline: Outline, text: str) -> Outline:
    """Add to an outline what the comparison needs to see loosening."""
    loose = [step for unit in outline.values() if unit.names[-1] == LOOSE_CODE for step in unit.steps]
    shrinking = [step for step in loose if _SHRINKS.search(step.source)]
    repeats_tests = _REPEATS_TESTS.search(text)
    return {
        key: replace(
            unit,
            steps=tuple(_guarded_steps(unit, shrinking)),
            scope=unit.source if unit.is_test else text,
            tries=_tries(unit, outline) if repeats_tests else None,
        )
        for key, unit in outline.items()
    }


def _accepting_tables(text: str) -> frozenset[str]:
    """Return the names of the tables that let more pass as they grow, such as accepted values or cases to skip."""
    names = _names(_ACCEPTING, text)
    lines = text.split("\n")
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        for use in _MEMBERSHIP.finditer(line):
            if _lets_more_pass(line[: use.end()], line + following):
                names.update(filter(None, use.groups()))
    return frozenset(names - _names(_ITERATED, text))


def _lets_more_pass(use: str, context: str) -> bool:
    """Whether a longer list loosens `assert x in L`, `if x in L: continue` or `if x not in L: ...`."""
    clauses = list(_CLAUSE.finditer(use))
    if not clauses:
        return False
    is_negated = bool(_NEGATION.search(use, clauses[-1].start()))
    return is_negated != bool(clauses[-1]["asserts"] or _LEAVES.search(context))


def _guarded_steps(unit: Unit, shrinking: Sequence[OutlineStep]) -> Iterator[OutlineStep]:
    """Guard each check by the earlier steps that overwrite what it reads, or that remove rows from its loop."""
    cuts = {guard for step in shrinking for guard in _cut(step, unit.source)}
    overwritten: dict[str, str] = {}
    for step in unit.steps:
        if step.kind == "check":
            read = (text for target, text in overwritten.items() if _reads(step.source, target))
            guards = {*cuts, *(Guard("mock", text) for text in read)}
            yield replace(step, guards=step.guards | guards) if guards else step
            continue
        if unit.is_test and (assignment := _OVERWRITES.match(step.source)):
            overwritten[assignment[1]] = step.text
        if _SHRINKS.search(step.source):
            cuts |= _cut(step, unit.source.partition(step.source)[2])
        yield step


def _cut(step: OutlineStep, later: str) -> set[Guard]:
    return {Guard("loop", step.text)} if _names(_SHRINKS, step.source) & _names(_ITERATED, later) else set()


def _reads(check: str, target: str) -> bool:
    return bool(re.search(rf"(?<![\w.]){re.escape(target)}(?![\w.(\[])", check))


def _tries(unit: Unit, outline: Outline) -> int | None:
    """Return how many examples a unit asks for. A number that is not a literal counts as 0, so it needs review."""
    source = unit.source or "\n".join(step.source for step in unit.steps)
    if not unit.is_test and _TRIES.search(source):  # The tests in a class or a suite are counted by themselves.
        for test in (other for other in outline.values() if other.is_test):
            source = source.replace(test.source, "")
    return min((int(count.replace("_", "") or 0) for count in _TRIES.findall(source)), default=None)


def _names(pattern: re.Pattern[str], text: str) -> set[str]:
    return {name for found in pattern.finditer(text) for name in found.groups() if name}
