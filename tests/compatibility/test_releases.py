"""Today's Miracle goes on from samples that each release wrote. `record.py` makes them, and they never change."""

import contextlib
import json
import re
import shutil
from pathlib import Path

import pytest

from bot.cli.main import main
from bot.config.settings_file import parse_settings
from bot.run.outputs import read_outputs
from tests.compatibility import scenarios
from tests.compatibility.scenarios import FIRST_ATTEMPT, SECOND_ATTEMPT
from tests.compatibility.surface import surface
from tests.support.chores import Schedule
from tests.support.github import GitHub
from tests.support.github_events import Runners, commented
from tests.support.github_project import chore, fix, write
from tests.support.postgres import running_postgres, sql
from tests.support.programs import ROOT, require

HERE = Path(__file__).parent


@pytest.fixture(params=sorted(HERE.glob("*/surface.json")), ids=lambda path: path.parent.name)
def release(request):
    return request.param.parent


@pytest.fixture
def calc(release, tmp_path, monkeypatch):
    """A checkout on a machine where the release has left its state."""
    checkout, state = scenarios.make_checkout(tmp_path / "calc"), tmp_path / "state"
    shutil.copytree(release / "state", state / "miracle")
    (state / "miracle/tasks").rename(scenarios.tasks_folder(state, checkout))
    monkeypatch.setenv("XDG_STATE_HOME", str(state))
    return checkout


@pytest.fixture
def github(release, tmp_path):
    """The release has opened pull request 2 for issue 1, run out of requests on issue 3, and done the lint chore."""
    require("bwrap")
    with GitHub(tmp_path, scenarios.PROJECT) as github:
        scenarios.restore_github(github, release)
        yield github


@pytest.fixture
def printed(capsys):
    def run(*arguments):
        with contextlib.suppress(SystemExit):
            main(list(map(str, arguments)))
        return capsys.readouterr().out

    return run


def sample(release, name):
    return json.loads((release / name).read_text())


def as_released(value, released):
    """The value without the keys that were added after the release."""
    if isinstance(value, dict) and isinstance(released, dict):
        return {key: as_released(value[key], released[key]) for key in value if key in released}
    if isinstance(value, list) and isinstance(released, list) and len(value) == len(released):
        return list(map(as_released, value, released))
    return value


def hidden_state(github, number):
    [state] = re.findall(r"<!-- miracle:status (.*?) -->", "".join(github.posts(number)))
    return json.loads(state)


def test_commands_flags_inputs_outputs_tools_and_result_fields_are_all_still_there(release, miracle, printed, tmp_path):
    shutil.rmtree(tmp_path / "state")  # As when the sample was made, there is a lesson to learn.
    ran = miracle.fix(FIRST_ATTEMPT, *SECOND_ATTEMPT)

    today = surface(ROOT, lambda *words: printed(*words, "--help"), miracle.model.requests[0], ran.out)

    for kind, names in sample(release, "surface.json").items():
        assert sorted(set(names) - set(today[kind])) == [], kind
    assert ran["proof"]["fixed"] == sample(release, "result.json")["proof"]["fixed"]


@pytest.mark.parametrize(("text", "name"), [((HERE / "every-setting.yml").read_bytes(), "settings"), (b"", "defaults")])
def test_each_setting_and_default_means_what_it_did(release, text, name):
    released = sample(release, f"{name}.json")
    assert as_released(parse_settings(text, "miracle.yml", {}).model_dump(mode="json"), released) == released


def test_a_result_opens_whole(release):
    assert read_outputs(release).model_dump(mode="json", exclude_unset=True) == sample(release, "result.json")


def test_a_checkpoint_resumes_and_no_request_is_paid_for_twice(release, miracle):
    miracle.model.script(*SECOND_ATTEMPT)

    ran = miracle("fix", scenarios.UNFINISHED_ISSUE, "--resume")

    assert (ran["verdict"], ran["attempts"], ran["usage"]["requests"]) == ("proven", 2, 3)
    assert ran.read("patch.diff") == (release / "patch.diff").read_text()


def test_a_transcript_replays_to_the_same_patch(release, miracle):
    ran = miracle.fix(flags=["--replay", release / "transcript.jsonl"])

    assert (ran["verdict"], ran.read("patch.diff")) == ("proven", (release / "patch.diff").read_text())
    assert miracle.model.requests == []


@pytest.mark.parametrize("named", [True, False], ids=["given to --plan", "left by --dry-run"])
def test_a_saved_plan_runs(release, miracle, named):
    miracle.model.script(fix()[1:])

    ran = miracle("fix", *(["--plan", release / "plan.json"] if named else [scenarios.PLANNED_ISSUE]))

    assert ran["verdict"] == "proven"
    assert [step["id"] for step in ran["plan"]["steps"]] == ["test", "fix"]


def test_lessons_are_listed_and_recalled(release, miracle, calc, printed):
    released = sample(release, "lessons.json")
    assert as_released(json.loads(printed("memory", "--json", "--local", "--repo", calc)), released) == released != []

    recalled = miracle.fix(fix())["lessons"]

    assert {lesson["id"] for lesson in released} >= {lesson["id"] for lesson in recalled} != set()


@pytest.mark.slow
def test_a_postgresql_store_migrates_and_keeps_its_lessons(release, miracle, calc, printed, tmp_path, monkeypatch):
    released = sample(release, "postgres-lessons.json")
    (tmp_path / "postgres.yml").write_text(json.dumps(scenarios.POSTGRES_SETTINGS))
    with running_postgres() as server:
        url = server.new_database()
        sql(url, (release / "postgres.sql").read_text())
        monkeypatch.setenv("MIRACLE_MEMORY_URL", url)

        listed = json.loads(printed("memory", "--json", "--repo", calc, "--config", tmp_path / "postgres.yml"))
        ran = miracle.fix(fix(), settings=scenarios.POSTGRES_SETTINGS)

        assert as_released(listed, released) == released != []
        assert ran["lessons"]
        migrations = len(list(ROOT.glob("templates/memory/migrations/*.sql")))
        assert sql(url, "SELECT max(version) FROM miracle_migrations") == [(migrations,)]


def test_a_status_comment_and_its_pull_request_are_taken_over(github, model, tmp_path):
    pulls, comments = github.pulls, len(github.posts(1))
    model.script(chore(write("NEWS", "add adds.\n")))

    job = Runners(github, model, tmp_path)(commented(github, "/miracle fix and add a note"))

    assert job.outputs["verdict"] == "proven"
    assert (github.pulls, len(github.posts(1))) == (pulls, comments)
    assert "NEWS" in github.changed("main", pulls[0].branch)
    assert len(hidden_state(github, 1)["runs"]) == 2


def test_a_checkpoint_on_a_ref_resumes(github, model, tmp_path):
    model.script(*SECOND_ATTEMPT)

    job = Runners(github, model, tmp_path)(commented(github, "/miracle fix", 3))

    assert (job.outputs["verdict"], job.result["attempts"]) == ("proven", 2)
    assert "miracle/issue-3" in github.branches


def test_a_chore_record_opens_so_that_declined_work_is_not_proposed_again(github, model, tmp_path):
    [declined] = [pull for pull in github.pulls if pull.branch == "miracle/chore-lint"]
    declined.state = "closed"
    github.git("branch", "-D", declined.branch)
    github.push("main", {"NEWS": "Later.\n"})

    Schedule(github, model, tmp_path)()

    assert declined.branch not in github.branches
    assert len(github.pulls) == 2
