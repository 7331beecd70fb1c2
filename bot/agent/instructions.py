"""Tells the user when the first prompt has no room for all of the repository's instructions to agents."""

import logging
import re
from collections.abc import Iterator, Mapping

_NAME = re.compile(r"(agents|claude)\.md|\.github/copilot-instructions\.md", re.IGNORECASE)
_SHOWN = re.compile(r"^--- (.+/(?:agents|claude)\.md)$", re.IGNORECASE | re.MULTILINE)
log = logging.getLogger(__name__)


def warn_of_cut_instructions(files: Mapping[str, bytes], briefing: str) -> None:
    if cut := list(_cut_instructions(files, briefing)):
        log.warning("The first prompt has no room for all of %s. Put what matters most first.", ", ".join(cut))


def _cut_instructions(files: Mapping[str, bytes], briefing: str) -> Iterator[str]:
    """Those in the root always apply. One in a folder does if the briefing shows it."""
    shown, said = set(_SHOWN.findall(briefing)), "".join(briefing.split())
    for path in sorted(path for path in files if _NAME.fullmatch(path) or path in shown):
        words = "".join(files[path].decode("utf-8-sig", errors="replace").split())
        only_points_to_another = _NAME.fullmatch(re.sub(r"^@?(\./)?", "", words))
        if words not in said and not only_points_to_another:
            yield path
