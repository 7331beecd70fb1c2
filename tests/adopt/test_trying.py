"""`init` and `doctor` try a fresh clone in the sandbox, and say only what they saw."""

import json
import socket

import pytest

from bot.cli.main import main
from tests.support.command import KEY
from tests.support.model import call
from tests.support.programs import require
from tests.support.projects import commit, git, make_repository, write_files

pytestmark = pytest.mark.slow
WORKFLOW, SETTINGS = ".github/workflows/miracle.yml", ".github/miracle.yml"
TEST = 'require("node:test")("has it", () => {{ {}; }});\n'
PACKAGE = {
    "package.json": json.dumps({"scripts": {"test": "node --test"}, "dependencies": {"tiny": "1.0.0"}}),
    ".gitignore": "node_modules\nmade.js\n",
    "test/a.test.js": TEST.format('require("tiny")'),
}
# No manifest says that `generate.sh` must run.
GENERATED = PACKAGE | {"generate.sh": "touch made.js\n", "test/a.test.js": TEST.format('require("../made.js")')}


def workflow(name, *scripts, **job):
    jobs = {name: {"runs-on": "ubuntu-latest", "steps": [{"run": script} for script in scripts], **job}}
    return {f".github/workflows/{name}.yml": json.dumps({"on": "push", "jobs": jobs})}


@pytest.fixture
def project(tmp_path, registry):
    require("bwrap", "npm")
    return make_repository(tmp_path / "project", PACKAGE)


@pytest.fixture
def run(project, capsys):
    def run(command, files, *flags):
        commit(project, files)
        exit_code = main([command, "--repo", str(project), *flags])
        return exit_code, " ".join("".join(capsys.readouterr()).split())

    return run


@pytest.fixture
def with_model(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    return model


def written(project):
    return git(project, "status", "--porcelain", "--ignored", "--untracked-files=all").replace("?? ", "").split()


def test_init_installs_runs_the_suite_and_writes_one_file(run, project, with_model):
    exit_code, printed = run("init", {})

    assert (exit_code, written(project), with_model.requests) == (0, [WORKFLOW], [])
    assert "Installed with `npm install`" in printed
    assert "1 passed" in printed


def test_what_works_only_on_this_machine_is_not_written(run, project):
    write_files(project, {"made.js": ""})

    exit_code, printed = run("init", GENERATED)

    assert (exit_code, written(project)) == (2, ["!!", "made.js"])
    for words in ("nothing was written", "Cannot find module", "setup: COMMAND", "--no-run"):
        assert words in printed


def test_a_service_that_is_not_running_is_named_as_untried(run, project):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        services = {"db": {"image": "postgres:18", "ports": [f"{port}:5432"]}}

        exit_code, printed = run(
            "init", workflow("test", "npm test", services=services) | {"test/a.test.js": TEST.format("throw 1")}
        )

    assert (exit_code, sorted(written(project))) == (0, [SETTINGS, WORKFLOW])
    assert f"Untried: - The service `db` (postgres:18): nothing listens on port {port}" in printed


@pytest.mark.parametrize(("files", "script", "is_kept"), [(GENERATED, "sh generate.sh", True), ({}, "exit 4", False)])
def test_the_steps_for_coding_agents_are_kept_if_they_work(run, project, files, script, is_kept):
    exit_code, printed = run("init", files | workflow("copilot-setup-steps", "npm install", script))

    assert (exit_code, script in (project / WORKFLOW).read_text()) == (0, is_kept)
    assert "1 passed" in printed
    assert ("Left out the steps" in printed) != is_kept


def test_the_models_settings_are_kept_only_once_they_work_from_nothing(run, project, with_model):
    with_model.script(
        [call("run", command="sh generate.sh && ls made.js"), call("submit_settings", setup="npm install")],
        [call("submit_settings", test_command="echo 1..1; echo ok 1 - fine")],
        [call("submit_settings", env=["HOME"]), call("run", command="rm -rf /")],
        [call("submit_settings", setup="npm install && sh generate.sh", env=["MODE=test"])],
    )

    exit_code, printed = run("init", GENERATED)

    heard = json.dumps(with_model.requests[-1])
    for words in ("Exit code 0.\\nmade.js", "did not work on a fresh clone", "files deleted", "NAME=value.", "Refused"):
        assert words in heard
    assert (exit_code, sorted(written(project))) == (0, [SETTINGS, WORKFLOW])
    assert "setup: npm install && sh generate.sh\nsandbox:\n  env:\n    - MODE=test" in (project / SETTINGS).read_text()
    assert "in 4 requests" in printed


def test_a_model_that_finds_nothing_stops_at_its_budget(run, project, with_model):
    with_model.script(*[[call("run", command="true")]] * 5)

    exit_code, printed = run("init", GENERATED, "--max-requests", "2")

    assert (exit_code, len(with_model.requests), written(project)) == (2, 2, [])
    assert "within its budget" in printed


@pytest.mark.parametrize(
    ("steps", "status", "words"),
    [
        ([], "WRONG", "Cannot find module"),
        (["npm install", "sh generate.sh"], "ok", "from a fresh clone"),
        (["sudo make install"], "ok", "`sudo make install` was not tried. ok tests `node --test`: 1 passed"),
    ],
    ids=["lacks a step", "works", "cannot be tried"],
)
def test_doctor_tries_the_workflow_and_not_what_is_installed_here(run, project, with_model, steps, status, words):
    with_model.script([call("ready")])
    write_files(project, {"made.js": "", "node_modules/tiny/index.js": ""})
    job = json.loads(workflow("miracle", *steps)[WORKFLOW])
    job["jobs"]["miracle"]["steps"].append({"uses": "acme/miracle@v1"})

    exit_code, printed = run("doctor", GENERATED | {WORKFLOW: json.dumps(job)})

    assert (exit_code, f"{status} tests" in printed) == (int(status == "WRONG"), True), printed
    assert words in printed
    assert ("Checked only the local install" in printed) == ("sudo" in words)


def test_tests_in_a_language_with_no_runner_are_not_taken_for_no_tests(run, project):
    exit_code, printed = run("init", dict.fromkeys(PACKAGE) | {"lib/calc.tcl": "", "t/calc.test": ""})

    assert (exit_code, written(project)) == (2, [])
    assert "command: COMMAND" in printed
