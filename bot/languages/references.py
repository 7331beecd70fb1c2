"""Finds uses of names that a patch removes: those that lead to a definition on the base, and certainly nowhere now."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Self

from bot.languages.layout import NOTHING
from bot.syntax.base import UNREADABLE

_WORDS_PER_SEARCH = 300  # git limits the size of a pattern.


@dataclass(frozen=True)
class Sources:
    """The files of one tree."""

    paths: frozenset[str]
    read: Callable[[str], str]  # Empty for a file that is absent. Raises ValueError for one that is not read.
    matching: Callable[[str], set[str]]  # The files with a line that matches this regex.

    def mentioning(self, words: Iterable[str], before: str = r"(?<![\w$])") -> set[str]:
        escaped = sorted(map(re.escape, filter(None, words)))
        groups = (escaped[start : start + _WORDS_PER_SEARCH] for start in range(0, len(escaped), _WORDS_PER_SEARCH))
        return {path for group in groups for path in self.matching(rf"{before}({'|'.join(group)})(?![\w$])")}


@dataclass(frozen=True)
class Reference:
    module: str  # As an import writes it. Empty for the file itself.
    names: tuple[str, ...] = ()  # Each is a member of the one before.
    line: int = field(default=0, compare=False)

    def to(self, *names: str, line: int = 0) -> Self:
        return replace(self, names=(*self.names, *names), line=line)


@dataclass(frozen=True)
class Place:
    """A module, or a definition in it."""

    path: str
    names: tuple[str, ...] = ()


class Nowhere(Enum):
    MISSING = "missing"
    UNKNOWN = "unknown"  # Syntax cannot tell.


Found = Place | Nowhere


@dataclass(frozen=True, order=True)
class StaleUse:
    path: str
    line: int
    name: str  # Empty if the whole of `home` is gone.
    home: str


class Resolver(ABC):
    """Follows one language's references in one tree. Its methods may raise on code that they cannot read."""

    files = NOTHING  # A regex for the paths that can hold references.
    importable = NOTHING  # Likewise, for the paths that they can lead to.
    package_file = ""  # The stem of the file that is imported by its folder's name.
    passes_all_on = NOTHING  # A regex for a line that takes or exports all the names of a module.
    before_member = r"\."  # A regex for what precedes a member's name where it is used.

    def __init__(self, sources: Sources) -> None:
        self.sources = sources

    @abstractmethod
    def offered(self, path: str) -> set[tuple[str, str]]:
        """The words by which other files use this one, each after its owner.

        A word that starts with a dot needs no import. An empty one stands for a name that only this file can use.
        """

    @abstractmethod
    def references(self, path: str) -> Iterable[Reference]:
        """What this file uses, except where it is prepared for a name to be missing."""

    @abstractmethod
    def module(self, path: str, reference: Reference) -> Found:
        """Where a reference in this file starts."""

    @abstractmethod
    def member(self, place: Place, name: str) -> Found: ...

    def is_provided_otherwise(self, path: str, lost: Place, holder: Place, name: str) -> bool:
        """The costly checks, made last: whether `holder` may get the name in a way that `member` does not see."""
        return False

    def is_found_elsewhere(self, path: str, reference: Reference) -> bool:
        """Whether a module that has left its place is now a dependency, or on the search path."""
        return False

    def may_lead_to(self, reference: Reference, words: Collection[str]) -> bool:
        """False for a reference that is not worth following, given the words that the patch takes away."""
        return True

    def follow(self, path: str, reference: Reference) -> list[Found]:
        """Each place on the way, up to the first that is not found."""
        trail = [self.module(path, reference)]
        for name in reference.names:
            if isinstance(trail[-1], Place):
                trail.append(self.member(trail[-1], name))
        return trail

    def module_word(self, path: str) -> str:
        file = PurePosixPath(path)
        stem = file.name.partition(".")[0]
        return file.parent.name if stem == self.package_file else stem


def stale_uses(old: Resolver, new: Resolver, changed: Collection[str]) -> list[StaleUse]:
    uses: set[StaleUse] = set()
    words = {word for path in changed for word in _lost_words(old, new, path)}
    for path in _possible_users(old, new, changed) if words else ():
        with suppress(*UNREADABLE):
            uses.update(_stale_in(old, new, path, changed, words))
    return sorted(uses)


def _stale_in(
    old: Resolver, new: Resolver, path: str, changed: Collection[str], words: Collection[str]
) -> Iterator[StaleUse]:
    for reference in dict.fromkeys(sorted(new.references(path), key=lambda each: each.line)):
        now = new.follow(path, reference) if new.may_lead_to(reference, words) else [Nowhere.UNKNOWN]
        if now[-1] is not Nowhere.MISSING:
            continue
        before = [place for place in old.follow(path, reference) if isinstance(place, Place)]
        if len(before) < len(now):
            continue
        holder, lost = list(pairwise([before[0], *before]))[len(now) - 1]
        if not lost.names and lost.path not in new.sources.paths:
            if not new.is_found_elsewhere(path, reference):
                yield StaleUse(path, reference.line, "", lost.path)
        elif len(now) > 1 and isinstance(now[-2], Place):
            name = reference.names[len(now) - 2]
            if not new.is_provided_otherwise(path, lost, now[-2], name):
                yield StaleUse(path, reference.line, name, lost.path if lost.path in changed else holder.path)


def _possible_users(old: Resolver, new: Resolver, changed: Collection[str]) -> set[str]:
    """The changed files, and those that name both a lost word and its module. Only these are parsed."""
    sources, users = new.sources, set(changed)
    pending = set(changed)
    while lost := {path: words for path in pending if (words := _lost_words(old, new, path) - {""})}:
        words = {word for each in lost.values() for word in each}
        packages = [PurePosixPath(path) for path in lost if PurePosixPath(path).stem == new.package_file]
        folders = tuple(str(file).removesuffix(file.name) for file in packages)
        importers = sources.mentioning(map(new.module_word, lost))
        passing = sources.matching(new.passes_all_on)
        naming = sources.mentioning(word for word in words if word[:1] != ".") | passing
        found = {path for path in naming if path in importers or path.startswith(folders)}
        found |= sources.mentioning((word[1:] for word in words if word[:1] == "."), new.before_member)
        pending = (found - users) & passing
        users |= found
    return {path for path in users if path in sources.paths and re.search(new.files, path)}


def _lost_words(old: Resolver, new: Resolver, path: str) -> set[str]:
    if path not in old.sources.paths or not re.search(old.importable, path):
        return set()
    words = set() if path in new.sources.paths else {old.module_word(path)}
    with suppress(*UNREADABLE):
        words |= {word for _, word in old.offered(path) - new.offered(path)}
    return words
