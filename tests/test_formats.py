"""What an earlier version stored must keep opening, so a sample in `formats/` is never changed or made again."""

import json
import os
import shutil
from pathlib import Path

import pytest

from bot.errors import MiracleError
from bot.excerpt import short_digest
from bot.llm.transcript import read_transcript
from bot.plan import Plan
from bot.plan_file import read_plan
from bot.run.checkpoint import Checkpoint, load
from bot.run.outputs import read_outputs
from tests.support.github_project import fix
from tests.support.model import reflection
from tests.support.projects import ISSUE, make_repository

SAMPLES = Path(__file__).parent / "formats" / "1"
READERS = {
    "checkpoint.json": lambda path: load(Checkpoint, path),
    "plan.json": lambda path: load(Plan, path),
    "result.json": lambda path: read_outputs(path.parent),
}


@pytest.fixture
def calc(tmp_path):
    """The project that the samples were made on."""
    return make_repository(tmp_path / "calc", json.loads((SAMPLES / "project.json").read_text()))


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list) and any(isinstance(each, dict) for each in part):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return sorted(whole) == sorted(part) if isinstance(part, list) else whole == part


@pytest.mark.parametrize("name", READERS)
def test_a_sample_opens_whole(name):
    opened = READERS[name](SAMPLES / name)

    assert holds(opened.model_dump(mode="json"), json.loads((SAMPLES / name).read_text()))


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        *READERS.items(),
        ("transcript.jsonl", read_transcript),
        ("plan.json", lambda path: read_plan(path.read_bytes(), path.name)),
    ],
)
def test_a_newer_format_is_refused_with_the_remedy(tmp_path, name, reader):
    path = shutil.copytree(SAMPLES, tmp_path / "newer") / name
    path.write_text(path.read_text().replace('"format": 1', '"format": 2', 1))

    with pytest.raises(MiracleError, match=r"format 2.*Upgrade"):
        reader(path)


def test_the_sample_checkpoint_resumes(miracle, calc):
    state = Path(os.environ["XDG_STATE_HOME"], "miracle", short_digest(str(calc)), short_digest(ISSUE))
    state.mkdir(parents=True)
    shutil.copy(SAMPLES / "checkpoint.json", state)

    ran = miracle.fix(reflection(rollback=True), fix()[3:], flags=["--resume"])

    assert (ran["verdict"], ran["usage"]["requests"], ran["attempts"]) == ("proven", 3, 2)


def test_the_sample_transcript_replays_to_the_sample_patch(miracle):
    ran = miracle.fix(flags=["--replay", SAMPLES / "transcript.jsonl"])

    assert (ran["verdict"], ran.read("patch.diff")) == ("proven", (SAMPLES / "patch.diff").read_text())


def test_the_sample_plan_is_carried_out(miracle):
    assert miracle.fix(fix()[1:], flags=["--plan", SAMPLES / "plan.json"])["verdict"] == "proven"
