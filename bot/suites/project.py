"""The project's files in the base tree. The runner is chosen from them."""

import configparser
import posixpath
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from bot.config.settings import SuiteSettings
from bot.workspace import Tree, Workspace

Reader = Callable[[str], str]  # A file's text by its path from the test directory; empty if there is none.


@dataclass(frozen=True)
class Project:
    workspace: Workspace
    tree: Tree
    settings: SuiteSettings

    @cached_property
    def paths(self) -> frozenset[str]:
        return frozenset(self.workspace.paths(self.tree))

    @cached_property
    def local_paths(self) -> frozenset[str]:
        return frozenset(local for path in self.paths if (local := self.local(path)))

    def at(self, directory: str) -> "Project":
        """The same tree, seen from another folder."""
        return replace(self, settings=self.settings.model_copy(update={"directory": directory}))

    def rooted(self, local: str) -> str:
        """Turn a path from the test directory into a path from the repository's root."""
        return posixpath.normpath(posixpath.join(self.settings.directory, local))

    def local(self, path: str) -> str | None:
        """The reverse of `rooted`; None for what lies outside the test directory."""
        prefix = "" if self.settings.directory == "." else f"{self.settings.directory}/"
        return path.removeprefix(prefix) if path.startswith(prefix) else None

    def has(self, *names: str) -> bool:
        return any(self.rooted(name) in self.paths for name in names)

    def read(self, local: str) -> str:
        if (path := self.rooted(local)) not in self._texts and path in self.paths:
            self._texts[path] = (self.workspace.read(self.tree, path) or b"").decode("utf-8-sig", "replace")
        return self._texts.get(path, "")

    @cached_property
    def _texts(self) -> dict[str, str]:
        return {}


def table(read: Reader, name: str, section: str) -> dict[str, Any]:
    """Return a section of a TOML or INI file. Empty if the file is malformed: its own tools will say what is wrong."""
    try:
        is_toml = name.endswith(".toml")
        found = dig(tomllib.loads(read(name)), *section.split(".")) if is_toml else ini(read(name)).get(section)
    except (tomllib.TOMLDecodeError, configparser.Error):
        return {}
    return found if isinstance(found, dict) else {}


def ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def dig(data: object, *keys: str) -> object:
    """Return a nested value from untrusted data, or None if the data has another shape."""
    for key in keys:
        data = data.get(key) if isinstance(data, Mapping) else None
    return data
