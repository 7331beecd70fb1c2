"""Lessons and stores for tests. As a program, it writes to one store from eight processes at once."""

import multiprocessing
import sys
import tempfile
from pathlib import Path

from bot.core.secrets import Secrets
from bot.github.clone import Clone
from bot.github.storage import RefStore
from bot.memory.lessons import make_lesson
from bot.memory.postgres import PostgresStore
from bot.memory.stores import FileStore

WRITERS, WRITES = 8, 2


def lesson(text, kind="failure", **fields):
    return make_lesson(kind, text, text, "issue 1", Secrets(), **fields)


def stored(store):
    """The texts of the lessons that are not forgotten."""
    return sorted(each.text for each in store.read().values() if each.state != "forgotten")


def open_store(kind, where, scratch):
    """As a new job would."""
    if kind == "ref":
        return RefStore(Clone(Path(tempfile.mkdtemp(dir=scratch), "clone"), str(where), ""))
    return FileStore(Path(where)) if kind == "file" else PostgresStore(where, "acme/calc")


def _write(number, ready, *place):
    store = open_store(*place)
    ready.wait()
    for turn in range(WRITES):
        store.write([lesson(f"Writer {number}, turn {turn}")])


if __name__ == "__main__":
    if sys.argv[1] == "postgres":
        import psycopg  # noqa: F401  Once, and not in each process.
    forking = multiprocessing.get_context("fork")
    barrier = forking.Barrier(WRITERS)
    writers = [forking.Process(target=_write, args=(number, barrier, *sys.argv[1:])) for number in range(WRITERS)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    sys.exit(any(writer.exitcode for writer in writers))
