"""The project's own files, as they are on disk."""

import posixpath
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bot.suites.project import table
from bot.workspace import PathError, read_inside

MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class Folder:
    """A file that is missing, a link or too large reads as empty."""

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

    def table(self, name: str, section: str) -> dict[str, Any]:
        return table(self.read, name, section)
