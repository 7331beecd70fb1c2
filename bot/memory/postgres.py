"""Keeps lessons in PostgreSQL with pgvector, where an organisation's repositories can share them."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from bot.core.errors import MiracleError, SetupError
from bot.core.lesson import Lesson
from bot.core.rendering import template_path
from bot.core.text import one_line
from bot.memory.embeddings import unpack
from bot.memory.stores import Warn, parse_lesson, unreadable_warning

if TYPE_CHECKING:
    from psycopg import Connection

log = logging.getLogger(__name__)

URL_VARIABLE = "MIRACLE_MEMORY_URL"
CONNECT_SECONDS = 3
_PLACE = "the PostgreSQL table miracle_lessons"
_MIGRATING = 0x4D495241434C45  # The key of an advisory lock.
# With an unescaped `@` or `/` in the password, the driver takes a part of it for the host, and says so in its error.
_URL = re.compile(r"postgres(ql)?://([^/@?]*@)?[^@?]*(\?.*)?")
_LIMITS = "SET LOCAL statement_timeout = '5s'; SET LOCAL hnsw.iterative_scan = strict_order"
_VISIBLE = "(repository = %(repository)s OR (%(shares)s AND shared))"
_READ = f"SELECT repository, id, lesson::text FROM miracle_lessons WHERE {_VISIBLE} ORDER BY number"
_ERASE = "DELETE FROM miracle_lessons WHERE repository = %s AND id = %s AND lesson = %s::jsonb"
_WRITE = """
    INSERT INTO miracle_lessons AS old (repository, id, lesson, embedding)
    VALUES (%(repository)s, %(id)s, %(lesson)s::jsonb, %(embedding)s::halfvec)
    ON CONFLICT (repository, id) DO UPDATE SET
        lesson = excluded.lesson,
        embedding = CASE WHEN excluded.embedded_by <> '' THEN coalesce(excluded.embedding, old.embedding) END
    WHERE (old.lesson @@ '$.state == "forgotten" || $.format > 1') IS NOT TRUE
"""
# Which files an issue led to, and which tests are flaky, means nothing in another repository.
_SHAREABLE = "(%(shares)s AND lesson ->> 'kind' IN ('failure', 'review') AND lesson ->> 'state' IN ('kept', 'open'))"
_SHARE = f"UPDATE miracle_lessons SET shared = NOT shared WHERE repository = %(repository)s AND shared <> {_SHAREABLE}"
# The size is written out, because only then can the query use the index for that size.
NEAREST = f"""
    SELECT repository, id, embedding::halfvec({{size}}) <=> %(vector)s::halfvec({{size}}) AS distance
    FROM miracle_lessons
    WHERE vector_dims(embedding) = {{size}} AND embedded_by = %(model)s AND {_VISIBLE}
    ORDER BY distance LIMIT %(count)s
"""


class PostgresStore:
    """With `shares`, it also reads what other repositories share, and shares its own."""

    def __init__(self, url: str, repository: str, *, shares: bool = False) -> None:
        self._url, self._repository = url, repository
        self._scope = {"repository": repository, "shares": shares}

    def read(self, warn: Warn = log.warning) -> dict[str, Lesson]:
        lessons, unreadable = self._read()
        if unreadable:
            warn(unreadable_warning(_PLACE, list(unreadable.values()), "row"))
        return lessons

    def erase_unreadable(self) -> int:
        rows = [(self._repository, key, stored) for key, stored in self._read()[1].items()]
        with self._transaction() as database:
            database.cursor().executemany(_ERASE, rows)
        return len(rows)

    def write(self, lessons: Sequence[Lesson]) -> None:
        rows = [
            {"id": each.id, "lesson": each.model_dump_json(exclude={"vector"}), "embedding": _literal(each.vector)}
            for each in lessons
        ]
        with self._transaction() as database:
            # One writer at a time for each repository, since two could lock the same rows in opposite orders.
            database.execute("SELECT pg_advisory_xact_lock(hashtext(%(repository)s))", self._scope)
            database.cursor().executemany(_WRITE, [row | self._scope for row in rows])
            database.execute(_SHARE, self._scope)

    def nearest(self, vector: str, model: str, count: int) -> dict[str, float]:
        asked = self._scope | {"vector": _literal(vector), "model": model, "count": count}
        with self._transaction() as database:
            rows = database.execute(NEAREST.format(size=len(unpack(vector))), asked).fetchall()
        return {self._id(repository, key): 1 - distance for repository, key, distance in rows}

    def _id(self, repository: str, key: str) -> str:
        return key if repository == self._repository else f"{repository}:{key}"

    def _read(self) -> tuple[dict[str, Lesson], dict[str, str]]:
        """Return the lessons by id, and this repository's other rows by id. Another repository is told of its own."""
        with self._transaction() as database:
            rows = database.execute(_READ, self._scope).fetchall()
        lessons, unreadable = {}, {}
        # This repository's rows come last, so that it can forget a lesson that another shares.
        for repository, key, stored in sorted(rows, key=lambda row: row[0] == self._repository):
            if (lesson := parse_lesson(stored)) and lesson.id == key:
                lessons[self._id(repository, key)] = self._as_seen_here(repository, lesson)
            elif repository == self._repository:
                unreadable[key] = stored
        return lessons, unreadable

    def _as_seen_here(self, repository: str, lesson: Lesson) -> Lesson:
        if repository == self._repository:
            return lesson
        named = {"id": self._id(repository, lesson.id), "source": f"{repository}, {lesson.source}"}
        return lesson.model_copy(update=named | {"files": (), "pull": None, "state": "kept"})

    @contextmanager
    def _transaction(self) -> Iterator["Connection[Any]"]:
        """Connect anew for each use, since a run is idle for minutes in between."""
        if not _URL.fullmatch(self._url):
            raise SetupError(
                f"`memory.store` is postgres, so set {URL_VARIABLE} to postgresql://USER:PASSWORD@HOST/DATABASE, "
                "with any special character in the password percent-encoded."
            )
        try:
            import psycopg
        except ImportError:
            raise SetupError("PostgreSQL needs an extra: pip install 'miracle-bot[postgres]'.") from None
        try:
            address = psycopg.conninfo.make_conninfo(self._url, connect_timeout=CONNECT_SECONDS, tcp_user_timeout=5000)
        except psycopg.Error:  # Its message may quote the password.
            raise SetupError(f"{URL_VARIABLE} is malformed. Percent-encode any special character in it.") from None
        try:
            with psycopg.connect(address, prepare_threshold=None) as database:
                database.execute(_LIMITS)
                _migrate(database)
                yield database
        except psycopg.Error as error:
            problem = one_line(str(error), 240)
            raise MiracleError(f"PostgreSQL failed ({problem}). Check the server and {URL_VARIABLE}.") from None


def _migrate(database: "Connection[Any]") -> None:
    migrations = sorted(template_path("memory/migrations").glob("*.sql"))
    if _version(database) == len(migrations):
        return
    database.execute("SELECT pg_advisory_xact_lock(%s)", [_MIGRATING])
    database.execute("CREATE TABLE IF NOT EXISTS miracle_migrations (version integer PRIMARY KEY)")
    version = _version(database)
    if version > len(migrations):
        raise SetupError(f"The database was set up by a newer Miracle (format {version}). Upgrade Miracle.")
    for number, migration in enumerate(migrations[version:], start=version + 1):
        database.execute(migration.read_bytes())
        database.execute("INSERT INTO miracle_migrations VALUES (%s)", [number])


def _version(database: "Connection[Any]") -> int:
    [(table,)] = database.execute("SELECT to_regclass('miracle_migrations')")
    [(version,)] = database.execute("SELECT coalesce(max(version), 0) FROM miracle_migrations") if table else [(0,)]
    return int(version)


def _literal(vector: str) -> str | None:
    return str(list(values)) if (values := unpack(vector)) else None
