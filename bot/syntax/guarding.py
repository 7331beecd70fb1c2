"""Finds what newly keeps a step from running or from failing. A guard that is only written another way is not new."""

import re

from bot.syntax.outline import EACH, Guard, OutlineStep, Unit
from bot.syntax.terms import Helpers, bare_names, code_names, strings, tokens, values

_LEAVES_IF_FIELD_IS_SET = re.compile(
    r"if (\( )?(arg:)?(?P<row>\w+) \. (?P<name>\w+)( != (nil|«»))?( \))? (return|continue)"
)
_HIDES_FAILURE = re.compile(r"\b(except|catch|rescue|suppress|raises)\b|[sS]kip|xfail")
_BRANCH = re.compile(r"(?m)\b(?:if|elif|unless|while|assume|case|when)\b.*")
_OPERATORS = re.compile(r"[=!<>]=?|&&|\|\||\b(?:Not|NotEq|Eq|Is|IsNot|In|NotIn|[LG]tE?|And|Or)\(|\b(?:not|else)\b")
_CUTS = re.compile(r"Slice\(|\b(i?slice|filter|take|first|limit|sample|subList)\b(?! [:=])|\[ (\w+ )?: |\[ (\w+ )?\.\.")


def added_guard(
    old: tuple[Unit, OutlineStep], new: tuple[Unit, OutlineStep], helpers: Helpers, has_new_cases: bool
) -> Guard | None:
    """Each version is a unit and its step. With new cases, a loop may take the place of repeated code."""
    (before, was), (after, now) = old, new
    spare = sorted(was.guards - now.guards)
    for guard in sorted(now.guards - was.guards, key=lambda guard: (guard.kind != "skip", guard)):
        twin = next((other for other in spare if _is_rewritten(other, guard, before, after)), None)
        if twin:
            spare.remove(twin)
        elif not (has_new_cases and _is_loop(guard)) and not _is_harmless(guard, before, after, helpers):
            return guard
    return None


def left_its_loop(old: OutlineStep, new: OutlineStep) -> bool:
    """Whether a check of a loop's item now follows the loop, and so sees only the last item."""
    was, now = (sum(map(_is_loop, step.guards)) for step in (old, new))
    return old.kind == "check" and old.text == new.text and "each(" in old.text and was > now


def cuts_cases(old: Unit, new: Unit) -> str | None:
    """Return the code that newly takes only a part of what a loop or a parameter runs over."""

    def cuts(unit: Unit) -> list[str]:
        found = [step.source for step in unit.steps if step.is_case and _is_cut(step.text) and step.text[0] not in "[{"]
        loops = {guard.text for step in unit.steps if step.kind == "check" for guard in step.guards if _is_loop(guard)}
        return found + sorted(re.sub(rf"{EACH} |\b(arg|own):", "", text) for text in loops if _is_cut(text))

    after = cuts(new)
    had_loops = any(step.is_case or any(map(_is_loop, step.guards)) for step in old.steps)
    known = len(_CUTS.findall(old.text)) >= len(_CUTS.findall(new.text)) > 0
    has_more_checks = sum(s.kind == "check" for s in new.steps) > sum(s.kind == "check" for s in old.steps)
    return after[-1] if had_loops and len(after) > len(cuts(old)) and not known and not has_more_checks else None


def _is_cut(text: str) -> bool:
    return bool(_CUTS.search(re.sub(r"«.*?»", "", text)))


def _is_loop(guard: Guard) -> bool:
    return guard.kind == "condition" and guard.text.startswith(EACH)


def _is_rewritten(old: Guard, new: Guard, before: Unit, after: Unit) -> bool:
    if _is_loop(old) and _is_loop(new):
        is_empty = bool(re.search(r"\btable\b", new.text)) and not after.rows
        return not is_empty and values(old.text) - {"0"} <= values(new.text + after.text)
    if old.kind != new.kind or _is_loop(old) or _is_loop(new):
        return False
    if old.kind in ("mock", "wrapper"):
        return True
    if old.kind == "catch":
        return new.text == "raises"
    has_same_terms = values(old.text) == values(new.text) and _OPERATORS.findall(old.text) == _OPERATORS.findall(
        new.text
    )
    if old.kind == "skip":
        return has_same_terms and bare_names(old.text) - {"skipIf"} == bare_names(new.text) - {"skipif"}
    has_same_lines = bool(code_names(new.text) or "arg:" in new.text) and set(_BRANCH.findall(after.source)) <= set(
        _BRANCH.findall(before.source)
    )
    return (has_same_terms and not bare_names(old.text).isdisjoint(bare_names(new.text))) or has_same_lines


def _is_harmless(guard: Guard, before: Unit, after: Unit, helpers: Helpers) -> bool:
    if guard.kind == "mock":
        return _mocked(guard.text, after.file_text).isdisjoint(code_names(before.text))
    if guard.kind == "wrapper" and guard.text.startswith("call(own:"):  # A context manager of the tests.
        units = [unit for name in re.findall(r"own:(\w+)", guard.text)[:1] for unit in helpers.named(name)]
        return bool(units) and not any(_HIDES_FAILURE.search(unit.source) for unit in units)
    # As in `if row.wantErr { ...; return }`, where no old row has that field.
    field = _LEAVES_IF_FIELD_IS_SET.fullmatch(guard.text)
    return bool(field and before.rows and field["row"] in before.source and field["name"] not in before.source)


def _mocked(mock: str, file_text: str) -> frozenset[str]:
    """The names that a mock replaces. For a whole module, those that the file imports from it."""
    quoted = [*strings(mock), *re.findall(r"""["'`](.*?)["'`]""", mock)]
    imported: frozenset[str] = frozenset()
    for module in (re.sub(r"\.\w+$", "", text) for text in quoted[:1] if text.startswith(".")):
        source = rf"""(?:from |require\(|import\()["']{re.escape(module)}(?:\.\w+)?["']"""
        for listed in re.findall(rf"(\{{[^{{}}]*\}})?[\s=]*(?:await )?{source}", file_text):
            imported |= tokens(listed or file_text)  # Without a list, any name may come from it.
    written = frozenset() if strings(mock) else tokens(mock)
    return imported | written | code_names(mock) | {text.rpartition(".")[2] for text in quoted}
