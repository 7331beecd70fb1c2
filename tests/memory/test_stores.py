"""What every `MemoryStore` promises."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from bot.core.errors import MiracleError, SetupError
from bot.github.clone import Clone
from bot.github.storage import LESSONS_FILE, LESSONS_REF
from bot.memory.embeddings import pack
from bot.memory.stores import lesson_line
from tests.support.lessons import WRITERS, WRITES, lesson, open_store, stored
from tests.support.postgres import sql
from tests.support.projects import git

ROOT = Path(__file__).parents[2]
OWNER = "acme/calc"


@dataclass
class Place:
    kind: str
    where: str
    scratch: Path

    def open(self):
        return open_store(self.kind, self.where, self.scratch)

    def restore(self, folder):
        """From the files of a format's folder."""
        if self.kind == "postgres":
            sql(self.where, (folder / "lessons.sql").read_text())
        elif self.kind == "file":
            Path(self.where).write_bytes((folder / LESSONS_FILE).read_bytes())
        else:
            clone = Clone(self.scratch / "restoring", self.where, "")
            commit = clone.commit_files({LESSONS_FILE: (folder / LESSONS_FILE).read_bytes()}, "Restore")
            clone.push(commit, LESSONS_REF, over=None)

    def hold(self, *entries):
        """Start with these entries by id, the last without a line end."""
        if self.kind == "postgres":
            self.open().read()
            for key, entry in entries:
                value = entry.decode().replace("'", "''")
                sql(
                    self.where,
                    f"INSERT INTO miracle_lessons (repository, id, lesson) VALUES ('{OWNER}', '{key}', '{value}')",
                )
        else:
            (self.scratch / LESSONS_FILE).write_bytes(b"\n".join(entry for _, entry in entries))
            self.restore(self.scratch)

    def raw(self):
        if self.kind == "postgres":
            return str(sql(self.where, "SELECT lessons::text FROM miracle_lessons AS lessons ORDER BY number"))
        return Path(self.where).read_text() if self.kind == "file" else git(self.where, "log", "-p", LESSONS_REF)


@pytest.fixture(params=["file", "ref", "postgres"])
def place(request, tmp_path):
    if request.param == "postgres":
        return Place("postgres", request.getfixturevalue("database"), tmp_path)
    if request.param == "ref":
        git(tmp_path, "init", "--bare", "--template=", "store")
    return Place(request.param, str(tmp_path / "store"), tmp_path)


def embedded(text, values, model="m"):
    return lesson(text, vector=pack(values + [0] * (384 - len(values))), embedded_by=model)


def test_a_lesson_comes_back_whole_and_a_later_one_with_its_id_replaces_it(place):
    odd = lesson('Naïve "quotes", \'); DROP TABLE x; -- %s \\ \0 \u2028 🙂', cue="a\nb", files=["ü.py"], pull=7)
    assert place.open().read() == {}

    place.open().write([odd, lesson("Old")])
    place.open().write([lesson("Old").model_copy(update={"text": "New"})])

    assert place.open().read()[odd.id] == odd
    assert stored(place.open()) == [odd.text, "New"]


def test_a_forgotten_lesson_is_erased_and_no_writer_brings_it_back(place):
    wrong = embedded("Mistaken advice", [1])
    place.open().write([wrong, lesson("Right")])
    slow_job = place.open()
    slow_job.read()

    place.open().write([wrong.forgotten()])
    slow_job.write([wrong, lesson("Another")])

    assert stored(place.open()) == ["Another", "Right"]
    assert place.open().nearest(wrong.vector, "m", 5) == {}
    assert "mistaken" not in place.raw().lower()


def test_the_nearest_vectors_of_one_model_come_with_their_cosine(place):
    same, near, far = embedded("Same", [3, 0]), embedded("Near", [3, 4]), embedded("Far", [-1, 0])
    other_size = lesson("Other size", vector=pack([1, 0]), embedded_by="m")
    place.open().write([far, near, same, embedded("Other model", [1], "other"), other_size, lesson("No vector")])
    store = place.open()

    store.write([store.read()[near.id].model_copy(update={"state": "open"})])  # It keeps its vector.

    assert store.nearest(same.vector, "m", 2) == pytest.approx({same.id: 1, near.id: 0.6}, abs=0.01)


@pytest.mark.slow
def test_eight_processes_that_write_at_once_lose_no_lesson(place):
    subprocess.run(
        [sys.executable, "-m", "tests.support.lessons", place.kind, place.where, place.scratch], cwd=ROOT, check=True
    )
    assert len(stored(place.open())) == WRITERS * WRITES


@pytest.mark.parametrize("folder", sorted(ROOT.glob("tests/formats/[0-9]*")), ids=lambda path: path.name)
def test_the_sample_of_each_format_opens_and_takes_more(place, folder):
    expected = [json.loads(line) for line in (folder / LESSONS_FILE).read_text().splitlines()]
    place.restore(folder)

    place.open().write([lesson("More")])

    store = place.open()
    entries = store.read()
    assert len(entries) == len(expected) + 1
    for fields in expected:
        vector = fields.pop("vector")
        assert fields.items() <= entries[fields["id"]].model_dump(mode="json").items()
        if vector:
            assert store.nearest(vector, fields["embedded_by"], 1) == pytest.approx({fields["id"]: 1}, abs=0.01)


def test_what_is_no_lesson_is_warned_of_spares_the_rest_and_stays_until_it_is_erased(place):
    good, newer = lesson("Good"), lesson("Newer")
    odd = [(newer.id, b'{"format":3,"id":"%s","shape":"private"}' % newer.id.encode()), ("a", b'["private"]')]
    if place.kind == "postgres":
        odd += [("b", b'{"text":"private"}'), ("c", lesson_line(lesson("private, under another id")))]
    else:
        odd += [("b", b'{"text":"private \xff"}'), ("c", lesson_line(lesson("private, and cut short"))[:-3])]
    place.hold((good.id, lesson_line(good)), *odd)
    warnings = []

    place.open().write([lesson("More"), newer])

    assert sorted(each.text for each in place.open().read(warnings.append).values()) == ["Good", "More"]
    [warning] = warnings
    name = {"file": place.where, "ref": LESSONS_REF, "postgres": "PostgreSQL"}[place.kind]
    assert all(words in warning for words in (name, ", 4 ", "newer Miracle (format 3)", "forget --all"))

    assert place.open().erase_unreadable() == 4

    assert len(place.open().read(pytest.fail)) == 2
    assert "private" not in place.raw()


def test_a_lesson_that_is_learned_again_replaces_its_damaged_row(database, tmp_path):
    place, again = Place("postgres", database, tmp_path), lesson("Again")
    place.hold((again.id, b"[]"))

    place.open().write([again])

    assert place.open().read(pytest.fail) == {again.id: again}


def test_a_database_of_a_newer_miracle_is_refused_and_left_as_it_is(database, tmp_path):
    place = Place("postgres", database, tmp_path)
    place.restore(ROOT / "tests/formats/1")
    sql(database, "INSERT INTO miracle_migrations VALUES (3)")
    before = place.raw()

    for use in (lambda store: store.read(), lambda store: store.write([lesson("More")])):
        with pytest.raises(SetupError, match=r"newer Miracle \(format 3\)\. Upgrade"):
            use(place.open())

    assert place.raw() == before


def test_a_store_that_is_out_of_reach_says_so(place, monkeypatch):
    monkeypatch.setattr("bot.github.clone.sleep", lambda seconds: None)
    (place.scratch / "plain").touch()
    place.where = f"postgresql:///none?host={place.scratch}" if place.kind == "postgres" else f"{place.scratch}/plain/x"

    with pytest.raises(MiracleError):
        place.open().write([lesson("Lost")])
