"""A tree without a copy: an overlay mount, which shows files where they lie and takes every write itself."""

import os
import stat
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bot.workspace.mirror import Layer
from bot.workspace.scan import scan

# In namespaces of its own, so it needs no privileges and goes with its process, which ends when its input does.
# `volatile` spares the disk a flush on each unmount.
_MOUNT = 'mount -t overlay overlay -o "userxattr,volatile,$0,upperdir=upper,workdir=work" tree && echo && read -r _'


class NoOverlay(Exception):
    """A copy has to be used instead."""


@dataclass(frozen=True)
class Outline:
    """What a layer's folder holds beyond the layer. Two are equal only if nothing was touched between them."""

    left_out: frozenset[str]
    folder_times: Mapping[str, int]  # They tell of a file that came and went.


def outline(layer: Layer) -> Outline:
    """Raises `NoOverlay` unless each entry is as it was chosen, ours, and on one file system."""
    top = layer.root.stat()
    ours = os.getuid(), os.getgid(), top.st_dev
    left_out = set()
    folder_times = {"": top.st_ctime_ns}

    def keep(path: str, status: os.stat_result) -> bool:
        if path not in layer.entries:
            left_out.add(path)
            return False
        if stat.S_ISDIR(status.st_mode):
            folder_times[path] = status.st_ctime_ns
        return (status.st_uid, status.st_gid, status.st_dev) == ours and bool(status.st_mode & stat.S_IRUSR)

    if scan(layer.root, keep) != layer.entries:
        raise NoOverlay("a file has changed, is another user's or lies on another file system")
    return Outline(frozenset(left_out), folder_times)


def write_mask(folder: Path, paths: Iterable[str]) -> None:
    """A layer that hides these paths in the layers below it."""
    folder.mkdir()
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        try:
            os.mknod(folder / path, stat.S_IFCHR, 0)
        except PermissionError as error:
            raise NoOverlay(f"no file can be hidden ({error.strerror})") from error


@contextmanager
def mounted(folder: Path, layers: Sequence[Path]) -> Iterator[tuple[Path, int]]:
    """Lay `folder/upper` over the layers. Gives the path by which we reach the result, and the process that has it."""
    if sys.platform != "linux":
        raise NoOverlay("they need Linux")
    for name in ("work", "tree"):
        (folder / name).mkdir()
    for number, layer in enumerate(layers):
        (folder / str(number)).symlink_to(layer)  # A comma or colon in a path would be read as part of the options.
    lower = "lowerdir=" + ":".join(map(str, range(len(layers))))
    try:
        os.setxattr(folder / "work", "user.miracle", b"")  # Without these, it would mount and then misbehave.
        holder = subprocess.Popen(
            ["unshare", "--map-root-user", "--mount", "/bin/sh", "-c", _MOUNT, lower],
            cwd=folder,
            env={"PATH": os.defpath},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        raise NoOverlay(str(error)) from error
    with holder:
        assert holder.stdout
        if (said := holder.stdout.readline()) != b"\n":
            raise NoOverlay(said.decode(errors="replace").strip())
        tree = Path(f"/proc/{holder.pid}/root{folder}/tree")
        if not os.access(tree, os.W_OK):
            raise NoOverlay(f"{tree} is out of reach")
        yield tree, holder.pid
