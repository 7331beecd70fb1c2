"""How a language's projects declare dependencies, and how they are installed, checked, upgraded and started.

A language subclasses `Ecosystem` and fills in what it has. Every part is optional.
"""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, ClassVar, Literal

from bot.config.settings import GuardrailSettings
from bot.core.risk import Concern
from bot.languages.installer import Installer
from bot.suites.project import Project

MAX_BYTES = 1_000_000
INDEX = "packages"  # Takes the place of a dependency's name where a manifest adds a whole registry.
SHELL_WORD = r"""(?:"[^"]*"|'[^']*'|[^\s;&|()"'])+"""

Declared = Iterator[tuple[str, str]]  # Each dependency's name and source. The source is "" for the usual registry.
DependencyReaders = Mapping[str, Callable[[str], Declared]]
BuildReaders = Mapping[str, Callable[[str], object]]


CheckKind = Literal["build", "types", "step", "lint", "format"]  # A step is a part of the `test` script.


@dataclass(frozen=True)
class ProjectCheck:
    """A command besides the tests that the project must pass."""

    command: str
    kind: CheckKind
    directory: str = "."

    def __str__(self) -> str:
        return self.command if self.directory == "." else f"cd {self.directory} && {self.command}"

    @property
    def must_pass(self) -> bool:
        """Whether a patch that breaks it has failed. Other complaints are only reported."""
        return self.kind not in ("lint", "format")


@dataclass(frozen=True)
class Pin:
    """An exact version of a package in a manifest."""

    upgrader: "Upgrader"
    name: str
    version: str
    path: str
    at: int  # Where the version starts in the file's text.

    @property
    def folder(self) -> str:
        return str(PurePosixPath(self.path).parent)


class Upgrader(ABC):
    """A package manager, as the `dependencies` chore uses it. The chore runs the commands in the sandbox.

    `setup` is the project's setup command. It may name a package index, which the commands must use too.
    """

    name: str
    manifests: str  # A regex for the files that may hold pins.
    version_line: str  # A regex for a line of the lookup command's output. Its group is the newest version.

    @abstractmethod
    def pins(self, path: str, text: str, paths: Collection[str]) -> Iterable[Pin]:
        """The pins that are safe to change. `paths` are all the files of the repository."""

    @abstractmethod
    def lookup_command(self, pin: Pin, setup: str, manifest: str) -> str:
        """The command that asks the index for the package's newest release."""

    @abstractmethod
    def is_upgrade(self, old: str, new: str) -> bool:
        """Whether `new` is later than `old`, and is not a prerelease."""

    @abstractmethod
    def install_command(self, pin: Pin) -> str | None:
        """The command that installs the pin's manifest, for a project with no `setup`."""

    @abstractmethod
    def list_command(self, pin: Pin) -> str:
        """The command that prints the installed packages, as `name==version` or `name@version`."""

    def newest_version(self, output: str) -> str | None:
        found = re.search(self.version_line, output, re.MULTILINE)
        return found[1] if found else None

    def lock_command(self, pin: Pin, setup: str, paths: Collection[str]) -> tuple[str, str] | None:
        """The lock file that must follow this pin, and the command that updates it in its folder."""
        return None

    def normal_name(self, name: str) -> str:
        return name.lower()


@dataclass(frozen=True)
class Scaffold:
    """The manifest and `.gitignore` that Miracle writes for a new project in an empty repository."""

    title: str
    advice: str  # Tells the model what is written, and where tests go. `{name}` is the project's name.
    mention: str  # A regex for how an issue asks for this language.
    suffixes: tuple[str, ...]
    manifests: tuple[str, ...]  # Miracle writes the first, unless the model has written any of them.
    programs: tuple[str, ...]  # One of them must be installed.
    ignored: tuple[str, ...]
    init_tools: str  # A regex for the programs whose `init` or `new` command writes a manifest.
    project_paths: str  # A regex for the files that belong in the patch even if a command made them.
    manifest: Callable[[str, Mapping[str, str]], str]  # Its text, given the project's name and its code by path.
    runs_init: bool = False  # If true, `manifest` returns a command that writes the manifest, and not its text.
    rank: int = 3  # If an issue mentions several languages, the lowest wins.


@dataclass(frozen=True)
class ScannedFile:
    """One file before and after a patch. A side on which it does not exist is empty."""

    path: str
    old: bytes
    new: bytes
    is_test: bool

    @cached_property
    def added_lines(self) -> dict[int, bytes]:
        """The new lines, by number. A line that is only moved or indented is not new.

        This compares contents and not the diff, because a patch can make git treat any file as binary.
        """
        lines = [line.strip() for line in self.new.splitlines()]
        gained = Counter(lines) - Counter(line.strip() for line in self.old.splitlines())
        return {number: line for number, line in enumerate(lines, 1) if line and line in gained}


class Ecosystem:
    name = ""  # Shown in "Add the npm dependency ...". Stored approvals depend on it, so it must not change.
    project_files: tuple[str, ...] = ()  # The manifest that marks the root of a new project.
    locks: tuple[str, ...] = ()
    setup_files: tuple[str, ...] = ()  # Globs for the files whose changes take effect only when `setup` runs.
    starter_tools: tuple[str, ...] = ()  # These need no approval in a repository that has no dependencies yet.

    # What the guardrails and the agent need to understand a command line.
    download_commands: ClassVar[Mapping[str, tuple[str, ...]]] = {}  # For each program, its subcommands that download.
    interpreter: str = ""  # A regex for the program that runs a script.
    bare_installers: tuple[str, ...] = ()  # Programs that download when they are given no arguments.
    value_options: ClassVar[Mapping[str, tuple[str, ...]]] = {}  # For each program, its options that take a value.
    wrapper_commands: tuple[str, ...] = ()  # A program and the word after which it names another program to run.

    # Both map a regex for a file's name to a function of the file's text, which may raise if the text is malformed.
    dependency_readers: ClassVar[DependencyReaders] = {}
    # These return the parts of the file that decide what is installed or built. Without one, every byte does.
    build_readers: ClassVar[BuildReaders] = {}

    checkers: ClassVar[Mapping[str, CheckKind]] = {}  # By a regex for the whole command of a check.
    # From a regex for a word in a check's command, to one for the names of the files that can make it lenient.
    check_settings: ClassVar[Mapping[str, str]] = {}
    launchers = ""  # A regex for the words that may come before such a command, such as `uv run`.
    hooks: ClassVar[Mapping[str, str]] = {}  # From the id of a pre-commit hook to its command, with `{arguments}`.

    installers: tuple[Installer, ...] = ()
    unpinned_installers: tuple[str, ...] = ()  # Programs whose `install NAME` the workflow linter zizmor warns about.
    path_variables: tuple[str, ...] = ()  # Variables that the sandbox points at its own folders.
    missing_tool_errors: tuple[str, ...] = ()  # What the interpreter prints when asked to run a tool that it lacks.
    formatter = ""  # The command of a formatter that comes with the toolchain, and needs no configuration.
    upgrader: Upgrader | None = None
    scaffold: Scaffold | None = None

    def normal_name(self, name: str) -> str:
        """A package's name in the form in which two spellings of it are equal."""
        return name.lower()

    def script_checks(self, project: Project, ci: str) -> Iterable[ProjectCheck]:
        """The checks among the scripts of the project's manifest. `ci` holds the commands of its CI."""
        return ()

    def task_scripts(self, project: Project) -> Iterable[str]:
        """The commands in the files of this ecosystem's task runners."""
        return ()

    def configured_checks(self, project: Project) -> Iterable[ProjectCheck]:
        """Linters that the project configures, even if it names no command for them."""
        return ()

    def prepare_check(self, command: str) -> str:
        """The shell lines that this command needs before it."""
        return ""

    def fixers(self, project: Project) -> list[str]:
        """The commands of the fixers and formatters that the project configures."""
        return [self.formatter] if self.formatter and project.has(*self.project_files) else []

    def prepare_scan(self, paths: Sequence[str]) -> None:
        """Load what `scan` will need for such files."""

    def scan(self, files: Sequence[ScannedFile], settings: GuardrailSettings) -> Iterable[Concern]:
        """Find risky code that a patch adds. `files` are all its files, in any language. Nothing may be run."""
        return ()


def values_at(data: Any, *keys: str) -> list[Any]:
    """The values at a path of keys in nested tables. The key `*` matches every key."""
    found = [data]
    for key in keys:
        tables = [each for each in found if isinstance(each, dict)]
        found = [value for each in tables for name, value in each.items() if key in ("*", name)]
    return found


def pick(data: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """These keys of a table, without those that are missing or empty."""
    return {key: data[key] for key in keys if data.get(key)}


def declared_in_tables(tables: Iterable[Any], ignore: Collection[str] = ()) -> Declared:
    """Read TOML tables that map a name to a version or to details. The project's own packages are left out."""
    for entries in tables:
        for name, value in entries.items():
            details = value if isinstance(value, dict) else {}
            source = next((str(details[key]) for key in ("git", "url", "registry", "source") if key in details), "")
            if source or not (name in ignore or "path" in details or details.get("workspace")):
                yield details.get("package", name), source


def nearest(path: str, names: Collection[str], paths: Collection[str]) -> str | None:
    """The closest file with one of these names, beside `path` or in a folder above it."""
    places = (str(folder / name) for folder in PurePosixPath(path).parents for name in names)
    return next((place for place in places if place in paths), None)
