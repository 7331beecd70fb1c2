"""Applies a patch to the user's checkout. git patches copies of the files, and then all are put in place at once."""

import hashlib
import os
import re
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

from bot.core.atomic import Content, change_files
from bot.core.errors import MiracleError, SetupError
from bot.core.scratch import scratch_folder
from bot.git import Git, GitError
from bot.workspace.checkout import Repository
from bot.workspace.files import disk_errors, drop_emptied_folders, folders_of, parts_of


def apply_to_checkout(checkout: Path, diff: bytes) -> None:
    """Apply a diff of Miracle's to the files that it was made from, completely or not at all. The index stays."""
    if not diff:
        return
    checkout = checkout.absolute()
    try:
        changes = _patched_files(checkout, diff)
        change_files({checkout / path: content for path, content in changes.items()})
    except SetupError:
        raise
    except MiracleError as error:
        raise MiracleError(f"The patch was not applied. {error}") from error
    drop_emptied_folders(checkout, (path for path, content in changes.items() if content is None))


def _patched_files(checkout: Path, diff: bytes) -> dict[str, Content | None]:
    repository = Repository.at(checkout)
    with scratch_folder() as scratch, disk_errors():
        (copy := scratch / "files").mkdir()
        git = repository.create_empty_like(scratch / "git").within(copy)
        try:
            paths = [row.split("\t", 2)[2] for row in git.fields("apply", "--numstat", "-z", stdin=diff)]
            folders = folders_of(paths)
            rules = {".gitattributes", *(f"{folder}/.gitattributes" for folder in folders)}
            old = _read(checkout, {*paths, *folders, *rules})
            _write(copy, old)
            sections = list(zip(paths, re.split(rb"(?m)^diff --git ", diff)[1:], strict=True))
            for path, section in dict(reversed(sections)).items():  # A file that becomes a link has two.
                if not _is_base_of(section, path, old.get(path), git, repository.object_format):
                    raise _misfit(checkout, f"{path} changed while Miracle worked")
            git.run("apply", "--whitespace=nowarn", stdin=diff)
        except GitError as error:
            raise _misfit(checkout, str(error)) from error
        new = _read(copy, paths)
    now = _read(checkout, paths)
    if changed := [path for path in paths if now.get(path) != old.get(path)]:
        raise _misfit(checkout, f"{changed[0]} changed while Miracle worked")
    keep_mode = set(paths) - {path for path, section in sections if re.search(rb"(?m)^new (file )?mode ", section)}
    new |= {path: Content(new[path].data, None, new[path].is_link) for path in keep_mode & new.keys()}
    return {path: new.get(path) for path in paths if path in new or path in old}


def _misfit(checkout: Path, cause: str) -> SetupError:
    return SetupError(
        f"The patch does not fit {checkout} as it is now ({cause}), so no file was changed. "
        "Run again, or merge patch.diff with `git apply --3way`."
    )


def _is_base_of(section: bytes, path: str, file: Content | None, git: Git, object_format: str) -> bool:
    """Whether the file has the id that its part of the diff names, as it is or with its line ends converted."""
    named = re.search(rb"(?m)^index (\w+)\.\.", section)
    if not (named and file):  # Only its mode changes, or git will judge its absence.
        return True
    wanted, blob = named[1].decode(), b"blob %d\0%b" % (len(file.data), file.data)
    if hashlib.new(object_format, blob).hexdigest().startswith(wanted):
        return True
    return not file.is_link and git.text("hash-object", "--", path).startswith(wanted)


def _read(root: Path, paths: Iterable[str]) -> dict[str, Content]:
    """Return those of the paths that are files or links. None is reached through a link."""
    found = {}
    for path in paths:
        file = root.joinpath(*parts_of(path))
        if not os.path.lexists(file) or any((root / folder).is_symlink() for folder in folders_of([path])):
            continue
        if stat.S_ISLNK(mode := file.lstat().st_mode):
            found[path] = Content(os.readlink(bytes(file)), is_link=True)  # noqa: PTH115
        elif stat.S_ISREG(mode):
            found[path] = Content(file.read_bytes(), executable=bool(mode & stat.S_IXUSR))
    return found


def _write(root: Path, files: Mapping[str, Content]) -> None:
    for path, content in files.items():
        (file := root / path).parent.mkdir(parents=True, exist_ok=True)
        if content.is_link:
            os.symlink(content.data, file)  # noqa: PTH211 - A Path would tidy the target.
        else:
            file.write_bytes(content.data)
            file.chmod(0o755 if content.executable else 0o644)
