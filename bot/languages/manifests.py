"""Answers questions about manifests, installing and linting for all languages at once, by asking each ecosystem."""

import configparser
import re
from dataclasses import dataclass

from bot.config.settings import SuiteSettings
from bot.languages import ALL
from bot.languages.ecosystem import Upgrader
from bot.suites.project import Project
from bot.workspace import Tree, Workspace

ECOSYSTEMS = tuple(language.ecosystem for language in ALL)
INSTALLERS = tuple(installer for each in ECOSYSTEMS for installer in each.installers)
SETUP_ACTIONS = {each.action.name: each.action for each in INSTALLERS if each.action}
DOWNLOAD_COMMANDS = {name: verbs for each in reversed(ECOSYSTEMS) for name, verbs in each.download_commands.items()}
BARE_INSTALLERS = frozenset(name for each in ECOSYSTEMS for name in each.bare_installers)
SCAFFOLDS = sorted((each.scaffold for each in ECOSYSTEMS if each.scaffold), key=lambda scaffold: scaffold.rank)

# A value of the wrong type, at any depth of a manifest, raises AttributeError or TypeError.
_MALFORMED = (ValueError, SyntaxError, RecursionError, configparser.Error, AttributeError, TypeError)
_LOCK_ENDINGS = (".lock", "-lock.json", "-lock.yaml", *(name for each in ECOSYSTEMS for name in each.locks))
_VENDORED_OR_SAMPLE = re.compile(r"(^|/)(node_modules|vendor|third_party|fixtures?|__fixtures__|test_?data)/")
_PROJECT_FILES = tuple(name for each in ECOSYSTEMS for name in each.project_files)


@dataclass(frozen=True, order=True)
class Dependency:
    """Stored approvals hold a digest of its `repr`, so the names of the class and its fields must not change."""

    ecosystem: str
    name: str
    source: str = ""  # Empty for the usual registry.

    def __str__(self) -> str:
        return f"{self.name} from {self.source}" if self.source else self.name


STARTER_TOOLS = frozenset(Dependency(each.name, name) for each in ECOSYSTEMS for name in each.starter_tools)
_DEPENDENCY_READERS = [(name, each, read) for each in ECOSYSTEMS for name, read in each.dependency_readers.items()]


def _is_named(path: str, name: str) -> bool:
    return re.search(f"(^|/)({name})$", path, re.IGNORECASE) is not None


def is_manifest(path: str) -> bool:
    """Whether Miracle can read dependencies from this file."""
    return any(_is_named(path, name) for name, _, _ in _DEPENDENCY_READERS)


def is_lock(path: str) -> bool:
    return path.endswith(_LOCK_ENDINGS)


def is_project_file(path: str) -> bool:
    """Whether this is the manifest that marks the root of a project."""
    return path.endswith(_PROJECT_FILES)


def normal_name(ecosystem: str, name: str) -> str:
    return next(each for each in ECOSYSTEMS if each.name == ecosystem).normal_name(name)


def dependencies(path: str, content: bytes) -> set[Dependency] | None:
    """The dependencies that a manifest declares, without their versions. None if it is malformed or no manifest."""
    for pattern, ecosystem, read in _DEPENDENCY_READERS:
        if _is_named(path, pattern):
            try:
                declared = read(content.decode("utf-8-sig", errors="replace")) if content.strip() else ()
                return {Dependency(ecosystem.name, ecosystem.normal_name(name), source) for name, source in declared}
            except _MALFORMED:
                return None
    return None


def changes_build(path: str, old: bytes | None, new: bytes | None) -> bool:
    """Whether a change to a file that `setup` reads alters what is installed or built. In doubt, it does."""
    readers = (read for each in ECOSYSTEMS for name, read in each.build_readers.items() if _is_named(path, name))
    if (read := next(readers, None)) is None:
        return old != new
    try:
        return read((old or b"").decode("utf-8-sig")) != read((new or b"").decode("utf-8-sig"))
    except _MALFORMED:
        return old != new


def upgrader_for(path: str) -> Upgrader | None:
    """The package manager that can upgrade the pins in this file. Vendored code and samples have none."""
    upgraders = (each.upgrader for each in ECOSYSTEMS if each.upgrader and not _VENDORED_OR_SAMPLE.search(path))
    return next((upgrader for upgrader in upgraders if re.search(f"(^|/)({upgrader.manifests})$", path)), None)


def fixers(workspace: Workspace, tree: Tree) -> list[str]:
    """The commands of all fixers and formatters that the project configures."""
    project = Project(workspace, tree, SuiteSettings())
    return [command for each in ECOSYSTEMS for command in each.fixers(project)]
