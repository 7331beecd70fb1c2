"""A task's state folder, carried between runners on a ref. Anyone who can read the repository can read it."""

import hashlib
import logging
import shutil
from collections.abc import Mapping
from pathlib import Path

from bot.core.errors import MiracleError
from bot.core.secrets import Secrets
from bot.github.session import Session
from bot.workspace import read_inside, write_inside

log = logging.getLogger(__name__)

MAX_BYTES = 20_000_000
MAX_FILES = 200
KEPT_PATCH = "patch.diff"

Files = Mapping[str, bytes]


def state_ref(issue: int) -> str:
    return f"refs/miracle/state/issue-{issue}"


def former_state_ref(issue: int) -> str:
    """Still read, and removed: git takes `miracle/issue-N` to mean this ref, and not the branch."""
    return f"refs/miracle/issue-{issue}"


def restore_state(session: Session, issue: int) -> None:
    shutil.rmtree(session.state)  # A job may work on one issue after another.
    session.state.mkdir()
    try:
        commit = session.clone.fetch(state_ref(issue)) or session.clone.fetch(former_state_ref(issue))
        for name, content in (session.clone.files(commit) if commit else {}).items():
            if name != KEPT_PATCH:
                write_inside(session.state, name, content)
    except MiracleError as error:
        session.runner.annotate(
            "warning", f"The saved plan or checkpoint is out of reach, so this starts anew: {error}"
        )


def store_state(session: Session, issue: int, files: Files) -> bool:
    """Whether it worked. With no files, the ref is deleted."""
    clone, ref = session.clone, state_ref(issue)
    try:
        if files or clone.tip(ref):
            commit = clone.commit_files(files, f"Miracle's state for issue {issue}") if files else None
            clone.push(commit, ref, over=clone.tip(ref))
        if former := clone.tip(former_state_ref(issue)):
            clone.push(None, former_state_ref(issue), over=former)
    except MiracleError as error:
        session.runner.annotate("warning", f"`{ref}` could not be updated, so the next run may start anew: {error}")
        return False
    return True


def read_state(folder: Path, secrets: Secrets) -> dict[str, bytes]:
    """The regular files that fit the limits and hold no known secret."""
    files, room = {}, MAX_BYTES
    found = () if folder.is_symlink() else sorted(path for path in folder.rglob("*") if path.is_file())
    for name in [path.relative_to(folder).as_posix() for path in found][:MAX_FILES]:
        try:
            content = read_inside(folder, name, room)
        except MiracleError:
            content = None
        if content is None or secrets.occur_in(content):
            log.warning("%s is not kept: it is too large, no plain file, or holds a secret.", name)
            continue
        files[name] = content
        room -= len(content)
    return files


def seal(files: Files) -> str:
    digests = sorted((name, hashlib.sha256(content).hexdigest()) for name, content in files.items())
    return hashlib.sha256(repr(digests).encode()).hexdigest()
