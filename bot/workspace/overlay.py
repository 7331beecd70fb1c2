"""A tree without a copy: an overlay mount, which shows files where they lie and takes every write itself."""

import os
import stat
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bot.workspace.mirror import Layer
from bot.workspace.scan import is_folder, signature

# In namespaces of its own, so it needs no privileges and goes with its process, which ends when its input does.
# `volatile` spares the disk a flush on each unmount.
_MOUNT = 'mount -t overlay overlay -o "userxattr,volatile,$0,upperdir=upper,workdir=work" tree && echo && read -r _'


class NoOverlay(Exception):
    """A copy has to be used instead."""


@contextmanager
def watched(layer: Layer) -> Iterator[set[str]]:
    """Gives what the layer's folder holds beyond the layer. The end raises `NoOverlay` if anything was touched.

    A file's change time tells of an edit at any moment since the layer was chosen; a folder's, of a brief visitor.
    """
    root, left_out = f"{layer.root}/", set[str]()
    owner = os.getuid(), os.getgid(), layer.root.stat().st_dev

    def status_of(path: str) -> os.stat_result:
        status = os.lstat(root + path)
        if (status.st_uid, status.st_gid, status.st_dev) != owner:
            raise NoOverlay(f"./{path} is another user's, or on another file system")
        return status

    folders = {"": 0} | {f"{path}/": 0 for path, signed in layer.entries.items() if is_folder(signed)}
    with _refusals():
        for folder in folders:
            folders[folder] = status_of(folder).st_ctime_ns
            left_out.update(path for name in os.listdir(root + folder) if (path := folder + name) not in layer.entries)  # noqa: PTH208
    yield left_out
    with _refusals():
        touched = [path for path, signed in layer.entries.items() if signature(status_of(path)) != signed]
        touched += [folder for folder, changed in folders.items() if status_of(folder).st_ctime_ns != changed]
    if touched:
        raise NoOverlay(f"./{touched[0]} has changed")


def write_mask(folder: Path, paths: Iterable[str]) -> None:
    """A layer that hides these paths in the layers below it."""
    folder.mkdir()
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        with _refusals():
            os.mknod(folder / path, stat.S_IFCHR, 0)


@contextmanager
def mounted(folder: Path, layers: Sequence[Path]) -> Iterator[tuple[Path, int]]:
    """Lay `folder/upper` over the layers. Gives the path by which we reach the result, and the process that has it."""
    for name in ("work", "tree"):
        (folder / name).mkdir()
    for number, layer in enumerate(layers):
        (folder / str(number)).symlink_to(layer)  # A comma or colon in a path would be read as part of the options.
    lower = "lowerdir=" + ":".join(map(str, range(len(layers))))
    with _refusals():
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
    with holder:
        assert holder.stdout
        if (said := holder.stdout.readline()) != b"\n":
            raise NoOverlay(said.decode(errors="replace").strip())
        tree = Path(f"/proc/{holder.pid}/root{folder}/tree")
        if not os.access(tree, os.W_OK):
            raise NoOverlay(f"{tree} is out of reach")
        yield tree, holder.pid


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NoOverlay(str(error)) from error
