"""Dependencies that a patch brings into the repository."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from bot.config.settings import GuardrailSettings
from bot.guard.assessment import Concern, Risk
from bot.guard.edits import Edit
from bot.languages.manifests import STARTER_TOOLS, Dependency, dependencies, is_manifest, normal_name
from bot.workspace import Tree, Workspace

_SAMPLE_FOLDER = re.compile(r"(^|/)(fixtures?|__fixtures__|testdata|test_data)/")


def new_dependencies(
    workspace: Workspace, base: Tree, edits: Sequence[Edit], settings: GuardrailSettings
) -> Iterator[Concern]:
    added: dict[Dependency, str] = {}
    for edit in (edit for edit in edits if _counts(edit.path)):
        declared = dependencies(edit.path, edit.new)
        if declared is None:
            yield Concern(Risk.MEDIUM, "not_scanned", "The manifest cannot be read for new dependencies.", edit.path)
            continue
        gained = declared - (dependencies(edit.path, edit.old) or set())
        added.update({each: edit.path for each in gained if not _is_allowed(each, settings)})
    known = (_declared_anywhere(workspace, base) or STARTER_TOOLS) if added else set()
    for dependency in sorted(added.keys() - known):
        message = f"Add the {dependency.ecosystem} dependency {dependency} to {added[dependency]}"
        yield Concern(Risk.HIGH, "new_dependency", message, kind="dependency", subject=repr(dependency))


def _counts(path: str) -> bool:
    return is_manifest(path) and not _SAMPLE_FOLDER.search(path)


def _is_allowed(dependency: Dependency, settings: GuardrailSettings) -> bool:
    """An allowed name says nothing about a package of that name from somewhere else."""
    patterns = (normal_name(dependency.ecosystem, pattern.strip()) for pattern in settings.allowed_dependencies)
    return not dependency.source and any(fnmatchcase(dependency.name, pattern) for pattern in patterns)


def _declared_anywhere(workspace: Workspace, tree: Tree) -> set[Dependency]:
    manifests = workspace.read_many(tree, filter(_counts, workspace.paths(tree)))
    return {each for path, content in manifests for each in dependencies(path, content) or ()}
