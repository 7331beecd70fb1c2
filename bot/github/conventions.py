"""Reads the repository's conventions from Miracle's clone."""

import logging
from contextlib import suppress

from bot.conventions import Conventions, read_conventions
from bot.conventions.files import Files
from bot.conventions.history import recent_history
from bot.core.errors import MiracleError
from bot.github.clone import Clone

log = logging.getLogger(__name__)


def conventions_of(clone: Clone, target: str) -> Conventions:
    """Return what is asked of a pull request into the branch `target`. No proven patch is lost for want of it."""
    try:
        tip, default = clone.branch_tip(target), clone.branch_tip(clone.default_branch)
        with suppress(MiracleError):
            clone.fetch_history(tip)
        default_files = Files(clone.git, default) if default != tip else None
        return read_conventions(Files(clone.git, tip), recent_history(clone.git, tip), default_files)
    except MiracleError as error:
        log.warning("The repository's conventions could not be read, so they may not be followed: %s", error)
        return Conventions()
