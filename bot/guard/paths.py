"""Paths that a patch may not touch, and links that it may not make."""

import posixpath
import re
import unicodedata
from functools import cache
from itertools import dropwhile

from bot.config.settings import GuardrailSettings
from bot.core import globs
from bot.guard.rules import bundled

_TEST_PATH = re.compile(
    r"(^|/)(tests?|testing|__tests__)/|(^|/)(test_[^/]*|conftest\.py|tests\.py)$|[._](test|spec)\.\w+$"
)


def is_protected(path: str, settings: GuardrailSettings) -> bool:
    """Patterns read as in `.gitignore`, without `!`, in any letter case."""
    parts = _parts(path)
    if parts == [".github"]:  # As a link, it would bring in workflows from an unprotected folder.
        return True
    patterns = (*bundled().protected_paths, *settings.protected_paths)
    return globs.matches("/".join(parts), (glob for pattern in patterns for glob in _protected_globs(pattern.strip())))


def link_escapes(path: str, target: str) -> bool:
    """`..` after a name counts as an escape, since that name may itself be a link."""
    steps = [step for step in target.replace("\\", "/").split("/") if step not in ("", ".")]
    names = list(dropwhile(lambda step: step == "..", steps))
    is_absolute = re.match(r"[/\\]|[A-Za-z]:", target) is not None
    climbs_out = len(steps) - len(names) > path.count("/")
    return is_absolute or climbs_out or ".." in names or ".git" in _parts(target)


def is_test_file(path: str) -> bool:
    return _TEST_PATH.search(path) is not None


def _parts(path: str) -> list[str]:
    """As a case-blind file system would see them: Windows also drops the dots and spaces that end a name."""
    folded = unicodedata.normalize("NFC", path).casefold().replace("\\", "/")
    return [part.rstrip(". ") or part for part in posixpath.normpath(folded).split("/") if part not in ("", ".")]


@cache
def _protected_globs(pattern: str) -> tuple[str, ...]:
    """The globs for what a pattern names and for all that lies below it, spelled as `_parts` spells paths."""
    is_anchored = "/" in pattern.replace("\\", "/").rstrip("/")
    glob = re.sub(r"(/\*\*)+\Z", "", "/".join(["" if is_anchored else "/**", *_parts(pattern)]))
    return (glob, f"{glob}/**") if pattern else ()
