"""The project's own files, as they are on disk."""

import configparser
import posixpath
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bot.workspace import PathError, read_inside

MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class Folder:
    """A file that is missing, too large or malformed reads as empty: the project's own tools will say what is wrong."""

    checkout: Path
    directory: str = "."

    def rooted(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.directory, name))

    def first(self, *names: str) -> str | None:
        return next((name for name in names if (self.checkout / self.rooted(name)).is_file()), None)

    def read(self, name: str) -> str:
        with suppress(PathError):
            return (read_inside(self.checkout, self.rooted(name), MAX_BYTES) or b"").decode("utf-8-sig", "replace")
        return ""

    def toml(self, name: str) -> dict[str, Any]:
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(self.read(name))
        return {}

    def ini(self, name: str, section: str) -> dict[str, str]:
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        with suppress(configparser.Error):
            parser.read_string(self.read(name))
        return dict(parser[section]) if section in parser else {}
