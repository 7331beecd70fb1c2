"""Reads the repository's conventions from Miracle's clone."""

from bot.conventions import Conventions
from bot.github.clone import Clone


def conventions_of(clone: Clone, target: str) -> Conventions:
    """Return what is asked of a pull request into the branch `target`."""
    return Conventions()
