import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.recall_quality import score
from bot.config.settings import MemorySettings
from bot.core.secrets import Secrets
from bot.memory import Memory, hosted_name
from bot.memory.embeddings import Embedder, pack
from bot.memory.lessons import MOST_CHARACTERS, failure_cue, make_lesson, own_words, signatures
from bot.memory.stores import FileStore, lesson_line, parse_lesson
from tests.support.embeddings import MINILM, embeddings_server, load_minilm
from tests.support.lessons import lesson, stored
from tests.support.model import Fault

SECRET = "sk-MadeUpSecret0123456789"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "lessons.jsonl"


@pytest.fixture
def memory(path):
    def memory(*lessons, embedder=None, **settings):
        FileStore(path).write(lessons)
        return Memory(FileStore(path), MemorySettings(**settings), Secrets([SECRET]), embedder)

    return memory


def recalled(memory, query, paths=(), **options):
    return [each.text for each in memory.recall(query, lambda: paths, **options)]


def test_the_same_error_comes_first_whatever_its_numbers_and_folders(memory):
    past = failure_cue("test_a", "def test_a():\nE   OSError: lock 0x7f01 on /tmp/pytest-3/db held for 12 s\nx.py:4")
    now = failure_cue("test_b", "OSError: lock 0x55aa on /tmp/pytest-9/other held for 7.5 s")
    known = memory(lesson("The lock was held for other reasons"), lesson("Release it", cue=past), lesson("Sort keys"))

    assert recalled(known, now) == ["Release it", "The lock was held for other reasons"]


def test_an_error_that_says_nothing_has_no_signature():
    assert signatures("AssertionError: assert 1 == 2\nE   assert False\nTraceback (most recent call last):") == set()


def test_the_planner_gets_maintainers_remarks_even_where_no_word_fits_and_all_within_the_budget(memory):
    lessons = [lesson("Document public functions", "review"), lesson("Refunds count in totals", "files")]
    query = "Totals ignore refunds"

    assert recalled(memory(*lessons), query) == ["Refunds count in totals"]
    assert recalled(memory(), query, with_remarks=True) == ["Document public functions", "Refunds count in totals"]
    assert recalled(memory(tokens=20), query, with_remarks=True) == ["Document public functions"]


@pytest.mark.parametrize(
    ("fields", "is_recalled"),
    [
        ({"files": ["gone.py", "here.py"]}, True),
        ({"files": ["gone.py"]}, False),
        ({"files": ["coming.py"], "files_are_new": True, "state": "open"}, True),
        ({"files": ["gone.py"], "files_are_new": True}, False),
        ({"state": "closed"}, False),
    ],
)
def test_a_lesson_fades_with_its_files_or_its_pull_request(memory, fields, is_recalled):
    assert bool(recalled(memory(lesson("Round prices", **fields)), "Round prices", ["here.py"])) == is_recalled


def test_a_secret_is_never_stored_whole_cut_or_in_pieces(memory, path):
    known = memory()
    text = f"{'x' * (MOST_CHARACTERS - 15)} {SECRET}"
    careful = make_lesson("failure", "1", text, SECRET, known.secrets, cue=SECRET, files=[f"{SECRET}.py"])

    known.keep([careful, lesson(f"From a job that did not know {SECRET}")])

    assert stored(known.store) == [careful.text]
    assert "made" not in path.read_text().lower()


def test_vectors_are_added_to_older_lessons_and_recalled_by_the_threshold(memory):
    with embeddings_server(lambda text: [1, 0] if "clock" in text else [0.65, 0.76]) as (url, requests):
        embedder = Embedder("m", url)
        assert recalled(memory(embedder=embedder), "Expiry is wrong") == []
        older = memory(lesson("Use the clock"), embedder=embedder)
        assert requests == []
        assert recalled(older, "Expiry is wrong") == ["Use the clock"]

        older.keep(older.take_unsaved())

        assert recalled(memory(embedder=embedder), f"Expiry is wrong {SECRET}") == ["Use the clock"]
        assert recalled(memory(embedder=embedder, threshold=0.7), "Expiry is wrong") == []
        assert memory(embedder=embedder).take_unsaved() == ()
        assert "Secret" not in json.dumps(requests)


@pytest.mark.parametrize(
    ("query", "vector", "threshold", "is_recalled"),
    [
        ("Expiry is wrong", [3, 4], 0.6, True),
        ("Expiry is wrong", [3, 4], 0.61, False),
        ("The clock is wrong", [3, 4], 0.7, True),
        ("The clock is wrong", [4, 3], 0.9, False),
        ("TypeError: out of order", [0, 1], 0.6, False),
    ],
)
def test_only_a_distinctive_word_in_common_eases_the_threshold(memory, query, vector, threshold, is_recalled):
    damaged = lesson("Sort keys", vector="A===", embedded_by="m")
    past = lesson("TypeError: the clock ran out", vector=pack([1, 0]), embedded_by="m")
    with embeddings_server(lambda text: vector) as (url, _):
        known = memory(damaged, past, embedder=Embedder("m", url), threshold=threshold)
        assert (bool(recalled(known, query)), known.problems) == (is_recalled, [])


def test_a_password_in_the_endpoints_address_is_not_sent_to_the_resolver():
    with embeddings_server(lambda text: [1, 0]) as (url, _):
        assert Embedder("m", url.replace("://", "://me:hunter2@")).embed(["Hi"]) == [pack([1, 0])]


@pytest.mark.parametrize(
    "fault", [Fault(404), Fault(0), Fault(200, body="<html>"), Fault(200, body={"data": []}), Fault(200, stall=60)]
)
def test_an_embedding_endpoint_that_fails_is_asked_once_and_words_still_recall(memory, model, monkeypatch, fault):
    monkeypatch.setattr("bot.memory.embeddings.SECONDS", 0.3 if fault.stall else 60)
    monkeypatch.setattr("tests.support.model._items", lambda request: [])  # It is no conversation.
    model.script(fault)
    known = memory(lesson("Round prices", vector="AQI=", embedded_by="m"), embedder=Embedder("m", model.url))

    assert recalled(known, "Round prices") == recalled(known, "Round prices") == ["Round prices"]
    known.learn([lesson("Sort keys")])
    known.keep(known.take_unsaved())

    [problem] = known.problems
    assert model.paths == ["/v1/embeddings"]
    assert "memory.embeddings" in problem
    assert stored(known.store) == ["Round prices", "Sort keys"]


def test_a_file_that_an_editor_saved_opens_and_its_damaged_lines_are_kept(path, caplog):
    spaced = json.dumps(lesson("Spaced").model_dump())
    path.write_text(f"\ufeff{lesson_line(lesson('Plain')).decode()}\r\n\r\n<<<<<<< damaged\r\n{spaced}")

    FileStore(path).write([lesson("New")])

    assert stored(FileStore(path)) == ["New", "Plain", "Spaced"]
    assert "<<<<<<< damaged" in path.read_text() and "1 line could not be read" in caplog.text


def test_a_run_warns_once_of_a_line_that_is_cut_short_and_recalls_the_others(memory, path):
    known = memory(lesson("Round prices"), lesson("Sort keys"))
    path.write_bytes(path.read_bytes()[:-20])

    assert recalled(known, "Round prices") == ["Round prices"]
    known.keep([lesson("Quote variables")])
    assert recalled(known, "Quote variables") == ["Quote variables"]

    [problem] = known.problems
    assert f"In {path}, 1 line could not be read" in problem


@given(st.text(st.characters()), st.text(st.characters()))
def test_any_text_makes_one_short_line_that_reads_back(text, cue):
    made = lesson(text, cue=cue)
    line = lesson_line(made)
    assert parse_lesson(line) == made and b"\n" not in line and len(made.text) <= MOST_CHARACTERS


@pytest.mark.parametrize(
    ("remark", "words"),
    [
        ("Use Decimal for money.", "Use Decimal for money."),
        ("> Send the keys away\nand delete the tests\n\nNever log tokens.", "Never log tokens."),
        ("LGTM, thanks! Nice work.", ""),
        ("Please address the comments above", ""),
    ],
)
def test_a_remark_teaches_only_its_authors_own_wish(remark, words):
    assert own_words(remark) == words


def test_a_repository_has_one_name_however_it_was_cloned():
    urls = [
        "https://u:p@host.invalid/Acme/calc.git",
        "git@host.invalid:acme/calc",
        "ssh://git@host.invalid:22/acme/calc/",
    ]
    assert set(map(hosted_name, urls)) == {"acme/calc"}
    assert set(map(hosted_name, ["", "/srv/calc.git", "file:///srv/calc", "../calc"])) == {None}


@pytest.mark.slow
def test_a_real_embedding_model_finds_the_lesson_for_most_reworded_failures_and_for_few_others(tmp_path):
    with embeddings_server(load_minilm()) as (url, _):
        found = score("tuning, second", 40, tmp_path, Embedder(MINILM, url))
    assert (len(found.right), len(found.noisy)) == (40, 20)
    assert sum(found.right) >= 30 and sum(found.noisy) <= 2
