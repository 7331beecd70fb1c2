"""Looking at what a folder holds."""

import os
from pathlib import Path


def _walk(folder):
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in folders + files)


def contents(folder):
    """Each file's bytes and each link's target, outside `.git`."""
    return {
        str(path.relative_to(folder)): str(path.readlink()) if path.is_symlink() else path.read_bytes()
        for path in _walk(folder)
        if ".git" not in path.relative_to(folder).parts and (path.is_symlink() or path.is_file())
    }


def state(folder):
    """Differs after any change below the folder, even to a file's times."""
    return {path: (path.lstat().st_mode, path.lstat().st_ctime_ns) for path in _walk(folder)}
