"""The hunks of a patch's source files, as git cuts them."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from bot.languages import language_of
from bot.proof.split import as_text
from bot.workspace import Tree, Workspace


@dataclass(frozen=True, eq=False)
class PatchedFile:
    path: str
    old: list[bytes] | None  # Its lines, or None if the patch adds it.
    new: list[bytes]

    @cached_property
    def code(self) -> str:
        return self.code_of(b"".join(self.new))

    def code_of(self, content: bytes | None) -> str:
        return language_of(self.path).syntax.bare_code(self.path, as_text(content))


@dataclass(frozen=True, eq=False)
class Hunk:
    file: PatchedFile
    old: slice  # From its first changed line to its last, in each version of the file.
    new: slice
    lines: tuple[int, ...]  # The lines that it adds or changes, in the patched file.

    @property
    def path(self) -> str:
        return self.file.path

    def reverted(self) -> bytes | None:
        """The patched file without this hunk."""
        old, new = self.file.old, self.file.new
        return None if old is None else b"".join([*new[: self.new.start], *old[self.old], *new[self.new.stop :]])

    def changes_code(self) -> bool:
        """False for comments, docstrings and layout. This parses the whole file, so ask only when it matters."""
        return self.file.code_of(self.reverted()) != self.file.code


def find_hunks(workspace: Workspace, before: Tree, after: Tree, paths: Sequence[str]) -> Iterator[Hunk]:
    patch, old = workspace.compare(before, after), dict(workspace.read_many(before, paths))
    for path, new in workspace.read_many(after, paths):
        file = PatchedFile(path, _lines(old[path]) if path in old else None, _lines(new))
        for hunk in patch.hunks(path):
            kinds = "".join(line.line_type for line in hunk if line.line_type in " +-")
            above, below = len(kinds) - len(kinds.lstrip()), len(kinds) - len(kinds.rstrip())
            spans = (
                slice(max(start - 1, 0) + above, max(start - 1, 0) + length - below)
                for start, length in ((hunk.source_start, hunk.source_length), (hunk.target_start, hunk.target_length))
            )
            added = tuple(line.target_line_no for line in hunk if line.is_added and line.target_line_no)
            yield Hunk(file, next(spans), next(spans), added)


def _lines(content: bytes) -> list[bytes]:
    """Split as git does, only at LF."""
    return io.BytesIO(content).readlines()
