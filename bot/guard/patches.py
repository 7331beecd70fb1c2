"""The risk of a patch."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bot.config.settings import GuardrailSettings
from bot.core.secrets import Secrets
from bot.guard.assessment import Assessment, Concern, Risk, weigh
from bot.guard.calls import risky_calls
from bot.guard.dependencies import new_dependencies
from bot.guard.edits import Edit
from bot.guard.paths import is_protected, link_escapes
from bot.guard.security import bandit_findings
from bot.workspace import Patch, Workspace
from bot.workspace.patch import LINK, SUBMODULE

MEGABYTE = 1024 * 1024
_CONFLICT_MARKER = re.compile(rb"^(<{7}|>{7}) \S", re.MULTILINE)


def assess_patch(workspace: Workspace, patch: Patch, settings: GuardrailSettings, secrets: Secrets) -> Assessment:
    """Safe on a patch from anywhere: nothing in it is run, and what is past a limit is not scanned."""
    return weigh(
        replace(concern, message=secrets.redact(concern.message), path=secrets.redact(concern.path))
        for concern in _concerns(workspace, patch, settings, secrets)
    )


def _concerns(workspace: Workspace, patch: Patch, settings: GuardrailSettings, secrets: Secrets) -> list[Concern]:
    if refusals := list(_oversized(patch, settings)):
        return refusals
    edits = _edits(workspace, patch)
    if refusals := [*_forbidden_changes(patch, edits, settings), *_leaks(patch, edits, secrets), *_conflicts(edits)]:
        return refusals
    return [
        *new_dependencies(workspace, patch.base, edits, settings),
        *risky_calls(edits, settings),
        *bandit_findings(edits, settings),
    ]


def _refusal(rule: str, path: str, message: str) -> Concern:
    return Concern(Risk.REFUSED, rule, message, path)


def _oversized(patch: Patch, settings: GuardrailSettings) -> Iterator[Concern]:
    if len(patch.changes) > settings.max_files:
        excess = f"changes {len(patch.changes)} files, and `guardrails.max_files` allows {settings.max_files}"
        yield _refusal("too_many_files", "", f"The patch {excess}. Make it smaller, or raise the limit.")
    if len(patch.diff) > settings.max_patch_mb * MEGABYTE:
        excess = f"is larger than the {settings.max_patch_mb:g} MB that `guardrails.max_patch_mb` allows"
        yield _refusal("patch_too_large", "", f"The patch {excess}. Make it smaller, or raise the limit.")


def _edits(workspace: Workspace, patch: Patch) -> list[Edit]:
    files = [change for change in patch.changes if SUBMODULE not in (change.old_mode, change.new_mode)]
    old = dict(workspace.read_many(patch.base, [change.path for change in files if change.status != "added"]))
    new = dict(workspace.read_many(patch.tree, [change.path for change in files if change.status != "deleted"]))
    return [Edit(change.path, old.get(change.path, b""), new.get(change.path, b"")) for change in files]


def _forbidden_changes(patch: Patch, edits: Sequence[Edit], settings: GuardrailSettings) -> Iterator[Concern]:
    contents = {edit.path: edit.new for edit in edits}
    for change in patch.changes:
        path, content = change.path, contents.get(change.path, b"")
        if is_protected(path, settings):
            yield _refusal("protected_path", path, f"{path} is protected. A maintainer must make that change.")
        if SUBMODULE in (change.old_mode, change.new_mode):
            yield _refusal("submodule_changed", path, f"{path} is a submodule. Leave its pointer as it was.")
        if change.new_mode == LINK and link_escapes(path, content.decode(errors="replace")):
            yield _refusal(
                "link_leaves_tree", path, f"{path} is a link that may lead out of the repository. Remove it."
            )
        if len(content) > settings.max_file_mb * MEGABYTE:
            excess = f"is larger than the {settings.max_file_mb:g} MB that `guardrails.max_file_mb` allows"
            yield _refusal("file_too_large", path, f"{path} {excess}. Leave it out, or raise the limit.")


def _conflicts(edits: Sequence[Edit]) -> Iterator[Concern]:
    """No test notices markers in a changelog. A file that is new, or had some before, may show them on purpose."""
    for edit in edits:
        if edit.old and (marker := _CONFLICT_MARKER.search(edit.new)) and not _CONFLICT_MARKER.search(edit.old):
            line = edit.new.count(b"\n", 0, marker.start()) + 1
            yield _refusal("conflict_markers", edit.path, f"{edit.path}:{line} has a conflict marker. Resolve it.")


def _leaks(patch: Patch, edits: Sequence[Edit], secrets: Secrets) -> Iterator[Concern]:
    # A diff packs binary files and quotes odd names, so the contents and paths are searched as well.
    paths = [
        edit.path
        for edit in edits
        if secrets.occur_in(edit.path.encode(errors="surrogateescape"))
        or (secrets.occur_in(edit.new) and (b"\0" in edit.new or not secrets.occur_in(edit.old)))
    ]
    for path in paths or ([""] if secrets.occur_in(patch.diff) else []):
        yield _refusal("secret_in_patch", path, f"{path or 'The patch'} holds the value of a secret. Remove it.")
