"""Paths that a patch may not touch, and links that it may not make."""

import posixpath
import re
import unicodedata
from fnmatch import fnmatchcase
from itertools import dropwhile

from bot.config.settings import GuardrailSettings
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
    return any(_matches(pattern.strip(), parts) for pattern in patterns if pattern.strip())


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


def _matches(pattern: str, parts: list[str]) -> bool:
    globs = _parts(pattern)
    if "/" not in pattern.replace("\\", "/").rstrip("/"):
        globs.insert(0, "**")
    matched = {0}  # How many leading parts the globs so far can account for.
    for glob in globs:
        if glob == "**":
            matched = set(range(min(matched), len(parts) + 1))
        else:
            matched = {count + 1 for count in matched if count < len(parts) and fnmatchcase(parts[count], glob)}
        if not matched:
            return False
    return True
