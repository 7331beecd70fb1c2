import os

import pytest

from tests.support.patches import NO_SHORTCUTS
from tests.support.proofs import split_every_suite


@pytest.fixture(scope="module", autouse=True)
def split_if_asked():
    with pytest.MonkeyPatch.context() as monkeypatch:
        if os.environ.get("MIRACLE_TEST_SPLIT"):
            split_every_suite(monkeypatch)
        yield


@pytest.fixture
def fewer_runs(monkeypatch):
    """Repeat a deciding test once, and reuse every first run. Nearly all of a proof's time is spent starting runners.

    The second repeat only serves to find flaky tests, which some tests in `test_noise` cover.
    """
    if not NO_SHORTCUTS:
        monkeypatch.setattr("bot.proof.reruns.REPEATS", 1)
        monkeypatch.setattr("bot.proof.executor._REMEMBERED_RUNS", 1000)
