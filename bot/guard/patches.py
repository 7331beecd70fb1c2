"""Assesses the risk of a patch: its size, its paths, secrets, new dependencies and risky code."""

import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from bot.config.settings import GuardrailSettings
from bot.core.risk import Assessment, Concern, Risk, weigh
from bot.core.secrets import Secrets
from bot.guard.rules import is_protected, link_escapes
from bot.languages import is_test_path
from bot.languages.ecosystem import ScannedFile
from bot.languages.manifests import ECOSYSTEMS, STARTER_TOOLS, Dependency, dependencies, is_manifest, normal_name
from bot.workspace import Patch, Tree, Workspace
from bot.workspace.encodings import as_utf8
from bot.workspace.patch import LINK, SUBMODULE

MEGABYTE = 1024 * 1024
_SAMPLE_FOLDER = re.compile(r"(^|/)(fixtures?|__fixtures__|testdata|test_data)/")
_CONFLICT_MARKER = re.compile(rb"^(<{7}|>{7}) \S", re.MULTILINE)


def prepare_assessment(paths: Sequence[str]) -> None:
    """Load the scanners for such files in the background, while the caller waits for something else."""

    def load() -> None:
        for ecosystem in ECOSYSTEMS:
            ecosystem.prepare_scan(paths)

    threading.Thread(target=load, name="scanners").start()


def assess_patch(workspace: Workspace, patch: Patch, settings: GuardrailSettings, secrets: Secrets) -> Assessment:
    """This is safe for an untrusted patch: none of it is run, and a patch that exceeds a limit is not scanned."""
    concerns = list(_oversized(patch, settings))
    if not concerns:
        files = _changed_files(workspace, patch)
        refusals = [*_forbidden_changes(patch, files, settings), *_leaks(patch, files, secrets), *_conflicts(files)]
        concerns = refusals or [
            *_new_dependencies(workspace, patch.base, files, settings),
            *(concern for ecosystem in ECOSYSTEMS for concern in ecosystem.scan(files, settings)),
        ]
    redact = secrets.redact
    return weigh(replace(each, message=redact(each.message), path=redact(each.path)) for each in concerns)


def _refusal(rule: str, path: str, message: str) -> Concern:
    return Concern(Risk.REFUSED, rule, message, path)


def _oversized(patch: Patch, settings: GuardrailSettings) -> Iterator[Concern]:
    if len(patch.changes) > settings.max_files:
        excess = f"changes {len(patch.changes)} files, and `guardrails.max_files` allows {settings.max_files}"
        yield _refusal("too_many_files", "", f"The patch {excess}. Make it smaller, or raise the limit.")
    if len(patch.diff) > settings.max_patch_mb * MEGABYTE:
        excess = f"is larger than the {settings.max_patch_mb:g} MB that `guardrails.max_patch_mb` allows"
        yield _refusal("patch_too_large", "", f"The patch {excess}. Make it smaller, or raise the limit.")


def _changed_files(workspace: Workspace, patch: Patch) -> list[ScannedFile]:
    changed = [change for change in patch.changes if SUBMODULE not in (change.old_mode, change.new_mode)]
    old = dict(workspace.read_many(patch.base, [change.path for change in changed if change.status != "added"]))
    new = dict(workspace.read_many(patch.tree, [change.path for change in changed if change.status != "deleted"]))
    paths = (change.path for change in changed)
    return [ScannedFile(path, old.get(path, b""), new.get(path, b""), is_test_path(path)) for path in paths]


def _forbidden_changes(patch: Patch, files: Sequence[ScannedFile], settings: GuardrailSettings) -> Iterator[Concern]:
    contents = {file.path: file.new for file in files}
    for change in patch.changes:
        path, content = change.path, contents.get(change.path, b"")
        if is_protected(path, settings):
            yield _refusal("protected_path", path, f"{path} is protected. A maintainer must make that change.")
        if SUBMODULE in (change.old_mode, change.new_mode):
            yield _refusal("submodule_changed", path, f"{path} is a submodule. Leave its pointer as it was.")
        if change.new_mode == LINK and link_escapes(path, content.decode(errors="replace")):
            message = f"{path} is a link that may lead out of the repository. Remove it."
            yield _refusal("link_leaves_tree", path, message)
        if len(content) > settings.max_file_mb * MEGABYTE:
            excess = f"is larger than the {settings.max_file_mb:g} MB that `guardrails.max_file_mb` allows"
            yield _refusal("file_too_large", path, f"{path} {excess}. Leave it out, or raise the limit.")


def _conflicts(files: Sequence[ScannedFile]) -> Iterator[Concern]:
    """Find added conflict markers. A file that is new, or had markers before, may show them on purpose."""
    for file in files:
        if file.old and (marker := _CONFLICT_MARKER.search(file.new)) and not _CONFLICT_MARKER.search(file.old):
            line = file.new.count(b"\n", 0, marker.start()) + 1
            yield _refusal("conflict_markers", file.path, f"{file.path}:{line} has a conflict marker. Resolve it.")


def _leaks(patch: Patch, files: Sequence[ScannedFile], secrets: Secrets) -> Iterator[Concern]:
    # A diff encodes binary files and unusual names, so search the contents and the paths too.
    paths = [
        file.path
        for file in files
        if secrets.occur_in(file.path.encode(errors="surrogateescape"))
        or (b"\0" in file.new and secrets.occur_in(as_utf8(file.path, file.new)))
        or (secrets.occur_in(file.new) and (b"\0" in file.new or not secrets.occur_in(file.old)))
    ]
    for path in paths or ([""] if secrets.occur_in(patch.diff) else []):
        yield _refusal("secret_in_patch", path, f"{path or 'The patch'} holds the value of a secret. Remove it.")


def _new_dependencies(
    workspace: Workspace, base: Tree, files: Sequence[ScannedFile], settings: GuardrailSettings
) -> Iterator[Concern]:
    """Find the dependencies that the patch adds, and that no manifest of the repository had before."""
    added: dict[Dependency, str] = {}
    for file in (file for file in files if _is_own_manifest(file.path)):
        declared = dependencies(file.path, file.new)
        if declared is None:
            yield Concern(Risk.MEDIUM, "not_scanned", "The manifest cannot be read for new dependencies.", file.path)
            continue
        gained = declared - (dependencies(file.path, file.old) or set())
        added.update({each: file.path for each in gained if not _is_allowed(each, settings)})
    known = (_declared_anywhere(workspace, base) or STARTER_TOOLS) if added else set()
    for dependency in sorted(added.keys() - known):
        message = f"Add the {dependency.ecosystem} dependency {dependency} to {added[dependency]}"
        yield Concern(Risk.HIGH, "new_dependency", message, kind="dependency", subject=repr(dependency))


def _is_own_manifest(path: str) -> bool:
    return is_manifest(path) and not _SAMPLE_FOLDER.search(path)


def _is_allowed(dependency: Dependency, settings: GuardrailSettings) -> bool:
    """A name is allowed only from the usual registry."""
    patterns = (normal_name(dependency.ecosystem, pattern.strip()) for pattern in settings.allowed_dependencies)
    return not dependency.source and any(fnmatchcase(dependency.name, pattern) for pattern in patterns)


def _declared_anywhere(workspace: Workspace, tree: Tree) -> set[Dependency]:
    manifests = workspace.read_many(tree, filter(_is_own_manifest, workspace.paths(tree)))
    return {each for path, content in manifests for each in dependencies(path, content) or ()}
