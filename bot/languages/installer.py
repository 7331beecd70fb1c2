"""How a project is installed: the commands that its lock files and manifests call for."""

import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import PurePosixPath
from shlex import quote

from bot.languages.layout import NOTHING
from bot.suites.project import Project


class Missing(IntEnum):
    """What a probe finds, as its exit code."""

    NOTHING = 0
    UNKNOWN = 1  # Only the tests' messages can tell.
    FOR_TESTS = 3
    RUNTIME = 4


@dataclass(frozen=True)
class InstallMethod:
    """One way to install a project. The commands run in the project's folder."""

    command: str  # Gets the network, and keeps to the lock file.
    relocking: str = ""  # Takes its place if the lock file is behind the manifest.
    preamble: str = ""  # Shell lines that obtain the package manager. People are not shown them.
    build: str = ""  # Runs offline for each tree, since the tests use what it makes.
    rerun: str = ""  # Scripts that may make files from the sources. Likewise, unless they fail on the base.

    @property
    def for_each_tree(self) -> str:
        return " && ".join(filter(None, (self.rerun, self.build)))

    def __str__(self) -> str:
        return " && ".join(filter(None, (self.command, self.for_each_tree)))


@dataclass(frozen=True)
class SetupAction:
    """The GitHub Action that puts a toolchain on the runner."""

    name: str
    ref: str  # A commit, if one is known. Otherwise a tag.
    release: str  # The commit's tag. If it is "", `init` writes the action only as the project's CI has it.
    version_input: str
    alternatives: str = NOTHING  # A regex for other actions that take the same input.
    required_inputs: Mapping[str, str] = field(default_factory=dict)

    @property
    def uses(self) -> str:
        return f"{self.name}@{self.ref}"

    def stands_for(self, name: str) -> bool:
        return name == self.name or bool(re.fullmatch(self.alternatives, name))


class Installer(ABC):
    """A family of package managers."""

    name: str
    files: tuple[str, ...]  # A folder with one of these files is such a project.
    toolchain: str  # Its name, for people.
    programs: tuple[str, ...]  # The toolchain is there if all of these are on PATH.
    action: SetupAction | None = None
    system_packages = ""  # The Ubuntu packages that bring the toolchain, if no action does.

    folder = ""  # Where in the project the packages go.
    clear = ""  # A shell line that removes installed packages, if the manager keeps those that nothing names.

    # Regexes, which are searched for.
    missing_dependency = NOTHING  # In a test's message.
    wrong_toolchain = NOTHING  # In the output of an install that needs another release of the toolchain.
    test_commands = NOTHING  # In a CI step that runs such a project's tests.

    def root(self, suite: Project) -> Project | None:
        """The project that a suite's folder belongs to."""
        return next((project for project in upwards(suite) if project.has(*self.files)), None)

    @abstractmethod
    def methods(self, project: Project) -> list[InstallMethod]:
        """The ways to install it, in the order to try them. Later ones install more, or ask for less."""

    def probe(self, project: Project) -> str | Missing:
        """A quick offline command that says which dependencies are missing, or the answer if that needs no run."""
        return Missing.UNKNOWN

    def action_inputs(self, project: Project) -> dict[str, str]:
        """The `with:` of the action's step, such as the toolchain's version."""
        return {}

    def variables(self, project: Project) -> dict[str, str]:
        """The variables that the project's task runner sets for its tests."""
        return {}

    def workflow_step(self, project: Project) -> str:
        """The step that brings the toolchain, on one line."""
        if not self.action:
            return f"- run: sudo apt-get install --yes {self.system_packages}"
        inputs = ", ".join(f"{name}: '{value}'" for name, value in self.action_inputs(project).items())
        return f"- {{uses: {self.action.uses}, with: {{{inputs}}}}}" if inputs else f"- uses: {self.action.uses}"


def upwards(project: Project) -> Iterator[Project]:
    """This folder, and each one above it."""
    folder = PurePosixPath(project.settings.directory)
    yield project
    yield from (project.at(str(parent)) for parent in folder.parents)


def version_file(project: Project, *names: str) -> str | None:
    """The path from the repository's root of the nearest file with one of these names."""
    return next((each.rooted(name) for each in upwards(project) for name in names if each.has(name)), None)


def in_folder(folder: str, command: str) -> str:
    return command if posixpath.normpath(folder) == "." else f"(cd {quote(folder)} && {command})"
