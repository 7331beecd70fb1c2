import socket
import sys
from urllib.parse import quote

import pytest

from bot.core.errors import MiracleError, SetupError
from bot.core.rendering import template_path
from bot.memory.embeddings import pack
from bot.memory.postgres import NEAREST, PostgresStore
from tests.support.lessons import lesson, stored
from tests.support.postgres import sql

VECTOR = pack([1] * 384)


def test_repositories_are_kept_apart_unless_both_ask_to_share(database):
    def store(name, shares=False):
        return PostgresStore(database, name, shares=shares)

    cure = lesson("A cure", files=["lib.py"], vector=VECTOR, embedded_by="m")
    store("acme/private").write([lesson("Private", vector=VECTOR, embedded_by="m")])
    store("acme/lib", shares=True).write([cure, lesson("Its files", "files"), lesson("Rejected", state="closed")])

    assert (stored(store("acme/app")), store("acme/app").nearest(VECTOR, "m", 5)) == ([], {})
    [shared] = store("acme/app", shares=True).read().values()
    assert (shared.text, shared.source, shared.files) == ("A cure", "acme/lib, issue 1", ())
    assert list(store("acme/app", shares=True).nearest(VECTOR, "m", 5)) == [shared.id]

    store("acme/app", shares=True).write([shared.forgotten()])
    assert (stored(store("acme/app", shares=True)), stored(store("acme/web", shares=True))) == ([], ["A cure"])

    store("acme/lib").write([lesson("No longer sharing")])
    assert stored(store("acme/web", shares=True)) == []


def test_an_older_schema_is_migrated_and_the_search_can_use_the_index(database):
    first = template_path("memory/migrations/001_lessons.sql").read_text()
    sql(database, f"{first} CREATE TABLE miracle_migrations AS SELECT 1 AS version")

    PostgresStore(database, "acme/calc").write([lesson("A cure", vector=VECTOR, embedded_by="m")])

    assert sql(database, "SELECT version FROM miracle_migrations ORDER BY 1") == [(1,), (2,)]
    asked = {"vector": str([1] * 384), "model": "m", "count": 5, "repository": "acme/calc", "shares": False}
    plan = sql(f"{database}&options={quote('-c enable_sort=off')}", f"EXPLAIN {NEAREST.format(size=384)}", asked)
    assert "miracle_lessons_nearest_384" in str(plan)


@pytest.mark.parametrize("password", ["first@second", "first/second", "first%zzsecond", "first second", "first?second"])
def test_a_password_that_breaks_the_url_is_not_repeated(password, tmp_path):
    store = PostgresStore(f"postgresql://miracle:{password}@/none?host={tmp_path}", "acme/calc")

    with pytest.raises(MiracleError, match="MIRACLE_MEMORY_URL") as raised:
        store.read()

    assert "first" not in str(raised.value) and "second" not in str(raised.value)


def test_a_missing_driver_names_the_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(SetupError, match=r"miracle-bot\[postgres\]"):
        PostgresStore(f"postgresql:///none?host={tmp_path}", "acme/calc").read()


@pytest.mark.slow
def test_a_server_that_never_answers_is_given_up_on(tmp_path_factory, monkeypatch):
    monkeypatch.setattr("bot.memory.postgres.CONNECT_SECONDS", 2)  # The least that the driver takes.
    folder = tmp_path_factory.mktemp("mute")
    with socket.socket(socket.AF_UNIX) as mute:
        mute.bind(f"{folder}/.s.PGSQL.5432")
        mute.listen()
        with pytest.raises(MiracleError, match="timeout"):
            PostgresStore(f"postgresql:///none?host={folder}&port=5432", "acme/calc").read()
