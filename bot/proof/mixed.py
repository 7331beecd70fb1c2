"""Splits the change to a file that holds both source and tests, such as a manifest with the runner's settings."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from bot.languages import LANGUAGES, language_of
from bot.proof.roles import Role
from bot.syntax.base import UNREADABLE
from bot.syntax.mixed import split_by_places

_MANIFESTS = {name: splitter for language in LANGUAGES for name, splitter in language.syntax.mixed_manifests.items()}


@dataclass(frozen=True)
class Halves:
    role: Role
    tests_only: bytes | None  # The old file with the new test side.
    source_only: bytes | None  # The new file with the old test side.
    separable: bool = True


def split_mixed(path: str, old: bytes | None, new: bytes | None, *, doctests: bool) -> Halves | None:
    """Return None if the change has no test side. `doctests` says that the project runs optional inline tests."""
    before, after = ((content or b"").decode("utf-8-sig", "surrogateescape") for content in (old, new))
    syntax = language_of(path).syntax
    if splitter := _MANIFESTS.get(PurePosixPath(path).name):
        role = Role.CONFIG
    elif doctests or not syntax.inline_tests_are_optional:
        role, splitter = Role.INLINE, split_by_places(syntax.find_inline_tests)
    else:
        return None
    test_side, swap = splitter
    try:
        if test_side(before) == test_side(after):
            return None
        tests_only, source_only = swap(before, after), swap(after, before)
        separable = role is Role.INLINE or test_side(source_only) == test_side(before)
        only_tests = swap(before, before) == source_only
    except UNREADABLE:
        return None  # A file that cannot be parsed fails the runs by itself.
    return Halves(
        role,
        None if old is None and role is Role.INLINE else tests_only.encode("utf-8", "surrogateescape"),
        old if only_tests else None if new is None else source_only.encode("utf-8", "surrogateescape"),
        separable,
    )
