"""Moved."""

from collections.abc import Callable

from bot.languages import language_of


def with_added_fixtures(old: str, new: str, is_taken: Callable[[str], bool]) -> str:  # MOVED
    return language_of("a.py").syntax.with_added_fixtures(old, new, lambda text: is_taken(text[4:-1]))
