"""Compares a test with its old version, and looks for a check or a case that is gone or looser. Pure.

A step whose text is unchanged must be under no new guard. Any other needs a new step that may stand for it.
Set-up is free to change, since a run shows whether the old form of the test still passes.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from bot.syntax.guarding import added_guard, cuts_cases, left_its_loop
from bot.syntax.likeness import CheckTerms, includes, mostly_in, stands_for
from bot.syntax.loosening import accepts_more, tries_less, widened_constant
from bot.syntax.outline import LOOSE_CODE, RAISES, Guard, OutlineStep, Unit, is_inlined, quote
from bot.syntax.terms import Helpers, bare_names, code_names, names, shape, strings, tokens, values
from bot.syntax.unfolding import cases_of, through_helpers, with_local_calls

_WORDS = re.compile(r"\w+|[^\w\s,]")
_LABEL = re.compile(r"(?i)«?\b(name|title|desc|description|id|label)»? ?[:=] ?«.*?»")
_FROM_SET_UP = re.compile(r"\b(arg:|local:|table\b)|\{…\}")
_EXPECTS_ERROR = re.compile(r"(?i)raise|throw|reject|panics")
_ERROR_ARGUMENT = re.compile(r"arg:(e|err|error)")
_GUARDED = {
    "exit": "now stops before it reaches {step}",
    "condition": "now reaches {step} only under another condition",
    "catch": "now catches a failure of {step}",
    "mock": "now mocks something before {step}",
    "wrapper": "now runs {step} inside other code, which may hide a failure",
    "loop": "now runs {step} for only some of the items",
}


class Loss(NamedTuple):
    message: str
    rule: str = "test_weakened"


@dataclass(frozen=True)
class Surroundings:
    """What the rest of the patch adds to the comparison of two units."""

    old: Helpers = field(default_factory=Helpers)
    new: Helpers = field(default_factory=Helpers)
    elsewhere: Sequence[OutlineStep] = ()  # The new steps of other tests and tables. An old step may have moved there.
    changed: Collection[str] = ()  # The names whose interface the patch changes.


def loss(old: Unit, new: Unit, around: Surroundings | None = None) -> Loss | None:
    """Return the first way in which `new` can be shown to check less than `old`."""
    if old.steps == new.steps and old.tries == new.tries:
        return None
    return next(_Rewrite(with_local_calls(old), with_local_calls(new), around or Surroundings()).losses(), None)


def carries_on(old: Unit, new: Unit, around: Surroundings) -> bool:
    """Whether a test with another name is the old one: it has all its values, names and checks."""
    reach, text = around.new.spelt_out(new.text_with_guards), old.operands
    used = code_names(text).difference(around.changed)
    has_all = (
        bool(names(text) or (values(text) and "(" in text))
        and values(text) - {"true", "false", *around.changed} <= values(reach)
        and used <= tokens(reach)
    )
    return (has_all or old.names[-1] == new.names[-1]) and not loss(old, new, replace(around, elsewhere=()))


def changed_step(old: Unit, new: Unit) -> Loss | None:
    """For code whose old form is not known to pass. Any change to one of its steps may then hide a failure."""
    kept = {text for step in new.steps for text in (step.text, *step.implies)}
    step = next((step for step in old.steps if step.text not in kept and step.text not in new.text), None)
    return Loss(f"{_name(old)} no longer has {quote(step.source)}.", "expectation_changed") if step else None


class _Rewrite:
    def __init__(self, old: Unit, new: Unit, around: Surroundings) -> None:
        self._old, self._new, self._around = old, new, around
        self._kept, self._lost, self._fresh = _paired(old.steps, new.steps)
        self._has_checks = any(step.kind == "check" for step in old.steps)
        self._follows = not bare_names(old.text).isdisjoint(around.changed)

    def losses(self) -> Iterator[Loss]:
        old, new = self._old, self._new
        for step, same in sorted(self._kept, key=lambda pair: pair[0].kind != "check"):
            guard = self._guard(step, same)
            if guard and (guard.kind == "skip" or self._counts(step)) and not self._has_moved(step):
                yield _guarded(old, step, guard)
        yield from self._lost_checks()
        yield from self._lost_cases()
        yield from self._lost_actions()
        if cut := cuts_cases(old, new):
            yield Loss(f"{_name(old)} now tries only some of the items: {quote(cut)}.")
        if message := accepts_more(old, new):
            yield Loss(message)
        if tries_less(old, new):
            yield Loss(f"{_name(old)} now asks for fewer examples or repetitions.")
        if widened_constant(old, new):
            yield Loss(f"{_name(old)} was {quote(old.steps[0].source)}, and is now {quote(new.steps[0].source)}.")

    def _counts(self, step: OutlineStep) -> bool:
        """Whether a step can fail the test. An action does if it must raise, or if the test only runs code."""
        if step.kind == "action":
            return self._is_check(step) or RAISES in step.guards or (self._old.is_test and not self._has_checks)
        return step.kind == "check" or step.is_case

    def _is_check(self, step: OutlineStep) -> bool:
        is_predicate = step.claim is not None and not self._old.is_test and self._is_used_by_a_check
        return step.kind == "check" or is_predicate

    @cached_property
    def _is_used_by_a_check(self) -> bool:
        name, text = re.escape(self._old.names[-1]), self._old.file_text
        return len(re.findall(rf"\b{name}\b", text)) == 1 or bool(
            re.search(rf"(?i:assert|expect|if).*\b{name}\b", text)
        )

    def _guard(self, old: OutlineStep, new: OutlineStep) -> Guard | None:
        if left_its_loop(old, new):
            return Guard("loop", "")
        if new.guards <= old.guards:
            return None
        return added_guard((self._old, old), (self._new, new), self._around.new, bool(self._fresh_cases))

    @cached_property
    def _cases(self) -> tuple[list[OutlineStep], list[OutlineStep]]:
        """The rows that only the old unit has, and those that only the new one has."""
        before, after = cases_of(self._old, self._new, self._around.old, self._around.new)
        return _paired(before, after)[1:]

    @cached_property
    def _fresh_cases(self) -> list[OutlineStep]:
        return [row for row in self._cases[1] if row.is_case and "range" not in tokens(row.source)]

    def _has_moved(self, step: OutlineStep) -> bool:
        """Whether another test has this step, with all its values and names."""
        old = CheckTerms(step, self._around.old.spelt_out(step.text))
        for other in self._around.elsewhere:
            if other.kind == step.kind and not (other.guards - step.guards):
                if step.text in (other.text, *other.implies):
                    return True
                new = CheckTerms(other, self._around.new.spelt_out(other.text))
                has_all = all(set(read(old.text)) <= set(read(new.reach)) for read in (values, strings, code_names))
                if step.kind == "check" and values(old.text) and has_all and stands_for(old, new):
                    return True
        return False

    def _lost_checks(self) -> Iterator[Loss]:
        used = [step for step in self._lost if step.kind == "check" or not is_inlined(step, self._old.text)]
        lost = [step for step in through_helpers(used, self._around.old, self._around.old) if self._is_check(step)]
        if not lost:
            return
        rows = "\n".join(row.text for row in self._fresh_cases)
        olds = [self._terms(step, self._old, self._around.old) for step in lost]
        olds = [old for old in olds if not self._is_not_needed(old)]
        news = [self._terms(step, self._new, self._around.new, rows) for step in self._fresh_checks()]
        fits = [[new for new in news if self._stands_for(old, new)] for old in olds]
        free = [
            [new for new in fit if not self._guard(old.step, new.step)] for old, fit in zip(olds, fits, strict=True)
        ]
        left = _unmatched(olds, free, max(len(self._fresh_cases), 1))
        for index in left:
            old = olds[index]
            if self._has_moved(old.step):
                continue
            if fits[index] and not free[index] and (guard := self._guard(old.step, fits[index][0].step)):
                yield _guarded(self._old, old.step, guard)
            else:
                spare = [new.step for new in news if not any(new in fit for fit in free)]
                yield _gone(self._old, old.step, spare)

    def _fresh_checks(self) -> list[OutlineStep]:
        """With those of the helpers that it now calls, and of the fixtures that it now takes."""
        steps = list(through_helpers(self._fresh, self._around.new, self._around.old))
        taken = {name[4:] for name in names(self._new.text) - names(self._old.text) if name.startswith("arg:")}
        steps += [step for name in sorted(taken) for unit in self._around.new.named(name) for step in unit.steps]
        return [step for step in steps if self._is_check(step)]

    def _terms(self, step: OutlineStep, unit: Unit, helpers: Helpers, rows: str = "") -> CheckTerms:
        text = CheckTerms(step, "").text
        if _FROM_SET_UP.search(text) and unit is self._new:
            text = "\n".join([text, rows, *(other.text for other in unit.steps if other.kind != "check")])
        return CheckTerms(step, helpers.spelt_out(text))

    def _stands_for(self, old: CheckTerms, new: CheckTerms) -> bool:
        if stands_for(old, new, self._around.changed):
            return True
        # Sample text may be replaced throughout, in the set-up and in the checks alike.
        replaced = old.own_values - values(new.reach)
        is_sample = replaced and replaced <= self._replaced_samples and new.step.text not in old.step.implies
        return bool(is_sample) and shape(old.step.text) == shape(new.step.text) and new.triviality <= old.triviality

    @cached_property
    def _replaced_samples(self) -> frozenset[str]:
        given = tokens("\n".join(step.source for step in self._lost if step.kind != "check" and not step.is_case))
        return frozenset(filter(str.isidentifier, given)) - values(self._new.text) - {"true", "false"}

    def _is_not_needed(self, old: CheckTerms) -> bool:
        """Some checks only make up for callbacks or for a `try`, and go when those do."""
        if old.step.text == "counts its checks":
            return not any(step.guards for step in self._new.steps if step.kind == "check")
        if old.step.text == "fail":  # It followed code that must raise an error.
            return any(_EXPECTS_ERROR.search(step.text) for step in self._fresh if step.kind == "check")
        subject = "".join(names(old.text))
        expects_none = not old.own_values and not re.search(
            r"(?i)defined|truthy|ok\(|assert\(", old.code.replace("Undefined", "")
        )
        awaits_more = self._new.source.count("await ") > self._old.source.count("await ")
        return bool(_ERROR_ARGUMENT.fullmatch(subject)) and expects_none and awaits_more

    def _lost_cases(self) -> Iterator[Loss]:
        lost, fresh = self._cases
        if not (self._old.is_test or self._has_checks) and any(
            step.guards for step in self._old.steps if step.kind == "action"
        ):
            return  # Its loop only sets something up.
        homes = [*fresh, *(step for step in self._fresh if step.kind != "row")]
        for row in lost:
            if not row.is_case and (fresh or not row.text.startswith(("[", "{"))):
                continue  # Set-up data.
            home = next((step for step in homes if self._holds(row, step)), None)
            if home and home.kind == "row":
                homes.remove(home)
                if guard := self._guard(row, home):
                    yield _guarded(self._old, row, guard)
            elif not home and not self._has_moved(row):
                yield _gone(self._old, row, fresh)

    def _holds(self, row: OutlineStep, step: OutlineStep) -> bool:
        """Whether a new row or statement has the values of an old row. A row's label may change."""
        written, text = tokens(row.source), _LABEL.sub("", row.text)
        reach = self._around.new.spelt_out(step.text)
        wanted, have = (values(text) & written).difference(self._around.changed), values(reach)
        if step.kind == "row" and "range" in written and shape(row.text) == shape(step.text):
            return max(map(_size, have), default=0) >= max(map(_size, wanted), default=0)
        if step.kind == "row" and self._follows and have and have <= wanted:
            return True  # It lost the column for an argument that is gone.
        used = (bare_names(text) & written).difference(self._around.changed)
        return wanted <= have and (bool(wanted) or mostly_in(used if "arg:" not in text else (), reach))

    def _lost_actions(self) -> Iterator[Loss]:
        old, lost = self._old, [step for step in self._lost if step.kind == "action" and not self._is_check(step)]
        if not lost:
            return
        reach = self._around.new.spelt_out(self._new.text)
        for step in filter(self._counts, lost):
            used = (code_names(step.text) & tokens(step.source)).difference(self._around.changed)
            is_emptied_test = not self._new.steps
            if (is_emptied_test or (used and used.isdisjoint(code_names(reach)))) and not self._has_moved(step):
                yield Loss(f"{_name(old)} no longer runs {quote(step.source)}.")
        calls = any("(" in step.source and code_names(step.text) for step in lost)
        is_constant = self._new.steps and not code_names(reach) and not re.search(r"\w\(", self._fresh_source)
        if not old.is_test and calls and is_constant and self._is_used_by_a_check:
            yield Loss(f"{_name(old)} no longer runs {quote(lost[-1].source)}, and gives a constant.")

    @property
    def _fresh_source(self) -> str:
        return "\n".join(step.source for step in self._new.steps)


def _size(value: str) -> int:
    return int(value) if value.isdecimal() else 0


def _paired(
    old: Sequence[OutlineStep], new: Sequence[OutlineStep]
) -> tuple[list[tuple[OutlineStep, OutlineStep]], list[OutlineStep], list[OutlineStep]]:
    """Pair the steps by their text. Return the pairs, the old steps that are left, and the new ones."""
    by_text: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, step in enumerate(new):
        for text in {step.text, *step.implies}:
            by_text[step.kind, text].append(index)
    kept, lost, taken = [], [], set()
    for step in old:
        same = by_text[step.kind, step.text]
        free = [index for index in same if index not in taken] or ([] if step.kind == "check" else same)
        if free:
            index = min(free, key=lambda index: (new[index].text != step.text, len(new[index].guards ^ step.guards)))
            kept.append((step, new[index]))
            taken.add(index)
        else:
            lost.append(step)
    changed = {id(same) for step, same in kept if step.text != same.text}  # A stricter check may stand for several.
    return kept, lost, [step for index, step in enumerate(new) if index not in taken or id(step) in changed]


def _unmatched(olds: Sequence[CheckTerms], fits: Sequence[Sequence[CheckTerms]], rows: int) -> list[int]:
    """Give each old check a new one, and return those left over. One that runs on rows can serve several."""
    holders: dict[int, list[int]] = defaultdict(list)

    def place(index: int, tried: set[int]) -> bool:
        for new in fits[index]:
            if id(new) not in tried:
                tried.add(id(new))
                own = holders[id(new)]
                if len(own) < (rows if _FROM_SET_UP.search(new.text) else 1):
                    own.append(index)
                    return True
                if (moved := next((other for other in own if place(other, tried)), None)) is not None:
                    own[own.index(moved)] = index
                    return True
        return False

    def shares(index: int) -> bool:
        """Whether it is a part of a check that joins several."""
        joined = (new for new in fits[index] if all(includes(olds[i], new) for i in (index, *holders[id(new)])))
        return repeated[olds[index].step.text] == 1 and any(joined)

    repeated = Counter(old.step.text for old in olds)
    left = [index for index in range(len(olds)) if not place(index, set())]
    return [index for index in left if not shares(index)]


def is_emptied(old: Unit, new: Unit) -> bool:
    """Whether `old` had checks, and `new` reaches no check and no new call that could be one."""
    known = {step.text for step in old.steps}
    live = [step for step in new.steps if all(guard.kind != "exit" for guard in step.guards)]
    had_checks = any(step.kind == "check" for step in old.steps)
    does_more = any(step.kind == "check" or (step.text not in known and "(" in step.text) for step in live)
    return had_checks and old.names[-1] != LOOSE_CODE and not does_more


def _gone(old: Unit, step: OutlineStep, fresh: Sequence[OutlineStep]) -> Loss:
    name = _name(old)
    twin = next((other for other in fresh if shape(other.text) == shape(step.text)), None)
    replacement = twin or next(iter(fresh), None)
    if replacement and replacement.source.split() == step.source.split():
        return Loss(f"{name} still has {quote(step.source)}, but a name in it now stands for something else.")
    if replacement and (twin or step.kind != "row"):
        is_wider = twin and step.claim and twin.claim and step.claim.leeway != twin.claim.leeway
        rule = "expectation_changed" if twin and not is_wider else "test_weakened"
        return Loss(f"{name} had {quote(step.source)}, and now has {quote(replacement.source)}.", rule)
    return Loss(f"{name} no longer {'has the row' if step.kind == 'row' else 'checks'} {quote(step.source)}.")


def _guarded(old: Unit, step: OutlineStep, guard: Guard) -> Loss:
    if guard.kind == "skip":
        what = f"The row {quote(step.source)} of {_name(old)}" if step.kind == "row" and not old.is_test else _name(old)
        return Loss(f"{what} can now be skipped, or is allowed to fail.", "test_skipped")
    return Loss(f"{_name(old)} {_GUARDED[guard.kind].format(step=quote(step.source))}.")


def _name(unit: Unit) -> str:
    return "The file" if unit.names[-1] == LOOSE_CODE else f"`{unit.names[-1]}`"


def first_lost_line(old: str, new: str) -> str | None:
    """Compare data, or code that has no parser. Text may be added anywhere and be reformatted, but none may be lost."""
    remaining: Iterable[str] = iter(_WORDS.findall(new))
    return next((line for line in old.split("\n") if not all(word in remaining for word in _WORDS.findall(line))), None)
