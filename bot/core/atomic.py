"""The one way to write a file that outlives the run: it is wholly old or wholly new, whatever fails."""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bot.core.errors import WriteError
from bot.core.signals import uninterrupted


@dataclass(frozen=True)
class Content:
    data: bytes
    executable: bool | None = None  # None keeps the old file's mode.
    is_link: bool = False  # Then `data` is where it leads.


def write_file(path: Path, data: bytes, *, follow_link: bool = True) -> None:
    """Write one file, and the folders above it. Raise `WriteError` if that fails, and leave all as it was.

    A link that the user made stays, and its target is written. Where others could have made it, do not follow it.
    """
    change_files({Path(os.path.realpath(path)) if follow_link else path: Content(data)})


def change_files(changes: Mapping[Path, Content | None]) -> None:
    """Write all of these files and delete those with None, or else change nothing. A link is replaced, not followed.

    All that needs space is written first. Then come renames, which are undone if one fails.
    """
    deleted = {path for path, content in changes.items() if content is None}
    with uninterrupted(), ExitStack() as litter, ExitStack() as undo:
        drafts: dict[Path, Path] = {}
        for path, content in changes.items():
            if content is not None:
                with _blaming(path):
                    folder = next(
                        each for each in path.parents if each.is_dir() and deleted.isdisjoint([each, *each.parents])
                    )
                    drafts[path] = _spare_name(folder, litter)
                    _write_draft(drafts[path], content, path)
        aside: set[Path] = set()
        for path in sorted(deleted):
            with _blaming(path):
                if os.path.lexists(path):
                    aside.add(_set_aside(path, aside, litter, undo, keep=False))
        for path, draft in drafts.items():
            with _blaming(path):
                for folder in reversed([each for each in path.parents if not each.is_dir()]):
                    folder.mkdir(exist_ok=True)
                    undo.callback(_try, folder.rmdir)
                if os.path.lexists(path):
                    _set_aside(path, aside, litter, undo, keep=True)
                else:
                    undo.callback(_try, path.unlink)
                draft.replace(path)
        undo.pop_all()


def _write_draft(draft: Path, content: Content, path: Path) -> None:
    if content.is_link:
        os.symlink(content.data, draft)  # noqa: PTH211 - A Path would tidy the target.
        return
    old = path.lstat() if path.is_file() and not path.is_symlink() else None
    first_mode = 0o600 if old else 0o777 if content.executable else 0o666
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, first_mode), "wb") as file:
        file.write(content.data)
        file.flush()
        if old:
            with suppress(OSError):  # Only root may give a file away, and some disks know no owners or modes.
                os.fchown(file.fileno(), old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
            with suppress(PermissionError):
                os.fchmod(file.fileno(), _mode(old.st_mode & 0o777, content.executable))
        os.fsync(file.fileno())  # Some disks say only now that they are full.


def _mode(old: int, executable: bool | None) -> int:
    if executable in (None, bool(old & stat.S_IXUSR)):
        return old
    return old | (old & 0o444) >> 2 if executable else old & ~0o111


def _set_aside(path: Path, aside: set[Path], litter: ExitStack, undo: ExitStack, *, keep: bool) -> Path:
    """Give the old file a second name, from which it can come back. With `keep` it also stays in place."""
    mode = path.lstat().st_mode
    if stat.S_ISDIR(mode):
        if not keep or not aside or any(each not in aside and not _is_folder(each) for each in path.rglob("*")):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    elif not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
        raise OSError(errno.EINVAL, "It is not a plain file")
    spare = _spare_name(path.parent, backup := litter.enter_context(ExitStack()))
    with suppress(OSError):  # A folder cannot have two names, nor can a file on some disks.
        if keep:
            os.link(path, spare, follow_symlinks=False)
    if not os.path.lexists(spare):
        path.rename(spare)

    def put_back() -> None:
        try:
            if _is_folder(spare):
                path.unlink(missing_ok=True)
            spare.replace(path)
        except OSError as error:
            backup.pop_all()
            raise WriteError(path, error, f"Its old content is in {spare}.") from error

    undo.callback(put_back)
    return spare


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _spare_name(folder: Path, litter: ExitStack) -> Path:
    spare = folder / f".miracle-{os.urandom(8).hex()}"
    litter.callback(_try, lambda: shutil.rmtree(spare) if _is_folder(spare) else spare.unlink())
    return spare


def _try(action: Callable[[], object]) -> None:
    with suppress(OSError):
        action()


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(path, error) from error
