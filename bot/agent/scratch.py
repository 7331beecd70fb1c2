"""Telling the files that belong in a patch from those that were only made along the way."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from bot.workspace import Patch, Workspace

_SCRATCH_FOLDER = re.compile(r"[._]?(scratch|tmp|temp)")
_SCRATCH_NAME = re.compile(r"[._]?(scratch(pad)?|tmp|temp|repro|reproduce|reproduction|reproducer|debug)(?![a-z])")
_LEFTOVER_SUFFIXES = {".bak", ".log", ".orig", ".out", ".rej", ".tmp"}
_LOCK_FILE = re.compile(r".*\.lock|.*-lock\.(json|yaml)|go\.(mod|sum)")


@dataclass(frozen=True)
class Intent:
    """What shows that the model meant a file to exist."""

    planned: Collection[str]
    written: Collection[str]  # Through a file tool, and not by a command.
    commands: Sequence[str]


def scratch_files(workspace: Workspace, patch: Patch, intent: Intent, is_test_side: Callable[[str], bool]) -> list[str]:
    added = [change.path for change in patch.changes if change.status == "added"]
    doubtful = [path for path in added if not _plainly_meant(path, intent)]
    if not doubtful:
        return []
    old_paths = map(PurePosixPath, workspace.paths(patch.base))
    kinds = {(path.parts[0], path.suffix) for path in old_paths if len(path.parts) > 1}
    deleted = [change.path for change in patch.changes if change.status == "deleted"]
    moved = {content for _, content in workspace.read_many(patch.base, deleted)}
    contents = dict(workspace.read_many(patch.tree, set(patch.paths) - set(deleted)))

    def belongs(path: str) -> bool:
        place = PurePosixPath(path)
        if contents.get(path) in moved:
            return True
        if _looks_like_scratch(place) or (len(place.parts) == 1 and _was_run(place, intent) and not is_test_side(path)):
            return False
        fits_in = (place.parts[0], place.suffix) in kinds or bool(_LOCK_FILE.fullmatch(place.name))
        return path in intent.written or is_test_side(path) or fits_in

    scratch = {path for path in doubtful if not belongs(path)}
    while needed := {path for path in scratch if any(_mentions(contents[o], path) for o in contents.keys() - scratch)}:
        scratch -= needed
    return sorted(scratch)


def _plainly_meant(path: str, intent: Intent) -> bool:
    place = PurePosixPath(path)
    if path in intent.planned or any(str(parent) in intent.planned for parent in place.parents[:-1]):
        return not _SCRATCH_FOLDER.fullmatch(place.parts[0])
    return path in intent.written and not _looks_like_scratch(place) and not _was_run(place, intent)


def _looks_like_scratch(place: PurePosixPath) -> bool:
    pattern = _SCRATCH_NAME.match if len(place.parts) == 1 else _SCRATCH_FOLDER.fullmatch
    return bool(pattern(place.parts[0].lower())) or place.suffix in _LEFTOVER_SUFFIXES


def _was_run(place: PurePosixPath, intent: Intent) -> bool:
    call = re.compile(rf"(\b(python[\d.]*|node|bash|sh|ruby|perl) +(\./)?|(^|[;&|] *)\./){re.escape(str(place))}\b")
    return any(call.search(command) for command in intent.commands)


def _mentions(content: bytes, path: str) -> bool:
    """Whether a file names the path, or imports it."""
    place = PurePosixPath(path)
    module = place.parent.name if place.stem in ("__init__", "index", "mod") else place.stem
    imported = rf"\b(import|from|require|include|mod)\b.*(?<![\w-]){re.escape(module)}(?![\w-])"
    pattern = rf"(?<![\w-]){re.escape(place.name)}(?![\w-])|{imported}" if place.suffix else re.escape(path)
    return bool(re.search(pattern.encode(errors="surrogateescape"), content))
