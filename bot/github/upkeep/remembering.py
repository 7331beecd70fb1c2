"""A chore's record, carried between runners on a ref. Anyone who can read the repository can read it."""

from pathlib import Path

from bot.chores.attending import RECORD, Record
from bot.core.errors import MiracleError
from bot.github.session import Session
from bot.run.checkpoint import load, store


def record_ref(name: str) -> str:
    """Named unlike the branch, since git looks under `refs/` before `refs/heads/` and would take this for it."""
    return f"refs/miracle/chores/{name}"


def fetch_record(session: Session, name: str, folder: Path) -> Record:
    commit = session.clone.fetch(record_ref(name))
    if content := commit and session.clone.read(commit, RECORD):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / RECORD).write_bytes(content)
    return load(Record, folder / RECORD) or Record()


def push_record(session: Session, name: str, folder: Path, record: Record) -> None:
    clone, ref = session.clone, record_ref(name)
    store(record, folder / RECORD, session.runner.secrets)
    try:
        commit = clone.commit_files({RECORD: (folder / RECORD).read_bytes()}, f"Miracle's record of the chore {name}")
        clone.push(commit, ref, over=clone.tip(ref))
    except MiracleError as error:
        session.runner.annotate("warning", f"`{ref}` could not be updated, so the chore may be done again: {error}")
