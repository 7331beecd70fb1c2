"""Reads, writes and removes files safely in folders that untrusted code may have changed."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from bot.core.errors import MiracleError, WriteError, no_room
from bot.core.scratch import discard as discard

MOST_LINKS = 40
LONGEST_PATH = 1024


class PathError(MiracleError):
    """A path leaves its tree, or cannot be used for what was asked."""


def parts_of(relative: str) -> tuple[str, ...]:
    """Split a relative path. Raise `PathError` if it could leave its root."""
    path = _parse(relative)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise PathError(f"{relative!r} is not a path inside the repository.")
    return path.parts


def folders_of(paths: Iterable[str]) -> set[str]:
    """Return every folder above any of the paths."""
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return folders


def resolve(root: Path, alias: Path, path: str, *, follow_last: bool = True) -> str:
    """Follow `path` and its links within `root`, which commands see as `alias`. Raise `PathError` if it leaves."""
    outside = PathError(f"{path!r} leads out of the repository. Use a path inside it.")

    def steps(text: str) -> tuple[bool, list[str]]:
        parsed = _parse(text)
        if not parsed.is_absolute():
            return False, list(parsed.parts)
        for top in (alias, root):
            if parsed.is_relative_to(top):
                return True, list(parsed.relative_to(top).parts)
        raise outside

    reached: list[str] = []
    _, pending = steps(path)
    links = 0
    while pending:
        name = pending.pop(0)
        if name.lower() == ".git":
            raise PathError(f"{path!r} is inside .git, which is not part of the project.")
        if name == "..":
            if not reached:
                raise outside
            reached.pop()
        elif (pending or follow_last) and os.path.islink(link := root.joinpath(*reached, name)):  # noqa: PTH114
            if (links := links + 1) > MOST_LINKS:
                raise PathError(f"{path!r} leads through a loop of links.")
            from_top, more = steps(str(link.readlink()))
            reached, pending = [] if from_top else reached, more + pending
        else:
            reached.append(name)
    return "/".join(reached) or "."


def read_inside(root: Path, relative: str, limit: int) -> bytes | None:
    """Read a regular file without following links, or return None. Raise `PathError` above `limit` bytes."""
    *folders, name = parts_of(relative)
    try:
        with _open_folder(root, folders) as folder:
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except OSError:
        return None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            return None
        if status.st_size > limit:
            raise PathError(f"{relative} has {status.st_size:,} bytes, and the limit is {limit:,}.")
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            return file.read(status.st_size)
    finally:
        os.close(descriptor)


def write_inside(root: Path, relative: str, content: bytes) -> None:
    """Write a file without following links. It replaces whatever has that name, and keeps an old file's mode."""
    *folders, name = parts_of(relative)
    draft = f".miracle-{os.urandom(8).hex()}"
    try:
        with _open_folder(root, folders, create=True) as folder:
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.write(content)
                    with suppress(FileNotFoundError):
                        if stat.S_ISREG(mode := os.lstat(name, dir_fd=folder).st_mode):
                            os.fchmod(descriptor, mode & 0o777)
                os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=folder)
    except OSError as error:
        if no_room(error):  # No fault of the path, so the model must not be asked to work around it.
            raise WriteError(root / relative, error) from error
        raise PathError(f"{relative} cannot be written: {error.strerror}.") from error


def drop_emptied_folders(root: Path, deleted: Iterable[str]) -> None:
    """Remove the folders that are left empty, because Python could import one as a package. No link is followed."""
    for path in sorted(folders_of(deleted), reverse=True):
        *folders, name = path.split("/")
        with suppress(OSError), _open_folder(root, folders) as folder:
            os.rmdir(name, dir_fd=folder)


def remove(path: Path) -> None:
    """Remove a file, a link, or a folder with all in it."""
    try:
        if stat.S_ISDIR(path.lstat().st_mode):
            shutil.rmtree(path)
        else:
            path.unlink()
    except FileNotFoundError:
        pass
    except (OSError, RecursionError):
        if not path.is_symlink():
            discard(path)


@contextmanager
def disk_errors() -> Iterator[None]:
    """For work that reads the checkout, and writes only to temporary folders."""
    try:
        yield
    except OSError as error:
        if full := no_room(error):
            raise full from error
        raise MiracleError(f"The checkout cannot be copied: {error}. Check that file's permissions.") from error


def _parse(text: str) -> PurePosixPath:
    try:
        encoded = os.fsencode(text)
    except UnicodeError:
        encoded = b"\0"
    if b"\0" in encoded or len(encoded) > LONGEST_PATH:
        raise PathError(f"{text[:80]!r} cannot be the name of a file.")
    return PurePosixPath(text)


@contextmanager
def _open_folder(root: Path, names: Sequence[str], *, create: bool = False) -> Iterator[int]:
    folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in names:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            parent, folder = folder, os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            os.close(parent)
        yield folder
    finally:
        os.close(folder)
