"""Finds references that certainly lead nowhere after a patch: it removes what they name, or that never existed."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import pairwise
from os.path import commonprefix
from pathlib import PurePosixPath
from typing import Self

from bot.languages.layout import NOTHING
from bot.syntax.base import UNREADABLE

_WORDS_PER_SEARCH = 300  # git limits the size of a pattern.
_NEIGHBOURS = 30  # How many files are read to learn whether the base lacked a name too.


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
    function: str = ""  # If given, `name` is a parameter of it.


class Resolver(ABC):
    """Follows one language's references in one tree. Its methods may raise on code that they cannot read."""

    files = NOTHING  # A regex for the paths that can hold references.
    importable = NOTHING  # Likewise, for the paths that they can lead to.
    package_file = ""  # The stem of the file that is imported by its folder's name.
    passes_all_on = NOTHING  # A regex for a line that takes or exports all the names of a module.
    before_member = r"\."  # A regex for what precedes a member's name where it is used.
    endings: tuple[str, ...] = ()  # What an import may leave out of the name of a generated file.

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

    def required(self, path: str) -> Iterable[Reference]:
        """The references that crash this file if they lead nowhere."""
        return ()

    def lacks(self, path: str, reference: Reference) -> Place | None:
        """The name, or the file as it is imported, that a required reference certainly does not find."""
        return None

    def stale_keywords(self, old: Self, path: str) -> Iterable[StaleUse]:
        """The calls that pass by name a parameter which a function of this file has lost."""
        return ()

    def unknown_keywords(self, old: Self, path: str) -> Iterable[StaleUse]:
        """The new calls in this file that pass by name a parameter which the function does not have."""
        return ()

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


def undefined_uses(
    old: Resolver, new: Resolver, changed: Collection[str], is_untracked: Callable[[str], bool]
) -> Iterator[StaleUse]:
    """What the changed files need and nothing defines, unless the base had it, or did without it too."""
    for path in changed:
        for gap, reference in _gaps(new, path).items():
            file, name = PurePosixPath(gap.path), "".join(gap.names)
            stem = str(file.parent / name) if name else gap.path
            endings = new.endings if not name or file.stem == new.package_file else ()  # The name may be a file's.
            if any(map(is_untracked, (gap.path, *(stem + ending for ending in endings)))):
                continue
            with suppress(*UNREADABLE):
                if isinstance(old.follow(path, reference)[: len(new.follow(path, reference))][-1], Place):
                    continue  # It is removed, which `stale_uses` judges.
                if not reference.module and any(not each.module for each in _gaps(old, path).values()):
                    continue  # Whatever runs this file gives it names.
                if not _was_lacking(old, path, changed, gap):
                    yield StaleUse(path, reference.line, name, gap.path)


def _gaps(resolver: Resolver, path: str) -> dict[Place, Reference]:
    """Each with its first use."""
    with suppress(*UNREADABLE):
        if path in resolver.sources.paths and re.search(resolver.files, path):
            references = sorted(resolver.required(path), key=lambda each: -each.line)
            return {gap: each for each in references if (gap := resolver.lacks(path, each))}
    return {}


def _was_lacking(old: Resolver, path: str, changed: Collection[str], gap: Place) -> bool:
    """The patch may only move or copy the use."""

    def word(place: Place) -> str:
        return "".join(place.names) or PurePosixPath(place.path).stem

    naming = sorted(each for each in old.sources.mentioning([word(gap)]) if re.search(old.files, each))
    naming.sort(key=lambda each: (each not in changed, -len(commonprefix([each, path]))))
    return any(word(other) == word(gap) for each in naming[:_NEIGHBOURS] for other in _gaps(old, each))


def is_named(sources: Sources, path: str) -> bool:
    """A missing file that is named outside an import may be written by a script or by the build."""
    file = PurePosixPath(path)
    stem, folder = re.escape(file.stem), re.escape(file.parent.name or "/")
    written = rf"""(/|\b{folder}\.){stem}(?![\w/-])|["']{stem}\.\w+(["' ]|$)"""
    return bool(sources.matching(rf"^(?!.*\b(import |from |require\()).*({written})"))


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
