"""Finds loosening: the checks read as before, but the values that they use let more pass.

Examples are a longer list of accepted values, a table that is cut before its loop, and fewer repetitions.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from bot.syntax.claims import Strictness, number_in
from bot.syntax.outline import LOOSE_CODE, Guard, Outline, OutlineStep, Unit, quote

_USUAL_TRIES = 100  # The default of most libraries for property tests.
_CASES = re.compile(r"(?i)(cases|^tests|scenarios|examples|vectors)$")
_EXPECTED = re.compile(r"(?i)want|expect")
_TOLERANCE = re.compile(r"(?i)tol(erance)?(\b|_)|eps(ilon)?(\b|_)|delta|margin|max_|limit")
_MINIMUM = re.compile(r"(?i)places|digits|decimals|precision|threshold|min_|iterations|rounds|runs|repeat|samples")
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


def accepts_more(old: Unit, new: Unit) -> str | None:
    added = [step for step in new.steps if step.kind == "row" and step.text not in old.rows]
    accepting = _accepting_tables(old.source if old.is_test else old.file_text) if added else ()
    for step in added:
        if (table := step.table or new.names[-1]) in accepting:
            return f"`{table}` holds what a test lets pass, and now has {quote(step.source)} too."
    return None


def tries_less(old: Unit, new: Unit) -> bool:
    if old.tries is None and old.is_test and "given(" not in old.source:
        return False  # It ran once.
    before, after = (_USUAL_TRIES if unit.tries is None else unit.tries for unit in (old, new))
    return after < before


def widened_constant(old: Unit, new: Unit) -> bool:
    """Whether a number that is named as a tolerance has grown, or one that is named as a minimum has shrunk."""
    before, after = (number_in(unit.text) for unit in (old, new))
    if old.is_test or before is None or after is None or before == after:
        return False
    name = old.names[-1]
    if _TOLERANCE.search(name) or 0 < before < 1:
        return after > before
    if _MINIMUM.search(name):
        return after < before
    bound = re.search(rf"(?:(<)|>)=? *(?:\w+\.)?{re.escape(name)}\b|range\({re.escape(name)}\)", old.file_text)
    if not bound:
        return False
    is_upper = bound[1] and "for" not in old.file_text[: bound.start()].rpartition("\n")[2]
    return (after > before) == bool(is_upper)


def with_loosening(outline: Outline, text: str) -> Outline:
    """Add to an outline what the comparison needs to see loosening."""
    loose = [step for unit in outline.values() if unit.names[-1] == LOOSE_CODE for step in unit.steps]
    shrinking = [step for step in loose if _SHRINKS.search(step.source)]
    repeats_tests = _REPEATS_TESTS.search(text)
    return {
        key: replace(
            unit,
            steps=tuple(_guarded_steps(_with_cases(unit, outline, text), shrinking)),
            file_text=text,
            tries=_tries(unit, outline) if repeats_tests else None,
        )
        for key, unit in outline.items()
    }


def _with_cases(unit: Unit, outline: Outline, text: str) -> Unit:
    """Mark the rows of the tables that hold cases, and not just set-up data."""
    if all(step.kind != "row" or step.is_case for step in unit.steps):
        return unit
    name = unit.names[-1]
    cases = _iterated(unit.source) if unit.is_test else _iterated(text)
    steps = (step for other in ([unit] if unit.is_test else outline.values()) for step in other.steps)
    partial = " ".join(step.source for step in steps if step.claim and step.claim.strictness is Strictness.PARTIAL)
    is_for_other_files = not unit.is_test and text.count(name) == 1

    def holds_cases(table: str) -> bool:
        is_expected = _EXPECTED.search(table) and _reads(partial, table)
        return bool(table in cases or _CASES.search(table) or is_expected or (is_for_other_files and table == name))

    tables = {step.table for step in unit.steps if step.kind == "row"}
    wanted = {table for table in tables if holds_cases(table or ("" if unit.is_test else name))}
    marked = (replace(s, is_case=True) if s.kind == "row" and s.table in wanted else s for s in unit.steps)
    return replace(unit, steps=tuple(marked))


@lru_cache(maxsize=8)
def _iterated(text: str) -> set[str]:
    return _names(_ITERATED, text)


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
