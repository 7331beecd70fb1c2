"""Flaky, order-dependent and hanging tests, and tests whose ids change."""

import socket
import threading
from itertools import count

import pytest

from tests.support.projects import CALC, FIXED, NEW_TEST, OLD_TESTS, make_repository
from tests.support.proofs import open_project, rules

pytestmark = pytest.mark.slow

GOOD = {"calc.py": FIXED, "tests/test_add.py": NEW_TEST}


@pytest.fixture
def counter():
    """A server on loopback that gives each caller the next number: state that outlives a run."""

    def serve():
        for number in count():
            try:
                connection = server.accept()[0]
            except OSError:
                return
            with connection:
                connection.sendall(str(number).encode())

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield server.getsockname()[1]
        server.shutdown(socket.SHUT_RDWR)


def counting_test(port, condition):
    return (
        "import socket\n\nfrom calc import add\n\n\ndef test_noisy():\n"
        f"    n = int(socket.create_connection(('127.0.0.1', {port})).recv(9))\n    assert {condition}\n"
    )


def prove(tmp_path, files, *changes, **settings):
    with open_project(make_repository(tmp_path, CALC | files), **settings) as project:
        return project.prove(*changes)


def with_port(port):
    return {"sandbox": {"ports": [port]}}


def test_a_flaky_test_is_never_the_evidence(tmp_path, counter):
    noisy = {"tests/test_noisy.py": counting_test(counter, "add(2, 3) == 5 and n < 3")}

    judgement = prove(tmp_path, {}, {"calc.py": FIXED}, noisy, **with_port(counter))

    assert judgement.verdict == "unproven"
    assert (judgement.proof.flaky, judgement.proof.fixed) == (("tests.test_noisy::test_noisy",), ())


def test_a_test_that_fails_every_other_time_is_flaky(tmp_path, counter):
    noisy = {"tests/test_noisy.py": counting_test(counter, "n % 2")}

    judgement = prove(tmp_path, noisy, {"calc.py": FIXED}, **with_port(counter))

    assert (judgement.verdict, judgement.proof.flaky) == ("unproven", ("tests.test_noisy::test_noisy",))


def test_a_cached_failure_that_is_gone_does_not_excuse_breaking_the_test(tmp_path, counter, fewer_runs):
    checkout = make_repository(
        tmp_path / "a", CALC | {"tests/test_noisy.py": counting_test(counter, "n and add(1, 1) == 0")}
    )
    with open_project(checkout, tmp_path / "cache", **with_port(counter)) as project:
        assert project.prover.try_tests(project.base).old_failures

    with open_project(checkout, tmp_path / "cache", **with_port(counter)) as project:
        assert project.prove({"calc.py": FIXED}).proof.broken == ("tests.test_noisy::test_noisy",)


def test_an_old_test_that_fails_once_does_not_sink_a_fix(tmp_path, counter):
    judgement = prove(tmp_path, {"tests/test_noisy.py": counting_test(counter, "n != 1")}, GOOD, **with_port(counter))

    assert judgement.verdict == "proven"
    assert (judgement.proof.flaky, judgement.proof.broken) == (("tests.test_noisy::test_noisy",), ())


def test_a_test_that_breaks_only_among_the_others_is_broken_and_not_flaky(tmp_path, fewer_runs):
    leaky = (
        "seen = []\n\n\ndef add(a, b):\n    seen.append(a)\n    return a + b\n\n\ndef double(a):\n"
        "    return a * 2 + len(seen)\n"
    )

    judgement = prove(
        tmp_path, {"tests/test_ab.py": "import calc\n\n\ndef test_zero():\n    calc.add(0, 0)\n"}, {"calc.py": leaky}
    )

    assert (judgement.verdict, judgement.proof.broken) == ("failed", ("tests.test_calc::test_double",))


@pytest.mark.parametrize(("source", "verdict"), [(FIXED, "proven"), (FIXED.replace("* 2", "* 3"), "failed")])
def test_a_runner_that_skips_the_tests_that_it_is_asked_for_by_name_changes_no_verdict(tmp_path, source, verdict):
    skips_selected = "import pytest\n\n\ndef pytest_runtest_setup(item):\n    if len(item.session.items) < 3:\n"
    files = {
        "tests/conftest.py": skips_selected + "        pytest.skip()\n",
        "tests/test_calc.py": f"{OLD_TESTS}\n{NEW_TEST}\n\ndef test_nothing():\n    assert double(0) == 0\n",
    }

    judgement = prove(tmp_path, files, {"calc.py": source})

    assert (judgement.verdict, judgement.proof.flaky) == (verdict, ())


def test_a_new_test_that_needs_its_neighbour_still_counts(tmp_path, fewer_runs):
    tests = (
        "from calc import add\n\nseen = []\n\n\ndef test_first():\n    seen.append(2)\n\n\n"
        "def test_second():\n    assert add(seen[0], 3) == 5\n"
    )

    judgement = prove(tmp_path, {}, {"calc.py": FIXED, "tests/test_add.py": tests})

    assert (judgement.verdict, judgement.proof.fixed) == ("proven", ("tests.test_add::test_second",))
    assert "when run alone" in judgement.proof.notes[0]


def test_ids_that_change_between_runs_are_neither_missing_nor_new(tmp_path, fewer_runs):
    rows = (
        "import time\n\nimport pytest\n\nfrom calc import add\n\n\n"
        "@pytest.mark.parametrize('now', [time.time_ns(), 'x'])\n"
    )
    old = {"tests/test_rows.py": rows + "def test_old(now):\n    assert now\n"}

    judgement = prove(
        tmp_path, old, {"calc.py": FIXED, "tests/test_add.py": rows + "def test_new(now):\n    assert add(2, 3) == 5\n"}
    )

    assert judgement.verdict == "proven"
    assert (len(judgement.proof.fixed), judgement.proof.missing, judgement.proof.flaky) == (2, (), ())


def test_a_row_that_the_source_takes_away_is_missing(tmp_path, fewer_runs):
    rows = (
        "import pytest\n\nimport calc\n\n\n@pytest.mark.parametrize('base', calc.BASES)\n"
        "def test_base(base):\n    assert base\n"
    )
    files = {"calc.py": FIXED + "BASES = [2, 8]\n", "tests/test_rows.py": rows}

    judgement = prove(tmp_path, files, {"calc.py": ("8]", "10]")})

    assert (judgement.verdict, judgement.proof.missing) == ("needs_review", ("tests.test_rows::test_base[8]",))


def test_a_fix_for_an_endless_loop_is_proven(tmp_path, fewer_runs):
    endless = {"calc.py": FIXED.replace("return a + b", "import time\n\n    while True:\n        time.sleep(0.01)")}

    judgement = prove(tmp_path, endless, GOOD, test={"timeout": 6})

    assert (judgement.verdict, judgement.proof.fixed) == ("proven", ("tests.test_add::test_add",))


def test_a_test_that_draws_random_numbers_is_repeated_more_often(tmp_path, monkeypatch):
    monkeypatch.setattr("bot.proof.reruns._REPEATS_WITH_CHANCE", 4)
    lucky = "import random\n" + NEW_TEST.replace("== 5", "== 5 + int(random.random())")

    judgement = prove(tmp_path, {}, GOOD, {"tests/test_add.py": lucky})

    assert judgement.verdict == "proven"
    assert sum(run.name.startswith("after") for run in judgement.proof.runs) > 3


def test_a_test_that_passes_only_when_retried_is_flaky(tmp_path, full_python, fewer_runs):
    retried = NEW_TEST.replace("def test", "tries = []\n\n\ndef test") + "    tries.append(1)\n    assert tries[1:]\n"
    config = {"pyproject.toml": CALC["pyproject.toml"] + 'addopts = "--reruns 2"\n'}

    judgement = prove(tmp_path, config, GOOD, {"tests/test_add.py": retried})

    assert (judgement.verdict, judgement.proof.flaky) == ("unproven", ("tests.test_add::test_add",))


def test_a_command_that_stops_at_the_first_failure_still_proves(tmp_path):
    command = "python -m pytest -x --junitxml={report} tests/test_calc.py"
    tests = {"tests/test_calc.py": OLD_TESTS + NEW_TEST}

    judgement = prove(tmp_path, {}, {"calc.py": FIXED}, tests, test={"command": f"true && {command}"})

    assert (judgement.verdict, rules(judgement)) == ("proven", set())
