"""Keeps what a new output would replace, beside it: `patch.diff` becomes `patch.earlier-1.diff`."""

import fcntl
import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bot.core.atomic import Content

EARLIER = "*.earlier-[0-9]*"


def content_of(path: Path) -> bytes:
    """Return nothing for a link or a file that is absent."""
    return path.read_bytes() if path.is_file() and not path.is_symlink() else b""


def is_among(path: Path, others: Iterable[Path]) -> bool:
    return os.path.lexists(path) and os.path.realpath(path) in map(os.path.realpath, others)


def earlier_copies(path: Path) -> list[Path]:
    return sorted(path.parent.glob(f"{path.stem}.earlier-[0-9]*{path.suffix}"))


def copy_of(path: Path, *needless: bytes) -> dict[Path, Content]:
    """Return the write that keeps this file's content, unless that is one of `needless`, or is kept already."""
    old = content_of(path)
    if not old or old in needless or old in map(content_of, earlier_copies(path)):
        return {}
    names = (path.with_stem(f"{path.stem}.earlier-{number}") for number in itertools.count(1))
    return {next(name for name in names if not os.path.lexists(name)): Content(old)}


@contextmanager
def taking_turns(folder: Path) -> Iterator[None]:
    """Let one process at a time read and replace the folder's files, where the disk has locks."""
    with ExitStack() as stack:
        with suppress(OSError):  # The write that follows reports a folder that cannot be used.
            folder.mkdir(parents=True, exist_ok=True)
            stack.callback(os.close, lock := os.open(folder, os.O_RDONLY))
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
