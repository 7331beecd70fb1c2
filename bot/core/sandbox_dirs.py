"""The folders that a sandboxed command works in."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class SandboxDirs:
    """Everything that a command can write to. What is read back from here is untrusted, links included."""

    tree: Path
    home: Path
    exchange: Path  # For reports and helper files, which must stay out of the tree.
    holder: int | None = None  # For an overlay: the process in whose namespaces alone `tree` is mounted.
