"""Finds the changes to functions and classes that their callers must follow."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from bot.languages import language_of
from bot.proof.split import FileEdit
from bot.syntax.base import UNREADABLE

_WORD = re.compile(r"\w+|\S")
_ALIKE = 0.6  # How much of its text a renamed definition keeps, at least.
_MOST_COMPARED = 50
_CONSTRUCTORS = ("__init__", "constructor", "initialize")


class InterfaceChange(NamedTuple):
    name: str  # As the callers wrote it before.
    told: str


class _Defined(NamedTuple):
    path: str
    names: tuple[str, ...]
    head: str
    parameters: str
    code: str

    @property
    def name(self) -> str:
        """What callers write. For a constructor, that is its class."""
        own = re.findall(r"\w+", self.names[-1].partition("(")[0])[-1:] or [""]
        return self.names[-2] if own[0] in _CONSTRUCTORS and len(self.names) > 1 else own[0]

    @property
    def is_async(self) -> bool:
        return bool(re.search(r"\basync\b", self.head))


def find_interface_changes(sources: Sequence[FileEdit], tests: Sequence[FileEdit]) -> list[InterfaceChange]:
    """Only the changes to names that are on the lines which the patch takes out of the tests."""
    lines = (set(edit.texts[0].split("\n")) - set(edit.texts[1].split("\n")) for edit in tests)
    edited = set(_WORD.findall("\n".join(line for group in lines for line in group)))
    if not edited:
        return []
    old, new = ({(each.path, each.names): each for edit in sources for each in _defined(edit, side)} for side in (0, 1))
    added = [each for key, each in new.items() if key not in old]
    mentioned = set(_WORD.findall("\n".join(edit.texts[0] for edit in tests)))
    changes: dict[tuple[str, ...], InterfaceChange] = {}
    for key, was in old.items():
        is_in_changed_class = any(was.names[:length] in changes for length in range(1, len(was.names)))
        if was.name in mentioned and not is_in_changed_class:
            now = new.get(key) or _successor(was, added)
            is_followed = was.name in edited or (now is not None and now.path != was.path)
            if is_followed and (told := _difference(was, now)):
                changes[was.names] = InterfaceChange(was.name, told)
    return list(changes.values())


def _defined(edit: FileEdit, side: int) -> Iterator[_Defined]:
    text = edit.texts[side]
    try:
        definitions = language_of(edit.path).syntax.definitions(edit.path, text)
    except UNREADABLE:
        return
    for each in definitions:
        if each.kind != "import":
            head = each.head(text) if each.kind == "function" else ""
            parameters = " ".join(each.parameter_list(text).split()).rstrip(",")
            yield _Defined(edit.path, each.names, head, parameters, text[each.span.start : each.span.stop])


def _successor(old: _Defined, added: Sequence[_Defined]) -> _Defined | None:
    """The new definition with the same name, or else with nearly the same text."""
    if namesake := next((each for each in added if each.name == old.name), None):
        return namesake
    words = _WORD.findall(old.code)[:500]

    def likeness(new: _Defined) -> float:
        return SequenceMatcher(None, words, _WORD.findall(new.code.replace(new.name, old.name))[:500]).ratio()

    peers = [each for each in added if bool(each.head) == bool(old.head)][:_MOST_COMPARED]
    best = max(peers, key=likeness, default=None)
    return best if best and likeness(best) >= _ALIKE else None


def _difference(old: _Defined, new: _Defined | None) -> str | None:
    if new is None:
        return None
    told = []
    if new.name != old.name:
        told.append(f"is now called `{new.name}`")
    if new.path != old.path:
        told.append(f"has moved to `{new.path}`")
    elif new.names[:-1] != old.names[:-1]:
        told.append(f"is now `{'.'.join(new.names)}`")
    if new.is_async != old.is_async:
        told.append("is now async" if new.is_async else "is no longer async")
    if new.parameters != old.parameters:
        told.append(f"now takes `({new.parameters})`")
    return f"`{old.name}` {' and '.join(told)}" if told else None
