"""Moved."""

from bot import languages


def language_of(path: str) -> str:  # MOVED
    return languages.language_of(path).name.replace("javascript", "js")
