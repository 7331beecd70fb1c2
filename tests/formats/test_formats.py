"""Files that each format version wrote, in a scripted run. They never change: a new version adds a folder."""

import json
import os
import shutil
from pathlib import Path

import pytest

from bot.plan import Plan
from bot.run.checkpoint import load
from bot.run.outputs import read_outputs
from tests.support.github_project import SHELL_CALC, fix
from tests.support.model import reflection
from tests.support.projects import make_repository

pytestmark = pytest.mark.parametrize("stored", sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name)


@pytest.fixture
def calc(tmp_path):
    return make_repository(tmp_path / "calc", SHELL_CALC)


def test_a_result_and_a_plan_open_whole(stored):
    opened = {"result.json": read_outputs(stored), "plan.json": load(Plan, stored / "plan.json")}
    for name, value in opened.items():
        assert json.loads((stored / name).read_text()).items() <= value.model_dump(mode="json").items()


def test_a_transcript_replays(stored, miracle):
    ran = miracle.fix(flags=["--replay", stored / "transcript.jsonl"])
    assert (ran["verdict"], ran.read("patch.diff")) == ("proven", (stored / "patch.diff").read_text())


def test_a_checkpoint_resumes(stored, miracle):
    miracle.fix()
    [task_folder] = Path(os.environ["XDG_STATE_HOME"]).glob("miracle/*/*")
    shutil.copy(stored / "checkpoint.json", task_folder)

    ran = miracle.fix(reflection(rollback=True), fix()[3:], flags=["--resume"])

    assert (ran["verdict"], ran["attempts"], ran["usage"]["requests"]) == ("proven", 2, 3)
