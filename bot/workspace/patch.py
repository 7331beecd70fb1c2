"""The difference between two trees."""

import io
import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NewType

if TYPE_CHECKING:
    from unidiff.patch import Hunk

Tree = NewType("Tree", str)  # A git tree id in the workspace's private store.

ABSENT = "000000"
REGULAR = "100644"
LINK = "120000"
SUBMODULE = "160000"


@dataclass(frozen=True)
class Change:
    """One changed path. A rename is a deletion and an addition."""

    path: str
    status: Literal["added", "modified", "deleted"]
    old_mode: str
    new_mode: str

    @property
    def changes_type(self) -> bool:
        return self.status == "modified" and self.old_mode[:2] != self.new_mode[:2]


@dataclass(frozen=True)
class Patch:
    base: Tree
    tree: Tree
    changes: tuple[Change, ...]
    diff: bytes  # As `git apply` takes it.

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(change.path for change in self.changes)

    def diff_of(self, path: str) -> bytes:
        """Return the part of the diff that changes one path."""
        return b"".join(self._sections.get(path, ()))

    def hunks(self, path: str) -> "list[Hunk]":
        """Return a text file's hunks. Lines are decoded with `surrogateescape`, and keep their ends."""
        from unidiff.patch import PatchSet

        hunks: list[Hunk] = []
        for section in self._sections.get(path, ()):
            if (start := section.find(b"\n@@ ")) >= 0:
                # unidiff misreads some names, so it is given the hunks under a plain one.
                text = "--- a/file\n+++ b/file" + section[start:].decode(errors="surrogateescape")
                hunks += PatchSet(io.StringIO(text, newline="\n"))[0]
        return hunks

    @cached_property
    def _sections(self) -> dict[str, list[bytes]]:
        """git writes a section for each change, in order, and two for a file that becomes a link."""
        sections = iter(re.split(rb"(?m)^(?=diff --git )", self.diff)[1:])
        return {change.path: [next(sections) for _ in range(1 + change.changes_type)] for change in self.changes}
