"""Finding scratch files: new files that were made along the way, and do not belong in the patch.

A new file in `scratch/`, `tmp/` or `temp/` is scratch, unless the project has that folder and the plan names the file.
So is a compiled program outside the tests. Any other new file stays if the plan names it, if it was moved, or if the
rest of the patch refers to it. Otherwise it is scratch if it:

- has a name such as `repro` or `debug`, and is in the root or was run as a script;
- is in the root, was run as a script, and is not a test;
- has a suffix such as `.bak` or `.log`, unless it is test data or its top folder already has such files;
- was made by a command, unless it is a test or a lock file, or its top folder already has such files.
"""

import re
from collections.abc import Callable
from pathlib import PurePosixPath

from bot.agent.work import Work
from bot.languages import LANGUAGES
from bot.languages.manifests import ECOSYSTEMS, is_lock
from bot.workspace import Patch, Workspace

_SCRATCH_FOLDER = re.compile(r"[._]?(scratch|tmp|temp)", re.IGNORECASE)
_SCRATCH_NAME = re.compile(r"(?i)[._]?(scratch(pad)?|tmp|temp|repro|reproduce|reproduction|reproducer|debug)(?![a-z])")
_LEFTOVER_SUFFIXES = {".bak", ".log", ".orig", ".out", ".rej", ".tmp"}
_EXECUTABLE_HEADERS = (b"\x7fELF", b"\xcf\xfa\xed\xfe")  # On Linux and on macOS.
_INTERPRETER = "|".join(each.interpreter for each in ECOSYSTEMS if each.interpreter)
_PACKAGE_FILES = {language.hints.package_file for language in LANGUAGES}  # Imported by their folder's name.
# Manifests that are named like their lock file. The same tool writes both.
_GENERATED = {
    name
    for each in ECOSYSTEMS
    for name in each.project_files
    if any(PurePosixPath(lock).stem == PurePosixPath(name).stem for lock in each.locks)
}


def scratch_files(workspace: Workspace, patch: Patch, work: Work, is_test_side: Callable[[str], bool]) -> list[str]:
    added = [change.path for change in patch.changes if change.status == "added"]
    if all(_plainly_meant(PurePosixPath(path), work) for path in added):
        return []
    old_paths = map(PurePosixPath, workspace.paths(patch.base))
    kinds = {(path.parts[0], path.suffix) for path in old_paths if len(path.parts) > 1}
    old_folders = {folder for folder, _ in kinds}
    deleted = [change.path for change in patch.changes if change.status == "deleted"]
    moved = {content for _, content in workspace.read_many(patch.base, deleted)}
    contents = dict(workspace.read_many(patch.tree, set(patch.paths) - set(deleted)))

    def belongs(path: str) -> bool:
        place = PurePosixPath(path)
        if _is_planned(place, work) or contents.get(path) in moved:
            return True
        in_root, named_so = len(place.parts) == 1, bool(_SCRATCH_NAME.match(place.name))
        if (in_root and named_so) or (_was_run(place, work) and (named_so or (in_root and not is_test_side(path)))):
            return False
        fits_in = (place.parts[0], place.suffix) in kinds or is_lock(path) or place.name in _GENERATED
        if place.suffix in _LEFTOVER_SUFFIXES:  # Sample logs and expected output are test data.
            return fits_in or (path in work.written and is_test_side(path))
        return fits_in or path in work.written or is_test_side(path)

    def is_compiled(path: str) -> bool:
        return contents.get(path, b"").startswith(_EXECUTABLE_HEADERS) and not is_test_side(path)

    def is_set_apart(place: PurePosixPath) -> bool:
        return _in_scratch_folder(place) and not (place.parts[0] in old_folders and _is_planned(place, work))

    set_apart = {path for path in added if is_set_apart(PurePosixPath(path)) or is_compiled(path)}
    doubtful = {path for path in added if path not in set_apart and not belongs(path)}
    kept = contents.keys() - set_apart - doubtful
    while needed := {path for path in doubtful if any(_mentions(contents[other], path) for other in kept)}:
        kept |= needed & contents.keys()
        doubtful -= needed
    return sorted(set_apart | doubtful)


def _plainly_meant(place: PurePosixPath, work: Work) -> bool:
    """A quick check for the usual case, which needs nothing from the repository."""
    if _in_scratch_folder(place):
        return False
    suspect = _SCRATCH_NAME.match(place.name) or place.suffix in _LEFTOVER_SUFFIXES or _was_run(place, work)
    return _is_planned(place, work) or (str(place) in work.written and not suspect)


def _is_planned(place: PurePosixPath, work: Work) -> bool:
    return any(str(each) in work.planned for each in (place, *place.parents[:-1]))


def _in_scratch_folder(place: PurePosixPath) -> bool:
    return len(place.parts) > 1 and bool(_SCRATCH_FOLDER.fullmatch(place.parts[0]))


def _was_run(place: PurePosixPath, work: Work) -> bool:
    call = re.compile(rf"((?<![\w.])({_INTERPRETER}) +(\./)?|(^|[;&|] *)\./){re.escape(str(place))}\b")
    return any(call.search(command) for command in work.commands)


def _mentions(content: bytes, path: str) -> bool:
    """Whether a file names the path, or imports it."""
    place = PurePosixPath(path)
    module = place.parent.name if place.stem in _PACKAGE_FILES else place.stem
    imported = rf"\b(import|from|require|include|mod)\b.*(?<![\w-]){re.escape(module)}(?![\w-])"
    pattern = rf"(?<![\w-]){re.escape(place.name)}(?![\w-])|{imported}" if place.suffix else re.escape(path)
    # `from calc import check` imports a name from calc. It does not refer to a file called check elsewhere.
    elsewhere = rf"(\bfrom +(?!\.+ |(\S+\.)?{re.escape(place.parent.name)} )[\w.]+) +import\b.*"
    return bool(re.search(pattern, re.sub(elsewhere, r"\1", content.decode(errors="surrogateescape"))))
