"""Tells whether a rewritten check may stand for an old one, or can be shown to demand less."""

import builtins
import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from bot.syntax.claims import Claim, Strictness, name_parts
from bot.syntax.outline import OutlineStep
from bot.syntax.terms import bare_names, code_names, names, strings, tokens, values

# Ways to let more values pass: an alternative, a wildcard, or a function that loses a part of the value.
_SIZE = re.compile(r"(?i)\blen\b|length|size|count|times|empty|once|\[ ?\]|\{ ?\}")
_SLACK = (
    re.compile(r"\b(or|any|some|ANY|anything|\w+Containing|if)\b|\s\?\s"),
    re.compile(r"\b(Exception|BaseException|Throwable|RuntimeException|StandardError|object)\b|[(,] ?Error\)"),
    re.compile(r"(?i)\b(sorted|sort|toSorted|set|frozenset|keys)\b|CountEqual|ElementsMatch"),
    re.compile(
        r"\b(round|floor|ceil|trunc|toFixed|abs|int|bool|Boolean|type|typeof)\b(?!=)|TypeOf|isinstance|InstanceOf"
    ),
    re.compile(r"(?i)\b(to_?)?(lower|upper)(_?case)?\b|\b(casefold|strip|trim\w*)\b"),
)
_INDEX = re.compile(r"(?<=[\w)\]!])\[-?\d+\]")
_AWAIT = re.compile(r"await |Await\(")
_READS_FILE = re.compile(r"open|join|read(_text|_bytes)?")
_FILLER = frozenset({"get", "set", "has", "the", "all", "new"})


@dataclass(frozen=True)
class CheckTerms:
    """A check, and `reach`: its text with that of the helpers, fixtures and rows behind it."""

    step: OutlineStep
    reach: str

    @cached_property
    def claim(self) -> Claim:
        return self.step.claim or Claim(None, (self.step.text,))

    @cached_property
    def text(self) -> str:
        return " , ".join([*self.claim.operands, self.step.given])

    @cached_property
    def code(self) -> str:
        """As it was written, without the text of its strings."""
        return re.sub(r"""(["'`])(?:\\.|(?!\1).)*\1|(#|//) .*""", "_", self.step.source)

    @cached_property
    def subjects(self) -> list[str]:
        return [operand for operand in self.claim.operands if names(operand) and operand != self.claim.limit]

    @cached_property
    def expected(self) -> frozenset[str]:
        plain = (operand for operand in self.claim.operands if not names(operand) and "table" not in operand)
        return frozenset().union(*map(values, plain)) - {"true", "false"}

    @cached_property
    def own_values(self) -> frozenset[str]:
        """Those that it expects, or that stand in the check itself and not in its set-up."""
        given = values(" , ".join([*self.subjects, self.step.given]))
        return self.expected | (given & tokens(_INDEX.sub("", self.step.source)))

    @cached_property
    def own_names(self) -> frozenset[str]:
        return code_names(self.text) & tokens(self.code)

    @cached_property
    def triviality(self) -> int:
        """2 if it names nothing. 1 if its variables hold only constants, or it compares a value with itself."""
        operands = self.claim.operands
        is_circular = len(operands) > 1 and operands[0] == operands[1] != "table"
        is_plain = bool(operands) and not names(self.text) and not re.search(r"table|\{…\}|this|self", self.text)
        return 2 if self.claim.is_constant else int(is_circular or is_plain)

    @cached_property
    def asks_if_empty(self) -> bool:
        return bool(_SIZE.search(self.code)) and self.expected <= {"0"} and "0" in tokens(self.code)


def stands_for(old: CheckTerms, new: CheckTerms, changed: Collection[str] = ()) -> bool:
    """`changed` has the names whose interface the patch changes. What is passed to those may change too."""
    if new.triviality > old.triviality or _is_shadowed(old, new):
        return False
    if pins(old, new):
        return True
    if _is_looser(old, new):
        return False
    follows = not bare_names(old.reach).isdisjoint(changed)
    wanted = (old.expected if follows else old.own_values).difference(changed)
    if old.asks_if_empty or _is_tighter(old, new):
        wanted -= values(old.claim.limit) | ({"0"} if old.asks_if_empty else set())
    # An expected value does not count as kept just because the input has it too.
    subject = old.subjects[0] if old.subjects else ""
    expected, kept = (values(text.replace(subject, "")) for text in (old.text, new.reach))
    has_values = wanted <= values(new.reach) and wanted & expected <= kept
    return has_values and (follows or _has_same_subject(old, new, is_anchored=bool(wanted)))


def pins(old: CheckTerms, new: CheckTerms) -> bool:
    """Whether `new` fixes the whole of a value of which `old` checked a part, or less exactly."""
    if new.claim.strictness is not Strictness.EXACT or new.claim.is_constant or len(new.claim.operands) != 2:
        return False
    if new.triviality or (_SIZE.search(new.code) and not re.search(r"\[ ?\]|\{ ?\}", new.code)):
        return False
    if not (old.subjects and new.subjects and code_names(new.subjects[0])) or _has_more_slack(old, new):
        return False
    rest, found = re.subn(rf"(?<![\w:.]){re.escape(new.subjects[0])}(?!\w)", "", old.subjects[0])
    is_vaguer = old.claim.strictness in (Strictness.VAGUE, Strictness.PARTIAL)
    return bool(found and (rest or is_vaguer)) and not code_names(re.sub(r"\. ?\w+", "", rest))


def includes(old: CheckTerms, new: CheckTerms) -> bool:
    """Whether `new` has all that `old` wrote, so that it may stand for several checks."""
    written = tokens(new.step.source)
    has_all = old.own_names | old.own_values <= written
    return pins(old, new) or (has_all and bool(old.own_names | old.own_values) and len(new.text) > len(old.text))


def mostly_in(wanted: Collection[str], text: str) -> bool:
    """Whether more than half of these names are in the text."""
    return not wanted or 2 * len(_missing(wanted, text)) < len(wanted)


def _missing(wanted: Collection[str], text: str) -> list[str]:
    """`data` counts as found in `get_data`."""
    have = bare_names(text) | values(text)
    parts = {part for name in have for part in name_parts(name) if len(part) > 2} - _FILLER
    return [name for name in wanted if name not in have and parts.isdisjoint(name_parts(name))]


def _has_same_subject(old: CheckTerms, new: CheckTerms, is_anchored: bool) -> bool:
    if (file := _file_read(old)) and file == _file_read(new):
        return True
    if _is_builtin_error(old) and not _is_builtin_error(new) and new.step.text.startswith("raises "):
        return bool(code_names(new.claim.operands[0]))  # The project's own class cannot be a base of a built-in one.
    tested = code_names(old.reach)
    is_written_alike = not code_names(new.text).isdisjoint(re.findall(r"(\w+)\(", old.code))
    if tested and not is_written_alike and len(_missing(tested, new.reach)) == len(tested):
        return False
    return is_anchored or mostly_in(old.own_names, new.reach)


def _is_builtin_error(check: CheckTerms) -> bool:
    return check.step.text.startswith("raises ") and hasattr(builtins, "".join(check.claim.operands[:1]))


def _file_read(check: CheckTerms) -> list[str]:
    """The parts of a file's name, if the check only reads that file."""
    used = code_names(check.text)
    only_reads = used - {"join"} and all(map(_READS_FILE.fullmatch, used))
    return strings(" ".join(check.subjects)) if only_reads else []


def _is_shadowed(old: CheckTerms, new: CheckTerms) -> bool:
    """Whether a name of the code under test now stands for a function of the tests or of the standard library."""
    lost = code_names(old.text) - code_names(new.reach)
    return any(f"{origin}:{name}" in names(new.text) for name in lost for origin in ("own", "local", "std"))


def _is_looser(old: CheckTerms, new: CheckTerms) -> bool:
    was, now = old.claim, new.claim
    if new.step.text != old.step.text and new.step.text in old.step.implies:
        return True
    if was.strictness and now.strictness and now.strictness < was.strictness and not old.asks_if_empty:
        is_on_owner = bool(old.subjects and new.subjects) and old.subjects[0].startswith(f"{new.subjects[0]} .")
        if not (is_on_owner and now.strictness is Strictness.PARTIAL):  # As in `toMatchObject`.
            return True
    if _is_wider(old, new) or _has_more_slack(old, new) or _has_another_alternative(old, new):
        return True
    is_awaited = bool(_AWAIT.search(old.step.text)) and not re.search(r"(?i)await|return|then", new.reach + new.code)
    return is_awaited and was.strictness is not Strictness.EXACT and tokens(new.code) == tokens(old.code) - {"await"}


def _is_wider(old: CheckTerms, new: CheckTerms) -> bool:
    was, now = old.claim, new.claim
    if now.leeway is None or was.strictness != now.strictness:
        return False
    if was.leeway is None:
        return not now.limit and now.leeway > 1 and now.strictness is not Strictness.PARTIAL
    has_moved = now.leeway == math.inf and bool(was.limit) and values(was.limit) <= values(new.reach)
    return now.leeway > was.leeway and not has_moved


def _has_another_alternative(old: CheckTerms, new: CheckTerms) -> bool:
    """Whether an old pattern is now one of several, as `a` is in `a|b`."""
    before, after = set(strings(old.text)), set(strings(new.text))
    widened = (set(now.split("|")) for now in after - before)
    return any(set(was.split("|")) < now for now in widened for was in before - after)


def _is_tighter(old: CheckTerms, new: CheckTerms) -> bool:
    was, now = old.claim.leeway, new.claim.leeway
    return was is not None and (new.claim.strictness is Strictness.EXACT or (now is not None and now <= was))


def _has_more_slack(old: CheckTerms, new: CheckTerms) -> bool:
    """Look at the check as written, and at what its variables now do to the old subject."""
    before = f"{old.code} {_without_strings(old.reach)}"
    after = " ".join(
        [
            new.code,
            *(_without_strings(now.replace(was, " ")) for was in old.subjects for now in new.subjects if was in now),
        ]
    )
    if re.search(r"(?i)\blen\b|length\b|\bsize\b", after) and not _SIZE.search(before):
        return True
    return any(slack.search(after) and not slack.search(before) for slack in _SLACK)


def _without_strings(text: str) -> str:
    known = {f"«{string}»" for string in strings(text)}
    return re.sub(r"(?s)«.*?»", lambda found: "" if found[0] in known else found[0], text)
