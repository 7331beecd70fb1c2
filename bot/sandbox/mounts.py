"""`sandbox.mounts`: files and folders of the host that the user lets commands read."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from bot.core.errors import SetupError
from bot.core.sandbox_dirs import SandboxDirs


def named_mounts(entries: Iterable[str], checkout: Path) -> list[Path]:
    """A relative path starts at the checkout."""
    mounts = []
    for entry in entries:
        path = Path(os.path.normpath(checkout / os.path.expanduser(entry)))  # noqa: PTH111 - It never raises.
        if not os.access(path, os.R_OK):
            raise SetupError(
                f"`sandbox.mounts` names {entry}, but there is no {path} to read. Create it, or remove it."
            )
        real = path.resolve()
        if checkout.is_relative_to(real) or real.is_relative_to(checkout / ".git") or real.is_relative_to("/proc"):
            raise SetupError(
                f"`sandbox.mounts` names {entry}, which would show the tests saved credentials. Name a narrower path."
            )
        if path.is_relative_to(checkout) and real != path:
            raise SetupError(f"`sandbox.mounts` names {entry}, which is a link in the repository. Name its target.")
        mounts.append(path)
    return mounts


def usable_mounts(mounts: Iterable[Path], checkout: Path, dirs: SandboxDirs) -> list[Path]:
    return [
        path
        for path in mounts
        if not path.is_relative_to(checkout) or _make_mount_point(dirs.tree, path.relative_to(checkout), path)
    ]


def open_sockets(folders: Iterable[Path]) -> set[Path]:
    """The sockets within folders that are shown. They take connections even on a read-only mount."""
    bound = set()
    with suppress(OSError):
        rows = os.fsdecode(Path("/proc/net/unix").read_bytes()).split("\n")
        bound = {os.path.realpath(name) for name in {row[row.index(" /") + 1 :] for row in rows if " /" in row}}
    found = set()
    for folder in folders:
        real = f"{os.path.realpath(folder)}/"
        found |= {folder / name.removeprefix(real) for name in bound if name.startswith(real)}
        # The kernel's list lacks those of other containers, and those that were opened by a relative name.
        with suppress(OSError), os.scandir(folder) as entries:
            found |= {Path(each.path) for each in entries if not (each.is_symlink() or each.is_file() or each.is_dir())}
    return {path for path in found if os.access(path, os.F_OK) and path.is_socket()}


def _make_mount_point(tree: Path, relative: Path, source: Path) -> bool:
    """The sandbox would make it by following links that a command has planted, and Docker would make it root's."""
    point = tree / relative
    with suppress(OSError):
        if not any((tree / step).is_symlink() for step in (relative, *relative.parents)):
            (point if source.is_dir() else point.parent).mkdir(parents=True, exist_ok=True)
            if not point.exists():
                point.touch()
            return point.is_dir() == source.is_dir()
    return False
