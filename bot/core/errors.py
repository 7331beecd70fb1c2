"""Failures that are told to the user. Each message names the cause and the remedy."""

import errno
import os
import tempfile
from pathlib import Path


class MiracleError(Exception):
    """The run cannot go on."""


class SetupError(MiracleError):
    """A wrong call, setting or machine: trying again will not help until someone changes it."""


class Stopped(MiracleError):
    """The run was cancelled, or its time is up."""

    def __init__(self, output: str = "") -> None:
        self.output = output  # Of the command that was running.
        super().__init__("The sandbox was stopped.")


class OutOfTime(MiracleError):
    """A test run cannot finish within the task's time."""

    def __init__(self) -> None:
        super().__init__("The tests cannot finish within `budget.minutes`.")


class DiskFull(MiracleError):
    def __init__(self, output: str = "") -> None:
        self.output = output  # Of the command that filled it.
        folder = tempfile.gettempdir()
        super().__init__(f"The disk that holds {folder} is full. Free some space, or point TMPDIR at a larger disk.")


class SizeLimit(MiracleError):
    def __init__(self) -> None:
        folder = tempfile.gettempdir()
        super().__init__(f"A file in {folder} is too large to write. Raise the limit on a file's size (`ulimit -f`).")


def no_room(error: OSError) -> MiracleError | None:
    """Explain an error of a temporary file, if it is for lack of room. Files that last raise `WriteError`."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DiskFull()
    return SizeLimit() if error.errno == errno.EFBIG else None


class WriteError(MiracleError):
    """A file could not be written."""

    def __init__(self, path: Path, error: OSError, remedy: str = "") -> None:
        super().__init__(f"{path} cannot be written ({error.strerror}). {remedy or _remedy(path, error)}")


def _remedy(path: Path, error: OSError) -> str:
    disk = next(each for each in Path(os.path.realpath(path.parent), path.name).parents if os.path.ismount(each))
    match error.errno:
        case errno.ENOSPC | errno.EDQUOT:
            return f"The disk that holds it, mounted at {disk}, is full. Free some space there."
        case errno.EFBIG:
            return "Raise the limit on a file's size (`ulimit -f`)."
        case errno.EROFS:
            return f"Mount {disk} for writing, or use another disk."
        case errno.EACCES | errno.EPERM:
            return f"Check the permissions of {path.parent}."
        case errno.EISDIR | errno.ENOTDIR | errno.EEXIST | errno.EINVAL:
            return "Move away what is in its place."
    return f"Check the disk that is mounted at {disk}."
