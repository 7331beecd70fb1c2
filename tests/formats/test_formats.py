"""Files that each format version wrote, in a scripted run. They never change: a new version adds a folder."""

import json
import os
import shutil
from pathlib import Path

import pytest

from bot.config.plan_file import read_plan
from bot.core.errors import MiracleError
from bot.core.plan import Plan
from bot.llm.transcript import read_transcript
from bot.run.checkpoint import Checkpoint, load
from bot.run.outputs import read_outputs
from tests.support.github_project import fix
from tests.support.model import reflection
from tests.support.projects import make_repository

pytestmark = pytest.mark.parametrize("stored", sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name)


@pytest.fixture
def calc(stored, tmp_path):
    """The project that the samples were made on."""
    return make_repository(tmp_path / "calc", json.loads((stored / "project.json").read_text()))


def test_a_result_and_a_plan_open_whole(stored):
    opened = {"result.json": read_outputs(stored), "plan.json": load(Plan, stored / "plan.json")}
    for name, value in opened.items():
        assert value.model_dump(mode="json", exclude_unset=True) == json.loads((stored / name).read_text())


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("checkpoint.json", lambda path: load(Checkpoint, path)),
        ("plan.json", lambda path: load(Plan, path)),
        ("plan.json", lambda path: read_plan(path.read_bytes(), path.name)),
        ("result.json", lambda path: read_outputs(path.parent)),
        ("transcript.jsonl", read_transcript),
    ],
)
def test_a_newer_format_is_refused_with_the_remedy(stored, tmp_path, name, read):
    path = shutil.copytree(stored, tmp_path / "newer") / name
    path.write_text(path.read_text().replace(f'"format": {stored.name}', '"format": 99', 1))

    with pytest.raises(MiracleError, match=r"format 99.*Upgrade"):
        read(path)


def test_a_plan_is_carried_out(stored, miracle):
    assert miracle.fix(fix()[1:], flags=["--plan", stored / "plan.json"])["verdict"] == "proven"


def test_a_transcript_replays(stored, miracle):
    ran = miracle.fix(flags=["--replay", stored / "transcript.jsonl"])
    assert (ran["verdict"], ran.read("patch.diff")) == ("proven", (stored / "patch.diff").read_text())


def test_a_checkpoint_resumes(stored, miracle):
    miracle.fix()
    [task_folder] = Path(os.environ["XDG_STATE_HOME"]).glob("miracle/*/*")
    shutil.copy(stored / "checkpoint.json", task_folder)

    ran = miracle.fix(reflection(rollback=True), fix()[3:], flags=["--resume"])

    assert (ran["verdict"], ran["attempts"], ran["usage"]["requests"]) == ("proven", 2, 3)
